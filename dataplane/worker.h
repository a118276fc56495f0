/*
 * A worker: a thread that answers the requests of one queue. The main thread starts and stops it.
 */
#pragma once

#include "dataplane/io/io.h"

#define WORKER_UNPINNED (-1)

struct worker_options {
	unsigned index;
	int cpu; /* or WORKER_UNPINNED */
	struct shm *shm;
	const struct io_driver *driver;
	void *io;
	const _Atomic bool *is_held; /* it takes no request while this is set; may be NULL */
};

struct worker;

struct worker *worker_start(const struct worker_options *options, GError **error);

/* Returns at once. The worker takes no more requests, but sends the answers that it owes. */
void worker_ask_to_finish(struct worker *worker);
bool worker_has_finished(const struct worker *worker);

/* Returns at once, so that all workers can wind down together. */
void worker_ask_to_stop(struct worker *worker);

/* Waits for a worker that was asked to stop, and frees it. */
void worker_join(struct worker *worker);
