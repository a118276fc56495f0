/* Random conditions, as text, and devices: both engines must agree with the plain evaluator. */
#include "tests/shm/draw.h"

#include "sched/spec/attributes.h"
#include "sched/spec/condition.h"
#include "shm/plan/plan.h"
#include "shm/typed/typed_value.h"

#define ATTRIBUTES 6
#define RUNTIMES 0x10f
#define DEVICES 300
#define BURST 30

static const char *const names[] = {"cpu", "ram", "os", "build", "disk", "net", CONDITION_SPEED};

/* In a typed world, these follow the numbers. */
static const struct {
	const char *name;
	enum attribute_type type;
} typed[] = {
	{"app", ATTRIBUTE_VERSION}, {"country", ATTRIBUTE_TEXT},  {"model", ATTRIBUTE_TEXT},
	{"abis", ATTRIBUTE_TAGS},   {"features", ATTRIBUTE_TAGS},
};

#define WORDS 8

struct job {
	struct condition *condition;
	struct device_set *devices; /* its boxes' tests belong to this */
	uint64_t runtimes;
	uint32_t first_term;
	uint32_t end_term;
	bool open;
};

struct world {
	uint64_t random;
	uint64_t numbers; /* how many there are of each kind */
	bool is_typed;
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

static void append_version(struct world *world, GString *text, uint64_t step)
{
	g_string_append_printf(text, "%u.%u", (unsigned)(step % world->numbers / 12),
	                       (unsigned)(step % world->numbers % 12));
}

static void append_typed(struct world *world, GString *text)
{
	uint64_t which = draw_below(&world->random, G_N_ELEMENTS(typed));

	g_string_append_printf(text, "@%s:", typed[which].name);
	if (typed[which].type == ATTRIBUTE_VERSION) {
		uint64_t low = draw_below(&world->random, world->numbers - 1);

		g_string_append(text, draw(&world->random) % 2 ? "[" : "[(");
		append_version(world, text, low);
		g_string_append(text, draw(&world->random) % 2 ? " " : " (");
		append_version(world, text,
		               low + 1 + draw_below(&world->random, world->numbers - 1 - low));
		g_string_append_c(text, ']');
		return;
	}
	for (uint64_t i = 0, more = draw_below(&world->random, 4); i <= more; i++)
		g_string_append_printf(text, "%sW%u", i == 0 ? "{" : " | ",
		                       (unsigned)draw_below(&world->random, WORDS));
	g_string_append_c(text, '}');
}

static void append_condition(struct world *world, GString *text, int depth)
{
	if (draw_below(&world->random, 5) == 0)
		g_string_append_c(text, '-');
	if (depth == 0 || draw_below(&world->random, 4) == 0) {
		if (world->is_typed && draw_below(&world->random, 4) != 0)
			append_typed(world, text);
		else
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

	struct device_set *set = job.devices =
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

/* Two of the words are in no condition. */
static double draw_word(struct world *world, const char *attribute)
{
	char word[] = {'w', (char)('0' + draw_below(&world->random, WORDS + 2))};
	double hash;

	assert_int_equal(text_hash(attribute, word, sizeof(word), &hash), 0);
	return hash;
}

static void draw_typed_values(struct world *world, struct device_profile *profile)
{
	for (size_t i = 0; i < G_N_ELEMENTS(typed); i++) {
		double *value = &profile->values[ATTRIBUTES + i];
		g_autoptr(GString) text = g_string_new(NULL);

		if (draw_below(&world->random, 6) == 0)
			continue;
		if (typed[i].type == ATTRIBUTE_VERSION) {
			append_version(world, text, draw(&world->random));
			g_string_append(text, draw(&world->random) % 3 ? "" : ".1-beta");
			assert_int_equal(version_parse(text->str, value), 0);
		} else if (typed[i].type == ATTRIBUTE_TEXT) {
			*value = draw_word(world, typed[i].name);
		} else {
			for (uint64_t left = 1 + draw_below(&world->random, 3); left > 0; left--)
				profile->tags[profile->tag_count++] =
					draw_word(world, typed[i].name);
		}
	}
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
	if (world->is_typed)
		draw_typed_values(world, &profile);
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

static void check_world(struct region *region, unsigned jobs, uint64_t numbers, bool is_typed)
{
	struct world world = {
		.random = SEED * numbers * jobs,
		.numbers = numbers,
		.is_typed = is_typed,
		.jobs = g_array_new(FALSE, FALSE, sizeof(struct job)),
		.boxes = g_array_new(FALSE, FALSE, sizeof(struct box)),
	};

	attribute_list_init(&world.attributes);
	for (int i = 0; i < ATTRIBUTES; i++)
		assert_true(attribute_list_add(&world.attributes, names[i], NULL));
	for (size_t i = 0; is_typed && i < G_N_ELEMENTS(typed); i++)
		assert_true(attribute_list_add_typed(&world.attributes, typed[i].name,
		                                     typed[i].type, NULL));
	for (unsigned i = 0; i < jobs; i++)
		add_job(&world);
	/* Neither answer is so rare that the test would say little. */
	assert_in_range(check_plan(&world, region), jobs * DEVICES / 20, jobs * DEVICES * 3 / 4);
	for (guint i = 0; i < world.jobs->len; i++) {
		condition_free(g_array_index(world.jobs, struct job, i).condition);
		device_set_free(g_array_index(world.jobs, struct job, i).devices);
	}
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
			check_world(region, jobs, numbers, false);
	for (unsigned jobs = 20; jobs <= 2000; jobs *= 10)
		check_world(region, jobs, jobs < 2000 ? 50 : 5000, true);
	region_destroy(region);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_engines_agree_with_the_plain_evaluator),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
