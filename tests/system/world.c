#include "tests/system/world.h"

#include <stdio.h>
#include <sys/prctl.h>

#include "tests/system/ledger.h"

static bool tells_story;

void broken(const char *rule, const char *file, int line)
{
	print_error("this does not hold: %s\n", rule);
	_fail(file, line);
	abort();
}

void tell(const struct world *world, const char *format, ...)
{
	va_list arguments;

	if (!tells_story)
		return;
	va_start(arguments, format);
	g_autofree char *line = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	printf("%8.3f %s\n", (double)world->now / SECOND, line);
	fflush(stdout);
}

/* Two, as during a rotation. */
static void make_fleet_keys(struct fleet_keys *keys)
{
	for (; keys->count < 2; keys->count++)
		fleet_key_expand(&keys->keys[keys->count], keys->count + 1,
		                 (const uint8_t[FLEET_SECRET_SIZE]){keys->count});
}

struct world *world_create(unsigned seed)
{
	static const int rates[] = {0, 20, 100, 300};
	struct world *world = g_new0(struct world, 1);

	world->random = g_rand_new_with_seed(seed);
	world->stormy = true;
	world->gangs = draw(world, 3) > 0;
	world->keeps_old_format = draw(world, 5) == 0;
	if (draw(world, 2) == 0)
		make_fleet_keys(&world->fleet_keys);
	world->loss = DRAW_FROM(world, rates);
	world->repeats = DRAW_FROM(world, rates);
	world->delays = DRAW_FROM(world, rates);
	world->packets = g_ptr_array_new_with_free_func(g_free);
	world->ledger = ledger_create();
	settings_begin(world);
	phones_init(world);
	return world;
}

void world_destroy(struct world *world)
{
	phones_free(world);
	settings_clear(&world->server.settings);
	ledger_destroy(world->ledger);
	g_ptr_array_unref(world->packets);
	g_rand_free(world->random);
	g_free(world);
}

void world_calm(struct world *world)
{
	tell(world, "the storm is over");
	world->stormy = false;
	world->loss = world->repeats = world->delays = 0;
}

/* The server warns of every failed commit. */
static void log_to_story(const char *domain G_GNUC_UNUSED, GLogLevelFlags level,
                         const char *message, void *unused G_GNUC_UNUSED)
{
	if (tells_story || (level & G_LOG_FLAG_FATAL) != 0)
		printf("         log: %s\n", message);
}

static bool read_seeds(const char *text, guint64 *first, guint64 *last)
{
	g_auto(GStrv) ends = g_strsplit(text, "-", 2);

	return ends[0] != NULL &&
	       g_ascii_string_to_unsigned(ends[0], 10, 0, INT32_MAX, first, NULL) &&
	       g_ascii_string_to_unsigned(ends[ends[1] != NULL], 10, *first, INT32_MAX, last, NULL);
}

int seeds_test(CMUnitTestFunction run_seed, unsigned usual, const struct CMUnitTest *of_many,
               size_t count)
{
	const char *chosen = g_getenv("MUSTER_SEEDS");
	guint64 first = 1;
	guint64 last = usual;

	if (chosen != NULL && !read_seeds(chosen, &first, &last)) {
		fprintf(stderr, "MUSTER_SEEDS must be a number or FIRST-LAST, not \"%s\"\n",
		        chosen);
		return 2;
	}
	/* Each start would clear a huge page for a few bytes. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	tells_story = first == last;
	g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
	g_log_set_default_handler(log_to_story, NULL);

	/* A test for each seed, so that its number is on the screen before any crash. */
	g_autoptr(GArray) tests = g_array_new(FALSE, FALSE, sizeof(struct CMUnitTest));
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

	for (guint64 seed = first; seed <= last; seed++) {
		struct CMUnitTest test = {.name = g_strdup_printf("seed %" PRIu64, seed),
		                          .test_func = run_seed,
		                          .initial_state = GUINT_TO_POINTER(seed)};

		g_ptr_array_add(names, (char *)test.name);
		g_array_append_val(tests, test);
	}
	if (last - first + 1 >= usual)
		g_array_append_vals(tests, of_many, count);
	return _cmocka_run_group_tests("faults", (void *)tests->data, tests->len, NULL, NULL) != 0;
}
