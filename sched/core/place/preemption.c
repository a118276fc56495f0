/* Which jobs may take seats from preemptible ones, and how many. preemption.h has the words. */
#include "sched/core/place/preemption.h"

/* After a sweep that has left its takers short, the next for those same takers waits so long. */
#define REST_MS 1000

/* For at least so long, a device that did not come to its taker is not taken for it again. */
#define TAKEN_SPAN_MS ((int64_t)30 * 60 * 1000)

/* A free device is weighed for this many of the takers that it meets. */
#define RIVALS_MAX 8

/* Holders that could be part of a taker's gang, and are kept from one window to the next. */
#define KEPT_MIN 4096

/* For the slicer. */
#define CHOICE_WORK 60

static struct shortage *shortage_of(const struct job *job)
{
	return &job->open->shortage;
}

/* Returns whether the round was short at the last tick too, and has so had one to find devices. */
static bool note_shortage(struct model *model, struct round *round, uint32_t need)
{
	struct shortage *shortage = &round->shortage;
	bool goes_on = shortage->tick != 0 && shortage->tick + 1 == model->ticks;

	if (!goes_on || shortage->changes != feed_end(&round->feed))
		shortage->still_since = model->now;
	shortage->changes = feed_end(&round->feed);
	shortage->tick = model->ticks;
	shortage->need = need;
	return goes_on;
}

/* The quota and a policy's `admits` are left to the trial of each move, since a victim may use up
 * what they allow. */
static void find_takers(struct placer *placer, GPtrArray *takers)
{
	const struct planner *planner = placer->planner;
	const struct choice *choices = (const struct choice *)planner->choices->data;
	const struct choice *last = &choices[planner->preemptible_end - 1];

	for (const struct choice *choice = choices;
	     choice < last && slicer_pause(&placer->model->slicer, CHOICE_WORK); choice++) {
		struct job *job = choice->job;

		if (choice != job->choices || job->open == NULL)
			continue;
		if (last->job->open != NULL && !key_outranks(choice_key(choice), choice_key(last)))
			continue;

		uint32_t need = job_seats_allowed(planner->ranker, job);

		shortage_of(job)->lacks_quota = job_is_held_by_quota(planner->ranker, job);
		if (shortage_of(job)->lacks_quota &&
		    job->tenant->use.preemptible == job->counted.preemptible)
			continue;
		if (need > 0 && note_shortage(placer->model, job->open, need))
			g_ptr_array_add(takers, job);
	}
}

static void mark_boxes(_Atomic uint64_t *boxes, const struct job *job, bool member)
{
	const struct choice *choice = general_choice(job);

	plan_set_boxes(boxes, choice->start, choice->end, member);
}

/* The best of the jobs in `boxes` that the device could go to, or NULL. */
static struct job *job_for_sample(const struct planner *planner, const _Atomic uint64_t *boxes,
                                  const struct supply_sample *sample)
{
	const struct plan *plan = planner->plan;
	const struct waiting_device device = sampled_device(sample);
	struct job_search search;
	uint32_t box;

	job_search_start(&search, planner, &device);
	for (int i = 0;
	     i < RIVALS_MAX && search.from < plan->box_count &&
	     (box = match_next(plan->index, &search.query, boxes, search.from)) != MATCH_NONE;
	     i++) {
		const struct choice *choice = planner_choice(planner, box);

		if (job_can_use(planner, choice->job, &device, search.hash, search.known))
			return choice->job;
		search.from = choice->end;
	}
	return NULL;
}

/* Takes the free devices that are due to check in off the takers' needs. A round in which nothing
 * has happened for that long has been passed over by them all, and counts on none. */
static void count_on_free_devices(struct placer *placer, const GPtrArray *takers)
{
	const struct planner *planner = placer->planner;
	int64_t since = placer->model->now - planner_longest_silence(planner);
	_Atomic uint64_t *boxes = box_set_create(planner);
	guint hopeful = 0;
	double weight = 1;

	for (guint i = 0; i < takers->len; i++) {
		const struct job *job = takers->pdata[i];

		if (job->open != NULL && shortage_of(job)->need > 0 &&
		    !shortage_of(job)->lacks_quota && shortage_of(job)->still_since > since) {
			mark_boxes(boxes, job, true);
			hopeful++;
		}
	}

	g_autoptr(GPtrArray) samples =
		hopeful > 0 ? fleet_free_devices(placer->fleet, &weight) : NULL;

	for (guint i = 0; hopeful > 0 && i < samples->len; i++) {
		const struct supply_sample *sample = samples->pdata[i];
		struct job *job =
			sample->seen > since ? job_for_sample(planner, boxes, sample) : NULL;

		if (job == NULL)
			continue;

		/* Each sample stands for whole devices, and these add up to the weights. */
		double count = round((i + 1) * weight) - round(i * weight);

		shortage_of(job)->need -= (uint32_t)fmin(count, shortage_of(job)->need);
		if (shortage_of(job)->need == 0) {
			mark_boxes(boxes, job, false);
			hopeful--;
		}
	}
	free(boxes);
}

static bool is_short(const struct job *job)
{
	return job->open != NULL && shortage_of(job)->need >= round_next_start(job->open);
}

/* Keeps the takers that are short, and with a `sweep` other than 0, that take part in it. */
static void keep_takers(GPtrArray *takers, uint64_t sweep)
{
	guint kept = 0;

	for (guint i = 0; i < takers->len; i++) {
		struct job *job = takers->pdata[i];

		if (is_short(job) && (sweep == 0 || shortage_of(job)->sweep == sweep))
			takers->pdata[kept++] = job;
	}
	g_ptr_array_set_size(takers, (gint)kept);
}

