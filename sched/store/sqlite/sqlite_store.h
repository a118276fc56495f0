/* The embedded store: one SQLite file. The caller sees to it that nobody else writes the file. */
#pragma once

#include "sched/store/store.h"

/* Makes the file if there is none, and upgrades an older format. A newer format, or a file that is
 * not muster's, is refused and left as it is. */
struct store *sqlite_store_open(const char *path, GError **error);

/* The same, but the upgrade and every commit stay in one transaction until sqlite_store_confirm().
 * Without that, the file stays as it was. After a failed commit, close the store. */
struct store *sqlite_store_open_tentative(const char *path, GError **error);
bool sqlite_store_confirm(struct store *store, GError **error);

/* A number that changes whenever another process has committed to the file. */
bool sqlite_store_version(struct store *store, int *version, GError **error);

/* A store in memory with the file's records as of one commit, but see `lacks_bulk`. It changes
 * nothing in the file's folder, and another process may have the store open. */
struct store *sqlite_store_copy(const char *path, GError **error);

/* Returns a descriptor of a nameless file that holds the store as of one commit, or -1. Any thread
 * may call it while the store is open, but only one at a time. */
int sqlite_backup(const char *path, GError **error);

/* Removes what a crash during a backup left behind. */
void sqlite_backup_clean(const char *path);
