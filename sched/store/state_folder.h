/* The folder of one musterd's files: private to its owner, and locked while the server runs. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "sched/spec/problem.h"

/* The file in which the SQLite store repeats its count of commits. */
#define STATE_WITNESS "commits"

struct state_folder;

/* Called as root. Makes the folder if need be, and gives it to that user if it is empty. */
bool state_folder_give(const char *path, uid_t user, gid_t group, GError **error);

/* These two change nothing. The first fails if state_folder_give() would, and tells whether that
 * has anything to do. The second fails unless the effective user may write what is there, and sets
 * `database` to a new string: where the store belongs. */
bool state_folder_check_gift(const char *path, uid_t user, gid_t group, bool *is_needed,
                             GError **error);
bool state_folder_check(const char *path, char **database, GError **error);

/* Makes the folder if need be, and locks it. If another process holds it, the error names that. */
struct state_folder *state_folder_open(const char *path, GError **error);
void state_folder_close(struct state_folder *folder);

/* For a takeover. The lock passes as a descriptor, and holds until both processes have closed it.
 * state_folder_share() takes that over. */
int state_folder_lock(const struct state_folder *folder);
struct state_folder *state_folder_share(const char *path, int lock);

/* Names this process as the lock's holder, which also marks the folder as used. So call it only
 * once the store is on disk, or the cluster's secret in etcd. */
void state_folder_sign(const struct state_folder *folder, bool is_node);

/* What the latest signature tells. They need no lock. */
bool state_folder_was_used(const char *path);
bool state_folder_was_a_nodes(const char *path);

/* Where the SQLite store belongs. */
const char *state_folder_database(const struct state_folder *folder);
