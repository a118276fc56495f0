/*
 * Cycles over a stream of devices. Each gives one turn to the best-ranked job that can progress.
 * Devices are gathered in batches, and a batch is shared out before the next is looked at. Since
 * every job meets the whole batch in order of rank, none takes a device that one ahead could use.
 */
#include "sched/core/place/cycles.h"

/* A batch is large enough to pay for ranking the jobs, and small enough for each to look through.
 */
#define BATCH_MAX 1024

/* For the slicer: moving a job in its queue, placing seats, and the work on one word of a set of
 * boxes for a candidate, and for a block of them. */
#define RERANK_WORK 400
#define PLACE_WORK 2000
#define CANDIDATE_WORD_WORK 12
#define BLOCK_WORD_WORK 400

/* A tenant's jobs that can still use a device of the batch. One placement moves them all. */
struct tenant_queue {
	struct pqueue_node node;
	struct pqueue contenders;
	double scores[STACK_MAX]; /* a copy of the tenant's, which may be freed during a pause */
};

static struct job *job_of(const struct pqueue_node *node)
{
	return CONTAINER_OF(node, struct job, contender.node);
}

static struct job *best_of(const struct pqueue_node *tenant)
{
	return job_of(pqueue_first(&CONTAINER_OF(tenant, struct tenant_queue, node)->contenders));
}

static bool job_before(const struct pqueue_node *a, const struct pqueue_node *b)
{
	return key_ranks_before(&job_of(a)->contender.key, &job_of(b)->contender.key);
}

static bool tenant_before(const struct pqueue_node *a, const struct pqueue_node *b)
{
	return key_ranks_before(&best_of(a)->contender.key, &best_of(b)->contender.key);
}

static struct job *best_job(const struct cycles *cycles)
{
	const struct pqueue_node *tenant = pqueue_first(&cycles->tenants);

	return tenant != NULL ? best_of(tenant) : NULL;
}

bool cycles_pause(struct cycles *cycles, uint64_t work)
{
	struct slicer *slicer = &cycles->placer->model->slicer;

	slicer_count(slicer, work);
	if (cycles->operations->suspend == NULL || !slicer_would_pause(slicer))
		return slicer_pause(slicer, 0);
	cycles->operations->suspend(cycles);
	slicer_yield(slicer);
	cycles->operations->resume(cycles);
	return !slicer->is_cancelled;
}

static void rerank(struct cycles *cycles, struct job *job)
{
	struct contender *contender = &job->contender;
	struct tenant_queue *queue = contender->queue;

	if (contender->choice != NULL) {
		contender->key = choice_key(contender->choice);
		key_copy_scores(&contender->key, queue->scores, contender->scores);
		pqueue_put(&queue->contenders, &contender->node);
	} else {
		pqueue_remove(&queue->contenders, &contender->node);
	}
	if (queue->contenders.count > 0)
		pqueue_put(&cycles->tenants, &queue->node);
	else
		pqueue_remove(&cycles->tenants, &queue->node);
	slicer_count(&cycles->placer->model->slicer, RERANK_WORK);
}

/* With no choice, the job sits out the rest of the batch. */
static void contend_with(struct cycles *cycles, struct job *job, const struct choice *choice)
{
	job->contender.choice = choice;
	memset(job->contender.cursors, 0, sizeof(job->contender.cursors));
	rerank(cycles, job);
}

static void queue_free(void *item)
{
	struct tenant_queue *queue = item;

	pqueue_free(&queue->contenders);
	g_free(queue);
}

static struct tenant_queue *queue_of(struct cycles *cycles, struct tenant *tenant)
{
	struct tenant_queue *queue = g_hash_table_lookup(cycles->queues, tenant);

	if (queue == NULL) {
		queue = g_new0(struct tenant_queue, 1);
		queue->contenders.before = job_before;
		g_hash_table_insert(cycles->queues, tenant, queue);
	}
	return queue;
}

