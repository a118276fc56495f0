#include "tests/tools/libmuster/script.h"

#include <stdlib.h>

#include "dataplane/wire/codec.h"

#define TEXT(text) ((struct wire_bytes){(const uint8_t *)(text), sizeof(text) - 1})
#define SIZE_FROM_100 TEXT("\x11\x04size\0\0\0\0\0\0\x59\x40")
#define SIZE_UP_TO_100 TEXT("\x12\x04size\0\0\0\0\0\0\x59\x40")

int script_setup(void **state)
{
	struct script *script = calloc(1, sizeof(*script));

	*state = script;
	script->now = 5000000;
	script->profile = muster_profile_new();
	script->session = muster_session_new();
	script->device = muster_device_new(script->session, script->profile,
	                                   (uint8_t[MUSTER_ID_SIZE]){[15] = 7}, 1);
	assert_int_equal(muster_profile_set_public(script->profile, "RAM", 8), 0);
	assert_int_equal(muster_profile_set_private(script->profile, "size", 200), 0);
	expect_idle(script);
	return muster_device_join(script->device, script->now);
}

int script_teardown(void **state)
{
	struct script *script = *state;

	muster_device_free(script->device);
	muster_session_free(script->session);
	muster_profile_free(script->profile);
	free(script);
	return 0;
}

void expect_request(struct script *script, enum wire_type type)
{
	int64_t due = muster_device_due(script->device);

	assert_true(due != MUSTER_NEVER);
	script->pause = due > script->now ? due - script->now : 0;
	if (script->pause > 0)
		assert_int_equal(muster_device_send(script->device, due - 1, script->datagram), 0);
	script->now += script->pause;
	script->size = muster_device_send(script->device, script->now, script->datagram);
	assert_int_equal(wire_request_read(script->datagram, script->size, &script->request),
	                 WIRE_VALID);
	assert_int_equal(script->request.header.type, type);
}

void expect_idle(struct script *script)
{
	assert_int_equal(muster_device_state(script->device), MUSTER_IDLE);
	assert_int_equal(muster_device_due(script->device), MUSTER_NEVER);
	assert_int_equal(muster_device_send(script->device, MUSTER_NEVER, script->datagram), 0);
}

enum muster_event reply_with(struct script *script, enum wire_type type, struct wire_reply reply)
{
	uint8_t datagram[WIRE_PAYLOAD_MAX];

	reply.header = script->request.header;
	reply.header.type = type;
	reply.header.clock = 100;
	return muster_device_receive(script->device, script->now, datagram,
	                             wire_reply_write(&reply, datagram));
}

enum muster_event reply_wait(struct script *script, uint32_t delay_ms, enum wait_reason reason)
{
	return reply_with(script, WIRE_WAIT, (struct wire_reply){.wait = {delay_ms, reason}});
}

enum muster_event reply_gone(struct script *script, enum gone_reason reason)
{
	return reply_with(script, WIRE_GONE, (struct wire_reply){.gone = {reason}});
}

enum muster_event reply_hold(struct script *script, uint32_t delay_ms)
{
	return reply_with(script, WIRE_HOLD, (struct wire_reply){.hold = {LEASE, 1, 3, delay_ms}});
}

enum muster_event reply_assign(struct script *script, uint32_t time_left_ms, uint32_t heartbeat_ms)
{
	struct wire_reply reply = {
		.assign = {LEASE, 1, 3, 9, 5, 2, 1, 4, time_left_ms, heartbeat_ms},
		.endpoint = TEXT("example.org:8443"),
		.payload = TEXT("a\0b"),
		.proof = TEXT("\x01\xab"),
	};

	return reply_with(script, WIRE_ASSIGN, reply);
}

enum muster_event reply_ok(struct script *script, float speed)
{
	return reply_with(script, WIRE_OK, (struct wire_reply){.ok = {speed}});
}

void reply_list(struct script *script, struct attribute_list list)
{
	uint8_t names[WIRE_NAMES_MAX];

	assert_int_equal(reply_with(script, WIRE_RETRY, wire_retry_with_list(&list, true, names)),
	                 MUSTER_EVENT_PROGRESS);
}

enum muster_event reply_offer(struct script *script, const char *jobs, uint32_t cursor,
                              uint32_t delay_ms)
{
	struct wire_reply reply = {.offer = {cursor, delay_ms, strlen(jobs)}};
	uint8_t entries[WIRE_PAYLOAD_MAX];
	uint8_t *end = entries;

	for (uint32_t job = 1; job <= reply.offer.count; job++) {
		struct wire_offer_item entry = {job,
		                                3,
		                                {NULL, WIRE_TICKET_MAX},
		                                jobs[job - 1] == 'y' ? SIZE_FROM_100
		                                                     : SIZE_UP_TO_100};
		uint8_t *ticket;

		end = wire_offer_item_write(end, &entry, &ticket);
		memset(ticket, (int)job, WIRE_TICKET_MAX);
	}
	reply.items = (struct wire_bytes){entries, end - entries};
	return reply_with(script, WIRE_OFFER, reply);
}

void reach_accept(struct script *script)
{
	expect_request(script, WIRE_CHECKIN);
	reply_offer(script, "y", 0, 0);
	expect_request(script, WIRE_ACCEPT);
}

void reach_task(struct script *script, uint32_t heartbeat_ms)
{
	reach_accept(script);
	assert_int_equal(reply_assign(script, 600000, heartbeat_ms), MUSTER_EVENT_ASSIGNED);
}
