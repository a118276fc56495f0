#include "sched/base/expiring_set.h"

#include <math.h>

#define GENERATION_MAX 4000000
#define FREED_PER_CALL 200000

/* The shards' sizes differ on purpose. Equal ones would all outgrow their tables together. */
static unsigned shard_of(uint64_t hash)
{
	unsigned cell = (hash >> 32) % (EXPIRING_SET_SHARDS * EXPIRING_SET_SHARDS);

	return (unsigned)sqrt(cell);
}

void expiring_set_init(struct expiring_set *set)
{
	*set = (struct expiring_set){0};
}

void expiring_set_free(struct expiring_set *set)
{
	for (unsigned i = 0; i < EXPIRING_SET_SHARDS; i++) {
		g_clear_pointer(&set->shards[i].young, g_hash_table_unref);
		g_clear_pointer(&set->shards[i].old, g_hash_table_unref);
	}
}

void expiring_set_add(struct expiring_set *set, uint64_t hash, int64_t time)
{
	struct expiring_shard *shard = &set->shards[shard_of(hash)];

	if (shard->young == NULL)
		shard->young = g_hash_table_new(NULL, NULL);
	set->added +=
		g_hash_table_insert(shard->young, GSIZE_TO_POINTER(hash), GSIZE_TO_POINTER(time));
}

static int64_t time_in(GHashTable *table, uint64_t hash)
{
	if (table == NULL)
		return 0;
	return (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(table, GSIZE_TO_POINTER(hash)));
}

int64_t expiring_set_time(const struct expiring_set *set, uint64_t hash)
{
	const struct expiring_shard *shard = &set->shards[shard_of(hash)];
	int64_t time = time_in(shard->young, hash);

	return time != 0 ? time : time_in(shard->old, hash);
}

void expiring_set_age(struct expiring_set *set, int64_t now, int64_t span)
{
	if (set->unaged == 0 && (now - set->young_since >= span || set->added >= GENERATION_MAX)) {
		set->unaged = EXPIRING_SET_SHARDS;
		set->added = 0;
	}
	for (size_t freed = 0; set->unaged > 0 && freed < FREED_PER_CALL;) {
		struct expiring_shard *shard = &set->shards[--set->unaged];

		if (shard->old != NULL) {
			freed += g_hash_table_size(shard->old);
			g_hash_table_unref(shard->old);
		}
		shard->old = g_steal_pointer(&shard->young);
		set->young_since = now;
	}
}
