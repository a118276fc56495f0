/*
 * Each seed is a storm of faults on a cluster, with the rules checked at every reply, commit and
 * turn; then a calm, in which every job must finish, every node serve, and everything be pruned.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cluster/cluster.h"

#define USUAL_SEEDS (MUSTER_DEBUG_ASSERTS ? 25 : 200)
#define SEEDS_TO_CATCH 1000
#define STORM (20 * G_TIME_SPAN_SECOND)
#define CALM_MAX (600 * G_TIME_SPAN_SECOND)

static unsigned met[FAULTS];
static unsigned sights[SIGHTS];
static unsigned seeds_run;

/* In a child that looks for a defect: where it writes the rule that has caught it. */
static int catcher = -1;

static bool has_settled(const struct cluster *cluster)
{
	for (unsigned node = 0; node < NODES; node++) {
		const struct process *process = cluster->hosts[node].process;

		if (process == NULL || process->should_stop ||
		    process->commit_audited != cluster->last_commit ||
		    !node_serves(process->node) || device_table_count(process->shm->devices) > 0)
			return false;
	}
	return cluster->is_at_rest && g_hash_table_size(cluster->records) == 1;
}

/* Returns the digest of all that was sent. */
static uint64_t run(unsigned seed, enum defect defect)
{
	struct cluster *cluster = cluster_create(seed, defect);

	while (cluster->now < STORM)
		cluster_step(cluster);
	world_calm(cluster->world);
	while (!has_settled(cluster) && cluster->now < STORM + CALM_MAX) {
		cluster->races_left = cluster->is_at_rest ? 50 : 0;
		cluster_step(cluster);
	}
	require(cluster->is_at_rest);
	require(has_settled(cluster));

	uint64_t digest = cluster->world->digest;

	for (int i = 0; i < FAULTS; i++)
		met[i] += cluster->met[i] > 0;
	for (int i = 0; i < SIGHTS; i++)
		sights[i] += cluster->world->sights[i] > 0;
	seeds_run++;
	cluster_destroy(cluster);
	return digest;
}

static void the_rules_hold(void **state)
{
	run(GPOINTER_TO_UINT(*state), DEFECT_NONE);
}

static void a_seed_replays(void **state UNUSED)
{
	uint64_t former = 0;

	for (unsigned seed = 1; seed <= 4; seed++) {
		uint64_t digest = run(seed, DEFECT_NONE);

		assert_int_equal(run(seed, DEFECT_NONE), digest);
		assert_int_not_equal(digest, former);
		former = digest;
	}
}

/* The sights that are left out are those of a single server's own faults. */
static void the_storms_had_every_fault(void **state UNUSED)
{
	static const char *const names[] = {EACH_FAULT(G_STRINGIFY)};
	unsigned fewest = seeds_run;

	for (int i = 0; i < FAULTS; i++) {
		print_message("%s came in %u seeds\n", names[i], met[i]);
		fewest = MIN(fewest, met[i]);
	}
	for (int i = 0; i < SIGHTS; i++) {
		if ((i >= SAW_FAILED_COMMIT && i <= SAW_CRASH_IN_ALLOTMENTS) ||
		    i == SAW_FORMAT_RAISED || i == SAW_RELOAD)
			continue;
		print_message("number %d of enum sight came in %u seeds\n", i, sights[i]);
		fewest = MIN(fewest, sights[i]);
	}
	assert_true(fewest > seeds_run / 100);
}

WRAPS(broken);
void __wrap_broken(const char *rule, const char *file, int line)
{
	if (catcher < 0)
		__real_broken(rule, file, line);
	_exit(dprintf(catcher, "%s: %s", strstr(file, "tests/"), rule) < 0);
}

/* Returns the file and the rule that the seed breaks, or "". A cluster that has broken one cannot
 * be taken apart, so a child runs it. */
static char *find_broken_rule(unsigned seed, enum defect defect)
{
	char rule[256] = "";
	int ends[2];

	assert_int_equal(pipe(ends), 0);

	pid_t child = fork();

	if (child == 0) {
		/* Else cmocka would go on with its tests after a crash. */
		signal(SIGSEGV, SIG_DFL);
		catcher = ends[1];
		run(seed, defect);
		_exit(EXIT_SUCCESS);
	}
	close(ends[1]);
	assert_int_equal(waitpid(child, NULL, 0), child);
	assert_true(read(ends[0], rule, sizeof(rule) - 1) >= 0);
	close(ends[0]);
	return g_strdup(rule);
}

/* The same seed must pass without the defect. */
static void assert_is_caught(enum defect defect, const char *catching)
{
	for (unsigned seed = 1; seed <= SEEDS_TO_CATCH; seed++) {
		g_autofree char *rule = find_broken_rule(seed, defect);

		if (strstr(rule, catching) != NULL) {
			print_message("in seed %u, caught by %s\n", seed, rule);
			run(seed, DEFECT_NONE);
			return;
		}
	}
	fail_msg("no seed has caught it");
}

static void commits_without_a_fence_are_caught(void **state UNUSED)
{
	assert_is_caught(DEFECT_NO_FENCE, "no_other_leader_has_committed");
}

/* A device is told that its report is stored, while the lease still lives. */
static void answers_before_the_commit_are_caught(void **state UNUSED)
{
	assert_is_caught(DEFECT_EARLY_ANSWER, "audit.c: !stored_is_live(named)");
}

/* The new leader's state is not what was acknowledged. */
static void a_stale_standby_is_caught(void **state UNUSED)
{
	assert_is_caught(DEFECT_STALE_STANDBY, "tests/system/");
}

int main(void)
{
	const struct CMUnitTest about_the_test[] = {
		cmocka_unit_test(a_seed_replays),
		cmocka_unit_test(the_storms_had_every_fault),
		cmocka_unit_test(commits_without_a_fence_are_caught),
		cmocka_unit_test(answers_before_the_commit_are_caught),
		cmocka_unit_test(a_stale_standby_is_caught),
	};

	/* All but the first take more seeds than a build with sanitizers has time for. */
	return seeds_test(the_rules_hold, USUAL_SEEDS, about_the_test,
	                  MUSTER_DEBUG_ASSERTS ? 1 : G_N_ELEMENTS(about_the_test));
}
