/*
 * Moves devices from victims to takers. A move ends the victim's lease and binds the device to the
 * taker, in either mode. So the taker's seat is spoken for until the holder next asks, and the
 * device is then offered nothing else. preemption.h has the words.
 */
#include "sched/core/place/preemption.h"

/* For the slicer: weighing a holder for a taker, trying its move, making it, and the work on one
 * word of a set of boxes for a holder. */
#define WEIGH_WORK 400
#define TRIAL_WORK 2500
#define MOVE_WORK 4000
#define WORD_WORK 20

/* Once a tick has done so much, takers wait for the next. */
#define TICK_WORK (2 * SLICE_WORK)

/* A taker gives up on a window once policies have refused it this many devices. */
#define REFUSALS_MAX 8192

/* Where losing seats raises a victim's rank, a tick moves one part in so many of the leases. */
#define REORDER_PARTS 32

/* A victim's counts from before a trial. */
struct saved_counts {
	struct job *job;
	uint32_t running;
	double tenant_scores[STACK_MAX];
	double scores[STACK_MAX];
};

struct taking {
	struct placer *placer;
	struct model *model;
	struct ranker *ranker;
	struct holder *holders; /* the window's, in the order of the batch's candidates */
	struct batch batch;
	uint32_t freed;         /* unspent candidates that have lost their seats already */
	size_t reordering_left; /* moves that may yet raise a victim's rank */
	GArray *picks;          /* the candidates for the taker's next start, by index */
	GArray *saved;          /* of struct saved_counts */
	GPtrArray *uncharged;   /* the leases that a trial has counted out */
};

static uint32_t pick_at(const struct taking *taking, guint index)
{
	return g_array_index(taking->picks, uint32_t, index);
}

static struct candidate *candidate_at(const struct taking *taking, uint32_t index)
{
	return &g_array_index(taking->batch.candidates, struct candidate, index);
}

/* Under groups, the order of two jobs depends on the device. */
static struct rank_key key_for(const struct planner *planner, struct job *job,
                               const struct device_profile *profile)
{
	if (job->choices != NULL && profile != NULL)
		return choice_key(planner_choice_for(planner, job, profile));
	if (job->choices != NULL)
		return choice_key(general_choice(job));
	return choice_key(&(struct choice){.job = job, .owner = STACK_MAX, .group = NO_GROUP});
}

static bool outranks(const struct planner *planner, struct job *a, struct job *b,
                     const struct device_profile *profile)
{
	return key_outranks(key_for(planner, a, profile), key_for(planner, b, profile));
}

static bool has_clause(const struct condition *condition, const struct condition *clause)
{
	for (size_t i = 0; i < condition_clause_count(condition); i++)
		if (strcmp(condition_text(condition_clause(condition, i)),
		           condition_text(clause)) == 0)
			return true;
	return false;
}

/* A holder cannot be asked, so all that is known of it is that it met its own job's constraint. */
static bool constraint_follows(const struct job *taker, const struct job *victim)
{
	const struct condition *wanted = taker->record.spec->private_constraint;

	if (taker->constraint_hash == 0 || taker->constraint_hash == victim->constraint_hash)
		return true;
	for (size_t i = 0; i < condition_clause_count(wanted); i++)
		if (!has_clause(victim->record.spec->private_constraint,
		                condition_clause(wanted, i)))
			return false;
	return true;
}

/* Whether the device came to its lease, directly or not, by being taken from this job. Tombstones
 * are stored, so a restart does not forget that. */
static bool was_taken_from(const struct device_entry *known, const struct job *job)
{
	EACH_DEVICE_LEASE(each, known, 0) {
		const struct lease *lease = (const struct lease *)each;

		if (lease_is_live(lease) || lease->started == 0)
			continue;
		if (lease->reason != GONE_PREEMPTED)
			return false;
		if (lease_round(lease)->job == job)
			return true;
	}
	return false;
}

/* Stands for one binding of the device to the job. A device that lets it go is not taken for the
 * same again, but a binding that an update or a reload has dropped may be made anew. */
