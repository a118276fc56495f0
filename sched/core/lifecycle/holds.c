#include "sched/core/lifecycle/holds.h"

#include "sched/core/model/devices.h"
#include "sched/core/place/recruiting.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/lifecycle/leases.h"
#include "sched/core/lifecycle/progress.h"
#include "sched/core/model/seats.h"
#include "sched/core/rank/rank.h"
#include "sched/core/state.h"

/* With the default timeout, a hold of eight hours. */
#define DOUBLINGS_MAX 10

/* The one that has members and has not started. There is one whenever a seat is held. */
static struct gang *forming_gang(const struct round *round)
{
	const GList *link = round->vacant.head;

	while (((struct gang *)link->data)->started)
		link = link->next;
	return link->data;
}

static void release_held(struct core *core, struct round *round)
{
	struct gang *gang = forming_gang(round);

	for (uint32_t rank = 0; rank < round_spec(round)->gang_size; rank++) {
		struct lease *lease = gang->seats[rank].lease;

		if (lease_holds_seat(lease)) {
			lease_end(core, lease, GONE_GANG_RELEASED);
			/* It was asking after its gang, so it will be back soon. */
			binder_note_idle(core, lease, core->now + core->settings.offer_ttl);
		}
	}
}

/* The newest bindings are those that make up no whole gang. */
static uint32_t partial_bindings(const struct round *round)
{
	uint32_t past_gaps = round->bindings.length - MIN(round->gaps, round->bindings.length);

	return MIN(round_partial(round), past_gaps);
}

static void release_bindings(struct core *core, struct round *round)
{
	for (uint32_t left = partial_bindings(round); left > 0; left--) {
		struct lease *binding = g_queue_peek_tail(&round->bindings);

		binder_note_idle(core, binding, binding->stays_until);
		binding_drop(core, binding);
	}
}

void hold_release(struct core *core, struct round *round)
{
	if (round->held > 0)
		release_held(core, round);
	release_bindings(core, round);
}

static void end_rest(struct core *core, struct timer *timer)
{
	job_changed(core, CONTAINER_OF(timer, struct job, rest));
}

static void time_out(struct core *core, struct timer *timer)
{
	struct round *round = CONTAINER_OF(timer, struct round, hold);
	struct job *job = round->job;

	hold_release(core, round);
	job->failed_holds = MIN(job->failed_holds + 1, DOUBLINGS_MAX);
	timer_set(&core->timers, &job->rest, core->now + core->settings.hold_timeout, end_rest);
	round_review(core, round);
}

void hold_review(struct core *core, struct round *round)
{
	if (round->held == 0 && round_partial(round) == 0)
		timer_cancel(&core->timers, &round->hold);
	else if (!timer_is_set(&round->hold))
		timer_set(&core->timers, &round->hold,
		          core->now + (core->settings.hold_timeout << round->job->failed_holds),
		          time_out);
}

static bool has_claim(const struct core *core, const struct job *rival, const struct lease *member)
{
	/* It first has a tick in which to find free devices. */
	if (core->ticks <= rival->open->opening_tick + 1)
		return false;
	/* Online, a device that was offered the rival and came here does not meet its constraint.
	 */
	return core->room != NULL || rival->constraint_hash == 0 ||
	       rival->open->record.opened >= member->record.accepted;
}

static bool is_wanted_ahead(const struct hunger *hunger, const struct lease *member)
{
	const struct core *core = hunger->core;
	const struct job *job = member->round->job;
	struct waiting_device device = {.id = member->record.device,
	                                .address = member->record.address};
	const struct entry *rival;
	struct takers takers;

	lease_profile(member, &device.profile);

	const struct entry *own = planner_entry_for(&core->planner, job, &device.profile);

	takers_start(&takers, hunger, &device);
	while ((rival = takers_next(&takers, hunger)) != NULL && rival < own)
		if (entry_ranks_before(rival, own) && has_claim(core, rival->job, member))
			return true;
	return false;
}

static bool must_give_way(const struct hunger *hunger, const struct round *round)
{
	const GList *binding = round->bindings.tail;

	for (uint32_t left = partial_bindings(round); left > 0; left--, binding = binding->prev)
		if (is_wanted_ahead(hunger, binding->data))
			return true;
	if (round_partial(round) == partial_bindings(round))
		return false;

	const struct gang *gang = forming_gang(round);

	for (uint32_t rank = 0; rank < round_spec(round)->gang_size; rank++)
		if (lease_holds_seat(gang->seats[rank].lease) &&
		    is_wanted_ahead(hunger, gang->seats[rank].lease))
			return true;
	return false;
}

void holds_give_way(struct core *core)
{
	struct hunger hunger = {0};

	if (!core->stack->serves_gangs || !planner_fits_settings(core))
		return;
	EACH_JOB(job, core, active) {
		struct round *round = job->open;

		if (job->view.partial == 0 || job->entries == NULL)
			continue;
		if (hunger.core == NULL)
			hunger_measure(&hunger, core);
		if (!must_give_way(&hunger, round))
			continue;
		/* Held devices may be part of a whole gang whose other members are on their way. */
		if (round_partial(round) > partial_bindings(round))
			release_held(core, round);
		release_bindings(core, round);
		round_review(core, round);
	}
	hunger_free(&hunger);
}
