/* Compaction, of a real etcd with a small quota, on a clock that the tests move. */
#include "sched/cluster/membership/upkeep.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "tests/sched/store/etcd/real_etcd.h"

#define QUOTA (8 << 20)
#define PIECE (QUOTA / 64)

struct fixture {
	struct real_etcd etcd;
	struct cluster_options options;
	const struct etcd_figures *figures;
	struct upkeep *upkeep;
	int64_t now;
};

static int set_up(void **state)
{
	struct fixture *self = g_new0(struct fixture, 1);
	/* Its sizes then follow each write at once. */
	g_autofree char *flags = g_strdup_printf(
		"--quota-backend-bytes %d --backend-batch-limit 1 --unsafe-no-fsync "
		"--heartbeat-interval 10 --election-timeout 100",
		QUOTA);

	real_etcd_start(&self->etcd, flags);
	self->options = (struct cluster_options){
		.etcd = self->etcd.access, .name = "test", .compacts = true};
	self->options.etcd.shared = etcd_shared_create(NULL);
	self->figures = &self->options.etcd.shared->figures;
	self->upkeep = upkeep_create(&self->options);
	*state = self;
	return 0;
}

static int tear_down(void **state)
{
	g_autofree struct fixture *self = *state;

	upkeep_destroy(self->upkeep);
	etcd_shared_destroy(self->options.etcd.shared);
	real_etcd_stop(&self->etcd);
	return 0;
}

/* Another program writes one key over and over. Returns the revision after that. */
static int64_t write_pieces(struct fixture *self, int count)
{
	static const uint8_t piece[PIECE];
	int64_t revision = 0;

	while (count-- > 0)
		revision = real_etcd_perform(&self->etcd,
		                             etcd_put("/other", etcd_bytes(piece, PIECE), 0));
	return revision;
}

static void step_after(struct fixture *self, int64_t seconds, bool leads)
{
	self->now += seconds;
	upkeep_step(self->upkeep, self->now, leads);
}

static bool is_kept(struct fixture *self, int64_t revision)
{
	json_t *range =
		json_pack("{so so}", "key", etcd_text("/"), "revision", etcd_integer(revision));
	json_auto_t *found = etcd_ask(self->etcd.client, "kv/range", range, 60000, NULL);

	return found != NULL;
}

static void the_leader_keeps_five_minutes_of_history(void **state)
{
	struct fixture *self = *state;
	int64_t old = write_pieces(self, 8);

	step_after(self, 0, true);

	int64_t recent = write_pieces(self, 8);

	step_after(self, UPKEEP_HISTORY_SECONDS - 1, true);
	step_after(self, 1, false);
	assert_true(is_kept(self, 1));
	step_after(self, 0, true);
	assert_false(is_kept(self, old - 1));
	assert_true(is_kept(self, old));
	assert_int_equal(self->figures->quota, QUOTA);

	/* The next leader does not take that compaction for another program's. */
	upkeep_destroy(self->upkeep);
	self->upkeep = upkeep_create(&self->options);
	step_after(self, 0, true);
	step_after(self, UPKEEP_HISTORY_SECONDS, true);
	assert_false(is_kept(self, recent - 1));
}

static void an_etcd_that_another_compacts_is_left_alone(void **state)
{
	struct fixture *self = *state;
	int64_t theirs = write_pieces(self, 2);

	json_decref(real_etcd_call(&self->etcd, "kv/compaction",
	                           json_pack("{so}", "revision", etcd_integer(theirs))));
	for (int i = 0; i < 3; i++) {
		write_pieces(self, 6);
		step_after(self, UPKEEP_HISTORY_SECONDS, true);
	}
	assert_true(is_kept(self, theirs));

	/* Until it is in danger. */
	write_pieces(self, 16);
	step_after(self, 1, true);
	assert_false(is_kept(self, theirs));
}

static void a_busy_etcd_never_fills(void **state)
{
	struct fixture *self = *state;

	for (int written = 0; written < 2 * QUOTA; written += 3 * PIECE) {
		int64_t revision = write_pieces(self, 3);

		step_after(self, 1, true);
		assert_true(is_kept(self, revision - 2));
	}
	assert_in_range(self->figures->size, QUOTA / 2, QUOTA * 4 / 5);
	assert_int_equal(self->figures->compaction_failures, 0);
}

static void nothing_is_compacted_if_the_settings_say_so(void **state)
{
	struct fixture *self = *state;

	upkeep_destroy(self->upkeep);
	self->options.compacts = false;
	self->upkeep = upkeep_create(&self->options);
	write_pieces(self, 36);
	step_after(self, 0, true);
	step_after(self, UPKEEP_HISTORY_SECONDS, true);
	assert_true(self->figures->used > QUOTA / 2 && is_kept(self, 1));
}

#define WITH_AN_ETCD(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_AN_ETCD(the_leader_keeps_five_minutes_of_history),
		WITH_AN_ETCD(an_etcd_that_another_compacts_is_left_alone),
		WITH_AN_ETCD(a_busy_etcd_never_fills),
		WITH_AN_ETCD(nothing_is_compacted_if_the_settings_say_so),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
