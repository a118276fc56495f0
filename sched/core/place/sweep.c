/* Goes through the holders that a taker might have, best first. preemption.h has the words. */
#include "sched/core/place/preemption.h"

/* The protocol has a running device send PING at least so often. */
#define PING_PERIOD_MAX_MS 60000

/* A tick looks at no more holders than this, so a million take 32 ticks. */
#define HOLDERS_PER_TICK 32768
#define WINDOW_HOLDERS 4096

/* For the slicer: looking at a seat, at its holder, and putting a holder in its order. */
#define SEAT_WORK 10
#define HOLDER_WORK 200
#define SORT_WORK 400

/* One tick's part of the sweep. */
struct search {
	struct placer *placer;
	const _Atomic uint64_t *boxes;
	guint window_max;
	int64_t work_left;
};

void preemption_init(struct preemption *preemption)
{
	*preemption = (struct preemption){
		.freed = g_array_new(FALSE, FALSE, sizeof(struct holder)),
		.window = g_array_new(FALSE, FALSE, sizeof(struct holder)),
	};
	expiring_set_init(&preemption->taken);
}

void preemption_free(struct preemption *preemption)
{
	sweep_end(preemption);
	g_array_unref(preemption->freed);
	g_array_unref(preemption->window);
	expiring_set_free(&preemption->taken);
}

void sweep_begin(struct preemption *preemption, GArray *victims)
{
	sweep_end(preemption);
	preemption->sweeps++;
	preemption->victims = victims;
	preemption->next_victim = 0;
	preemption->freed_left = preemption->freed->len;
}

void sweep_end(struct preemption *preemption)
{
	g_clear_pointer(&preemption->victims, g_array_unref);
	sweep_close_window(preemption, 0);
}

bool sweep_has_seen_all(const struct preemption *preemption)
{
	return preemption->freed_left == 0 && preemption->next_victim == preemption->victims->len;
}

void sweep_close_window(struct preemption *preemption, uint32_t kept_max)
{
	struct holder *holders = (struct holder *)preemption->window->data;
	guint kept = 0;

	for (guint i = 0; i < preemption->window->len && kept < kept_max; i++) {
		if (holders[i].is_kept) {
			holders[kept] = holders[i];
			holders[kept++].is_kept = false;
		}
	}
	g_array_set_size(preemption->window, kept);
	preemption->is_window_full = false;
}

/* A lease's briefing goes when it ends. */
static int64_t ping_period(const struct lease *lease)
{
	int64_t timeout = lease_is_live(lease) ? lease_version(lease)->record.heartbeat_timeout : 0;

	return timeout > 0 ? MIN(timeout, PING_PERIOD_MAX_MS) : PING_PERIOD_MAX_MS;
}

static bool has_newest_version(const struct lease *lease)
{
	return lease_is_live(lease) &&
	       &lease_version(lease)->shared == lease_round(lease)->listing.briefings;
}

/* After GONE, a device has as long to check in as it has to accept an offer. */
static struct holder holder_of(const struct placer *placer, const struct lease *lease)
{
	const struct model *model = placer->model;
	const struct job *job = lease_round(lease)->job;
	struct holder holder = {
		.device = lease->shared.device,
		.serial = lease->shared.token.serial,
		.notice = ping_period(lease) + model->settings.offer_ttl,
		.job = lease_round(lease)->record.job,
		.gang = lease->shared.seat / round_spec(lease_round(lease))->gang_size,
	};

	/* A restored lease shows only that its device has what its job needed at the time. */
	if (holder.serial >= placer->preemption.first_serial)
		holder.runtimes = lease->runtimes;
	else if (has_newest_version(lease))
		holder.runtimes = job->rank->runtimes;
	else
		return holder;
	holder.constraint_hash = lease->accepted > job->oldest_offer ? job->constraint_hash : 0;
	return holder;
}

static struct lease *newest_lease(const struct model *model, const struct holder *holder)
{
	return (struct lease *)entry_newest(shm_find_device(model->shm, &holder->device));
}

struct lease *holder_lease(const struct model *model, const struct holder *holder)
{
	struct lease *lease = newest_lease(model, holder);

	if (lease == NULL || lease->shared.token.serial != holder->serial)
		return NULL;
	if (lease_is_live(lease))
		return round_spec(lease_round(lease))->preemptible ? lease : NULL;
	return lease->reason == GONE_PREEMPTED && model->now < lease->ended + holder->notice ? lease
	                                                                                     : NULL;
}

struct waiting_device holder_device(const struct placer *placer, const struct holder *holder,
                                    const struct lease *lease)
{
	struct waiting_device device = lease_device(placer->model, lease);

	device.profile.runtimes = holder->runtimes;
	return device;
}

static void note_freed(struct placer *placer, const struct lease *lease, int64_t ended)
{
	struct preemption *preemption = &placer->preemption;
	struct holder holder = holder_of(placer, lease);

	lease_round(lease)->preempted++;
	if (ended + holder.notice <= placer->model->now)
		return;
	holder.is_freed = true;
	preemption->freed_until = MAX(preemption->freed_until, ended + holder.notice);
	g_array_append_val(preemption->freed, holder);
}

void preemption_restore(struct placer *placer, const struct lease *tombstone)
{
	note_freed(placer, tombstone, tombstone->ended);
}

