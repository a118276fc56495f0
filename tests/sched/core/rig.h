/*
 * A whole server without sockets or threads, in virtual time: the core, and the workers' answering
 * code, to which phones speak the real protocol. JSON is written with ' for ".
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "dataplane/answer/answer.h"
#include "dataplane/wire/reply.h"
#include "dataplane/wire/request.h"
#include "sched/core/state.h"
#include "sched/turn.h"
#include "sched/view/view.h"

#define RIG_WORKERS 4
#define SECOND INT64_C(1000)

/* The default attributes. */
enum {
	CPU,
	RAM,
	MEM,
	OS
};

struct phone {
	uint32_t number;
	double values[DEVICE_ATTRIBUTES_MAX];
	double tags[DEVICE_TAGS_MAX];
	uint32_t tag_count;
	float speed;
	uint32_t runtime; /* a runtime_code(), or 0 */
	uint32_t stay_ms;
	uint32_t took_ms; /* for its reports */
	bool picky;       /* it meets no private constraint */
	unsigned worker;
	uint8_t host; /* its address */

	/* The offer that it last picked. Job 0: none. */
	struct kept_offer {
		uint32_t job;
		uint32_t round;
		uint8_t ticket[WIRE_TICKET_MAX];
		size_t ticket_size;
	} offer;

	/* Its lease, as it was last told. */
	enum {
		UNSEATED,
		HOLDING,
		WORKING
	} state;
	struct lease_token lease;
	struct wire_assign seat;
	char endpoint[JOB_ENDPOINT_MAX + 1];
	char payload[JOB_PAYLOAD_MAX + 1];
	struct wire_bytes result; /* for its reports */

	int reply; /* the type of the last, or 0 */
	enum gone_reason reason;
	enum wait_reason wait_reason;
	uint32_t delay_ms; /* of the last WAIT or OFFER */
	enum report_state report_state;
};

struct rig {
	struct settings settings;
	uint8_t seed;
	struct shm *shm;
	struct turn turn;
	struct core *core; /* the turn's */
	struct answerer *answerers[RIG_WORKERS];
	struct store store;
	GTree *rows;
	GPtrArray *phones;
	int64_t now;
	GError *error; /* of the last thing tried */
};

/* The state of each test is a rig whose settings may be changed until it is started. */
int rig_setup(void **state);
int rig_teardown(void **state);
#define rig_test(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)

/* `policies` is a JSON list, of names or objects. */
struct rig *start(void **state, enum mode mode, const char *policies);
bool try_reload(struct rig *rig, const char *policies);
void restart(struct rig *rig);

/* Runs the test on a rig of its own for each mode. */
void run_in_both_modes(void (*test)(struct rig *rig), const char *policies);

/* One turn of the control loop; and those of some time. */
void settle(struct rig *rig);
void pass(struct rig *rig, int64_t ms);
void tick(struct rig *rig);

G_GNUC_PRINTF(1, 2) json_t *parse(const char *format, ...);

/* Each takes a job's keys without the braces. open_job() also opens its first round. */
G_GNUC_PRINTF(2, 3) struct job *try_submit(struct rig *rig, const char *format, ...);
G_GNUC_PRINTF(2, 3) struct job *open_job(struct rig *rig, const char *format, ...);
struct round *open_round(struct rig *rig, struct job *job);

/* Each takes the keys to change. change_job() expects success, and settles. */
G_GNUC_PRINTF(3, 4) bool try_update(struct rig *rig, struct job *job, const char *format, ...);
#define change_job(rig, ...) (assert_true(try_update(rig, __VA_ARGS__)), settle(rig))

/* Opens a round, or repeats that, with the keys of the request's body. */
G_GNUC_PRINTF(4, 5)
struct round *try_open(struct rig *rig, struct job *job, uint32_t number, const char *format, ...);

/* Hands a JSON document to the policies, and settles. */
bool try_instruct(struct rig *rig, const char *document);

/* Whether the last error says this. */
void assert_error(const struct rig *rig, const char *words);

/* Returns the first. */
struct phone *add_phones(struct rig *rig, size_t count, double cpu, double ram);
struct phone *phone_at(const struct rig *rig, size_t index);

/* Follows cursors to the first offer that it can take. Returns its job, or 0. */
uint32_t check_in(struct rig *rig, struct phone *phone);

/* Each hands a request to a worker. The reply may have to wait for settle(). */
void send_accept(struct rig *rig, struct phone *phone);
void send_about_lease(struct rig *rig, struct phone *phone, enum wire_type type, bool failed);

/* The same, settled. Each returns the reply's type. */
int accept_offer(struct rig *rig, struct phone *phone);
int ping(struct rig *rig, struct phone *phone);
int report(struct rig *rig, struct phone *phone);
int report_failure(struct rig *rig, struct phone *phone);
int leave(struct rig *rig, struct phone *phone);

/* What a phone does next: asks after its lease, or checks in and takes what it is offered. */
void visit(struct rig *rig, struct phone *phone);

/* Every phone visits, a tick passes, and they visit again: enough to be seated in either mode. */
void gather(struct rig *rig);

/* The phone checks in and is assigned; offline, a tick passes first. */
struct phone *seat_phone(struct rig *rig, size_t index);

/* That the seat's view has these members. */
void assert_seat(const struct round *round, uint32_t seat, const char *members);

/* That `job explain` gives this cause, with these words. Returns the expected wait, or NaN. */
double assert_reason(struct rig *rig, struct job *job, const char *cause, const char *words);

/* How many records of that kind are stored. */
size_t count_stored(struct rig *rig, enum record_kind kind);

/* How many phones know themselves to be working for the job. */
uint32_t working_for(const struct rig *rig, const struct job *job);
struct phone *worker_of(const struct rig *rig, const struct job *job);
