/* The embedded store: one SQLite file. The caller sees to it that nobody else writes the file. */
#pragma once

#include "sched/store/store.h"

/* Fails if the store has lost what it acknowledged, or if it `was_used` and is not there. It
 * changes nothing. Another process may have the store open, but not this one. */
bool sqlite_store_check(const char *path, bool was_used, GError **error);

/* Makes the file if there is none, and upgrades an older format. A newer format, a file that is not
 * muster's, or one that fails the check above is refused and left as it is. A folder holds only one
 * store. */
struct store *sqlite_store_open(const char *path, GError **error);

/* The same, but the upgrade and every commit stay in one transaction until sqlite_store_confirm().
 * Without that, the file stays as it was. After a failed commit, close the store. */
struct store *sqlite_store_open_tentative(const char *path, GError **error);
bool sqlite_store_confirm(struct store *store, GError **error);

/* Adds all the source's records to a tentative store, and counts them. */
bool sqlite_store_fill(struct store *store, struct store *source, size_t *count, GError **error);

/* Renames a store that is closed, so that it is not missed at `path`. */
bool sqlite_store_set_aside(const char *path, const char *new_path, GError **error);

/* The version of a cluster that is known to hold every record, or 0. */
unsigned sqlite_store_cluster_version(const struct store *store);

/* After another process has had the file as a tentative store. It fails with PROBLEM_CONFLICT if
 * that has committed, and otherwise frees the disk space that it took. */
bool sqlite_store_take_back(struct store *store, GError **error);

/* A store in memory with the file's records as of one commit; unless it `is_whole`, see
 * `lacks_bulk`. It changes nothing in the file's folder, and another process may have the store
 * open. */
struct store *sqlite_store_copy(const char *path, bool is_whole, GError **error);

/* Returns a descriptor of a nameless file that holds the store as of one commit, or -1. Any thread
 * may call it while the store is open, but only one at a time. */
int sqlite_backup(const char *path, GError **error);

/* The same file, with the records of a cluster's store. It is made in the folder of `path`. */
int sqlite_backup_of(struct store *source, unsigned cluster_version, const char *path,
                     GError **error);

/* Removes what a crash during a backup left behind. */
void sqlite_backup_clean(const char *path);
