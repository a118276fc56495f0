#include "sched/base/expiring_set.h"

#define GENERATION_MAX 4000000

void memo_init(struct memo *memo)
{
	*memo = (struct memo){g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL), 0};
}

void memo_free(struct memo *memo)
{
	g_hash_table_unref(memo->young);
	g_hash_table_unref(memo->old);
}

void memo_note(struct memo *memo, uint64_t hash, int64_t time)
{
	g_hash_table_insert(memo->young, GSIZE_TO_POINTER(hash), GSIZE_TO_POINTER(time));
}

int64_t memo_time(const struct memo *memo, uint64_t hash)
{
	void *time = g_hash_table_lookup(memo->young, GSIZE_TO_POINTER(hash));

	if (time == NULL)
		time = g_hash_table_lookup(memo->old, GSIZE_TO_POINTER(hash));
	return (int64_t)GPOINTER_TO_SIZE(time);
}

void memo_age(struct memo *memo, int64_t now, int64_t span)
{
	GHashTable *oldest = memo->old;

	if (now - memo->born < span && g_hash_table_size(memo->young) < GENERATION_MAX)
		return;
	g_hash_table_remove_all(oldest);
	*memo = (struct memo){oldest, memo->young, now};
}
