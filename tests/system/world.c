#include "tests/system/world.h"

#include <stdio.h>

#include "tests/system/ledger.h"

void broken(const char *rule, const char *file, int line)
{
	print_error("this does not hold: %s\n", rule);
	_fail(file, line);
	abort();
}

void tell(const struct world *world, const char *format, ...)
{
	va_list arguments;

	if (!world->tells_story)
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

struct world *world_create(unsigned seed, bool tells_story)
{
	static const int rates[] = {0, 20, 100, 300};
	struct world *world = g_new0(struct world, 1);

	world->random = g_rand_new_with_seed(seed);
	world->tells_story = tells_story;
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
	disk_init(world);
	server_init(world);
	phones_init(world);
	return world;
}

void world_destroy(struct world *world)
{
	phones_free(world);
	server_stop(world);
	settings_clear(&world->server.settings);
	g_tree_unref(world->disk.rows);
	ledger_destroy(world->ledger);
	g_ptr_array_unref(world->packets);
	g_rand_free(world->random);
	g_free(world);
}

void world_step(struct world *world, int64_t ms)
{
	world->now += ms;
	phones_step(world);
	server_step(world);
}

void world_calm(struct world *world)
{
	tell(world, "the storm is over");
	world->stormy = false;
	world->loss = world->repeats = world->delays = 0;
}
