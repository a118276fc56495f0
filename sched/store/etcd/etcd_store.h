/* The store of a cluster: records in a log in etcd, which only the leader may write. */
#pragma once

#include "sched/store/etcd/log.h"
#include "sched/store/store.h"

/* Reads all that lies under `prefix`, and shuts out any former writer. `access` must outlive the
 * store. With `compacts`, it discards etcd's history now and then, that of other keys too. */
struct store *etcd_store_open(const struct etcd_access *access, const char *prefix,
                              struct etcd_fence fence, bool compacts, GError **error);
