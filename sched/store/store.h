/*
 * Where the core's records outlive the process. Each kind of store is a table of functions behind
 * this interface. Only one thread at a time may use a store.
 */
#pragma once

#include "sched/core/model/records.h"

enum commit_outcome {
	COMMIT_STORED,     /* all of it, durably */
	COMMIT_NOT_STORED, /* none of it */
	COMMIT_UNKNOWN,    /* all of it or none */
};

/* The record is good only during the call, but the visitor takes over a job's `spec`. */
typedef bool store_visitor(void *context, const struct change *record, GError **error);

struct store;

struct store_operations {
	bool (*load)(struct store *store, store_visitor *visit, void *context, GError **error);
	enum commit_outcome (*commit)(struct store *store, const struct change *changes,
	                              size_t count, GError **error);
	void (*close)(struct store *store);
};

/* The first member of each implementation's own state. */
struct store {
	const struct store_operations *operations;
	bool lacks_bulk; /* it is a copy that has left those records out */
	/* If it has been put back to an earlier state: a serial past all that it has lost. */
	uint64_t first_serial;
};

/* A copy of a store leaves out all its records of these kinds if it has more than so many. There
 * may be millions, and the rest can be restored without them. */
#define COPY_BULK_MAX 50000

static inline bool record_is_bulk(enum record_kind kind)
{
	return kind == RECORD_LEASE || kind == RECORD_PARTICIPANTS || kind == RECORD_AUDIT;
}

/* Visits the server's record, then each other kind in turn, in the order of its key. Stops at
 * the visitor's first error. A new store has no record at all. */
static inline bool store_load(struct store *store, store_visitor *visit, void *context,
                              GError **error)
{
	return store->operations->load(store, visit, context, error);
}

/* Applies the changes in order, all or none. Sets the error unless they are stored. Erasing what
 * is not there is no error, so committing the same changes twice is as good as once. */
static inline enum commit_outcome store_commit(struct store *store, const struct change *changes,
                                               size_t count, GError **error)
{
	return store->operations->commit(store, changes, count, error);
}

static inline void store_close(struct store *store)
{
	store->operations->close(store);
}
