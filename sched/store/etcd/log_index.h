/*
 * The live records of a log, in memory: the latest value of each key, and the chunk that has it.
 * The log's start can be dropped once its live records have been written again at the end.
 */
#pragma once

#include "sched/store/etcd/packed_record.h"

struct log_index {
	GHashTable *records;
	GQueue by_age;     /* the same records, in the order of their chunks */
	size_t live_bytes; /* of their keys and values */
};

void log_index_init(struct log_index *index);
void log_index_free(struct log_index *index);

/* Chunks come in the order of their numbers. False if this one is cut short. */
bool log_index_apply(struct log_index *index, int64_t number, GBytes *chunk);

/* Appends the oldest records as items, until there are `size` bytes of them. Returns the first
 * chunk that the others still need, or `next` if there are no others. */
int64_t log_index_copy_oldest(const struct log_index *index, GByteArray *out, size_t size,
                              int64_t next);

/* Visits the records in the order of their keys. */
bool log_index_visit(const struct log_index *index, store_visitor *visit, void *context,
                     GError **error);
