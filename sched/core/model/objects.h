/*
 * The core's objects: jobs have rounds, rounds have gangs of seats, and devices lease the seats.
 * Where a layer above keeps something for each object, those members stand under its name, and no
 * other layer writes them.
 */
#pragma once

#include <sys/queue.h>

#include "sched/base/pqueue.h"
#include "sched/config/settings.h"
#include "sched/core/model/records.h"
#include "sched/policy/stack.h"
#include "sched/spec/round_input.h"
#include "shm/base/invariant.h"
#include "shm/room/waiting_room.h"
#include "shm/table/entry.h"

#define CORE_SEED_SIZE 32

#define NEVER INT64_MAX

/* What a timer is for. lifecycle/expiry.c says what happens when each is due. */
enum timer_kind {
	TIMER_LEASES,      /* block->timer: exec_timeout or heartbeat_timeout */
	TIMER_BINDING,     /* binding->timer: the device has not accepted */
	TIMER_SHEDDING,    /* round->shedding */
	TIMER_REPLACEMENT, /* gang->replacement */
	TIMER_HOLD,        /* round->hold */
	TIMER_ROUND,       /* round->timer: sched_timeout or deadline */
	TIMER_TIDYING,     /* round->timer, once it has closed: the work of its stage */
	TIMER_BACKOFF,     /* job->backoff */
	TIMER_RESHOWING,   /* job->reshowing.timer */
	TIMER_WITHDRAWAL,  /* job->withdrawal */
	TIMER_REVIEW,      /* job->review */
	TIMER_STAGING,     /* job->staging */
	TIMER_JOB,         /* job->pruning */
	TIMER_SERIES,      /* series->erasing */
	TIMER_TICKET_KEY,  /* keys->rotation */
	TIMER_AUDIT,       /* trail->pruning */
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

/* The seats of a job's open round, or of all a tenant's. */
struct seat_use {
	int64_t leases;     /* held, running, bound or promised */
	int64_t spoken_for; /* those, and the seats that its gangs lack; max_leases holds this */
	int64_t free;
	int64_t preemptible; /* running, and of a job that allows it */
};

/* Since the server started. */
struct tenant_totals {
	uint64_t assigned;
	uint64_t reported;
	uint64_t lost;
	uint64_t preempted;
	uint64_t refusals; /* of jobs and updates, for its quota */
};

/* How far a limited tenant's room has been shared out. See plan/quotas.c. */
struct sharing_of_room {
	int64_t room;
	int64_t left;    /* of the room times the reach */
	double coming;   /* ACCEPTs that the jobs so far may expect */
	bool fell_short; /* a longer reach would have had another job offered */
};

/* What a tick has found so far, as it goes through a limited tenant's jobs. */
struct tenant_review {
	uint64_t tick;
	struct sharing_of_room sharing;
	int64_t spoken_for;
	uint32_t gang; /* the id of the job that those to come leave room for, or 0 */
	bool gang_waits;
	unsigned gangs_met;
	unsigned first_weighed; /* of those */
	bool has_refused;       /* an ACCEPT for want of room, since that tick */
};

/* All the unfinished jobs that share a `tenant`. */
struct tenant {
	char name[JOB_NAME_MAX + 1];
	uint32_t jobs;
	struct seat_use use;
	bool has_changed;   /* that use, since plan/ last looked */
	struct quota quota; /* read it through tenant_max_leases() */
	uint64_t quota_reloads;
	struct tenant_totals *totals; /* its own, or the model's `other_tenants` */

	/* rank/ */
	double scores[STACK_MAX];

