/* A lease's states and token, shared by the control thread, workers, store and protocol. */
#pragma once

#include <stdint.h>

/* These numbers are stored, so they must never change. */
enum lease_state {
	LEASE_BINDING = 0, /* offline: set aside for a device that has not accepted yet */
	LEASE_HELD = 1,    /* accepted; its gang is not whole yet */
	LEASE_RUNNING = 2,
	LEASE_REPORTED = 3, /* a tombstone: the work was done */
	LEASE_ENDED = 4,    /* a tombstone: it was not, for a gone_reason */
};

/* These numbers are stored and sent in GONE, so they must never change. */
enum gone_reason {
	GONE_UNKNOWN = 0, /* no such lease, job or round */
	GONE_TICKET = 1,  /* the ticket is forged, expired, or another's */
	GONE_FULL = 2,    /* no seat is free */
	GONE_ROUND_CLOSED = 3,
	GONE_SERVED = 4,      /* the device has served in this round, or rests after one */
	GONE_OTHER_LEASE = 5, /* the device holds a seat elsewhere */
	GONE_INELIGIBLE = 6,  /* its attributes do not meet the condition */
	GONE_EXPIRED = 7,     /* it overran exec_timeout */
	GONE_SILENT = 8,      /* it overran heartbeat_timeout */
	GONE_LEFT = 9,
	GONE_FAILED = 10,   /* the device reported failure */
	GONE_REPORTED = 11, /* the work is already reported */
	GONE_REVOKED = 12,  /* the job's owner failed the seat */
	GONE_GANG_RELEASED = 13,
	GONE_DECLINED = 14,  /* offline: the device passed over its binding */
	GONE_PREEMPTED = 15, /* a job that ranks ahead has taken the device */
};

/* Whether the work of a reported lease counts. These are sent in GONE, and never change. */
enum report_state {
	REPORT_UNKNOWN = 0, /* the lease is not reported, or this server cannot tell */
	REPORT_PENDING = 1, /* the job's owner has yet to confirm it */
	REPORT_COUNTED = 2,
	REPORT_DISCARDED =
		3, /* its seat was taken back, or its round closed while it was pending */
};

/* The most bytes that a device may send with its report. */
#define REPORT_RESULT_MAX 256

struct lease_token {
	uint64_t serial; /* from 1, in the order that leases were made */
	uint64_t secret; /* known to the holder alone */
};
