/* Reads SQLite's write-ahead log by itself, since SQLite stops at any damage without a word. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the log of the database at `path` lacks a commit that was synced, or has it damaged. A
 * torn tail is no loss. It changes nothing, and another process may be writing the log. This one
 * must not have the database open, or it would lose its locks. */
bool wal_has_lost_commits(const char *path, uint32_t page_size);
