/*
 * One device's bindings, leases and tombstones, as the device table has them. Any RCU reader may
 * call these. An entry has a lease from the moment that it is decided, but workers go only by the
 * lease's status, which is stored when that decision is published.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "shm/plan/briefing.h"
#include "shm/types/device.h"
#include "shm/types/lease.h"

/* Times that are kept with a lease have this many bits, which last for 4,000 years. */
#define LEASE_TIME_BITS 48
#define LEASE_TIME_MAX ((INT64_C(1) << (LEASE_TIME_BITS - 1)) - 1)

struct listing;

/* A round as workers see it. All its leases point here, so that one store ends them all. */
struct round_listing {
	uint32_t job;
	uint32_t number;
	const struct listing *_Atomic listing; /* good only while a lease is live */
	/* 0 while the round is open. Then, until when the devices that it cut short must rest. */
	_Atomic int64_t rests_until;
	/* Read these with lease_briefing(). Either may be NULL. */
	_Atomic(struct briefing_version *) briefings;
	_Atomic(const struct seat_payloads *) payloads;
	bool has_briefed_leases; /* in place of those two */
	/* Set before `rests_until`: it closed with no need for its owner to confirm. */
	_Atomic bool counts_pending;
};

/* Whether a lease was lost by its device, and what its `until` then is. These are sent to nodes. */
enum lease_loss {
	LOSS_NONE,
	LOSS_IN_COOLDOWN,    /* the job's cooldown, which outlasts the rest */
	LOSS_RESTS_FROM_JOB, /* and not from the others of its series */
	LOSS_RESTS_FROM_ALL,
};

/* All of a lease that changes. It is one word, so that a worker never reads half of a change. */
struct lease_status {
	/* Running: its deadline. A tombstone: the device is kept from this job until then. */
	int64_t until : LEASE_TIME_BITS;
	/* An enum gone_reason, when LEASE_ENDED. A preempted device's binding has GONE_PREEMPTED.
	 */
	unsigned reason : 6;
	unsigned state : 3;  /* enum lease_state */
	bool bars_round : 1; /* a tombstone that keeps the device out of this round */
	unsigned report : 2; /* enum report_state; read it with lease_report_state() */
	unsigned loss : 2;   /* enum lease_loss */
	bool is_shown : 1;   /* until it is, the lease does not exist for workers */
};

/* A binding, a lease or a tombstone. Its writer may keep more of its own in the same allocation. */
struct device_lease {
	struct device_id device;
	struct round_listing *round;
	_Atomic struct lease_status shown;
	struct lease_token token;
	/* When a worker last heard the holder, or first offered it its binding. 0: not yet.
	 * A tombstone's is the workers' own: see dataplane/answer/returners.c. */
	_Atomic int64_t heard;
	struct device_address address; /* where it was accepted from, so it is proven */
	uint32_t seat; /* its gang and rank are the quotient and remainder by gang_size */
	uint32_t attempt;
	float speed; /* what its report showed; workers read it only once that is shown */
	/* How many leases the device had in this round before. A ticket names the turn that it is
	 * for, so a late copy of an ACCEPT cannot take a second seat. */
	uint16_t turn;
	uint8_t value_count; /* the core's own, which has no bits to spare: see struct lease */
};

/* A cluster's node is sent neither a round's versions nor its payloads, so each lease has its own.
 */
struct briefed_lease {
	struct device_lease lease;
	_Atomic(const struct briefing *) briefing; /* NULL if it was never live here */
};

/* NULL stands for a device that is not in the table, and every function here takes that. */
struct device_entry;

static inline struct lease_status lease_status(const struct device_lease *lease)
{
	struct lease_status status = atomic_load_explicit(&lease->shown, memory_order_acquire);
	int64_t rests_until;

	if (status.state >= LEASE_REPORTED ||
	    (rests_until =
	             atomic_load_explicit(&lease->round->rests_until, memory_order_relaxed)) == 0)
		return status;
	/* A binding leaves no tombstone. */
	return (struct lease_status){.until = status.state == LEASE_RUNNING ? rests_until : 0,
	                             .reason = GONE_ROUND_CLOSED,
	                             .state = LEASE_ENDED,
	                             .is_shown = status.state != LEASE_BINDING};
}

/* A briefing goes once its leases are shown as ended. So call this before lease_status(), and
 * believe it only if the lease is live then. */
struct briefing lease_briefing(const struct device_lease *lease);

static inline enum report_state lease_report_state(const struct device_lease *lease)
{
	/* First, since a confirmation is shown before the end of the round that it completes. */
	bool is_closed =
		atomic_load_explicit(&lease->round->rests_until, memory_order_acquire) != 0;
	enum report_state state = lease_status(lease).report;

	if (state != REPORT_PENDING || !is_closed)
		return state;
	return lease->round->counts_pending ? REPORT_COUNTED : REPORT_DISCARDED;
}

/* These go by what is decided, and so are for the table's writer. */

/* A walk from the newest lease to the oldest. The writer may not change the entry during one. */
struct lease_walk {
	const struct device_entry *entry;
	uint32_t next;
	uint32_t job; /* 0: any */
};

struct lease_walk entry_walk(const struct device_entry *entry, uint32_t job);
struct device_lease *lease_walk_next(struct lease_walk *walk);

#define EACH_DEVICE_LEASE(each, of, job)                                                     \
	for (struct lease_walk each##_walk = entry_walk(of, job); each##_walk.entry != NULL; \
	     each##_walk.entry = NULL)                                                       \
		for (struct device_lease * (each);                                           \
		     ((each) = lease_walk_next(&each##_walk)) != NULL;)

struct device_lease *entry_newest(const struct device_entry *entry);
struct device_lease *entry_by_serial(const struct device_entry *entry, uint64_t serial);
/* The oldest that has this serial or a later one, or NULL. */
struct device_lease *entry_oldest_from(const struct device_entry *entry, uint64_t serial);
bool entry_is_revoked(const struct device_entry *entry);

/* These go by what is shown, and so are for workers. */

/* The device's binding, or the lease that it holds or runs, or NULL. Only its newest can be. */
struct device_lease *shown_live_lease(const struct device_entry *entry);

/* The device's newest lease in a job, or in any for 0, if that is a tombstone. Otherwise NULL. */
struct device_lease *shown_tombstone(const struct device_entry *entry, uint32_t job);

/* The device's newest binding, lease or tombstone in a round, or NULL. */
struct device_lease *shown_in_round(const struct device_entry *entry, uint32_t job, uint32_t round);

/* Finds a lease or tombstone, but never a binding, since no device has been told its token. */
struct device_lease *shown_by_serial(const struct device_entry *entry, uint64_t serial);

/* Whether a device with no live lease has served in the round, or still rests from the job. */
bool shown_as_barred(const struct device_entry *entry, uint32_t job, uint32_t round, int64_t now);

/* Whether it is within the cooldown of a job, which holds for that job's whole series. */
bool shown_as_cooling(const struct device_entry *entry, uint32_t job, int64_t now);

/* Whether it rests from every job. */
bool shown_as_resting(const struct device_entry *entry, int64_t now);

/* Whether it has lost a lease of the job, and reported none since. */
bool shown_as_loser(const struct device_entry *entry, uint32_t job);

bool shown_as_revoked(const struct device_entry *entry);
