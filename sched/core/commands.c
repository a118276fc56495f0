/* What a job's owner can do to a round. */
#include "sched/core/lifecycle/holds.h"
#include "sched/core/lifecycle/leases.h"
#include "sched/core/lifecycle/progress.h"
#include "sched/core/model/seats.h"
#include "sched/core/state.h"
#include "sched/view/view.h"

static bool check_demand(const struct job *job, uint32_t demand, GError **error)
{
	if (demand == 0)
		return refuse(error, PROBLEM_INVALID, "demand must be at least 1");
	if (demand > ROUND_SEATS_MAX || job_spec_seats(job->record.spec, demand) > ROUND_SEATS_MAX)
		return refuse(error, PROBLEM_INVALID,
		              "a demand of %u needs more than the %d seats that "
		              "a round may have",
		              demand, ROUND_SEATS_MAX);
	return true;
}

static struct round *reopen(struct job *job, uint32_t number, uint32_t demand, GError **error)
{
	struct round *round = job_find_round(job, number);
	const char *name = job->record.spec->name;

	if (round == NULL)
		refuse(error, PROBLEM_NOT_FOUND, "round %u of %s is no longer kept", number, name);
	else if (demand != 0 && demand != round->record.demand)
		refuse(error, PROBLEM_CONFLICT,
		       "round %u of %s was opened already, and has a demand "
		       "of %u; resize it to change that",
		       number, name, round->record.demand);
	else
		return round;
	return NULL;
}

static bool check_can_open(const struct job *job, uint32_t number, GError **error)
{
	const struct job_record *record = &job->record;
	const char *name = record->spec->name;

	if (record->finished != 0)
		return refuse(error, PROBLEM_CONFLICT, "%s has finished", name);
	if (job->open != NULL)
		return refuse(error, PROBLEM_CONFLICT, "round %u of %s is still open",
		              record->rounds_opened, name);
	if (number != record->rounds_opened + 1)
		return refuse(error, PROBLEM_CONFLICT, "the next round of %s is %u, not %u", name,
		              record->rounds_opened + 1, number);
	return true;
}

struct round *core_open_round(struct core *core, struct job *job, uint32_t number, uint32_t demand,
                              bool *created, GError **error)
{
	*created = false;
	if (number == 0) {
		refuse(error, PROBLEM_INVALID, "rounds count from 1");
		return NULL;
	}
	if (number <= job->record.rounds_opened)
		return reopen(job, number, demand, error);
	if (demand == 0)
		demand = job->record.spec->demand;
	if (!check_can_open(job, number, error) || !check_demand(job, demand, error))
		return NULL;
	*created = true;
	planner_hurry(core);
	return round_open(core, job, demand);
}

static bool check_open(const struct round *round, GError **error)
{
	if (round_is_closed(round))
		return refuse(error, PROBLEM_CONFLICT, "round %u of %s is closed",
		              round->record.number, round_spec(round)->name);
	return true;
}

/* Leases that run are kept. Only devices that have not begun are let go. */
static void shed_beyond(struct core *core, struct round *round, uint32_t seats)
{
	while (round->bindings.length > 0 &&
	       round_allocated(round) + round->bindings.length > seats)
		binding_drop(core, g_queue_peek_tail(&round->bindings));
	if (round->running + round->reported + round->gaps >= seats)
		hold_release(core, round);
}

bool core_resize_round(struct core *core, struct round *round, uint32_t demand, GError **error)
{
	if (demand == round->record.demand)
		return true;
	if (!check_open(round, error) || !check_demand(round->job, demand, error))
		return false;
	round_set_demand(round, demand);
	if (round->running + round->reported < round->seats)
		round->record.filled = 0;
	round_store(core, round);
	shed_beyond(core, round, round->seats);
	planner_hurry(core);
	round_review(core, round);
	return true;
}

bool core_seal_round(struct core *core, struct round *round, GError **error)
{
	if (round->record.sealed)
		return true;
	if (!check_open(round, error))
		return false;
	round->record.sealed = true;
	round_store(core, round);
	shed_beyond(core, round, 0);
	round_review(core, round);
	return true;
}

void core_end_round(struct core *core, struct round *round)
{
	if (!round_is_closed(round))
		round_close(core, round, ROUND_ENDED, FAILURE_NONE);
}

/* The lease that ran as that attempt at the seat, or the latest for 0. */
static struct lease *find_attempt(const struct round *round, uint32_t number, uint32_t attempt)
{
	const struct seat *seat = round_seat(round, number);

	if (seat == NULL || seat->lease == NULL)
		return NULL;
	if (attempt == 0 ||
	    (attempt == seat->lease->record.attempt && seat->lease->record.started != 0))
		return seat->lease;
	for (GList *link = round->leases.tail; link != NULL; link = link->prev) {
		const struct lease_record *record = &((struct lease *)link->data)->record;

		if (record->seat == number && record->attempt == attempt && record->started != 0)
			return link->data;
	}
	return NULL;
}

bool core_confirm_seat(struct core *core, struct round *round, uint32_t seat, uint32_t attempt,
                       bool failed, GError **error)
{
	struct lease *lease = find_attempt(round, seat, attempt);

	if (lease == NULL && seat >= round->seats)
		return refuse(error, PROBLEM_NOT_FOUND,
		              "there is no seat %u: the round has %u, from 0", seat, round->seats);
	if (lease == NULL || lease->record.started == 0)
		return refuse(error, PROBLEM_CONFLICT, "no device has run in seat %u%s", seat,
		              attempt != 0 ? " as that attempt" : " yet");
	if (failed ? !lease_holds_seat(lease) : lease_holds_seat(lease) && lease->record.confirmed)
		return true;
	if (!check_open(round, error))
		return false;
	if (!lease_holds_seat(lease))
		return refuse(error, PROBLEM_CONFLICT, "attempt %u has lost seat %u",
		              lease->record.attempt, seat);
	if (failed) {
		lease_end(core, lease, GONE_REVOKED);
	} else {
		/* The owner may have the result before the device's report arrives, if it ever
		 * does. */
		if (lease_is_live(lease))
			lease_report(core, lease, 0);
		lease_confirm(core, lease);
	}
	round_review(core, round);
	return true;
}