	/* plan/, once it has been limited */
	GArray *line; /* the ids of its best jobs that had free seats at the last tick */
	uint32_t reach;
	struct tenant_review review;
};

/* The jobs of one tenant that share a history. Its participants are in the series table. */
struct series {
	struct series_record record;
	struct journal_mark mark;
	uint32_t served; /* participants that have been assigned a seat */
	uint32_t users;  /* how often unfinished jobs belong to it or exclude it */
	/* Once it is deleted. */
	struct timer erasing;
	uint32_t records_left;
};

/* A job's offer budget, which plan/budget.c explains. */
struct budget {
	uint32_t round; /* that the offers are for */
	uint32_t pool;  /* the listing's budget, as last set */
	double fresh;   /* offers made in this period and not yet accepted */
	double stale;   /* those of the period before, which are written off as this one ends */
	double taken;   /* accepted in this period */
	double taken_before; /* and in the period before */
	double share;        /* of offers that are being taken */
	double period;       /* in milliseconds; it follows how long devices take to accept */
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

/* How far a job's tombstones have been shown to workers again, after its rests have changed. */
struct reshowing {
	struct timer timer;
	uint32_t round;
	uint32_t seat; /* UINT32_MAX once the round's superseded leases have their turn */
	struct lease *superseded; /* the next of those */
};

#define PEERS 32

/* How a job's latest devices have fared, newest first. fleet/offenders.c explains a vote. */
struct peers {
	uint16_t votes[PEERS];
};

/* How long a job's tasks take, which fleet/speeds.c explains. */
struct task_times_seen {
	GArray *timings;  /* NULL before the first report, and once the job has finished */
	uint64_t devices; /* that have reported; past the sample's size, some count again */
	uint32_t changes; /* to the sample, since the two below were worked out */
	double log_ms;    /* the logarithms of their typical time, and of their typical speed */
	double log_speed;
};

struct job {
	struct job_record record;
	struct journal_mark mark;
	struct tenant *tenant;     /* NULL once it has finished */
	struct round *open;        /* or NULL */
	GTree *rounds;             /* those that are kept, by number */
	struct kept_input *staged; /* for its next round, while it is being stored; or NULL */
	struct timer staging;
	GList kept_node;
	GList unfinished_node;
	GList active_node;
	struct listing *listing;
	uint64_t constraint_hash; /* of its private constraint; 0 if it has none */
	/* These three are by attribute: of the numbers alone, as policies know them. */
	GArray *claims; /* a tally of the devices that are bound, held or running */
	double promised_usage[DEVICE_ATTRIBUTES_MAX]; /* the mean of its round's promised seats */
	double usage[DEVICE_ATTRIBUTES_MAX];          /* of both, as policies were last told */
	struct series_limits limits;                  /* all zeros once it has finished */
	struct seat_use counted;                      /* its part of its tenant's */
	bool lacks_series_space;                      /* as last logged */
	bool is_dirty;

	/* fleet/ */
	struct peers task_peers;
	struct peers offer_peers;
	uint64_t bindings_taken;
	uint64_t bindings_declined; /* for its private constraint */
	struct task_times_seen times;

	/* rank/ */
	struct job_rank *rank; /* NULL once it has finished */
	struct muster_job info;
	uint32_t usual_seats; /* of a round with the job's own demand */
	uint8_t lists;        /* a bit for each of the ranker's lists that it is on */

	/* lifecycle/ */
	GList finished_node; /* its `data` is set while it counts towards keep.finished_jobs */
	struct timer pruning;
	struct timer backoff; /* set while it starts no gang, after a hold timed out */
	unsigned failed_holds;
	/* Of the devices that have lost a lease since its last report: the latest's hash, or 0. */
	uint64_t last_loser;
	bool has_several_losers;
	struct reshowing reshowing;
	uint64_t oldest_binding; /* a serial; bindings before it were made for a former listing */
	int64_t oldest_offer;    /* offers made before then carried a former private constraint */