static bool is_resting(const struct placer *placer, const GPtrArray *takers)
{
	const struct preemption *preemption = &placer->preemption;

	if (preemption->victims != NULL || placer->model->now >= preemption->rests_until)
		return false;
	for (guint i = 0; i < takers->len; i++)
		if (is_short(takers->pdata[i]) &&
		    shortage_of(takers->pdata[i])->sweep != preemption->sweeps)
			return false;
	return true;
}

void preemption_note_no_sample(struct placer *placer)
{
	/* A server that has no leases will have seen its fleet by the time that it has any. */
	placer->preemption.blind_since = placer->model->leases > 0 ? placer->model->now : 0;
}

/* The preemptible jobs that the best taker ranks ahead of, last-ranked first. */
static GArray *list_victims(struct placer *placer, const struct job *best)
{
	const struct planner *planner = placer->planner;
	GArray *victims = g_array_new(FALSE, FALSE, sizeof(struct victim));
	const struct choice *behind = NULL;
	uint32_t tier = 0;

	/* Until every free device has had the time to check in, none is known to be missing. */
	if (placer->preemption.blind_since != 0 &&
	    placer->model->now - placer->preemption.blind_since < planner_longest_silence(planner))
		return victims;
	for (guint i = planner->preemptible_end;
	     i-- > 0 && slicer_pause(&placer->model->slicer, JOB_WORK) && best->open != NULL;) {
		const struct choice *choice = &g_array_index(planner->choices, struct choice, i);
		const struct round *round = choice->job->open;

		if (choice->next != NULL || round == NULL || round->running == 0 ||
		    !round_spec(round)->preemptible ||
		    !key_outranks(choice_key(best->choices), choice_key(choice)))
			continue;
		tier += behind != NULL && behind->job->open != NULL &&
		        key_outranks(choice_key(choice), choice_key(behind));
		behind = choice;

		struct victim victim = {round->record.job, round->record.number, tier,
		                        round->seats_made};

		g_array_append_val(victims, victim);
	}
	return victims;
}

/* A taker that comes during a sweep waits for the next, unless it is the best. */
static void join_sweep(struct placer *placer, GPtrArray *takers)
{
	struct preemption *preemption = &placer->preemption;

	if (preemption->victims == NULL ||
	    shortage_of(takers->pdata[0])->sweep != preemption->sweeps) {
		for (guint i = 0; i < takers->len; i++)
			shortage_of(takers->pdata[i])->sweep = preemption->sweeps + 1;
		sweep_begin(preemption, list_victims(placer, takers->pdata[0]));
	}
	keep_takers(takers, preemption->sweeps);
}

static void advance_sweep(struct placer *placer, GPtrArray *takers)
{
	struct preemption *preemption = &placer->preemption;
	_Atomic uint64_t *boxes = box_set_create(placer->planner);
	uint32_t kept_max = KEPT_MIN;

	for (guint i = 0; i < takers->len; i++) {
		const struct job *job = takers->pdata[i];

		mark_boxes(boxes, job, true);
		kept_max = MAX(kept_max, job->record.spec->gang_size);
	}
	if (!preemption->is_window_full)
		sweep_fill_window(placer, boxes);

	enum taking_outcome outcome = take_from_window(placer, takers, boxes);

	free(boxes);
	keep_takers(takers, 0);
	preemption->rests_until = 0;
	if (takers->len == 0 || outcome == TAKING_REORDERED) {
		sweep_end(preemption);
	} else if (outcome == TAKING_DONE && sweep_has_seen_all(preemption)) {
		sweep_end(preemption);
		preemption->rests_until = placer->model->now + REST_MS;
	} else if (outcome == TAKING_DONE) {
		sweep_close_window(preemption, kept_max);
	}
}

static void forget_the_old(struct placer *placer)
{
	struct preemption *preemption = &placer->preemption;

	if (preemption->freed->len > 0 && placer->model->now >= preemption->freed_until) {
		g_array_remove_range(preemption->freed, 0, preemption->freed->len);
		preemption->freed_left = 0;
	}
	expiring_set_age(&preemption->taken, placer->model->now, TAKEN_SPAN_MS);
	/* Offline, the binder does this. */
	if (!is_offline(placer->model))
		presence_age(placer->fleet);
}

void preemption_tick(struct placer *placer)
{
	struct slicer *slicer = &placer->model->slicer;

	if (placer->preemption.sweeps > 0 || placer->preemption.freed->len > 0)
		forget_the_old(placer);
	if (placer->planner->preemptible_end == 0 || !planner_fits_settings(placer->planner) ||
	    shm_is_drained(placer->model->shm)) {
		sweep_end(&placer->preemption);
		return;
	}

	g_autoptr(GPtrArray) takers = g_ptr_array_new();

	find_takers(placer, takers);
	if (slicer->is_cancelled || is_resting(placer, takers))
		return;
	count_on_free_devices(placer, takers);
	keep_takers(takers, 0);
	if (takers->len == 0) {
		sweep_end(&placer->preemption);
	} else if (!is_resting(placer, takers)) {
		join_sweep(placer, takers);
		advance_sweep(placer, takers);
	}
	if (slicer->is_cancelled)
		sweep_end(&placer->preemption);
}