static void enter_contenders(struct cycles *cycles)
{
	const struct planner *planner = cycles->planner;

	for (size_t word = 0; word < match_set_words(planner->plan->box_count); word++) {
		for (uint64_t bits = cycles->met[word]; bits != 0 && cycles_pause(cycles, JOB_WORK);
		     bits &= bits - 1) {
			const struct choice *choice =
				planner_choice(planner, word * 64 + __builtin_ctzll(bits));
			struct job *job = choice->job;

			if (job->contender.choice != NULL || job->open == NULL)
				continue;
			job->contender.queue = queue_of(cycles, job->tenant);
			contend_with(cycles, job, choice);
		}
		cycles->met[word] = 0;
	}
}

/* Even an abandoned tick goes through with this. A heap's last node leaves without a comparison. */
static void dismiss_contenders(struct cycles *cycles)
{
	while (cycles->tenants.count > 0) {
		struct pqueue_node *node = cycles->tenants.nodes[cycles->tenants.count];
		struct pqueue *contenders =
			&CONTAINER_OF(node, struct tenant_queue, node)->contenders;

		pqueue_remove(&cycles->tenants, node);
		while (contenders->count > 0) {
			struct job *job = job_of(contenders->nodes[contenders->count]);

			pqueue_remove(contenders, &job->contender.node);
			job->contender.choice = NULL;
			cycles_pause(cycles, JOB_WORK / 4);
		}
	}
}

static void spend(struct cycles *cycles, struct candidate *candidate, uint32_t count)
{
	assert(count > 0 && count <= candidate->count);
	candidate->count -= count;
	cycles->unspent -= candidate->count == 0;
}

static bool can_take(struct cycles *cycles, struct job *job, struct candidate *candidate)
{
	const struct planner *planner = cycles->planner;
	const struct choice *choice = job->contender.choice;

	if (!match_run_holds(planner->plan->index, choice->start, choice->end,
	                     &candidate->device.profile))
		return false;

	const struct device_entry *known =
		device_find(planner->model, &candidate->device.id, candidate->hash);

	/* An idle device may be in the batch as a waiting one too. */
	if (device_holding(known) != NULL) {
		spend(cycles, candidate, candidate->count);
		return false;
	}
	return job_can_use(planner, job, &candidate->device, candidate->hash, known);
}

static struct candidate *next_candidate(struct cycles *cycles, struct job *job, enum phase phase)
{
	const struct choice *choice = job->contender.choice;
	uint32_t *cursor = &job->contender.cursors[phase];
	struct candidate *candidate;

	while ((candidate =
	                batch_next(&cycles->batch[phase], choice->start, choice->end, cursor)) &&
	       !can_take(cycles, job, candidate))
		++*cursor;
	return candidate;
}

static uint32_t place(struct cycles *cycles, struct job *job, struct candidate *candidate)
{
	const struct waiting_device *device = &candidate->device;
	struct ranker *ranker = cycles->planner->ranker;
	uint32_t count = MIN(candidate->count, job->wanted);

	assert(count > 0);
	while (count > 1 &&
	       !job_is_admitted(ranker, job, &device->profile, &device->address, count))
		count /= 2;
	cycles->operations->place(cycles, job, candidate, count);
	slicer_count(&cycles->placer->model->slicer, PLACE_WORK);
	spend(cycles, candidate, count);
	planner_recount(cycles->planner, job);
	rerank(cycles, job);
	return count;
}

/* Returns how many seats it placed. */
static uint32_t take_turn(struct cycles *cycles, struct job *job)
{
	struct stack *stack = cycles->planner->ranker->stack;
	struct muster_turn turn = {.incomplete = job->info.incomplete};
	struct candidate *candidate;

	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++) {
		while (!stack_ends_phase(stack, phase, &job->info, &turn) && job->wanted > 0 &&
		       (candidate = next_candidate(cycles, job, phase)) != NULL) {
			turn.placed += place(cycles, job, candidate);
			if (job->info.partial == 0 && best_job(cycles) != job)
				return turn.placed;
		}
	}
	return turn.placed;
}

