/*
 * The live records of a log, in memory: the chunks that still have one, and which of their items is
 * the latest for each key. The log's start can be dropped once its live records have been written
 * again at the end.
 */
#pragma once

#include "sched/store/etcd/packed_record.h"

struct log_index {
	/* The live items, in pages of those whose keys differ only in the last byte. A tree never
	 * stops to grow, as a hash table of millions does, and it is in the order of a load. */
	GTree *pages;
	GQueue chunks;     /* in order, from the first that has a live item */
	size_t log_bytes;  /* what etcd keeps for those chunks */
	size_t live_bytes; /* of the live items */
	size_t leases;     /* how many of those are leases or tombstones */

	/* It was given the chunks from `first` up to `next`. */
	int64_t first;
	int64_t next;
	uint64_t last_digest; /* of the last of them */
};

void log_index_init(struct log_index *index);
void log_index_free(struct log_index *index);

/*
 * Returns the chunk from which to read on, given the head of the log as it is now. That is the last
 * one that the index has, which shows whether this is still the same log: etcd may have been put
 * back to a snapshot and written again. An index that cannot be continued is emptied.
 */
int64_t log_index_resume(struct log_index *index, int64_t first, int64_t next);

enum chunk_outcome {
	CHUNK_TAKEN,
	CHUNK_DAMAGED, /* the index is as it was */
	CHUNK_FOREIGN, /* the index was of another log, and is now empty: resume again */
};

/* Chunks come in the order of their numbers, from the one that log_index_resume() has named. */
enum chunk_outcome log_index_add(struct log_index *index, int64_t number, GBytes *bytes);

/* Sets the error for a chunk that is damaged, and returns false. */
bool refuse_chunk(const char *prefix, int64_t number, GError **error);

/* Appends the live items of the oldest chunks, until there are `size` bytes of them or a bounded
 * multiple of that has been read. Returns the first chunk that the others still need, or `next` if
 * there are no others. */
int64_t log_index_copy_oldest(const struct log_index *index, GByteArray *out, size_t size,
                              int64_t next);

/* Visits the records in the order of their keys. */
bool log_index_visit(const struct log_index *index, store_visitor *visit, void *context,
                     GError **error);
