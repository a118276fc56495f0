/*
 * A PING never leaves its worker, which only notes the time in the lease. So the node's main thread
 * looks now and then at the leases whose times the leader acts on, and passes on what it finds.
 */
#pragma once

#include <sys/queue.h>

#include "sched/cluster/link/messages.h"

/* Periods are powers of two, so that each has one queue, in which the first is due first. */
#define HEARTBEAT_PERIODS 30

/* At most so many leases of each period are looked at in one turn. */
#define HEARTBEAT_LOOKS_MAX 8192

/* A lease of a node's device table. It starts as all zeros. */
struct copied_lease {
	/* First, so that the table leads back here. */
	union {
		struct device_lease lease;
		struct briefed_lease briefed;
	};
	TAILQ_ENTRY(copied_lease) queued;
	uint32_t due;        /* of its next look: the low bits of a time in milliseconds */
	unsigned period : 5; /* the logarithm of its milliseconds, or 0 if it is not watched */
	unsigned copy : 27;  /* the latest of table_copy.c's copies that had it */
	uint32_t relayed;    /* the low bits of the latest `heard` that the leader was told */
};

struct heartbeat_relay {
	TAILQ_HEAD(, copied_lease) queues[HEARTBEAT_PERIODS];
};

void heartbeat_relay_init(struct heartbeat_relay *relay);

/* Watches the lease while it is live. A timeout of 0 stops that, as it must before it is freed. */
void heartbeat_relay_watch(struct heartbeat_relay *relay, struct copied_lease *watched,
                           uint32_t timeout_ms);

/* Looks at the leases that are due, and adds a message for each that has been heard since.
 * `clock` is the service clock. */
void heartbeat_relay_report(struct heartbeat_relay *relay, int64_t clock, GByteArray *frame);
