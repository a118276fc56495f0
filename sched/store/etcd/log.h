/*
 * A log in etcd, with one writer. Under its prefix:
 *
 *	log/NUMBER   an entry, small enough for one request
 *	head         {"format", "first", "next"}: which entries count
 *	writer       whoever changed this last is the writer
 *
 * An append of any size is all or nothing, since its entries count only once `head` has moved.
 * Every write is conditional on the fence and on both those keys, so neither a deposed leader's
 * request nor a late copy of the writer's own can take effect.
 */
#pragma once

#include "sched/store/etcd/client.h"

/* Under etcd's default of 1.5 MiB a request, with room for a record that straddles it. */
#define LOG_ENTRY_BYTES (512 * 1024)

/* Writes succeed only while this key is the one made at this revision; 0: while there is none. */
struct etcd_fence {
	const char *key;
	int64_t revision;
};

struct etcd_log {
	struct etcd *etcd;
	char *prefix;
	char *fence_key;
	int64_t fence_revision;
	int64_t writer_revision;
	int64_t head_revision;
	int64_t first;
	int64_t next;
};

/* `prefix` ends in a slash. */
void etcd_log_init(struct etcd_log *log, const struct etcd_access *access, const char *prefix,
                   struct etcd_fence fence);
void etcd_log_free(struct etcd_log *log);

/* Becomes the writer, and reads the head. It comes first, and again after any failed append, whose
 * outcome it settles. A newer format is refused and left alone. */
bool etcd_log_claim(struct etcd_log *log, GError **error);

typedef bool entry_visitor(void *context, int64_t number, GBytes *entry, GError **error);

/* The entries from `from` up to the head's `next`. */
bool etcd_log_read(struct etcd_log *log, int64_t from, entry_visitor *visit, void *context,
                   GError **error);

/* Appends entries, each a GBytes, and drops those before `first`. */
bool etcd_log_append(struct etcd_log *log, const GPtrArray *entries, int64_t first, GError **error);
