/*
 * Cycles over a stream of devices. Each gives one turn to the best-ranked job that can progress.
 * Devices are gathered in batches, and a batch is shared out before the next is looked at. Since
 * every job meets the whole batch in order of rank, none takes a device that one ahead could use.
 */
#include "sched/core/place/cycles.h"

/* A batch is large enough to pay for ranking the jobs, and small enough for each to look through.
 */
#define BATCH_MAX 1024

static struct job *job_of(const struct pqueue_node *node)
{
	return CONTAINER_OF(node, struct job, contender.node);
}

static struct job *best_of(const struct pqueue_node *tenant)
{
	return job_of(pqueue_first(&CONTAINER_OF(tenant, struct tenant, node)->contenders));
}

static bool job_before(const struct pqueue_node *a, const struct pqueue_node *b)
{
	return choice_ranks_before(job_of(a)->contender.choice, job_of(b)->contender.choice);
}

static bool tenant_before(const struct pqueue_node *a, const struct pqueue_node *b)
{
	return choice_ranks_before(best_of(a)->contender.choice, best_of(b)->contender.choice);
}

static struct job *best_job(const struct cycles *cycles)
{
	const struct pqueue_node *tenant = pqueue_first(&cycles->tenants);

	return tenant != NULL ? best_of(tenant) : NULL;
}

/* There is a queue for each tenant, since one placement moves all of a tenant's jobs. */
static void rerank(struct cycles *cycles, struct job *job)
{
	struct tenant *tenant = job->tenant;

	tenant->contenders.before = job_before;
	if (job->contender.choice != NULL)
		pqueue_put(&tenant->contenders, &job->contender.node);
	else
		pqueue_remove(&tenant->contenders, &job->contender.node);

	if (tenant->contenders.count > 0) {
		pqueue_put(&cycles->tenants, &tenant->node);
	} else {
		pqueue_remove(&cycles->tenants, &tenant->node);
		pqueue_free(&tenant->contenders);
	}
}

/* With no choice, the job sits out the rest of the batch. */
static void contend_with(struct cycles *cycles, struct job *job, const struct choice *choice)
{
	job->contender.choice = choice;
	memset(job->contender.cursors, 0, sizeof(job->contender.cursors));
	rerank(cycles, job);
}

static void enter_contenders(struct cycles *cycles)
{
	const struct planner *planner = cycles->recruiting.planner;

	for (size_t word = 0; word < match_set_words(planner->plan->box_count); word++) {
		for (uint64_t bits = cycles->met[word]; bits != 0; bits &= bits - 1) {
			const struct choice *choice =
				planner_choice(planner, word * 64 + __builtin_ctzll(bits));

			if (choice->job->contender.choice == NULL)
				contend_with(cycles, choice->job, choice);
		}
		cycles->met[word] = 0;
	}
}

static void dismiss_contenders(struct cycles *cycles)
{
	for (uint32_t i = 1; i <= cycles->tenants.count; i++) {
		struct tenant *tenant = CONTAINER_OF(cycles->tenants.nodes[i], struct tenant, node);

		for (uint32_t each = 1; each <= tenant->contenders.count; each++) {
			struct contender *contender =
				&job_of(tenant->contenders.nodes[each])->contender;

			contender->node.index = 0;
			contender->choice = NULL;
		}
		pqueue_free(&tenant->contenders);
		tenant->node.index = 0;
	}
	pqueue_free(&cycles->tenants);
}

static void spend(struct cycles *cycles, struct candidate *candidate, uint32_t count)
{
	assert(count > 0 && count <= candidate->count);
	candidate->count -= count;
	cycles->unspent -= candidate->count == 0;
}

static bool can_take(struct cycles *cycles, struct job *job, struct candidate *candidate)
{
	const struct planner *planner = cycles->recruiting.planner;
	const struct choice *choice = job->contender.choice;

	if (!match_run_holds(planner->plan->index, choice->start, choice->end,
	                     &candidate->device.profile))
		return false;

	const struct device *known =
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
	struct ranker *ranker = cycles->recruiting.planner->ranker;
	uint32_t count = MIN(candidate->count, job->contender.wanted);

	assert(count > 0);
	while (count > 1 &&
	       !job_is_admitted(ranker, job, &device->profile, &device->address, count))
		count /= 2;
	cycles->place(cycles->placer, job, candidate, count);
	cycles->placements++;
	spend(cycles, candidate, count);
	recruiting_update(&cycles->recruiting, job);
	rerank(cycles, job);
	return count;
}

/* Returns how many seats it placed. */
static uint32_t take_turn(struct cycles *cycles, struct job *job)
{
	struct stack *stack = cycles->recruiting.planner->ranker->stack;
	struct muster_turn turn = {.incomplete = job->info.incomplete};
	struct candidate *candidate;

	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++) {
		while (!stack_ends_phase(stack, phase, &job->info, &turn) &&
		       job->contender.wanted > 0 &&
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

	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++)
		batch_seal(&cycles->batch[phase]);
	enter_contenders(cycles);
	while (cycles->unspent > 0 && (job = best_job(cycles)) != NULL) {
		if (recruiting_update(&cycles->recruiting, job) == 0)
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
	size_t size = MIN(cycles->recruiting.seats, BATCH_MAX);

	return size - MIN(cycles->unspent, size);
}

void cycles_gather(struct cycles *cycles, enum phase phase, const struct waiting_device *device,
                   uint32_t count)
{
	const struct recruiting *recruiting = &cycles->recruiting;
	struct job_search search;

	job_search_start(&search, recruiting, device);
	if (device_holding(search.known) != NULL || job_search_next(&search, recruiting) == NULL)
		return;

	struct candidate candidate = {.device = *device, .hash = search.hash, .count = count};

	match_collect(recruiting->planner->plan->index, &search.query, recruiting->boxes,
	              cycles->met_by_one);
	batch_add(&cycles->batch[phase], &candidate, cycles->met_by_one);
	for (size_t word = 0; word < cycles->batch[phase].set_words; word++) {
		cycles->met[word] |= cycles->met_by_one[word];
		cycles->met_by_one[word] = 0;
	}
	cycles->unspent++;
}

void cycles_begin(struct cycles *cycles, struct placer *placer, place_function *function)
{
	const struct planner *planner = placer->planner;

	*cycles = (struct cycles){
		.placer = placer,
		.place = function,
		.met = box_set_create(planner),
		.met_by_one = box_set_create(planner),
		.tenants.before = tenant_before,
	};
	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++)
		batch_init(&cycles->batch[phase], match_set_words(planner->plan->box_count));
	recruiting_start(&cycles->recruiting, planner);
}

void cycles_end(struct cycles *cycles)
{
	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++)
		batch_free(&cycles->batch[phase]);
	free(cycles->recruiting.boxes);
	free(cycles->met);
	free(cycles->met_by_one);
}