	/* plan/ */
	struct timer withdrawal; /* due once such offers have stopped; `oldest_offer` is NEVER till
	                            then */
	struct choice *choices;  /* in the latest plan, best first; NULL if that lacks the job */
	struct timer review;     /* for what plan/rejoining.c says of it */
	struct budget budget;
	uint32_t wanted; /* job_seats_wanted(), as last counted */
	uint32_t draft;  /* its place among the drafts of the plan being built, if it has one */
	bool shown_open; /* its bits in a plan, as last published */
	bool shown_funded;
	/* While its tenant is limited. */
	bool is_withheld;
	uint32_t gang_ahead;  /* the id of the job whose next gang it leaves room for, or 0 */
	uint32_t gang_share;  /* jobs behind it leave it room until it has so many leases */
	uint32_t gang_supply; /* the devices that fit it, when it was last weighed */
	unsigned lapses;      /* of that room, since a gang last started */
	int64_t room_lapses;  /* unless a gang starts first; 0 while none is kept that would do */

	/* place/ */
	struct contender contender;
	uint64_t
		passed_over; /* the number of the last taker's turn that could not have its seats */
};

/* Whose fault a lost lease seems to be. A live lease has what would hold unless it is the job's. */
enum blame {
	BLAME_JOB,           /* other devices too have lost its leases since its last report */
	BLAME_DEVICE_IN_JOB, /* the device rests from that job */
	BLAME_DEVICE,        /* it has been so in two jobs running, and it rests from all */
};

/* A rest doubles with each strike. The longest ends well before its tombstone can expire, so the
 * device's next lease still finds the count. */
#define FIRST_REST_MS 1000
#define STRIKES_MAX 5

/* A binding, a lease or a tombstone. There may be ten million, so every byte counts. */
struct lease {
	struct device_lease shared; /* in the device table */
	/* As in struct lease_record. Closing a round changes none of its leases, so read `state`,
	 * `reason` and `ended` through lease_record(), unless the round is known to be open. */
	struct __attribute__((packed)) {
		int64_t accepted : LEASE_TIME_BITS;
		int64_t started : LEASE_TIME_BITS;
		int64_t ended : LEASE_TIME_BITS;
		uint32_t took_ms : 32;
		enum lease_state state : 3;
		enum gone_reason reason : 4;
		bool confirmed : 1;
		bool is_in_table : 1; /* until its tombstone expires */
		bool is_journaled : 1;
		bool is_erased : 1;   /* it is freed once that is published */
		unsigned strikes : 3; /* how many leases its device had lost in a row before */
		enum blame blame : 2;
	};
	union {
		struct {
			uint64_t runtimes;
			STAILQ_ENTRY(lease) vacancy;
		};
		LIST_ENTRY(lease) superseded;
	};
	/* In the order of the attribute list that it was made under, and then its device's tags. */
	double values[];
};

static_assert(sizeof(struct lease) == 128, "with four values it fills a size class of jemalloc");
static_assert(GONE_PREEMPTED < 1 << 4 && LEASE_VALUES_MAX <= UINT8_MAX, "they fit their bits");

struct binding {
	GList node; /* in the round's `bindings`; its `data` is the lease */
	struct timer timer;
	int64_t stays_until; /* its device, or until that is late */
	int64_t due;         /* when it was asked to check in */
	bool is_punctual;
	/* Its device lost a seat for it, so it lasts until then, and no other may stand in. */
	bool is_preempted;
	struct lease lease;
};

#define BLOCK_SEATS 16

struct seat_result {
	uint16_t size;
	uint8_t bytes[];
};

/* Neighbouring seats were taken at nearly the same time, so they can share a timer. */
struct seat_block {
	struct round *round;
	struct timer timer;               /* due no later than any of its leases */
	uint16_t reported;                /* seats that are held by a report */
	uint16_t live;                    /* leases that are held or running */
	uint16_t set_aside;               /* a bit for each seat that has used up its attempts */
	struct lease *seats[BLOCK_SEATS]; /* the latest lease of each, live or not */
	struct seat_result **results;     /* of those leases; NULL until one has any */
};

/* Only a job with a gang_size above 1 has these. */
struct gang {
	struct round *round;
	uint32_t number;
	uint32_t taken; /* seats held, running or reported */
	uint32_t reported;
	uint32_t confirmed;
	uint32_t lowest_vacancy; /* no rank below this is free */
	bool started;
	bool has_failed;          /* one of its seats is set aside, and so all of them are */
	GList node;               /* in the round's `vacant` while it has a free seat */
	struct timer replacement; /* set while it runs with a member missing */
};

/*
 * The numbers of a round's seats in the order that they changed, so that its owner can follow it
 * without reading every seat again. It is not stored: after a restart it begins with every seat
 * that was ever taken. A position in it counts the changes before that one.
 */
struct feed {
	uint64_t start;    /* the position of the first */
	uint32_t in_order; /* it begins with so many seats from 0 up, which take no memory */
	uint32_t listed;   /* and goes on with so many in `pages` */
	GPtrArray *pages;  /* of arrays of numbers; NULL while there are none */
};

/* A version of what a round's leases are given. The record is stored once it has been replaced. */
struct round_briefing {
	struct briefing_version shared;
	struct briefing_record record;
	struct journal_mark mark;
	bool is_stored;
	uint32_t leases;      /* that are live */
	uint64_t last_ending; /* the number of the seal that has the latest end of one, or 0 */
	char text[];
};

struct input_piece {
	struct input_record record;
	struct journal_mark mark;
};

/* A round's input, and the records that it is stored in. */
struct kept_input {
	struct round_input *input;
	GByteArray *loaded; /* in its place, until the core starts */
	struct input_piece *pieces;
	uint32_t piece_count;
	uint32_t pieces_stored;
	struct audit_entry *audit; /* of its round's opening, until that happens; or NULL */
	GList spare_node; /* its `data` is set while it is among the model's `spare_inputs` */
};

/* What remains to be done for a closed round. Each stage may take many steps. */
enum round_stage {
	STAGE_CUT_OFF,    /* policies, the binder and the feed learn of the leases that it ended */
	STAGE_TOMBSTONES, /* they leave the device table when their time is up */
	STAGE_READABLE,   /* nothing, until its seats' time is up */
	STAGE_PRUNING,    /* its leases are erased */
	STAGE_SUMMARY,    /* nothing: only its record is left */
};

/* How a round stands as a taker of preemptible jobs' seats. See place/preemption.h. */
struct shortage {
	uint32_t need;       /* the devices that it may yet take in this tick */
	uint64_t tick;       /* the last at which it was short */
	uint64_t changes;    /* the end of its feed then */
	int64_t still_since; /* it has been short since then, with no change of a seat */
	bool lacks_quota;    /* so only its own tenant's seats are of use to it */
	uint64_t sweep;      /* the last that it took part in */
	uint64_t window;     /* and the last that it had its turn at */
};

struct round {
	struct round_listing listing;
	struct round_record record;
	struct journal_mark mark;
	struct job *job;
	uint32_t tasks;
	uint32_t seats;
	uint32_t quorum;
	uint64_t opening_tick;
	struct kept_input *input; /* or NULL */

