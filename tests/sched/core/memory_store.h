/* Keeps copies of what the core commits, so that a test can restart it without a disk. */
#pragma once

#include "sched/store/store.h"

GTree *memory_store_create(void);
void memory_store_commit(GTree *store, const struct change *changes, size_t count);
bool memory_store_load(GTree *store, store_visitor *visit, void *context, GError **error);
size_t memory_store_count(GTree *store, enum record_kind kind);
