/*
 * Finds each device's first box with the match index and with rte_acl, in turns, and fails unless
 * they agree. Prints the processor time of each build and search, and the sizes.
 */
#include <err.h>
#include <stdio.h>

#include "sched/spec/condition.h"
#include "shm/shm.h"
#include "tools/bench/acl_peer.h"
#include "tools/bench/driver.h"
#include "tools/fleet/fleet.h"

#define BURST 32          /* a worker's */
#define DEVICES_MAX 25600 /* as many as the plain scan checks in a second or so */
#define BUILDS 9
#define TRIAL_MS 30

struct contest {
	size_t device_count; /* whole bursts */
	double (*values)[ACL_ATTRIBUTES];
	struct acl_key *keys;
	uint32_t *expected;
	uint32_t *found;
	GArray *boxes;
	struct plan *plan;
	struct acl_peer *peer;
	size_t peer_burst;
};

/* One pass over the devices, which fills in `found`. */
typedef void pass_function(const struct contest *contest);

/* A worker has just parsed its burst, so the profiles are in its cache. */
static void load_profiles(const struct contest *contest, size_t first, size_t count,
                          struct device_profile *profiles)
{
	for (size_t i = 0; i < count; i++)
		memcpy(profiles[i].values, contest->values[first + i], sizeof(*contest->values));
}

static void pass_index(const struct contest *contest)
{
	struct device_profile profiles[BURST] = {0};
	struct match_query queries[BURST];

	for (size_t i = 0; i < BURST; i++)
		queries[i].profile = &profiles[i];
	for (size_t first = 0; first < contest->device_count; first += BURST) {
		load_profiles(contest, first, BURST, profiles);
		match_burst(contest->plan->index, queries, BURST, contest->plan->open);
		for (size_t i = 0; i < BURST; i++)
			contest->found[first + i] = queries[i].first;
	}
}

static void pass_peer(const struct contest *contest)
{
	struct device_profile profiles[ACL_BURST_MAX] = {0};
	size_t burst = contest->peer_burst;

	for (size_t first = 0; first < contest->device_count; first += burst) {
		load_profiles(contest, first, burst, profiles);
		acl_make_keys(contest->peer, profiles, burst, &contest->keys[first]);
		acl_classify(contest->peer, &contest->keys[first], burst, &contest->found[first]);
	}
}

/* Uses the keys that pass_peer() left, as if making them cost nothing. */
static void pass_tries(const struct contest *contest)
{
	for (size_t first = 0; first < contest->device_count; first += contest->peer_burst)
		acl_classify(contest->peer, &contest->keys[first], contest->peer_burst,
		             &contest->found[first]);
}

/* Returns the nanoseconds a device, over at least `ms` after a pass that warms the caches. */
static double time_passes(const struct contest *contest, pass_function *pass, double ms)
{
	size_t passes = 0;
	double spent = 0;

	pass(contest);
	memset(contest->found, 0, contest->device_count * sizeof(*contest->found));

	double started = thread_ms();

	while (spent < ms) {
		pass(contest);
		passes++;
		spent = thread_ms() - started;
	}
	for (size_t i = 0; i < contest->device_count; i++)
		if (contest->found[i] != contest->expected[i])
			errx(EXIT_FAILURE, "device %zu was given box %d, and a plain scan finds %d",
			     i, (int)contest->found[i], (int)contest->expected[i]);
	return spent * 1e6 / (double)(passes * contest->device_count);
}

static GArray *read_boxes(const char *path, const struct attribute_list *attributes)
{
	GArray *boxes = g_array_new(false, false, sizeof(struct box));
	g_autofree char *text = NULL;
	GError *error = NULL;

	if (!g_file_get_contents(path, &text, NULL, &error))
		errx(EXIT_FAILURE, "%s", error->message);

	g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);

	for (char **line = lines; *line != NULL; line++) {
		struct condition *condition = condition_parse(*line, &error);
		device_set_auto_t *set =
			condition != NULL ? condition_expand(condition, attributes, &error) : NULL;

		if (set == NULL)
			errx(EXIT_FAILURE, "%s: %s", *line, error->message);
		g_array_append_vals(boxes, set->boxes, set->count);
		condition_free(condition);
	}
	if (boxes->len == 0)
		errx(EXIT_FAILURE, "%s has no condition that a device could meet", path);
	return boxes;
}

static uint32_t scan(const GArray *boxes, const struct device_profile *profile)
{
	for (uint32_t box = 0; box < boxes->len; box++)
		if (box_holds(&g_array_index(boxes, struct box, box), profile))
			return box;
	return MATCH_NONE;
}

/* The attributes are the devices' first columns. */
static struct contest read_contest(const char *devices_path, const char *conditions_path)
{
	struct attribute_list attributes = {.count = ACL_ATTRIBUTES};
	GError *error = NULL;
	struct fleet_file *fleet = fleet_file_load(devices_path, &error);

	if (fleet == NULL)
		errx(EXIT_FAILURE, "%s", error->message);
	if (fleet->table->column_count < ACL_ATTRIBUTES || fleet->row_count < ACL_BURST_MAX)
		errx(EXIT_FAILURE, "%s needs %d columns of numbers and %d rows", devices_path,
		     ACL_ATTRIBUTES, ACL_BURST_MAX);
	for (size_t i = 0; i < ACL_ATTRIBUTES; i++)
		g_strlcpy(attributes.names[i], fleet->table->columns[i].name,
		          sizeof(attributes.names[i]));

