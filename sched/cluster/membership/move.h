/* Moves the state between a stopped single server and a stopped cluster, or through a backup. */
#pragma once

#include "sched/cluster/membership/membership.h"
#include "sched/store/store.h"

struct move {
	bool replaces;    /* the cluster's state, if it has any. Else such a target is refused */
	bool is_restore;  /* so devices may hold leases that the records lack */
	size_t count;     /* of the records that were moved */
	unsigned version; /* that the cluster has got */
};

/* The SQLite file is then renamed with ".moved" at its end; the keys in etcd are erased. */
bool move_to_etcd(const char *database, const struct cluster_options *options, struct move *move,
                  GError **error);
bool move_to_sqlite(const char *database, const struct cluster_options *options, struct move *move,
                    GError **error);

/* As sqlite_backup(), for a cluster, which may be running. It writes nothing to etcd, and stops
 * asking once `gives_up` is set. */
int move_back_up(const char *database, const struct cluster_options *options,
                 const _Atomic bool *gives_up, GError **error);

/* It only reads the file. */
bool move_backup_to_etcd(const char *backup, const struct cluster_options *options,
                         struct move *move, GError **error);

/* Fails if the file has a single server's jobs, which a node that started there would ignore.
 * One without any is set aside. */
bool move_check_done(const char *database, GError **error);

/* The same for a store that is open. Such jobs are a PROBLEM_CONFLICT. */
bool move_check_empty(struct store *file, GError **error);
