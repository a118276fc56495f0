/*
 * What a log of packed records comes to: the latest value of each key, and the entry that has it.
 * The log's start can be dropped once its live records have been written again at the end.
 */
#pragma once

#include "sched/store/etcd/packed_record.h"

struct log_index {
	GHashTable *records;
	GQueue by_age;
	size_t live_bytes;
};

void log_index_init(struct log_index *index);
void log_index_free(struct log_index *index);

/* Entries come in the order of their numbers. False if this one is cut short. */
bool log_index_apply(struct log_index *index, int64_t number, GBytes *entry);

/* Appends the oldest records as items, until there are `size` bytes of them. Returns the first
 * entry that the others still need, or `next` if there are no others. */
int64_t log_index_copy_oldest(const struct log_index *index, GByteArray *out, size_t size,
                              int64_t next);

/* In the order of their keys. */
bool log_index_visit(const struct log_index *index, store_visitor *visit, void *context,
                     GError **error);
