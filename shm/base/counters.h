/*
 * The workers' counters. Each has one writer, so counting needs no locked instruction. They live
 * in a memory file that other processes can map read-only, so new ones go at the end of a list.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

enum counter {
	COUNT_RECEIVED,
	COUNT_SENT,
	COUNT_CHECKINS,
	COUNT_ACCEPTS,
	COUNT_PINGS,
	COUNT_REPORTS,
	COUNT_LEAVES,
	COUNT_REPLY_OFFER,
	COUNT_REPLY_WAIT,
	COUNT_REPLY_ASSIGN,
	COUNT_REPLY_HOLD,
	COUNT_REPLY_GONE,
	COUNT_REPLY_OK,
	COUNT_REPLY_RETRY,
	COUNT_REPLY_REFUSED,
	COUNT_BAD_TICKETS,
	COUNT_ID_CONFLICTS,      /* a holder's id, heard from another address */
	COUNT_RING_FULL,         /* answered WAIT because the control thread was behind */
	COUNT_EVICTIONS,         /* from a full waiting room */
	COUNT_NEIGHBOUR_REPLIES, /* ARP and neighbour discovery */
	COUNT_ECHO_REPLIES,
	COUNT_POLLS,
	COUNT_EMPTY_POLLS,
	COUNT_IDLE_NS,        /* time spent polling in vain, or asleep */
	COUNT_BAD_KEYS,       /* no key, an unknown one, or a wrong MAC */
	COUNT_STALE_REQUESTS, /* authentic, but without a recent clock */
	COUNT_REPLAYS,        /* authentic, but seen before */
	COUNT_REVOKED_REQUESTS,
	COUNT_XDP_RECEIVED, /* of COUNT_RECEIVED, those that bypassed the kernel on a shared card */
	COUNTER_KINDS,
};

enum drop_reason {
	DROP_TRUNCATED, /* shorter than its headers say */
	DROP_NOT_OURS,  /* another address, port or protocol */
	DROP_CHECKSUM,
	DROP_FRAGMENT,
	DROP_BAD_SOURCE, /* port 0, or a broadcast or multicast address */
	DROP_OVERSIZE,
	DROP_MALFORMED,   /* not a muster request */
	DROP_REPLY,       /* a reply is never answered */
	DROP_SEND_FAILED, /* the transmit queue was full, or there was no buffer */
	DROP_REASONS,
};

/* Room to add counters without moving those that a reader knows. */
#define COUNTER_SLOTS 64
#define DROP_SLOTS 32

struct worker_counters {
	alignas(64) _Atomic uint64_t counts[COUNTER_SLOTS];
	_Atomic uint64_t drops[DROP_SLOTS];
};

#define COUNTERS_MAGIC "musterct"
#define COUNTERS_VERSION 1

/* The file, in the machine's byte order. A reader finds the workers by the sizes that it gives. */
struct counters_file {
	char magic[8];
	uint32_t version;
	uint32_t header_size;
	uint32_t worker_count;
	uint32_t worker_size;
	uint32_t counter_kinds; /* how many of the slots are in use */
	uint32_t drop_reasons;
	struct worker_counters workers[];
};

/* `fd` is sealed, so whoever is given it can only read. NULL with errno set on failure. */
struct counters_file *counters_create(unsigned workers, int *fd);
void counters_destroy(struct counters_file *file, int fd);

static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
	uint64_t value = atomic_load_explicit(counter, memory_order_relaxed);

	atomic_store_explicit(counter, value + amount, memory_order_relaxed);
}

/* As users see them: "checkins", "bad_source". */
const char *counter_name(enum counter counter);
const char *drop_reason_name(enum drop_reason reason);
