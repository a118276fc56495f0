/* Moves the state between a stopped single server and a stopped cluster. */
#pragma once

#include "sched/cluster/membership/options.h"

/* Each refuses a target that has any state, and counts the records that it moved. The SQLite file
 * is then renamed with ".moved" at its end; the keys in etcd are erased. */
bool move_to_etcd(const char *database, const struct cluster_options *options, size_t *count,
                  GError **error);
bool move_to_sqlite(const char *database, const struct cluster_options *options, size_t *count,
                    GError **error);

/* A node would pass over the jobs of a single server in its folder, so it refuses to start there.
 */
bool move_check_done(const char *database, GError **error);
