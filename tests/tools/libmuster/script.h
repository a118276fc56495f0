/* One device, with the test in the server's place. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "dataplane/wire/reply.h"
#include "dataplane/wire/request.h"
#include "tests/shm/lists.h"
#include "tools/libmuster/muster.h"

#define LEASE ((struct lease_token){11, 12})

struct script {
	struct muster_profile *profile; /* ram=8 is public, and size=200 private */
	struct muster_session *session;
	struct muster_device *device;
	int64_t now;

	/* The last request, and how long after the step before it came. */
	uint8_t datagram[MUSTER_DATAGRAM_MAX];
	size_t size;
	struct wire_request request;
	int64_t pause;
};

/* The state of each test is a script whose device has just been told to join. */
int script_setup(void **state);
int script_teardown(void **state);
#define script_test(test) cmocka_unit_test_setup_teardown(test, script_setup, script_teardown)

/* Moves the clock on to the next request, which must be of this type. */
void expect_request(struct script *script, enum wire_type type);
void expect_idle(struct script *script);

/* Each answers the last request. */
enum muster_event reply_with(struct script *script, enum wire_type type, struct wire_reply reply);
enum muster_event reply_wait(struct script *script, uint32_t delay_ms, enum wait_reason reason);
enum muster_event reply_gone(struct script *script, enum gone_reason reason);
enum muster_event reply_hold(struct script *script, uint32_t delay_ms);
enum muster_event reply_assign(struct script *script, uint32_t time_left_ms, uint32_t heartbeat_ms);
enum muster_event reply_ok(struct script *script, float speed);
void reply_list(struct script *script, struct attribute_list list);

/* Jobs from 1, one for each letter: the device meets the constraint of a 'y', and not of an 'n'. */
enum muster_event reply_offer(struct script *script, const char *jobs, uint32_t cursor,
                              uint32_t delay_ms);

/* From joining, up to the first ACCEPT, and up to a task of ten minutes. */
void reach_accept(struct script *script);
void reach_task(struct script *script, uint32_t heartbeat_ms);