	/* Seats and gangs are made as devices need them, so a large round costs nothing up front.
	 */
	GPtrArray *blocks; /* one that has been pruned is NULL */
	GPtrArray *gangs;  /* empty if the job has none */
	uint32_t seats_made;
	uint32_t lowest_unused; /* every seat below this has had a lease */
	GQueue vacant; /* gangs that have lost a member, then the one that forms, then empty ones */
	STAILQ_HEAD(, lease) vacancies; /* without gangs: who lost each free seat, earliest first */
	LIST_HEAD(, lease) superseded;  /* tombstones whose seat has been given again */
	size_t lease_count;             /* in its seats, and superseded */
	/* A binding gets its seat when its device accepts. So whoever comes first makes up the next
	 * gang, and a round never has more than one that is forming. */
	GQueue bindings;
	struct feed feed;
	uint32_t held;
	uint32_t running;
	uint32_t reported;
	uint32_t confirmed;
	uint32_t counted;           /* seats of gangs whose members have all finished */
	uint32_t counted_otherwise; /* the same, were the job's `confirm` changed */
	uint32_t failed;            /* seats that are set aside */
	uint32_t gaps;              /* free seats in gangs that have started */

	/* lifecycle/ */
	uint32_t worst_attempt; /* the highest that a seat has lost */
	struct timer timer;
	struct timer hold;     /* set while a partial gang holds devices */
	struct timer shedding; /* set while it has bindings that it cannot use */
	enum round_stage stage;
	uint32_t tidied;     /* the seats below this have had the work of that stage */
	GList readable_node; /* its `data` is set while it is among the readable rounds */