static uint64_t move_hash(const struct placer *placer, const struct job *taker,
                          uint64_t device_hash, const struct device_entry *known)
{
	const uint64_t parts[] = {device_hash, taker->record.id, taker->open->record.number,
	                          device_turn(known, taker->open),
	                          MAX(taker->oldest_binding, placer->life->oldest_binding)};

	return XXH3_64bits(parts, sizeof(parts));
}

/* Whether a box that holds the device would hold it with any values of the attributes that are
 * newer than its lease. The lease has those as missing, which a negation takes. */
static bool holds_whatever_is_new(const struct box *box, const struct attribute_list *attributes,
                                  const struct former_attributes *former)
{
	for (uint32_t i = 0; i < attributes->count; i++) {
		bool is_hashed = attributes->types[i] == ATTRIBUTE_TEXT ||
		                 attributes->types[i] == ATTRIBUTE_TAGS;

		if (former->present[i] < 0 &&
		    (is_hashed ? box->tests != NULL : box->high[i] < INFINITY))
			return false;
	}
	return true;
}

static bool surely_fits(const struct model *model, const struct job *taker,
                        const struct waiting_device *device, const struct lease *lease)
{
	const struct former_attributes *former = lease_former_attributes(model, lease);
	const struct device_set *set = taker->rank->devices;

	if (!job_fits(taker, &device->id, &device->profile))
		return false;
	for (uint32_t i = 0; former != NULL && i < set->count; i++)
		if (box_holds(&set->boxes[i], &device->profile) &&
		    holds_whatever_is_new(&set->boxes[i], &model->server.attributes, former))
			return true;
	return former == NULL;
}

static bool can_use(const struct taking *taking, const struct job *taker, uint32_t index,
                    const struct lease *lease)
{
	const struct placer *placer = taking->placer;
	const struct candidate *candidate = candidate_at(taking, index);
	const struct waiting_device *device = &candidate->device;
	const struct device_entry *known = device_find(taking->model, &device->id, candidate->hash);

	if (taker->constraint_hash != 0 &&
	    (taking->holders[index].constraint_hash != lease_round(lease)->job->constraint_hash ||
	     presence_has_refused(placer->fleet, taker, candidate->hash)))
		return false;
	return surely_fits(taking->model, taker, device, lease) &&
	       device_bar(taking->model, taker->open, &device->id, known) == BARRED_NOT &&
	       !was_taken_from(known, taker) &&
	       expiring_set_time(&placer->preemption.taken,
	                         move_hash(placer, taker, candidate->hash, known)) == 0;
}

static void pass_over(const struct taking *taking, struct job *victim)
{
	victim->passed_over = taking->placer->preemption.turns;
}

static bool may_take(struct taking *taking, struct job *taker, uint32_t index,
                     const struct lease *lease)
{
	const struct candidate *candidate = candidate_at(taking, index);
	struct job *victim = lease_round(lease)->job;

	slicer_count(&taking->model->slicer, WEIGH_WORK);
	if (victim == taker || victim->passed_over == taking->placer->preemption.turns)
		return false;
	if (!constraint_follows(taker, victim) ||
	    (taker->open->shortage.lacks_quota && victim->tenant != taker->tenant)) {
		pass_over(taking, victim);
		return false;
	}
	return (victim->open == NULL ||
	        outranks(taking->placer->planner, taker, victim, &candidate->device.profile)) &&
	       can_use(taking, taker, index, lease);
}

static void spend(struct taking *taking, uint32_t index)
{
	assert(candidate_at(taking, index)->count == 1);
	candidate_at(taking, index)->count = 0;
	taking->freed -= taking->holders[index].is_freed;
}

/* Picks holders that are freed, or that run, until there are `count` picks. `cursor` is left at the
 * first that the taker may take. */
