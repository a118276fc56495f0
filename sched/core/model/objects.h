/* The core's objects: jobs have rounds, rounds have gangs of seats, and devices lease the seats. */
#pragma once

#include "sched/core/plan/budget.h"
#include "sched/core/model/feed.h"
#include "sched/core/model/journal.h"
#include "sched/core/model/timers.h"
#include "sched/policy/stack.h"

/* All the unfinished jobs that share a `tenant`. */
struct tenant {
	double scores[STACK_MAX];
	char name[JOB_NAME_MAX + 1];
	uint32_t jobs;
	struct pqueue contenders; /* the cycle's: its jobs that can progress */
	struct pqueue_node node;  /* the cycle's: its place among tenants */
};

/* What one policy keeps for one job. */
struct opinion {
	void *data;
	char *narrowing; /* the condition behind `narrowed` */
	struct device_set *narrowed;
};

/* What a job is under the present settings. A reload makes another, and keeps it if all goes well.
 */
struct standing {
	double scores[STACK_MAX];
	struct device_set *eligible; /* by its own condition */
	struct device_set *devices;  /* and by every policy's, with the runtimes that it needs */
	uint64_t runtimes;
	double resources[DEVICE_ATTRIBUTES_MAX];
	unsigned opinion_count;
	struct opinion opinions[];
};

/* A job's part in the cycles over one batch of devices. */
struct contender {
	struct pqueue_node node;
	const struct entry *entry; /* the best that may still find a device */
	uint32_t cursors[PHASES];  /* how far that entry has looked */
	uint32_t wants;            /* its part of the hunger */
};

struct job {
	struct job_record record;
	struct journal_mark mark;
	struct standing *standing; /* NULL once finished */
	struct tenant *tenant;     /* the same */
	struct contender contender;
	struct entry *entries; /* in the latest plan, best first */
	struct round *open;
	GQueue rounds; /* those that are kept, oldest first */
	GList kept_link;
	GList unfinished_link;
	GList active_link;
	struct timer pruning;

	struct muster_job view;
	uint32_t usual_seats; /* of a round of its own demand */
	double usage[DEVICE_ATTRIBUTES_MAX];
	struct listing *listing;
	struct budget budget;
	bool unpublished;

	uint32_t promised; /* online: seats that the running cycles count as placed */
	uint32_t quota;    /* and what is left of those that the last tick's cycles gave it */
	double real_usage[DEVICE_ATTRIBUTES_MAX]; /* while `usage` has the promises in it */

	struct timer rest; /* set while it claims nothing, after a hold timed out */
	unsigned failed_holds;

	uint64_t constraint_hash; /* of its private constraint; 0 if it has none */
	uint64_t bindings_taken;
	uint64_t bindings_declined; /* for that constraint */
	double typical_log_ms; /* a running mean over its reports, against which speed is told */
	uint32_t timed_reports;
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
	GList link; /* in the round's `vacant` while it has a free seat */
	struct timer replacement;
	struct seat seats[];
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
	GQueue leases; /* every stored one, until the seats are dropped */
	/* A binding gets its seat when its device accepts. So whoever comes first makes up the next
	 * gang, and a round never has more than one that is forming. */
	GQueue bindings;
	struct feed feed;
	uint32_t held;
	uint32_t running;
	uint32_t reported;
	uint32_t confirmed;
	uint32_t counted;       /* seats of gangs whose members have all finished */
	uint32_t gaps;          /* free seats in gangs that have started */
	uint32_t worst_attempt; /* the highest that a seat has lost */

	struct timer
		limit; /* open: sched_timeout or deadline. Closed: the next step of its pruning */
	struct timer hold;
	GList link; /* among the closed rounds that only keep their seats for reading */
};

struct lease {
	struct lease_record record;
	struct journal_mark mark;
	struct round *round;
	struct device *device; /* NULL once its tombstone has passed */
	struct lease *older;   /* the device's next */
	GList link;            /* in the round's `leases` or `bindings` */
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
	bool unpublished;
};

/* An ordered list of jobs for the devices that meet a condition. */
struct group {
	char *condition;
	struct device_set *devices;
	GArray *jobs; /* ids */
};

#define NO_GROUP UINT32_MAX

/* One place in the plan's order: a job in a group, or a job for any device that it can use. */
struct entry {
	struct job *job;
	unsigned owner; /* the place in the stack at which groups decide, or STACK_MAX */
	uint32_t group;
	uint32_t position;
	uint32_t start; /* its terms */
	uint32_t end;
	struct entry *next; /* the same job's */
};

static inline const struct job_spec *round_spec(const struct round *round)
{
	return round->job->record.spec;
}

static inline bool lease_is_live(const struct lease *lease)
{
	return lease->record.state < LEASE_REPORTED;
}

/* A report that was later set aside keeps its state, to answer repeats, and gains a reason. */
static inline bool lease_holds_seat(const struct lease *lease)
{
	return lease != NULL && lease->record.state != LEASE_ENDED &&
	       lease->record.reason == GONE_UNKNOWN;
}
