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

int main(void)
{
	const struct CMUnitTest tests[] = {
		script_test(only_an_authentic_reply_moves_it_or_its_clock),
		script_test(an_unsigned_refusal_is_believed_only_the_third_time),
		script_test(a_signed_refusal_is_believed_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
