/*
 * A thread that keeps an index of the log in etcd current while this node does not lead, so that a
 * term reads only the log's tail. It also has the memory ready that the term's leases will need. It
 * writes nothing to etcd, and knows nothing of the settings. Any thread may call these, and none
 * of them waits for etcd but standby_stop().
 */
#pragma once

#include "sched/cluster/membership/membership.h"
#include "sched/store/etcd/log_index.h"
#include "shm/shm.h"

struct standby;

/* What `options` points to must outlive it. */
struct standby *standby_start(const struct cluster_options *options,
                              const struct membership *membership);

/* The index must have been given back. */
void standby_stop(struct standby *standby);

#define STANDBY_COLD (-1)

/* How many milliseconds ago it last had the whole log. That is 0 while the index is lent, and
 * STANDBY_COLD until it first has. */
int64_t standby_lag(const struct standby *standby);

/* The standby rests until the index is given back. That may hold any part of the log, or of one
 * that etcd no longer has: see log_index_resume(). */
struct log_index *standby_lend(struct standby *standby);
void standby_give_back(struct standby *standby);

/* While the index is lent: an empty shared memory for the term's core, which the caller destroys.
 * NULL with errno set on failure. */
struct shm *standby_take_shm(struct standby *standby);
