/*
 * A log in etcd, with one writer. Under its prefix:
 *
 *	log/NUMBER   a chunk of the log, small enough for one request
 *	head         {"format", "first", "next"}: which chunks count
 *	writer       whoever changed this last is the writer
 *
 * An append of any size is all or nothing, since its chunks count only once `head` has moved.
 * Every write is conditional on the fence and on both those keys, so neither a deposed leader's
 * request nor a late copy of the writer's own can take effect.
 */
#pragma once

#include "sched/store/etcd/client.h"

/* The newest format that this muster reads. Format 2 may have live leases of a closed round, and
 * records of attributes. */
#define LOG_FORMAT 2

/* A chunk stays under etcd's default of 1.5 MiB a request, even when a last record runs over it. */
#define LOG_CHUNK_BYTES (512 * 1024)

/* Writes succeed only while this key is the one made at this revision; 0: while there is none. */
struct etcd_fence {
	const char *key;
	int64_t revision;
};

struct etcd_log {
	struct etcd *etcd;
	char *prefix;
	char *fence_key;
	char *head_key;
	char *writer_key;
	int64_t fence_revision;
	int64_t fence_lease;     /* from the first claim on; a restore gives out revisions again */
	int64_t writer_revision; /* of our claim; 0 before it */
	int64_t head_revision;
	unsigned format; /* the head's, which is 1 in a new log; raise it for the next append */
	int64_t first;   /* the chunks from `first` up to `next` count */
	int64_t next;
	int64_t acknowledged;  /* the revision of the latest head that the writer has relied on */
	int64_t page_most;     /* the most chunks that one response may have */
	int64_t read_revision; /* at which chunks are read; 0: the latest */
	bool is_discarded;  /* set by one who replaces every chunk, and so can do without a head */
	bool is_unanswered; /* the latest read failed in etcd or on the way, not by what it found */
};

/* `prefix` ends in a slash. */
void etcd_log_init(struct etcd_log *log, const struct etcd_access *access, const char *prefix,
                   struct etcd_fence fence);
void etcd_log_free(struct etcd_log *log);

/* Becomes the writer, and reads the head. It comes first, and again after any failed append, whose
 * outcome it settles. A newer format is refused and left alone. So is a log that has lost what this
 * writer stored or found there, which sets `has_lost_commits` for the clients that share. */
bool etcd_log_claim(struct etcd_log *log, GError **error);

/* In place of a claim, for one who only reads: the log is read as it is now, whatever its writer
 * does meanwhile. */
bool etcd_log_look(struct etcd_log *log, GError **error);

/* The chunk in a key's value. From format 2 on that may be a zstd frame, whose first byte is more
 * than any item's. So a damaged frame is returned as it is, and is refused as a chunk. */
GBytes *etcd_log_chunk_of(GBytes *value);

typedef bool chunk_visitor(void *context, int64_t number, GBytes *chunk, GError **error);

/* Visits the chunks from `from` up to the head's `next`. */
bool etcd_log_read(struct etcd_log *log, int64_t from, chunk_visitor *visit, void *context,
                   GError **error);

/* Appends chunks, each a GBytes, and drops those before `first`. */
bool etcd_log_append(struct etcd_log *log, const GPtrArray *chunks, int64_t first, GError **error);
