/*
 * The core's objects: jobs have rounds, rounds have gangs of seats, and devices lease the seats.
 * Where a layer above keeps something for each object, those members stand under its name, and no
 * other layer writes them.
 */
#pragma once

#include "sched/base/pqueue.h"
#include "sched/core/model/records.h"
#include "sched/policy/stack.h"
#include "shm/base/invariant.h"
#include "shm/room/waiting_room.h"

#define CORE_SEED_SIZE 32

#define NEVER INT64_MAX

/* What a timer is for. lifecycle/expiry.c says what happens when each is due. */
enum timer_kind {
	TIMER_LEASE,       /* lease->timer: exec_timeout or heartbeat_timeout */
	TIMER_BINDING,     /* lease->timer: the device has not accepted */
	TIMER_REPLACEMENT, /* gang->replacement */
	TIMER_HOLD,        /* round->hold */
	TIMER_ROUND,       /* round->timer: sched_timeout or deadline */
	TIMER_TOMBSTONES,  /* round->timer, once it has closed */
	TIMER_SEATS,       /* round->timer, once its tombstones have expired */
	TIMER_BACKOFF,     /* job->backoff */
	TIMER_JOB,         /* job->pruning */
	TIMER_TICKET_KEY,  /* keys->rotation */
};

/* A zeroed timer is not set. */
struct timer {
	struct pqueue_node node;
	uint32_t sequence; /* timers that are due together fire in the order that they were set */
	int64_t due;
	enum timer_kind kind;
};

/* Where in the journal a record was last listed. It starts zeroed. */
struct journal_mark {
	uint32_t index;
};

/* All the unfinished jobs that share a `tenant`. */
struct tenant {
	char name[JOB_NAME_MAX + 1];
	uint32_t jobs;

	/* rank/ */
	double scores[STACK_MAX];
};

/* A job's offer budget, which plan/budget.c explains. */
struct budget {
	uint32_t round; /* that the offers are for */
	uint32_t pool;  /* the listing's budget, as last set */
	double fresh;   /* offers made in this period and not yet accepted */
	double stale;   /* those of the period before, which are written off as this one ends */
	double taken;   /* accepted in this period */
	double share;   /* of offers that are being taken */
	double period;  /* in milliseconds; it follows how long devices take to accept */
	int64_t period_start;
	double all_taken; /* since the server started */
	double all_lost;
	/* While the listing's budget is this, ticks need not renew it. RESTLESS: they must. */
	uint32_t resting;
};

#define RESTLESS UINT32_MAX

/* Until devices show how quick they are, the period allows for a phone that must wake its radio. */
#define BUDGET_INITIAL ((struct budget){.share = 1, .period = 1500})

/* All that decides where a job, or one of its choices, ranks. */
struct rank_key {
	const double *tenant_scores; /* by policy */
	const double *scores;
	uint32_t job;
	uint32_t group; /* these three as in struct choice */
	uint32_t position;
	uint8_t owner;
	uint8_t policy_count;
};

/* A job's part in the cycles over one batch of devices. */
struct contender {
	struct pqueue_node node;
	uint32_t cursors[PHASES];    /* how far into the batch `choice` has looked */
	const struct choice *choice; /* the best of its choices that may still find a device */
	struct tenant_queue *queue;
	struct rank_key key;
	double scores[STACK_MAX]; /* a copy, so that a queue stays in order while the tick pauses */
};

struct job {
	struct job_record record;
	struct journal_mark mark;
	struct tenant *tenant; /* NULL once it has finished */
	struct round *open;    /* or NULL */
	GQueue rounds;         /* those that are kept, oldest first */
	GList kept_node;
	GList unfinished_node;
	GList active_node;
	struct listing *listing;
	uint64_t constraint_hash; /* of its private constraint; 0 if it has none */
	/* By attribute, summed over the devices that are bound, held or running. */
	double usage[DEVICE_ATTRIBUTES_MAX];
	bool is_dirty;

	/* fleet/ */
	uint64_t bindings_taken;
	uint64_t bindings_declined; /* for its private constraint */
	double typical_log_ms;      /* a running mean of the logarithms of its task times */
	uint32_t timed_reports;
	double counted_usage[DEVICE_ATTRIBUTES_MAX]; /* its part of the fleet's `usage` */

	/* rank/ */
	struct job_rank *rank; /* NULL once it has finished */
	struct muster_job info;
	uint32_t usual_seats; /* of a round with the job's own demand */
	uint8_t lists;        /* a bit for each of the ranker's lists that it is on */

	/* lifecycle/ */
	struct timer pruning;
	struct timer backoff; /* set while it starts no gang, after a hold timed out */
	unsigned failed_holds;

	/* plan/ */
	struct choice *choices; /* in the latest plan, best first; NULL if that lacks the job */
	struct budget budget;
	uint32_t wanted; /* job_seats_wanted(), as last counted */
	uint32_t draft;  /* its place among the drafts of the plan being built, if it has one */
	bool shown_open; /* its bits in a plan, as last published */
	bool shown_funded;

	/* place/ */
	struct contender contender;
};

struct seat {
	struct lease *lease; /* its latest, live or not */
	uint32_t attempts;   /* those that began to run */
};