void sweep_free_device(struct placer *placer, struct lease *lease)
{
	struct round *round = lease_round(lease);
	uint32_t size = round_spec(round)->gang_size;
	uint32_t first = lease->shared.seat / size * size;

	assert(lease->state == LEASE_RUNNING && round_spec(round)->preemptible);
	for (uint32_t seat = first; seat < first + size; seat++) {
		struct lease *member = round_lease(round, seat);

		if (!lease_holds_seat(member))
			continue;
		if (!lease_is_live(member)) {
			lease_end(placer->life, member, GONE_GANG_RELEASED);
			continue;
		}
		note_freed(placer, member, placer->model->now);
		lease_end(placer->life, member, GONE_PREEMPTED);
		placer->model->totals.preempted++;
		round->job->tenant->totals->preempted++;
	}
}

static void count_work(struct search *search, uint64_t work)
{
	search->work_left -= (int64_t)work;
	slicer_count(&search->placer->model->slicer, work);
}

static bool goes_on(struct search *search)
{
	return search->work_left > 0 &&
	       search->placer->preemption.window->len < search->window_max &&
	       slicer_pause(&search->placer->model->slicer, 0);
}

static void add_if_wanted(struct search *search, const struct holder *holder,
                          const struct lease *lease)
{
	const struct plan *plan = search->placer->planner->plan;
	const struct waiting_device device = holder_device(search->placer, holder, lease);
	struct match_query query;

	count_work(search, HOLDER_WORK);
	slicer_count(&search->placer->model->slicer, match_set_words(plan->box_count));
	match_prepare(plan->index, &device.id, &device.profile, &query);
	if (match_next(plan->index, &query, search->boxes, 0) != MATCH_NONE)
		g_array_append_vals(search->placer->preemption.window, holder, 1);
}

/* One that is bound stays on the list, since an update or a round's end may drop its binding. */
static void look_at_freed(struct search *search, guint index)
{
	const struct model *model = search->placer->model;
	GArray *freed = search->placer->preemption.freed;
	const struct holder *holder = &g_array_index(freed, struct holder, index);
	const struct lease *lease = holder_lease(model, holder);
	const struct lease *newest = newest_lease(model, holder);

	count_work(search, HOLDER_WORK);
	if (lease != NULL)
		add_if_wanted(search, holder, lease);
	else if (newest == NULL || !lease_is_binding(newest))
		g_array_remove_index_fast(freed, index);
}

static void look_at_gang(struct search *search, const struct round *round, uint32_t first,
                         uint32_t tier)
{
	const struct model *model = search->placer->model;
	uint32_t end = first + round_spec(round)->gang_size;
	bool is_overdue = false;
	int64_t loss = 0;

	count_work(search, (uint64_t)SEAT_WORK * (end - first));
	for (uint32_t seat = first; seat < end; seat++) {
		const struct lease *lease = round_lease(round, seat);

		if (!lease_holds_seat(lease) || lease->started == 0)
			continue;
		loss += (lease_is_live(lease) ? model->now : lease->ended) - lease->started;
		is_overdue |=
			lease_is_live(lease) &&
			model->now - MAX(lease->started, lease->shared.heard) > PING_PERIOD_MAX_MS;
	}
	for (uint32_t seat = first; seat < end; seat++) {
		const struct lease *lease = round_lease(round, seat);

		if (lease == NULL || lease->state != LEASE_RUNNING)
			continue;

		struct holder holder = holder_of(search->placer, lease);

		holder.tier = tier;
		holder.is_overdue = is_overdue;
		holder.loss = loss;
		add_if_wanted(search, &holder, lease);
	}
}

/* Seats are given from 0 up, so the highest have mostly run least. False after the last. */
static bool look_at_victim(struct search *search, struct victim *victim)
{
	const struct job *job = job_by_id(search->placer->model, victim->job);
	const struct round *round = job != NULL ? job->open : NULL;

	count_work(search, SEAT_WORK);
	if (round == NULL || round->record.number != victim->round)
		return false;
	victim->seats_left -= round_spec(round)->gang_size;
	look_at_gang(search, round, victim->seats_left, victim->tier);
	return victim->seats_left > 0;
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* A gang's members stay together. */
static int sooner_taken_first(const void *first, const void *second)
{
	const struct holder *a = first;
	const struct holder *b = second;

	return COMPARE(b->is_freed, a->is_freed)
	               ?: COMPARE(a->tier, b->tier)
	               ?: COMPARE(a->is_overdue, b->is_overdue)
	               ?: COMPARE(a->loss, b->loss)
	               ?: COMPARE(b->job, a->job)
	               ?: COMPARE(b->gang, a->gang);
}

void sweep_fill_window(struct placer *placer, const _Atomic uint64_t *boxes)
{
	struct preemption *preemption = &placer->preemption;
	GArray *victims = preemption->victims;
	struct search search = {placer, boxes, preemption->window->len + WINDOW_HOLDERS,
	                        (int64_t)HOLDERS_PER_TICK * (SEAT_WORK * 2 + HOLDER_WORK)};

	while (preemption->freed_left > 0 && goes_on(&search))
		look_at_freed(&search, --preemption->freed_left);
	while (preemption->next_victim < victims->len && goes_on(&search))
		preemption->next_victim += !look_at_victim(
			&search, &g_array_index(victims, struct victim, preemption->next_victim));
	g_array_sort(preemption->window, sooner_taken_first);
	slicer_count(&placer->model->slicer, (uint64_t)SORT_WORK * preemption->window->len);
	preemption->is_window_full = true;
	preemption->windows++;
}
