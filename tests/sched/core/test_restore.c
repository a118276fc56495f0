/* A damaged store is refused at the start, and never reaches the core's assertions. */
#include "tests/sched/core/memory_store.h"
#include "tests/sched/core/rig.h"

static bool loads_with(struct rig *rig, struct change change)
{
	struct shm *shm = shm_create(&(struct shm_options){.workers = 1, .single_threaded = true});
	struct turn turn = {.store = &rig->store};

	memory_store_commit(rig->rows, &change, 1);
	assert_true(turn_init(&turn, shm, &rig->settings, (uint8_t[CORE_SEED_SIZE]){0}, NULL));

	bool loads = turn_start(&turn, &rig->error);

	turn_free(&turn);
	shm_destroy(shm);
	return loads;
}

/* Runs two seats, and stores what `damage` makes of the second lease. Returns whether it loads. */
static bool loads_after(struct rig *rig, void (*damage)(struct lease_record *second,
                                                        const struct lease_record *first))
{
	const struct round *round = open_job(rig, "'demand': 2")->open;

	add_phones(rig, 2, 1, 1);
	gather(rig);
	assert_int_equal(round->running, 2);

	struct lease_record first = lease_record(round_lease(round, 0));
	struct lease_record second = lease_record(round_lease(round, 1));

	damage(&second, &first);
	return loads_with(rig, (struct change){.kind = RECORD_LEASE, .lease = &second});
}

#define DAMAGE(name, change)                                                               \
	static void damage_##name(struct lease_record *second G_GNUC_UNUSED,               \
	                          const struct lease_record *first G_GNUC_UNUSED)          \
	{                                                                                  \
		change;                                                                    \
	}                                                                                  \
	static void name(void **state)                                                     \
	{                                                                                  \
		assert_false(loads_after(start(state, MODE_ONLINE, "[]"), damage_##name)); \
		assert_error(*state, "the stored lease 2 does not fit its round");         \
	}

DAMAGE(two_leases_of_one_seat_are_refused, second->seat = first->seat)
DAMAGE(two_live_leases_of_one_device_are_refused, second->device = first->device)
DAMAGE(a_running_lease_that_has_ended_is_refused, second->reason = GONE_LEFT)
DAMAGE(a_running_lease_that_is_confirmed_is_refused, second->confirmed = true)
DAMAGE(a_held_lease_that_has_started_is_refused, second->state = LEASE_HELD)
DAMAGE(a_lease_of_no_round_is_refused, second->round = 2)

static bool copy_server(void *server, const struct change *record, GError **error G_GNUC_UNUSED)
{
	*(struct server_record *)server = *record->server;
	return false;
}

/* The store has a job whose round is open. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `member` names a member too. */
#define DAMAGE_TO(name, member, record_kind, damage, message)                             \
	static void name(void **state)                                                    \
	{                                                                                 \
		struct rig *rig = start(state, MODE_ONLINE, "[]");                        \
		const struct job *opened = open_job(rig, "'demand': 2");                  \
		struct job_record job G_GNUC_UNUSED = opened->record;                     \
		struct round_record round G_GNUC_UNUSED = opened->open->record;           \
		struct server_record server;                                              \
                                                                                          \
		gather(rig);                                                              \
		memory_store_load(rig->rows, copy_server, &server, NULL);                 \
		member.damage;                                                            \
		assert_false(loads_with(                                                  \
			rig, (struct change){.kind = record_kind, .member = &(member)})); \
		assert_error(rig, message);                                               \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

#define BAD_SERVER "the stored record of the server is damaged"
#define BAD_JOB "the stored job 1 is damaged"
#define BAD_ROUND "the stored round 1 of job 1 does not fit its job"

DAMAGE_TO(serials_that_would_wrap_are_refused, server, RECORD_SERVER, next_lease = UINT64_MAX,
          BAD_SERVER)
DAMAGE_TO(a_next_serial_of_0_is_refused, server, RECORD_SERVER, next_lease = 0, BAD_SERVER)
DAMAGE_TO(a_key_of_no_time_is_refused, server, RECORD_SERVER, ticket_key_since = INT64_MAX,
          BAD_SERVER)
DAMAGE_TO(a_job_whose_id_would_come_again_is_refused, server, RECORD_SERVER, next_job = 1, BAD_JOB)
DAMAGE_TO(a_job_of_no_time_is_refused, job, RECORD_JOB, registered = INT64_MIN, BAD_JOB)
DAMAGE_TO(a_round_whose_number_would_come_again_is_refused, job, RECORD_JOB, rounds_opened = 0,
          BAD_ROUND)
DAMAGE_TO(a_round_of_no_time_is_refused, round, RECORD_ROUND, opened = INT64_MIN, BAD_ROUND)

static void change_speed(struct lease_record *second, const struct lease_record *first)
{
	second->speed = first->speed + 1;
}

static void a_lease_that_fits_is_loaded(void **state)
{
	assert_true(loads_after(start(state, MODE_ONLINE, "[]"), change_speed));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(two_leases_of_one_seat_are_refused),
		rig_test(two_live_leases_of_one_device_are_refused),
		rig_test(a_running_lease_that_has_ended_is_refused),
		rig_test(a_running_lease_that_is_confirmed_is_refused),
		rig_test(a_held_lease_that_has_started_is_refused),
		rig_test(a_lease_of_no_round_is_refused),
		rig_test(serials_that_would_wrap_are_refused),
		rig_test(a_next_serial_of_0_is_refused),
		rig_test(a_key_of_no_time_is_refused),
		rig_test(a_job_whose_id_would_come_again_is_refused),
		rig_test(a_job_of_no_time_is_refused),
		rig_test(a_round_whose_number_would_come_again_is_refused),
		rig_test(a_round_of_no_time_is_refused),
		rig_test(a_lease_that_fits_is_loaded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
