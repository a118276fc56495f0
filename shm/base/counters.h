/*
 * The workers' counters. Each worker alone writes its own, so counting needs no locked instruction.
 * Any thread may read them.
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
	COUNT_ENCRYPTED_REQUESTS,
	COUNT_CLEAR_REFUSALS, /* authentic, but not encrypted as the rules require */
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

/* Aligned, so that no two workers write the same cache line. */
struct worker_counters {
	alignas(64) _Atomic uint64_t counts[COUNTER_KINDS];
	_Atomic uint64_t drops[DROP_REASONS];
	/* Requests that were authentic, recent and new, by their fleet key's number. */
	_Atomic uint64_t key_requests[UINT8_MAX + 1];
};

/* Only the worker that owns the counter may call this: two writers would lose counts. */
static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount)
{
	uint64_t value = atomic_load_explicit(counter, memory_order_relaxed);

	atomic_store_explicit(counter, value + amount, memory_order_relaxed);
}

/* The names that users see in stats and metrics: "checkins", "bad_source". */
const char *counter_name(enum counter counter);
const char *drop_reason_name(enum drop_reason reason);
