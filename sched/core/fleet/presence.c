#include "sched/core/fleet/presence.h"

/* Every tick may go over them all. */
#define IDLE_MAX 16384

void idle_init(struct idle_pool *pool)
{
	pool->devices = g_ptr_array_new();
	pool->by_hash = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
}

void idle_free(struct idle_pool *pool)
{
	g_ptr_array_unref(pool->devices);
	g_hash_table_unref(pool->by_hash);
}

static void swap(struct idle_pool *pool, guint a, guint b)
{
	struct idle_device *first = pool->devices->pdata[a];
	struct idle_device *second = pool->devices->pdata[b];

	pool->devices->pdata[first->place = b] = first;
	pool->devices->pdata[second->place = a] = second;
}

void idle_put(struct idle_pool *pool, const struct waiting_device *device, uint64_t hash)
{
	idle_remove(pool, hash);
	if (pool->devices->len == IDLE_MAX)
		return;

	struct idle_device *idle = g_new(struct idle_device, 1);

	*idle = (struct idle_device){*device, hash, pool->devices->len};
	g_ptr_array_add(pool->devices, idle);
	g_hash_table_insert(pool->by_hash, &idle->hash, idle);
}

void idle_remove(struct idle_pool *pool, uint64_t hash)
{
	const struct idle_device *idle = g_hash_table_lookup(pool->by_hash, &hash);

	if (idle == NULL)
		return;
	swap(pool, idle->place, pool->devices->len - 1);
	g_ptr_array_remove_index(pool->devices, pool->devices->len - 1);
	g_hash_table_remove(pool->by_hash, &hash);
}

void idle_expire(struct idle_pool *pool, int64_t now)
{
	for (guint place = pool->devices->len; place-- > 0;) {
		const struct idle_device *idle = pool->devices->pdata[place];

		if (idle->device.expires <= now)
			idle_remove(pool, idle->hash);
	}
}

const struct idle_device *idle_draw(struct idle_pool *pool, guint place, GRand *random)
{
	swap(pool, place, g_rand_int_range(random, (gint32)place, (gint32)pool->devices->len));
	return pool->devices->pdata[place];
}