static void pick(struct taking *taking, struct job *taker, bool freed, uint32_t count,
                 uint32_t *cursor)
{
	const struct choice *choice = general_choice(taker);
	guint before = taking->picks->len;
	uint32_t index = *cursor;

	for (; taking->picks->len < count &&
	       batch_next(&taking->batch, choice->start, choice->end, &index) != NULL;
	     index++) {
		const struct holder *holder = &taking->holders[index];

		slicer_count(&taking->model->slicer, WORD_WORK);
		if (holder->is_freed != freed || holder->refused == taker->record.id)
			continue;

		const struct lease *lease = holder_lease(taking->model, holder);

		if (lease == NULL)
			spend(taking, index);
		else if (may_take(taking, taker, index, lease))
			g_array_append_val(taking->picks, index);
		/* Later victims rank no lower, and only a group could put the taker ahead of one.
		 */
		else if (!freed && choice == taker->choices && lease_is_live(lease) &&
		         !outranks(taking->placer->planner, taker, lease_round(lease)->job, NULL))
			break;
	}
	*cursor = taking->picks->len > before ? pick_at(taking, before) : index;
}

static void save_counts(struct taking *taking, struct job *job)
{
	for (guint i = taking->saved->len; i-- > 0;)
		if (g_array_index(taking->saved, struct saved_counts, i).job == job)
			return;

	struct saved_counts saved = {.job = job, .running = job->open->running};

	memcpy(saved.tenant_scores, job->tenant->scores, sizeof(saved.tenant_scores));
	memcpy(saved.scores, job->rank->scores, sizeof(saved.scores));
	g_array_append_val(taking->saved, saved);
}

/* Counts the lease out of its job, with the rest of its gang. */
static void suppose_ended(struct taking *taking, const struct lease *lease)
{
	struct round *round = lease_round(lease);
	uint32_t size = round_spec(round)->gang_size;
	uint32_t first = lease->shared.seat / size * size;

	save_counts(taking, round->job);
	for (uint32_t seat = first; seat < first + size; seat++) {
		struct lease *member = round_lease(round, seat);

		if (member == NULL || member->state != LEASE_RUNNING)
			continue;
		assert(round->running > 0);
		round->running--;
		lease_charge(taking->model, member, -1);
		g_ptr_array_add(taking->uncharged, member);
	}
	slicer_count(&taking->model->slicer, (uint64_t)WORD_WORK * size);
	job_reassess(taking->ranker, round->job);
}

static bool is_same_gang(const struct holder *a, const struct holder *b)
{
	return a->job == b->job && a->gang == b->gang && a->is_freed == b->is_freed;
}

static struct lease *picked_lease(const struct taking *taking, guint index)
{
	return holder_lease(taking->model, &taking->holders[pick_at(taking, index)]);
}

static bool suppose_seated(struct taking *taking, struct job *taker, uint32_t index)
{
	const struct waiting_device *device = &candidate_at(taking, index)->device;

	if (!job_is_admitted(taking->ranker, taker, &device->profile, &device->address, 1)) {
		taking->holders[index].refused = taker->record.id;
		return false;
	}
	job_promise(taking->model, taker, device->profile.values, 1);
	job_reassess(taking->ranker, taker);
	return true;
}

/* Asks the policies about the move as if it were made. If they refuse, one of the picks is marked
 * so as not to be picked again. */
static bool suppose_move(struct taking *taking, struct job *taker)
{
	guint count = taking->picks->len;

	for (guint i = 0; i < count; i++) {
		const struct holder *holder = &taking->holders[pick_at(taking, i)];

		if (!holder->is_freed &&
		    (i == 0 || !is_same_gang(holder, &taking->holders[pick_at(taking, i - 1)])))
			suppose_ended(taking, picked_lease(taking, i));
	}
	if (job_seats_wanted(taking->ranker, taker) < count) {
		pass_over(taking, lease_round(picked_lease(taking, count - 1))->job);
		return false;
	}
	for (guint i = 0; i < count; i++)
		if (!suppose_seated(taking, taker, pick_at(taking, i)))
			return false;
	/* A victim that would then rank ahead has the better claim already. */
	for (guint i = 0; i < count; i++) {
		struct job *victim = lease_round(picked_lease(taking, i))->job;

		if (victim->open != NULL &&
		    outranks(taking->placer->planner, victim, taker,
		             &candidate_at(taking, pick_at(taking, i))->device.profile)) {
			pass_over(taking, victim);
			return false;
		}
	}
	return true;
}