	size_t count = MIN(fleet->row_count, DEVICES_MAX) / ACL_BURST_MAX * ACL_BURST_MAX;
	struct contest contest = {
		.device_count = count,
		.values = g_malloc_n(count, sizeof(*contest.values)),
		.keys = g_new0(struct acl_key, count),
		.expected = g_new(uint32_t, count),
		.found = g_new(uint32_t, count),
		.boxes = read_boxes(conditions_path, &attributes),
	};

	for (size_t i = 0; i < count; i++) {
		struct device_profile profile;

		fleet_profile(fleet, i, &attributes, &profile);
		memcpy(contest.values[i], profile.values, sizeof(*contest.values));
		contest.expected[i] = scan(contest.boxes, &profile);
	}
	fleet_file_free(fleet);
	return contest;
}

static json_t *build_index(struct contest *contest, struct region *region)
{
	json_t *times = json_array();

	for (int build = 0; build < BUILDS; build++) {
		plan_free(region, contest->plan);

		double started = thread_ms();

		contest->plan =
			plan_create(region, &(struct plan_rules){0},
		                    (struct box *)contest->boxes->data, contest->boxes->len, NULL);
		if (contest->plan == NULL)
			errx(EXIT_FAILURE, "a plan of %u boxes does not fit", contest->boxes->len);
		json_array_append_new(times, json_real(thread_ms() - started));
	}
	plan_set_boxes(contest->plan->open, 0, contest->boxes->len, true);
	return json_pack("{sosI}", "build_ms", times, "bytes",
	                 (json_int_t)region_used(region, ARENA_PLANS));
}

/* Builds the tries, and settles on the method and the burst with which they are quickest. */
static json_t *build_peer(struct contest *contest, uint32_t run_length)
{
	double started = thread_ms();

	contest->peer =
		acl_build((struct box *)contest->boxes->data, contest->boxes->len, run_length);

	double build_ms = thread_ms() - started;
	double least = INFINITY;
	size_t best_method = 0;
	size_t best_burst = 0;

	for (size_t method = 0; acl_method_name(method) != NULL; method++) {
		if (!acl_use_method(contest->peer, method))
			continue;
		for (size_t burst = BURST; burst <= ACL_BURST_MAX; burst *= 8) {
			contest->peer_burst = burst;

			double ns = time_passes(contest, pass_peer, TRIAL_MS);

			if (ns < least) {
				least = ns;
				best_method = method;
				best_burst = burst;
			}
		}
	}
	acl_use_method(contest->peer, best_method);
	contest->peer_burst = best_burst;
	return json_pack("{s[f]sIsssI}", "build_ms", build_ms, "bytes",
	                 (json_int_t)acl_bytes(contest->peer), "method",
	                 acl_method_name(best_method), "burst", (json_int_t)best_burst);
}

/* Takes turns between the passes, in an order that reverses each time. */
static json_t *race(const struct contest *contest, uint32_t pairs, uint32_t ms)
{
	pass_function *const passes[] = {pass_index, pass_peer, pass_tries};
	json_t *times[] = {json_array(), json_array(), json_array()};

	for (uint32_t pair = 0; pair < pairs; pair++) {
		for (size_t turn = 0; turn < G_N_ELEMENTS(passes); turn++) {
			size_t i = pair % 2 ? G_N_ELEMENTS(passes) - 1 - turn : turn;

			json_array_append_new(times[i],
			                      json_real(time_passes(contest, passes[i], ms)));
		}
	}
	return json_pack("{sososo}", "index", times[0], "peer", times[1], "tries", times[2]);
}

int main(int argc, char **argv)
{
	if (argc != 6 || parse_count(argv[3]) > ACL_RUN_MAX)
		errx(2,
		     "usage: matcher DEVICES CONDITIONS RUN_LENGTH PAIRS MILLISECONDS\nA run has "
		     "at most %d boxes.",
		     ACL_RUN_MAX);

	uint32_t pairs = parse_count(argv[4]);
	uint32_t ms = parse_count(argv[5]);
	struct contest contest = read_contest(argv[1], argv[2]);
	struct shm *shm = shm_create(&(struct shm_options){.workers = 1, .single_threaded = true});
	json_auto_t *result = json_object();

	if (shm == NULL)
		err(EXIT_FAILURE, "cannot reserve memory");
	acl_start();
	json_object_set_new(result, "index", build_index(&contest, shm->region));
	json_object_set_new(result, "peer", build_peer(&contest, parse_count(argv[3])));
	json_object_set_new(result, "ns", race(&contest, pairs, ms));
	json_dumpf(result, stdout, JSON_REAL_PRECISION(6));
	putchar('\n');
	acl_free(contest.peer);
	plan_free(shm->region, contest.plan);
	shm_destroy(shm);
	g_array_unref(contest.boxes);
	g_free(contest.values);
	g_free(contest.keys);
	g_free(contest.expected);
	g_free(contest.found);
	return EXIT_SUCCESS;
}
