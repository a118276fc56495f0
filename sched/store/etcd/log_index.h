/*
 * The live records of a log, in memory: the chunks that still have one, and which of their items is
 * the latest for each key. The log's start can be dropped once its live records have been written
 * again at the end.
 */
#pragma once

#include "sched/store/etcd/packed_record.h"

struct log_index {
	/* From each live item, where it lies in its chunk, to that chunk. A tree never stops to
	 * grow, as a hash table of millions does, and it is in the order of a load. */
	GTree *items;
	GQueue chunks;     /* in order, from the first that has a live item */
	size_t log_bytes;  /* what etcd keeps for those chunks */
	size_t live_bytes; /* of the live items */
};

void log_index_init(struct log_index *index);
void log_index_free(struct log_index *index);

/* About what etcd keeps for a chunk. */
size_t log_chunk_cost(GBytes *bytes);

/* Chunks come in the order of their numbers. False if this one is damaged. */
bool log_index_apply(struct log_index *index, int64_t number, GBytes *bytes);

/* Appends the live items of the oldest chunks, until there are `size` bytes of them or a bounded
 * multiple of that has been read. Returns the first chunk that the others still need, or `next` if
 * there are no others. */
int64_t log_index_copy_oldest(const struct log_index *index, GByteArray *out, size_t size,
                              int64_t next);

/* Visits the records in the order of their keys. */
bool log_index_visit(const struct log_index *index, store_visitor *visit, void *context,
                     GError **error);