	/* plan/ */
	bool is_contested;       /* ROUND_IS_CONTESTED */
	uint8_t contest_reviews; /* 1 once that was looked into; 2 if the round had filled */
	bool lacks_others;       /* only devices that have lost a lease could take its lost seat */
	int64_t seeks_others_at;

	/* place/, for allotments */
	uint32_t promised;  /* seats that the running cycles count as placed; 0 between runs */
	uint32_t allotment; /* what is left of the seats that the last tick's cycles gave it */

	/* place/, for preemption */
	struct shortage shortage;
	int64_t keeps_gangs_until; /* none times out before then, for holders have yet to come */
	uint32_t awaited_holders;  /* how many of its bindings are for preempted devices */
	uint32_t preempted;        /* how many leases it has lost so */
};

/* An attribute list that was replaced while leases had their values in its order. */
struct former_attributes {
	struct attributes_record record; /* the order in which the store has those values */
	uint32_t value_count;            /* of its leases in memory, before their tags */
	struct journal_mark mark;
	size_t leases;
	/* Where in such a lease each value is, or -1: for the present list, and for the record's.
	 */
	int present[DEVICE_ATTRIBUTES_MAX];
	int stored[DEVICE_ATTRIBUTES_MAX];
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

static inline bool job_is_paused(const struct job *job)
{
	return job->record.paused != 0;
}

/* NULL if the round is not kept. */
static inline struct round *job_find_round(const struct job *job, uint32_t number)
{
	return g_tree_lookup(job->rounds, GUINT_TO_POINTER(number));
}

static inline struct round *round_at(GTreeNode *node)
{
	return node != NULL ? g_tree_node_value(node) : NULL;
}

/* These two return NULL if no round is kept. */
static inline struct round *job_oldest_round(const struct job *job)
{
	return round_at(g_tree_node_first(job->rounds));
}

static inline struct round *job_latest_round(const struct job *job)
{
	return round_at(g_tree_node_last(job->rounds));
}

/* The job's next round that is kept, or NULL. */
static inline struct round *round_after(const struct round *round)
{
	return round_at(
		g_tree_upper_bound(round->job->rounds, GUINT_TO_POINTER(round->record.number)));
}

#define EACH_ROUND(each, job)                                               \
	for (struct round * (each) = job_oldest_round(job); (each) != NULL; \
	     (each) = round_after(each))

static inline const struct job_spec *round_spec(const struct round *round)
{
	return round->job->record.spec;
}

static inline bool round_is_closed(const struct round *round)
{
	return round->record.state != ROUND_OPEN;
}

/* Seats whose work has begun, and is not to be done again. */
static inline uint32_t round_started(const struct round *round)
{
	return round->running + round->reported + round->failed;
}

static inline uint32_t round_allocated(const struct round *round)
{
	return round->held + round_started(round);
}

/* So many results, or as many as the seats that are not set aside can still give. */
static inline bool round_has_results(const struct round *round, uint32_t wanted)
{
	/* A round that has shrunk may have more seats in use than it has. */
	return round->counted >= wanted ||
	       round->counted + round->failed >= MAX(round->seats, round_started(round));
}

/* NULL if it has none, or no longer has it. */
static inline const struct round_input *round_input(const struct round *round)
{
	return round->input != NULL ? round->input->input : NULL;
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

static inline bool round_takes_devices(const struct round *round)
{
	return !round_is_closed(round) && !round->record.sealed && !job_is_paused(round->job);
}

/* How many seats its bindings and leases may have between them. */
static inline uint32_t round_seat_limit(const struct round *round)
{
	return round_takes_devices(round) ? round->seats : 0;
}

static inline uint32_t round_in_use(const struct round *round)
{
	return round_binding(round) + round->held + round->running;
}

/* NULL if none of its seats has been taken, or it has been pruned. */
static inline struct seat_block *round_block(const struct round *round, uint32_t seat)
{
	return seat < round->seats_made ? round->blocks->pdata[seat / BLOCK_SEATS] : NULL;
}

/* The seat's latest lease, or NULL if it has had none. */
static inline struct lease *round_lease(const struct round *round, uint32_t seat)
{
	const struct seat_block *block = round_block(round, seat);

	return block != NULL ? block->seats[seat % BLOCK_SEATS] : NULL;
}

static inline struct lease *gang_member(const struct gang *gang, uint32_t rank)
{
	return round_lease(gang->round, gang->number * round_spec(gang->round)->gang_size + rank);
}

static inline uint64_t feed_end(const struct feed *feed)
{
	return feed->start + feed->in_order + feed->listed;
}

static inline struct round *lease_round(const struct lease *lease)
{
	return CONTAINER_OF(lease->shared.round, struct round, listing);
}

/* Whether it was held or running when its round closed, and has ended for that reason alone. */
static inline bool lease_is_cut_off(const struct lease *lease)
{
	return (lease->state == LEASE_HELD || lease->state == LEASE_RUNNING) &&
	       round_is_closed(lease_round(lease));
}

static inline bool lease_is_live(const struct lease *lease)
{
	return lease->state < LEASE_REPORTED && !round_is_closed(lease_round(lease));
}

static inline bool lease_is_binding(const struct lease *lease)
{
	return lease->state == LEASE_BINDING;
}

static inline struct binding *lease_binding(const struct lease *lease)
{
	assert(lease_is_binding(lease));
	return CONTAINER_OF(lease, struct binding, lease);
}

/* A report that was later set aside keeps its state, to answer repeats, and gains a reason. */
static inline bool lease_holds_seat(const struct lease *lease)
{
	return lease != NULL && lease->state != LEASE_ENDED && lease->reason == GONE_UNKNOWN &&
	       !lease_is_cut_off(lease);
}

/* Whether the end of a lease is no fault of its device or its seat. */
static inline bool reason_is_blameless(enum gone_reason reason)
{
	return reason == GONE_GANG_RELEASED || reason == GONE_PREEMPTED;
}

/* Whether it ran, and its device failed, left, fell silent or overran, or its owner failed it. */
static inline bool lease_is_lost(const struct lease *lease)
{
	return lease->started != 0 && lease->reason != GONE_UNKNOWN &&
	       lease->reason != GONE_ROUND_CLOSED && !reason_is_blameless(lease->reason);
}

/* How many attempts a seat has used, given its latest lease or NULL. A lease uses one once it runs,
 * and gives it back if it is preempted. */
static inline uint32_t seat_attempts(const struct lease *latest)
{
	if (latest == NULL)
		return 0;
	return latest->shared.attempt - (latest->started == 0 || latest->reason == GONE_PREEMPTED);
}

/* Of a lease that is held or running in an open round. */
static inline struct round_briefing *lease_version(const struct lease *lease)
{
	return (struct round_briefing *)briefing_version_of(lease->shared.round->briefings,
	                                                    lease->shared.token.serial);
}

/* When a live lease overruns its exec_timeout. */
static inline int64_t lease_deadline(const struct lease *lease)
{
	if (lease->state != LEASE_RUNNING)
		return NEVER;
	return lease->started + lease_version(lease)->record.exec_timeout;
}
