/* Devices against the workers' real code, over a network that loses, repeats and reorders. */
#include "tests/dataplane/answer/fixture.h"

#include <stdlib.h>

#include "shm/types/constraint_code.h"
#include "tools/libmuster/muster.h"

#define DEVICES 40
#define TASKS_EACH 6
#define UNFIT_JOBS 30
#define HEARTBEAT_MS 20000
#define STEP_MS 10
#define FLIGHTS_MAX 1024

struct flight {
	int64_t arrives;
	bool to_server;
	size_t size;
	uint8_t bytes[WIRE_PAYLOAD_MAX];
};

struct player {
	struct muster_device *device;
	int64_t done_at;
	/* As the device counts them, and as the server does. */
	unsigned assigned, reported, left;
	unsigned leases, reports, leaves;
};

struct world {
	struct fixture *fixture;
	unsigned short random[3];
	uint64_t serials;
	struct player players[DEVICES];
	struct flight flights[FLIGHTS_MAX];
	size_t flight_count;
};

static long draw(struct world *world, long limit)
{
	return nrand48(world->random) % limit;
}

/* A fifth is lost and a fifth repeated, and a tenth of the copies come seconds late. */
static void launch(struct world *world, bool to_server, const uint8_t *bytes, size_t size)
{
	static const int copies[] = {0, 1, 1, 1, 2};

	for (int left = size > 0 ? copies[draw(world, 5)] : 0; left > 0; left--) {
		struct flight *flight = &world->flights[world->flight_count++];

		assert_true(world->flight_count < FLIGHTS_MAX);
		flight->arrives =
			world->fixture->now + draw(world, draw(world, 10) == 0 ? 8000 : 100);
		flight->to_server = to_server;
		flight->size = size;
		memcpy(flight->bytes, bytes, size);
	}
}

/* In the control thread's place. It trusts the worker to have turned away every repeat. */
static struct answer settle(struct world *world, const struct event *event)
{
	uint32_t number = event->device.bytes[15];
	struct player *player = &world->players[number];
	struct lease_setup lease;

	if (draw(world, 10) == 0)
		return (struct answer){.outcome = OUTCOME_BUSY};
	if (event->kind == EVENT_ACCEPT) {
		assert_int_equal(event->accept.job, UNFIT_JOBS + 1);
		lease = lease_in(world->fixture, event->accept.job, ++world->serials,
		                 LEASE_RUNNING);
		lease.turn = event->accept.turn;
		player->leases++;
	} else {
		const struct device_lease *held = newest_of(world->fixture, number);

		lease = lease_in(world->fixture, held->round->job, held->token.serial,
		                 event->kind == EVENT_REPORT ? LEASE_REPORTED : LEASE_ENDED);
		lease.turn = held->turn;
		lease.reason = GONE_LEFT;
		player->reports += event->kind == EVENT_REPORT;
		player->leaves += event->kind == EVENT_LEAVE;
	}
	put_lease(world->fixture, number, lease);
	return (struct answer){event->kind == EVENT_ACCEPT ? OUTCOME_SEATED : OUTCOME_OK,
	                       .serial = lease.token.serial};
}

static void reach_server(struct world *world, const struct flight *flight)
{
	struct fixture *fixture = world->fixture;

	fixture->worker = draw(world, FIXTURE_WORKERS);
	memcpy(fixture->datagram, flight->bytes, flight->size);
	if (send_datagram(fixture, flight->size) == 0) {
		struct event event = only_event(fixture);

		decide(fixture, &event, settle(world, &event));
	}
	launch(world, false, fixture->datagram, fixture->reply_size);
}

static void reach_device(struct world *world, const struct flight *flight)
{
	struct player *player =
		&world->players[muster_datagram_device(flight->bytes, flight->size)[15]];
	int64_t now = world->fixture->now;
	enum muster_event event =
		muster_device_receive(player->device, now, flight->bytes, flight->size);

	assert_true(event != MUSTER_EVENT_LOST && event != MUSTER_EVENT_REFUSED);
	player->assigned += event == MUSTER_EVENT_ASSIGNED;
	player->reported += event == MUSTER_EVENT_REPORTED;
	player->left += event == MUSTER_EVENT_LEFT;
	if (event == MUSTER_EVENT_ASSIGNED)
		player->done_at = now + draw(world, HEARTBEAT_MS);
}

static void deliver(struct world *world)
{
	for (size_t i = world->flight_count; i-- > 0;) {
		if (world->flights[i].arrives > world->fixture->now)
			continue;

		struct flight flight = world->flights[i];

		world->flights[i] = world->flights[--world->flight_count];
		(flight.to_server ? reach_server : reach_device)(world, &flight);
	}
}

/* It walks out of every third task. False once it has had them all. */
static bool play(struct world *world, struct player *player)
{
	enum muster_state state = muster_device_state(player->device);
	bool due = state == MUSTER_RUNNING && world->fixture->now >= player->done_at;
	uint8_t datagram[MUSTER_DATAGRAM_MAX];
	int64_t now = world->fixture->now;

	if (state == MUSTER_IDLE && player->assigned == TASKS_EACH)
		return false;
	if (state == MUSTER_IDLE)
		muster_device_join(player->device, now);
	else if (due && player->assigned % 3 == 0)
		muster_device_leave(player->device, now);
	else if (due)
		muster_device_report(player->device, now, MUSTER_DONE);
	launch(world, true, datagram, muster_device_send(player->device, now, datagram));
	return true;
}

static void run(struct world *world)
{
	int64_t limit = world->fixture->now + 3600000;

	for (bool busy = true; busy; world->fixture->now += STEP_MS) {
		assert_true(world->fixture->now < limit);
		deliver(world);
		busy = world->flight_count > 0;
		for (size_t i = 0; i < DEVICES; i++)
			busy |= play(world, &world->players[i]);
	}
}

/* The one job that fits lies pages of offers deep, behind private constraints that do not. */
static void every_task_is_assigned_once_and_ended_once(void **state)
{
	struct muster_profile *profile = muster_profile_new();
	struct muster_session *session = muster_session_new();
	struct world *world = test_calloc(1, sizeof(*world));
	uint8_t never[100] = {CONSTRAINT_TRUE};

	memset(never + 1, CONSTRAINT_NOT, sizeof(never) - 1);
	world->fixture = *state;
	add_jobs(world->fixture, UNFIT_JOBS,
	         (struct job_setup){.constraint = {never, sizeof(never)}});
	add_job(world->fixture, (struct job_setup){.min_ram = 4, .heartbeat_ms = HEARTBEAT_MS});
	muster_profile_set_public(profile, "ram", 8);
	for (uint32_t i = 0; i < DEVICES; i++) {
		struct device_id id = id_of(i);

		world->players[i].device = muster_device_new(session, profile, id.bytes, i);
	}
	run(world);

	for (struct player *player = world->players; player < world->players + DEVICES; player++) {
		assert_int_equal(player->leases, TASKS_EACH);
		assert_int_equal(player->reports, TASKS_EACH * 2 / 3);
		assert_int_equal(player->reported, player->reports);
		assert_int_equal(player->leaves, TASKS_EACH / 3);
		assert_int_equal(player->left, player->leaves);
		muster_device_free(player->device);
	}
	muster_session_free(session);
	muster_profile_free(profile);
	test_free(world);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(every_task_is_assigned_once_and_ended_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