void cycles_run(struct cycles *cycles)
{
	struct job *job;

	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++) {
		struct batch *batch = &cycles->batch[phase];

		for (size_t block = 0; block < batch_blocks(batch) &&
		                       cycles_pause(cycles, BLOCK_WORD_WORK * batch->set_words);
		     block++)
			batch_seal(batch, block);
	}
	enter_contenders(cycles);
	while (cycles->unspent > 0 && cycles_pause(cycles, POLICY_WORK) &&
	       (job = best_job(cycles)) != NULL) {
		if (planner_recount(cycles->planner, job) == 0)
			contend_with(cycles, job, NULL);
		else if (take_turn(cycles, job) == 0)
			contend_with(cycles, job, job->contender.choice->next);
		else
			cycles->placer->model->totals.cycles++;
	}
	dismiss_contenders(cycles);
	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++)
		batch_empty(&cycles->batch[phase]);
	cycles->unspent = 0;
}

size_t cycles_shortfall(const struct cycles *cycles)
{
	size_t size = MIN(cycles->planner->seats_wanted, BATCH_MAX);

	return size - MIN(cycles->unspent, size);
}

/* A policy asks for dispatch by judging it. One that serves gangs asks only for those. */
static bool policy_dispatches(const struct stack *stack, const struct job *job)
{
	for (unsigned i = 0; i < stack->count; i++) {
		const struct muster_policy *hooks = &stack->policies[i].definition.hooks;

		if (hooks->fulfilled != NULL &&
		    ((hooks->flags & MUSTER_SERVES_GANGS) == 0 || job->info.gang_size > 1))
			return true;
	}
	return false;
}

/* Whether an idle device goes to the job ahead of those that wait. If not, it is drawn from the
 * waiting room like any other, once it has checked in. */
static bool job_dispatches(struct planner *planner, struct job *job,
                           const struct device_entry *known)
{
	return device_turn(known, job->open) > 0 ||
	       policy_dispatches(planner->ranker->stack, job) ||
	       !round_is_contested(planner, job->open);
}

void cycles_gather(struct cycles *cycles, enum phase phase, const struct waiting_device *device,
                   uint32_t count)
{
	const struct planner *planner = cycles->planner;
	struct job_search search;

	job_search_start(&search, planner, device);
	if (device_holding(search.known) != NULL)
		return;

	const struct choice *best = job_search_next(&search, planner);

	if (best == NULL ||
	    (phase == PHASE_DISPATCH && !job_dispatches(cycles->planner, best->job, search.known)))
		return;

	struct candidate candidate = {.device = *device, .hash = search.hash, .count = count};

	match_collect(planner->plan->index, &search.query, planner->recruiting, cycles->met_by_one);
	batch_add(&cycles->batch[phase], &candidate, cycles->met_by_one);
	for (size_t word = 0; word < cycles->batch[phase].set_words; word++) {
		cycles->met[word] |= cycles->met_by_one[word];
		cycles->met_by_one[word] = 0;
	}
	cycles->unspent++;
	slicer_count(&planner->model->slicer, CANDIDATE_WORD_WORK * cycles->batch[phase].set_words);
}

void cycles_begin(struct cycles *cycles, struct placer *placer,
                  const struct cycles_operations *operations)
{
	struct planner *planner = placer->planner;

	assert(planner_fits_settings(planner));
	*cycles = (struct cycles){
		.placer = placer,
		.planner = planner,
		.operations = operations,
		.met = box_set_create(planner),
		.met_by_one = box_set_create(planner),
		.queues = g_hash_table_new_full(NULL, NULL, NULL, queue_free),
		.tenants.before = tenant_before,
	};
	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++)
		batch_init(&cycles->batch[phase], match_set_words(planner->plan->box_count));
	planner_recount_dirty(planner);
}

void cycles_end(struct cycles *cycles)
{
	GHashTableIter each;

	g_hash_table_iter_init(&each, cycles->queues);
	while (g_hash_table_iter_next(&each, NULL, NULL) && cycles_pause(cycles, JOB_WORK))
		g_hash_table_iter_remove(&each);
	g_hash_table_unref(cycles->queues);
	pqueue_free(&cycles->tenants);
	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++)
		batch_free(&cycles->batch[phase]);
	free(cycles->met);
	free(cycles->met_by_one);
}
