/*
 * All that the store has ever held, pruned or not. Each commit is checked against the product's
 * guarantees as it is entered, without a look at the core.
 */
#pragma once

#include "tests/system/world.h"

struct stored_job {
	struct job_record record;
	struct job_spec *spec;
	GPtrArray *specs; /* all that it has had */
	/* As of the commit before the one that is being entered. Commands run after a commit's
	 * events, so its new leases were given under these. */
	const struct job_spec *former_spec;
	bool was_paused;
	GPtrArray *rounds; /* from number 1 */
};

struct stored_round {
	struct round_record record;
	struct stored_job *job;
	GPtrArray *leases;
	struct round_input *input; /* or NULL */
	uint32_t most_seats;       /* that it has had */
	bool was_closed;           /* by an earlier commit than the one that is being entered */
	bool is_erased;
};

struct stored_lease {
	struct lease_record record;
	struct stored_round *round;
	double values[DEVICE_ATTRIBUTES_MAX];
	char result[REPORT_RESULT_MAX];
	const struct job_spec *spec; /* under which it was given */
	bool is_new;                 /* in the commit that is being entered */
	bool is_just_preempted;      /* by that commit */
	int64_t heard;               /* when a worker last told its holder that it lives */
	bool is_erased;
};

struct ledger {
	struct server_record server;
	GPtrArray *jobs;         /* from id 1 */
	GHashTable *leases;      /* by serial */
	GArray *attribute_lists; /* the earlier ones, of struct attributes_record */
	GPtrArray *leases_of[PHONES];
	bool revoked[PHONES];
};

/* The leases that hold a round's seats. */
struct seat_counts {
	uint32_t held;
	uint32_t running;
	uint32_t reported;
	uint32_t failed;
	uint32_t counted; /* in gangs whose members have all finished */
};

struct ledger *ledger_create(void);
void ledger_destroy(struct ledger *ledger);
void ledger_enter(struct world *world, const struct change *changes, size_t count);

/* After a restart, every holder has a whole heartbeat timeout again. */
void ledger_hear_all(struct ledger *ledger, int64_t now);

/* Each gives NULL for what was never stored. */
struct stored_job *ledger_job(const struct ledger *ledger, uint32_t id);
struct stored_round *ledger_round(const struct ledger *ledger, uint32_t job, uint32_t number);
struct stored_lease *ledger_lease(const struct ledger *ledger, uint64_t serial);

static inline bool record_is_live(const struct lease_record *record)
{
	return record->state == LEASE_HELD || record->state == LEASE_RUNNING;
}

/* Closing a round ends its leases, whatever their own records say. */
static inline bool stored_is_live(const struct stored_lease *lease)
{
	return record_is_live(&lease->record) && lease->round->record.state == ROUND_OPEN;
}

static inline bool share_a_series(const struct job_spec *a, const struct job_spec *b)
{
	return a->series[0] != '\0' && g_str_equal(a->series, b->series) &&
	       g_str_equal(a->tenant, b->tenant);
}

/* series.c */
void check_series_round(const struct ledger *ledger, const struct stored_round *round);
void check_series(struct world *world, const struct stored_lease *lease);

/* What a phone reports for the lease with this serial: for some, nothing. */
static inline struct blob result_of(const uint64_t *serial)
{
	return (struct blob){serial, *serial % 2 * sizeof(*serial)};
}

const char *stored_payload(const struct stored_lease *lease);

/* rules.c: what must hold of a record once the whole of its commit is in. */
struct seat_counts count_seats(const struct stored_round *round);
void check_job(const struct stored_job *job);
void check_round(const struct stored_round *round);
void check_fit(const struct ledger *ledger, const struct stored_lease *lease);
void check_lease(const struct ledger *ledger, const struct stored_lease *lease);
