/*
 * Finds out whether a store has lost what it acknowledged. Private to the SQLite store.
 *
 * The database counts its commits, and the *witness*, a small file beside it, repeats that count
 * after each commit's sync. The witness is never synced, so a crash can leave it behind the
 * database, but only a loss leaves it ahead.
 */
#pragma once

#include "sched/spec/problem.h"
#include "sched/store/sqlite/sqlite_store.h"

/* Call it before SQLite opens the file. Refuses as sqlite_store_check() does, or else returns the
 * witness's descriptor. */
int witness_open(const char *path, GError **error);
void witness_write(int witness, int64_t commits);
