/* Random conditions, as text, and devices: both engines must agree with the plain evaluator. */
#include "tests/shm/draw.h"

#include "sched/spec/attributes.h"
#include "sched/spec/condition.h"
#include "shm/plan/plan.h"

#define ATTRIBUTES 6
#define RUNTIMES 0x10f
#define DEVICES 300
#define BURST 30

static const char *const names[] = {"cpu", "ram", "os", "build", "disk", "net", CONDITION_SPEED};

struct job {
	struct condition *condition;
	uint64_t runtimes;
	uint32_t first_term;
	uint32_t end_term;
	bool open;
};

struct world {
	uint64_t random;
	uint64_t numbers; /* how many there are of each kind */
	struct attribute_list attributes;
	GArray *jobs;
	GArray *boxes;
};

/* Bounds and values are both typed this way, so they often meet, or differ in the last digit. */
static void append_number(struct world *world, GString *text, uint64_t kind, uint64_t step)
{
	unsigned value = step % world->numbers;

	if (kind % 3 == 0)
		g_string_append_printf(text, "%u.%u", value / 10, value % 10);
	else if (kind % 3 == 1)
		g_string_append_printf(text, "%u", 20261224 + value);
	else
		g_string_append_printf(text, "1.%012u", value);
}

static void append_bound(struct world *world, GString *text, uint64_t name, uint64_t step,
                         const char *infinity)
{
	uint64_t form = draw_below(&world->random, 4);

	if (form == 0) {
		g_string_append(text, infinity);
		return;
	}
	if (form == 1)
		g_string_append_c(text, '(');
	append_number(world, text, name, step);
}

static void append_range(struct world *world, GString *text)
{
	uint64_t name = draw_below(&world->random, G_N_ELEMENTS(names));
	uint64_t low = draw_below(&world->random, world->numbers - 1);
	uint64_t high = low + 1 + draw_below(&world->random, world->numbers - 1 - low);

	g_string_append_printf(text, "@%s:[", names[name]);
	append_bound(world, text, name, low, "-inf");
	g_string_append_c(text, ' ');
	append_bound(world, text, name, high, "+inf");
	g_string_append_c(text, ']');
}

static void append_condition(struct world *world, GString *text, int depth)
{
	if (draw_below(&world->random, 5) == 0)
		g_string_append_c(text, '-');
	if (depth == 0 || draw_below(&world->random, 4) == 0) {
		append_range(world, text);
		return;
	}
	g_string_append_c(text, '(');
	append_condition(world, text, depth - 1);
	g_string_append(text, draw_below(&world->random, 3) == 0 ? " | " : " ");
	append_condition(world, text, depth - 1);
	g_string_append_c(text, ')');
}

static void add_job(struct world *world)
{
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GError) error = NULL;
	struct job job = {.first_term = world->boxes->len, .open = draw(&world->random) % 4 != 0};

	append_condition(world, text, 2);
	job.condition = condition_parse(text->str, &error);

	device_set_auto_t *set =
		job.condition ? condition_expand(job.condition, &world->attributes, &error) : NULL;

	if (set == NULL) {
		fail_msg("%s: %s", text->str, error->message);
		return;
	}
	if (draw_below(&world->random, 4) == 0)
		job.runtimes = draw(&world->random) & RUNTIMES;
	for (uint32_t i = 0; i < set->count; i++)
		set->boxes[i].runtimes = job.runtimes;
	g_array_append_vals(world->boxes, set->boxes, set->count);
	job.end_term = world->boxes->len;
	g_array_append_val(world->jobs, job);
}

static struct device_profile draw_device(struct world *world)
{
	struct device_profile profile = {.runtimes = draw(&world->random) & RUNTIMES};

	for (int i = 0; i < DEVICE_VALUES; i++)
		profile.values[i] = VALUE_MISSING;
	for (size_t name = 0; name < G_N_ELEMENTS(names); name++) {
		g_autoptr(GString) text = g_string_new(NULL);

		if (draw_below(&world->random, 6) == 0)
			continue;
		append_number(world, text, name, draw(&world->random));
		profile.values[name < ATTRIBUTES ? name : DEVICE_SPEED] =
			g_ascii_strtod(text->str, NULL);
	}
	return profile;
}

