/* Answerers over real shared memory, with the test in the control thread's place. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "dataplane/answer/answer.h"
#include "dataplane/wire/auth.h"
#include "dataplane/wire/request.h"
#include "shm/room/waiting_room.h"
#include "tests/shm/lists.h"

#define FIXTURE_WORKERS 4
#define FIXTURE_JOBS_MAX 10001
#define FIXTURE_LIST 0x11223344 /* of cpu_f and ram */
#define WANTED_MS 500
#define IDLE_MS 5000
#define OFFER_TTL_MS 10000
#define WAITING_TTL_MS 24000

struct job_setup {
	double min_ram;
	uint64_t runtimes;
	uint32_t budget;
	uint32_t gang_size;
	uint32_t heartbeat_ms;
	struct wire_bytes constraint;
	const char *payload;
};

struct lease_setup {
	struct lease_token token;
	uint32_t job;
	uint32_t round;
	uint32_t seat;
	uint32_t attempt;
	uint16_t turn;
	enum lease_state state;
	enum gone_reason reason;
	bool bars_round;
	float speed;
	int64_t until;
};

/* A lease in the table, with a round of its own. */
struct placed_lease {
	struct device_lease lease;
	struct round_listing round;
	struct briefing_version briefing;
	struct placed_lease *next;
};

struct fixture {
	struct shm *shm;
	struct answerer *answerers[FIXTURE_WORKERS];
	struct plan_rules rules;
	struct listing *listings[FIXTURE_JOBS_MAX]; /* by job, from 1 */
	uint32_t job_count;
	struct listing *choices[FIXTURE_JOBS_MAX]; /* by box: each box is a choice of its own */
	struct box boxes[FIXTURE_JOBS_MAX];
	uint32_t box_count;
	struct plan *plan;
	struct placed_lease *leases;
	int64_t now;

	/* How the next request is sent. */
	unsigned worker;
	struct device_address source;
	size_t pad_to;
	double values[2];
	struct fleet_key fleet_key; /* that its sender's key derives from; number 0: none */
	bool encrypts;
	uint32_t serials_used; /* with a key, so that no request is a replay by accident */

	/* What came of the last. */
	uint8_t datagram[WIRE_PAYLOAD_MAX];
	uint8_t opened[WIRE_PAYLOAD_MAX];
	size_t request_size;
	size_t reply_size;
	struct wire_reply reply;
	struct return_path path;
};

/* The state of each test is a fixture with no jobs. */
int fixture_setup(void **state);
int fixture_teardown(void **state);
#define fixture_test(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

/* Each publishes a plan with every choice open and funded. A new job is last, in its round 1. */
uint32_t add_job(struct fixture *fixture, struct job_setup setup);
void add_jobs(struct fixture *fixture, size_t count, struct job_setup setup);
void add_choice(struct fixture *fixture, uint32_t job, double min_ram);
void publish(struct fixture *fixture);
void go_offline(struct fixture *fixture, size_t capacity);

/* The server takes it besides any that it has, and requests are signed under it. */
void add_fleet_key(struct fixture *fixture, uint8_t number);

struct device_id id_of(uint32_t device);
struct device_address address_of(uint8_t host);

/* NULL if the device is not in the table. */
struct device_lease *newest_of(const struct fixture *fixture, uint32_t device);

/* In the job's round 1, with a secret that follows from its serial. */
struct lease_setup lease_in(const struct fixture *fixture, uint32_t job, uint64_t serial,
                            enum lease_state state);
struct lease_setup tombstone_in(uint32_t job, uint64_t serial, enum gone_reason reason);

/* Shows it, accepted from fixture->source, in place of any with its serial. */
void put_lease(struct fixture *fixture, uint32_t device, struct lease_setup lease);

struct wire_request checkin_request(const struct fixture *fixture, uint32_t device);
struct wire_request lease_request(enum wire_type type, uint32_t device, struct lease_token lease);

/* An item of an OFFER that outlasts the datagram. */
struct kept_offer {
	uint32_t job;
	uint32_t round;
	uint8_t ticket[WIRE_TICKET_MAX];
	size_t ticket_size;
	size_t constraint_size;
};

struct kept_offer keep_offer(const struct wire_reply *reply, size_t index);
struct wire_request accept_request(const struct fixture *fixture, uint32_t device,
                                   const struct kept_offer *offer);

/* Into fixture->datagram, as send_request() would send it. Returns its size. */
size_t write_request(struct fixture *fixture, struct wire_request *request);

/* Each returns the type of the reply, or 0 for none. */
int send_datagram(struct fixture *fixture, size_t size);
int send_request(struct fixture *fixture, struct wire_request request);
int check_in(struct fixture *fixture, uint32_t device);
int decide(struct fixture *fixture, const struct event *event, struct answer answer);

/* Checks in, and returns the first job offered or 0 for WAIT. */
uint32_t job_offered(struct fixture *fixture, uint32_t device);
struct kept_offer get_offer(struct fixture *fixture, uint32_t device);

/* The only event on the worker's ring. */
struct event only_event(struct fixture *fixture);
size_t events_queued(const struct fixture *fixture);
void assert_gone(struct fixture *fixture, struct wire_request request, enum gone_reason reason);

/* Saves the request's place in its burst, plus one, as the first byte of its path. */
extern const struct path_source numbered_paths;
