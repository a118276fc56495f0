#include "sched/base/expiring_set.h"

#define GENERATION_MAX 4000000

void expiring_set_init(struct expiring_set *set)
{
	*set = (struct expiring_set){g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL), 0};
}

void expiring_set_free(struct expiring_set *set)
{
	g_hash_table_unref(set->young);
	g_hash_table_unref(set->old);
}

void expiring_set_add(struct expiring_set *set, uint64_t hash, int64_t time)
{
	g_hash_table_insert(set->young, GSIZE_TO_POINTER(hash), GSIZE_TO_POINTER(time));
}

int64_t expiring_set_time(const struct expiring_set *set, uint64_t hash)
{
	void *time = g_hash_table_lookup(set->young, GSIZE_TO_POINTER(hash));

	if (time == NULL)
		time = g_hash_table_lookup(set->old, GSIZE_TO_POINTER(hash));
	return (int64_t)GPOINTER_TO_SIZE(time);
}

void expiring_set_age(struct expiring_set *set, int64_t now, int64_t span)
{
	GHashTable *oldest = set->old;

	if (now - set->young_since < span && g_hash_table_size(set->young) < GENERATION_MAX)
		return;
	g_hash_table_remove_all(oldest);
	*set = (struct expiring_set){oldest, set->young, now};
}
