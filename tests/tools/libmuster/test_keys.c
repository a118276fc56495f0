/* A device that has a key. */
#include "tests/tools/libmuster/script.h"

#include <errno.h>

#include "dataplane/wire/auth.h"

static const struct device_key key = {9, {1}, {2}};

static void send_next(struct script *script)
{
	int64_t due = muster_device_due(script->device);

	script->now = due > script->now ? due : script->now;
	script->size = muster_device_send(script->device, script->now, script->datagram);
	script->request.header = *wire_header_of(script->datagram);
	assert_int_equal(script->request.header.key, key.number);
}

static struct script *start_with_key(void **state)
{
	struct script *script = *state;
	char text[DEVICE_KEY_TEXT_SIZE];

	assert_int_equal(muster_device_set_key(script->device, device_key_format(&key, text)), 0);
	text[sizeof(text) - 3] = '\0';
	assert_int_equal(muster_device_set_key(script->device, text), -EINVAL);
	send_next(script);
	return script;
}

static enum muster_event reply_signed(struct script *script, enum wire_type type,
                                      const struct device_key *with)
{
	struct wire_reply reply = {.header = script->request.header};
	uint8_t datagram[WIRE_PAYLOAD_MAX];

	reply.header.type = type;
	reply.header.clock = 777;
	return muster_device_receive(script->device, script->now, datagram,
	                             wire_sign(datagram, wire_reply_write(&reply, datagram), with));
}

static void only_an_authentic_reply_moves_it_or_its_clock(void **state)
{
	struct script *script = start_with_key(state);

	assert_int_equal(reply_wait(script, 5000, WAIT_NO_WORK), MUSTER_EVENT_IGNORED);
	assert_int_equal(reply_signed(script, WIRE_RETRY, &(struct device_key){.number = 9}),
	                 MUSTER_EVENT_IGNORED);
	send_next(script);
	assert_int_equal(script->request.header.clock, 0);
	assert_int_equal(reply_signed(script, WIRE_RETRY, &key), MUSTER_EVENT_PROGRESS);
	send_next(script);
	assert_int_equal(script->request.header.clock, 777);
}

static void an_unsigned_refusal_is_believed_only_the_third_time(void **state)
{
	struct script *script = start_with_key(state);
	struct wire_reply refusal = {.refused.reason = REFUSED_KEY};

	for (int i = 0; i < 2; i++) {
		assert_int_equal(reply_with(script, WIRE_REFUSED, refusal), MUSTER_EVENT_IGNORED);
		send_next(script);
	}
	assert_int_equal(reply_with(script, WIRE_REFUSED, refusal), MUSTER_EVENT_REFUSED);
	assert_string_equal(muster_device_reason(script->device), "key");
}

static void a_signed_refusal_is_believed_at_once(void **state)
{
	assert_int_equal(reply_signed(start_with_key(state), WIRE_REFUSED, &key),
	                 MUSTER_EVENT_REFUSED);
}

static void encryption_needs_a_key(void **state)
{
	struct script *script = *state;

	assert_int_equal(muster_device_set_encryption(script->device, 1), -EINVAL);
	assert_int_equal(muster_device_set_encryption(script->device, 0), 0);
	expect_request(script, WIRE_CHECKIN);
}

/* Twins have the same seed, as a device has that is restarted without a new one. */
static void no_repeat_and_no_twin_has_the_same_nonce(void **state)
{
	const uint8_t id[MUSTER_ID_SIZE] = {7};
	struct script *script = *state;
	uint8_t nonces[4][WIRE_NONCE_SIZE];
	char text[DEVICE_KEY_TEXT_SIZE];

	for (size_t i = 0; i < 4; i++) {
		if (i % 2 == 0) {
			muster_device_free(script->device);
			script->device = muster_device_new(script->session, script->profile, id, 1);
			muster_device_set_key(script->device, device_key_format(&key, text));
			assert_int_equal(muster_device_set_encryption(script->device, 1), 0);
			muster_device_join(script->device, script->now);
		}
		send_next(script);
		memcpy(nonces[i],
		       script->datagram + wire_signed_size(script->datagram) - WIRE_NONCE_SIZE,
		       WIRE_NONCE_SIZE);
		assert_true(wire_decrypt_request(script->datagram, &key));
		for (size_t earlier = 0; earlier < i; earlier++)
			assert_memory_not_equal(nonces[i], nonces[earlier], WIRE_NONCE_SIZE);
	}
}

static void a_server_that_cannot_decrypt_is_named_and_gets_no_clear_text(void **state)
{
	struct script *script = start_with_key(state);
	struct wire_reply refusal = {.refused.reason = REFUSED_FEATURE};
	uint8_t datagram[WIRE_PAYLOAD_MAX];

	muster_device_set_encryption(script->device, 1);
	assert_int_equal(reply_signed(script, WIRE_RETRY, &key), MUSTER_EVENT_PROGRESS);
	send_next(script);
	refusal.header = script->request.header;
	refusal.header.type = WIRE_REFUSED;

	size_t size = wire_sign(datagram, wire_reply_write(&refusal, datagram), &key);

	assert_int_equal(muster_device_receive(script->device, script->now, datagram, size),
	                 MUSTER_EVENT_REFUSED);
	assert_string_equal(muster_device_reason(script->device), "cannot_decrypt");
	assert_non_null(strstr(muster_device_advice(script->device), "too old"));
	muster_device_join(script->device, script->now);
	send_next(script);
	assert_true(script->request.header.flags & WIRE_FLAG_ENCRYPTED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		script_test(only_an_authentic_reply_moves_it_or_its_clock),
		script_test(an_unsigned_refusal_is_believed_only_the_third_time),
		script_test(a_signed_refusal_is_believed_at_once),
		script_test(encryption_needs_a_key),
		script_test(no_repeat_and_no_twin_has_the_same_nonce),
		script_test(a_server_that_cannot_decrypt_is_named_and_gets_no_clear_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
