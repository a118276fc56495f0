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

#define STAGE_WORKERS 4
#define STAGE_JOBS_MAX 10001
#define STAGE_LIST 0x11223344 /* of cpu_f and ram */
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

struct stage {
	struct shm *shm;
	struct answerer *answerers[STAGE_WORKERS];
	struct plan_rules rules;
	struct listing *listings[STAGE_JOBS_MAX]; /* by job, from 1 */
	uint32_t job_count;
	struct listing *terms[STAGE_JOBS_MAX]; /* each is an entry of its own */
	struct box boxes[STAGE_JOBS_MAX];
	uint32_t term_count;
	struct plan *plan;
	int64_t now;

	/* How the next request is sent. */
	unsigned worker;
	struct device_address source;
	size_t pad_to;
	double values[2];
	struct fleet_key fleet_key; /* that its sender's key derives from; number 0: none */
	uint32_t serials_used;      /* with a key, so that no request is a replay by accident */

	/* What came of the last. */
	uint8_t datagram[WIRE_PAYLOAD_MAX];
	uint8_t opened[WIRE_PAYLOAD_MAX];
	size_t request_size;
	size_t reply_size;
	struct wire_reply reply;
	struct return_path path;
};

/* The state of each test is a stage with no jobs. */
int stage_setup(void **state);
int stage_teardown(void **state);
#define stage_test(test) cmocka_unit_test_setup_teardown(test, stage_setup, stage_teardown)

/* Each publishes a plan with every entry open and funded. A new job is last, in its round 1. */
uint32_t add_job(struct stage *stage, struct job_setup setup);
void add_jobs(struct stage *stage, size_t count, struct job_setup setup);
void add_entry(struct stage *stage, uint32_t job, double min_ram);
void publish(struct stage *stage);
void go_offline(struct stage *stage, size_t capacity);

/* The server takes it besides any that it has, and requests are signed under it. */
void add_fleet_key(struct stage *stage, uint8_t number);

struct device_id id_of(uint32_t device);
struct device_address address_of(uint8_t host);
struct device_entry *entry_of(const struct stage *stage, uint32_t device);

/* In the job's round 1, with a secret that follows from its serial. */
struct device_lease lease_in(const struct stage *stage, uint32_t job, uint64_t serial,
                             enum lease_state state);
struct device_lease tombstone_in(uint32_t job, uint64_t serial, enum gone_reason reason);

/* Makes it the device's newest, accepted from stage->source. */
void put_lease(struct stage *stage, uint32_t device, struct device_lease lease);

struct wire_request checkin_request(const struct stage *stage, uint32_t device);
struct wire_request lease_request(enum wire_type type, uint32_t device, struct lease_token lease);

/* An entry of an OFFER that outlasts the datagram. */
struct kept_offer {
	uint32_t job;
	uint32_t round;
	uint8_t ticket[WIRE_TICKET_MAX];
	size_t ticket_size;
	size_t constraint_size;
};

struct kept_offer keep_offer(const struct wire_reply *reply, size_t index);
struct wire_request accept_request(const struct stage *stage, uint32_t device,
                                   const struct kept_offer *offer);

/* Into stage->datagram, as send_request() would send it. Returns its size. */
size_t write_request(struct stage *stage, struct wire_request *request);

/* Each returns the type of the reply, or 0 for none. */
int send_datagram(struct stage *stage, size_t size);
int send_request(struct stage *stage, struct wire_request request);
int check_in(struct stage *stage, uint32_t device);
int decide(struct stage *stage, const struct event *event, struct answer answer);

/* Checks in, and returns the first job offered or 0 for WAIT. */
uint32_t job_offered(struct stage *stage, uint32_t device);
struct kept_offer get_offer(struct stage *stage, uint32_t device);

/* The only event on the worker's ring. */
struct event only_event(struct stage *stage);
size_t events_queued(const struct stage *stage);
void assert_gone(struct stage *stage, struct wire_request request, enum gone_reason reason);

/* Saves the request's place in its burst, plus one, as the first byte of its path. */
extern const struct path_source numbered_paths;