static bool has_risen(const struct planner *planner, const struct saved_counts *saved)
{
	struct rank_key key = key_for(planner, saved->job, NULL);
	struct rank_key former = key;

	former.tenant_scores = saved->tenant_scores;
	former.scores = saved->scores;
	return key_outranks(key, former);
}

/* Changes nothing. `saved` is left with the taker and then the victims. */
static bool move_would_stand(struct taking *taking, struct job *taker, bool *reorders)
{
	GArray *all = g_array_set_size(taking->saved, 0);

	save_counts(taking, taker);

	bool stands = suppose_move(taking, taker);

	*reorders = false;
	taker->open->promised = 0;
	for (guint i = 0; i < taking->uncharged->len; i++)
		lease_charge(taking->model, taking->uncharged->pdata[i], +1);
	g_ptr_array_set_size(taking->uncharged, 0);
	for (guint i = 0; i < all->len; i++) {
		const struct saved_counts *saved = &g_array_index(all, struct saved_counts, i);

		*reorders |= i > 0 && has_risen(taking->placer->planner, saved);
		saved->job->open->running = saved->running;
	}
	/* Twice, since a job's score may depend on the counts of those after it. */
	for (guint i = 0; i < all->len; i++)
		job_reassess(taking->ranker, g_array_index(all, struct saved_counts, i).job);
	for (guint i = 0; i < all->len; i++)
		job_rescore(taking->ranker, g_array_index(all, struct saved_counts, i).job);
	return stands;
}

/* A gang's members are neighbours in the window. */
static void free_gang(struct taking *taking, uint32_t index, struct lease *lease)
{
	const struct holder member = taking->holders[index];

	sweep_free_device(taking->placer, lease);
	while (index > 0 && is_same_gang(&member, &taking->holders[index - 1]))
		index--;
	for (; index < taking->batch.candidates->len &&
	       is_same_gang(&member, &taking->holders[index]);
	     index++) {
		taking->holders[index].is_freed = true;
		taking->freed += candidate_at(taking, index)->count;
	}
	slicer_count(&taking->model->slicer,
	             (uint64_t)MOVE_WORK * round_spec(lease_round(lease))->gang_size);
}

static void bind(struct taking *taking, struct job *taker, uint32_t index, int64_t until)
{
	struct placer *placer = taking->placer;
	struct round *round = taker->open;
	struct candidate *candidate = candidate_at(taking, index);
	const struct device_entry *known =
		device_find(taking->model, &candidate->device.id, candidate->hash);

	expiring_set_add(&placer->preemption.taken,
	                 move_hash(placer, taker, candidate->hash, known), taking->model->now);
	candidate->device.expires = until;
	spend(taking, index);
	if (!binding_make(taking->model, round, &candidate->device, device_turn(known, round)))
		return;
	lease_binding(round->bindings.tail->data)->is_preempted = true;
	round->awaited_holders++;
	round->keeps_gangs_until =
		MAX(round->keeps_gangs_until, until + taking->model->settings.hold_timeout);
}

static void move(struct taking *taking, struct job *taker)
{
	for (guint i = 0; i < taking->picks->len; i++) {
		uint32_t index = pick_at(taking, i);
		struct lease *lease = picked_lease(taking, i);

		if (lease_is_live(lease))
			free_gang(taking, index, lease);
		bind(taking, taker, index, lease->ended + taking->holders[index].notice);
	}
	taker->open->shortage.need -= taking->picks->len;
	for (guint i = 0; i < taking->saved->len; i++)
		round_changed(taking->placer->life,
		              g_array_index(taking->saved, struct saved_counts, i).job->open);
}