/* Goes down the jobs as an OFFER does. Returns how many the device fits. */
static size_t check_device(const struct world *world, const struct match_index *index,
                           const _Atomic uint64_t *open, const struct match_query *query)
{
	const struct device_profile *profile = query->profile;
	uint32_t from = 0;
	size_t fits = 0;

	assert_int_equal(query->first, match_next(index, query, open, 0));
	for (guint i = 0; i < world->jobs->len; i++) {
		const struct job *job = &g_array_index(world->jobs, struct job, i);

		if (!job->open || (job->runtimes & ~profile->runtimes) != 0 ||
		    !condition_holds(job->condition, &world->attributes, profile))
			continue;
		assert_true(job->first_term < job->end_term);
		assert_in_range(match_next(index, query, open, from), job->first_term,
		                job->end_term - 1);
		from = job->end_term;
		fits++;
	}
	assert_int_equal(match_next(index, query, open, from), MATCH_NONE);
	return fits;
}

static size_t check_burst(const struct world *world, const struct match_index *index,
                          const _Atomic uint64_t *open, const struct device_profile *profiles)
{
	struct match_query queries[BURST];
	size_t fits = 0;

	for (int i = 0; i < BURST; i++)
		queries[i].profile = &profiles[i];
	match_burst(index, queries, BURST, open);
	for (int i = 0; i < BURST; i++)
		fits += check_device(world, index, open, &queries[i]);
	return fits;
}

static size_t check_plan(struct world *world, struct region *region)
{
	const struct box *boxes = (const struct box *)world->boxes->data;
	struct plan *plan =
		plan_create(region, &(struct plan_rules){0}, boxes, world->boxes->len, NULL);
	struct match_index *portable =
		match_index_build(region, boxes, world->boxes->len, MATCH_PORTABLE, NULL);
	size_t fits = 0;

	for (guint i = 0; i < world->jobs->len; i++) {
		const struct job *job = &g_array_index(world->jobs, struct job, i);

		plan_set_boxes(plan->open, job->first_term, job->end_term, job->open);
	}
	for (int device = 0; device < DEVICES; device += BURST) {
		struct device_profile profiles[BURST];

		for (int i = 0; i < BURST; i++)
			profiles[i] = draw_device(world);
		fits += check_burst(world, plan->index, plan->open, profiles);
		check_burst(world, portable, plan->open, profiles);
	}
	region_free(region, ARENA_PLANS, portable);
	plan_free(region, plan);
	return fits;
}

static void check_world(struct region *region, unsigned jobs, uint64_t numbers)
{
	struct world world = {
		.random = SEED * numbers * jobs,
		.numbers = numbers,
		.jobs = g_array_new(FALSE, FALSE, sizeof(struct job)),
		.boxes = g_array_new(FALSE, FALSE, sizeof(struct box)),
	};

	attribute_list_init(&world.attributes);
	for (int i = 0; i < ATTRIBUTES; i++)
		assert_true(attribute_list_add(&world.attributes, names[i], NULL));
	for (unsigned i = 0; i < jobs; i++)
		add_job(&world);
	/* Neither answer is so rare that the test would say little. */
	assert_in_range(check_plan(&world, region), jobs * DEVICES / 20, jobs * DEVICES * 3 / 4);
	for (guint i = 0; i < world.jobs->len; i++)
		condition_free(g_array_index(world.jobs, struct job, i).condition);
	g_array_unref(world.jobs);
	g_array_unref(world.boxes);
}

/* From a few bounds for each attribute, to many more than it has intervals. */
static void both_engines_agree_with_the_plain_evaluator(void **state)
{
	struct region_limits limits = {.bytes[ARENA_PLANS] = 1 << 30, .single_threaded = true};
	struct region *region = region_create(&limits);

	(void)state;
	for (unsigned jobs = 20; jobs <= 2000; jobs *= 10)
		for (uint64_t numbers = 5; numbers <= 5000; numbers *= 10)
			check_world(region, jobs, numbers);
	region_destroy(region);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_engines_agree_with_the_plain_evaluator),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