/* A job without gangs has gangs of one. */
struct gang {
	struct round *round;
	uint32_t number;
	uint32_t taken;          /* seats held, running or reported */
	uint32_t finished;       /* seats whose work counts */
	uint32_t lowest_vacancy; /* no rank below this is free */
	bool started;
	GList node;               /* in the round's `vacant` while it has a free seat */
	struct timer replacement; /* set while it runs with a member missing */
	struct seat seats[];
};

/*
 * The numbers of a round's seats in the order that they changed, so that its owner can follow it
 * without reading every seat again. It is not stored: after a restart it begins with every seat
 * that was ever taken. A position in it counts the changes before that one.
 */
struct feed {
	GArray *seats;  /* NULL while empty */
	uint64_t start; /* the position of the first */
};

struct round {
	struct round_record record;
	struct journal_mark mark;
	struct job *job;
	uint32_t tasks;
	uint32_t seats;
	uint32_t quorum;
	uint64_t opening_tick;

	/* A gang is made when a device first needs it, so a large round costs nothing up front. */
	GPtrArray *gangs;
	GQueue vacant; /* gangs that have lost a member, then the one that forms, then empty ones */
	GQueue leases; /* every stored one, until the seats are pruned */
	/* A binding gets its seat when its device accepts. So whoever comes first makes up the next
	 * gang, and a round never has more than one that is forming. */
	GQueue bindings;
	struct feed feed;
	uint32_t held;
	uint32_t running;
	uint32_t reported;
	uint32_t confirmed;
	uint32_t counted; /* seats of gangs whose members have all finished */
	uint32_t gaps;    /* free seats in gangs that have started */

	/* lifecycle/ */
	uint32_t worst_attempt; /* the highest that a seat has lost */
	struct timer timer;
	struct timer hold;   /* set while a partial gang holds devices */
	GList readable_node; /* its `data` is set while it is among the readable rounds */

	/* place/, for quotas */
	uint32_t promised; /* seats that the running cycles count as placed; 0 between runs */
	uint32_t quota;    /* what is left of the seats that the last tick's cycles gave it */
};

/* A binding, a lease or a tombstone, as `record.state` says. */
struct lease {
	struct lease_record record;
	struct journal_mark mark;
	struct round *round;
	struct device *device; /* NULL once its tombstone has expired */
	struct lease *older;   /* the device's next */
	GList node;            /* in the round's `leases` or `bindings` */
	struct timer timer;
	int64_t stays_until; /* a binding's device */
	uint64_t runtimes;
};

/* A device that has a binding, a lease or a tombstone, or is revoked. */
struct device {
	struct device_id id;
	uint64_t hash;
	struct lease *leases; /* newest first; only the first can be live */
	bool revoked;
	bool is_dirty;
};

struct revocation {
	struct revocation_record record;
	struct journal_mark mark;
};

/* However large the waiting room, a tick looks at no more of its slots than this. */
#define PROBES_PER_TICK 65536

/* A device in the waiting room of a cluster's node, and how far into that node's walk it came. */
struct nominee {
	struct waiting_device device;
	double position; /* from 0 to 1 */
};

static inline double in_seconds(int64_t milliseconds)
{
	return (double)milliseconds / 1000;
}

static inline bool timer_is_set(const struct timer *timer)
{
	return timer->node.index != 0;
}

static inline bool job_is_finished(const struct job *job)
{
	return job->record.finished != 0;
}

/* NULL if the round is not kept. */
static inline struct round *job_find_round(const struct job *job, uint32_t number)
{
	for (const GList *node = job->rounds.tail; node != NULL; node = node->prev)
		if (((struct round *)node->data)->record.number == number)
			return node->data;
	return NULL;
}

static inline const struct job_spec *round_spec(const struct round *round)
{
	return round->job->record.spec;
}

static inline bool round_is_closed(const struct round *round)
{
	return round->record.state != ROUND_OPEN;
}

/* Seats whose work has begun, and is not lost. */
static inline uint32_t round_started(const struct round *round)
{
	return round->running + round->reported;
}

static inline uint32_t round_allocated(const struct round *round)
{
	return round->held + round_started(round);
}

static inline bool round_is_filled(const struct round *round)
{
	return round_is_closed(round) || round_started(round) >= round->seats;
}

/* Seats that are set aside for devices, by a binding or a promise. */
static inline uint32_t round_binding(const struct round *round)
{
	return round->bindings.length + round->promised;
}

static inline uint32_t round_in_use(const struct round *round)
{
	return round_binding(round) + round->held + round->running;
}

static inline uint64_t feed_end(const struct feed *feed)
{
	return feed->start + (feed->seats != NULL ? feed->seats->len : 0);
}

static inline bool lease_is_live(const struct lease *lease)
{
	return lease->record.state < LEASE_REPORTED;
}

static inline bool lease_is_binding(const struct lease *lease)
{
	return lease->record.state == LEASE_BINDING;
}

/* A report that was later set aside keeps its state, to answer repeats, and gains a reason. */
static inline bool lease_holds_seat(const struct lease *lease)
{
	return lease != NULL && lease->record.state != LEASE_ENDED &&
	       lease->record.reason == GONE_UNKNOWN;
}

/* When a lease overruns its job's exec_timeout. */
static inline int64_t lease_deadline(const struct lease *lease)
{
	if (lease->record.state != LEASE_RUNNING)
		return NEVER;
	return lease->record.started + round_spec(lease->round)->exec_timeout;
}