/* Devices are picked, tried and moved between two pauses, a whole start at a time. */
static void take_turn(struct taking *taking, struct job *taker)
{
	uint32_t freed_from = 0;
	uint32_t running_from = 0;
	uint32_t refusals = 0;
	bool reorders;

	taking->placer->preemption.turns++;
	while (slicer_pause(&taking->model->slicer, JOB_WORK) && taker->open != NULL &&
	       taking->reordering_left > 0 && refusals < REFUSALS_MAX) {
		uint32_t count = round_next_start(taker->open);

		if (taker->open->shortage.need < count ||
		    job_seats_allowed(taking->ranker, taker) < count)
			return;
		g_array_set_size(taking->picks, 0);
		if (taking->freed > 0)
			pick(taking, taker, true, count, &freed_from);
		pick(taking, taker, false, count, &running_from);
		if (taking->picks->len < count) {
			for (guint i = 0; i < taking->picks->len; i++)
				taking->holders[pick_at(taking, i)].is_kept = true;
			return;
		}
		slicer_count(&taking->model->slicer, (uint64_t)TRIAL_WORK * count);
		if (!move_would_stand(taking, taker, &reorders)) {
			refusals += count;
			continue;
		}
		move(taking, taker);
		freed_from = 0;
		taking->reordering_left -= reorders ? MIN(count, taking->reordering_left) : 0;
	}
}

/* False if the tick is abandoned. A holder that has gone takes a place too, as spent. */
static bool index_window(struct taking *taking, const _Atomic uint64_t *boxes)
{
	const struct planner *planner = taking->placer->planner;
	struct slicer *slicer = &taking->model->slicer;
	size_t words = taking->batch.set_words;
	uint64_t *met = box_set_create(planner);

	for (guint i = 0; i < taking->placer->preemption.window->len &&
	                  slicer_pause(slicer, WEIGH_WORK + WORD_WORK * words);
	     i++) {
		const struct lease *lease = holder_lease(taking->model, &taking->holders[i]);
		struct candidate candidate = {.count = lease != NULL};
		struct match_query query;

		memset(met, 0, words * sizeof(*met));
		if (lease != NULL) {
			candidate.device =
				holder_device(taking->placer, &taking->holders[i], lease);
			candidate.hash = hash_of_device(taking->model, &candidate.device.id);
			taking->freed += taking->holders[i].is_freed;
			match_prepare(planner->plan->index, &candidate.device.id,
			              &candidate.device.profile, &query);
			match_collect(planner->plan->index, &query, boxes, met);
		}
		batch_add(&taking->batch, &candidate, met);
	}
	free(met);
	for (size_t block = 0;
	     block < batch_blocks(&taking->batch) && slicer_pause(slicer, WEIGH_WORK * words);
	     block++)
		batch_seal(&taking->batch, block);
	return !slicer->is_cancelled;
}

static enum taking_outcome take_turns(struct taking *taking, const GPtrArray *takers)
{
	const struct slicer *slicer = &taking->model->slicer;
	uint64_t window = taking->placer->preemption.windows;
	uint64_t work_max = slicer->work + TICK_WORK;

	for (guint i = 0; i < takers->len; i++) {
		struct job *taker = takers->pdata[i];

		if (slicer->is_cancelled || slicer->work > work_max)
			return TAKING_PUT_OFF;
		if (taker->open == NULL || taker->open->shortage.window == window)
			continue;
		taker->open->shortage.window = window;
		take_turn(taking, taker);
		if (taking->reordering_left == 0)
			return TAKING_REORDERED;
	}
	return TAKING_DONE;
}

enum taking_outcome take_from_window(struct placer *placer, const GPtrArray *takers,
                                     const _Atomic uint64_t *boxes)
{
	if (placer->preemption.window->len == 0)
		return TAKING_DONE;

	g_autoptr(GArray) picks = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	g_autoptr(GArray) saved = g_array_new(FALSE, FALSE, sizeof(struct saved_counts));
	g_autoptr(GPtrArray) uncharged = g_ptr_array_new();
	struct taking taking = {
		.placer = placer,
		.model = placer->model,
		.ranker = placer->planner->ranker,
		.holders = (struct holder *)placer->preemption.window->data,
		.reordering_left = placer->model->leases / REORDER_PARTS + 1,
		.picks = picks,
		.saved = saved,
		.uncharged = uncharged,
	};

	/* The totals are counted now, or they would take a trial's seats for real ones. */
	fleet_totals(placer->fleet);
	batch_init(&taking.batch, match_set_words(placer->planner->plan->box_count));

	enum taking_outcome outcome =
		index_window(&taking, boxes) ? take_turns(&taking, takers) : TAKING_PUT_OFF;

	batch_free(&taking.batch);
	return outcome;
}
