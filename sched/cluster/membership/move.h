/* Moves the state between a stopped single server and a stopped cluster. */
#pragma once

#include "sched/cluster/membership/membership.h"
#include "sched/store/store.h"

/* Each refuses a target that has any state, and counts the records that it moved. The SQLite file
 * is then renamed with ".moved" at its end; the keys in etcd are erased. */
bool move_to_etcd(const char *database, const struct cluster_options *options, size_t *count,
                  GError **error);
bool move_to_sqlite(const char *database, const struct cluster_options *options, size_t *count,
                    GError **error);

/* Fails if the file has a single server's jobs, which a node that started there would ignore. */
bool move_check_done(const char *database, GError **error);

/* The same for a store that is open. Such jobs are a PROBLEM_CONFLICT. */
bool move_check_empty(struct store *file, GError **error);
