/* The store of a cluster: records in a log in etcd, which only the leader may write. */
#pragma once

#include "sched/store/etcd/log.h"
#include "sched/store/etcd/log_index.h"
#include "sched/store/store.h"

/* Reads all that lies under `prefix`, and shuts out any former writer. `access` must outlive the
 * store. */
struct store *etcd_store_open(const struct etcd_access *access, const char *prefix,
                              struct etcd_fence fence, GError **error);

/* The same, but it reads only what `index` lacks. It keeps that current until it is closed. */
struct store *etcd_store_open_warm(const struct etcd_access *access, const char *prefix,
                                   struct etcd_fence fence, struct log_index *index,
                                   GError **error);

/* A store that cannot commit, with the records as of a moment during the call; unless it
 * `is_whole`, see `lacks_bulk`. It writes nothing to etcd. After a failure, `is_unanswered` tells
 * that etcd did not give what it has. */
struct store *etcd_store_copy(const struct etcd_access *access, const char *prefix, bool is_whole,
                              bool *is_unanswered, GError **error);

/* A store keeps the format that it was found in, until that is raised; a new one has the newest.
 * The next commit to begin then marks it, in the same transaction as its records. These two may be
 * called while another thread commits. */
unsigned etcd_store_format(const struct store *store);
void etcd_store_raise_format(struct store *store, unsigned format);
