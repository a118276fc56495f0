#include "sched/core/place/cycles.h"

#include "sched/core/model/devices.h"
#include "sched/core/model/seats.h"
#include "sched/core/rank/rank.h"
#include "sched/core/state.h"

/* Enough to pay for ranking the jobs, and few enough for each job to look through. */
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
	return entry_ranks_before(job_of(a)->contender.entry, job_of(b)->contender.entry);
}

static bool tenant_before(const struct pqueue_node *a, const struct pqueue_node *b)
{
	return entry_ranks_before(best_of(a)->contender.entry, best_of(b)->contender.entry);
}

static struct job *leader(const struct cycles *cycles)
{
	const struct pqueue_node *tenant = pqueue_first(&cycles->tenants);

	return tenant != NULL ? best_of(tenant) : NULL;
}

/* A queue for each tenant, since one placement moves all of a tenant's jobs. */
static void rerank(struct cycles *cycles, struct job *job)
{
	struct tenant *tenant = job->tenant;

	tenant->contenders.before = job_before;
	if (job->contender.entry != NULL)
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

/* With no entry, the job sits out the rest of the batch. */
static void contend_with(struct cycles *cycles, struct job *job, const struct entry *entry)
{
	job->contender.entry = entry;
	memset(job->contender.cursors, 0, sizeof(job->contender.cursors));
	rerank(cycles, job);
}

static void enter_contenders(struct cycles *cycles)
{
	const struct planner *planner = &cycles->core->planner;

	for (size_t word = 0; word < match_set_words(planner->plan->term_count); word++) {
		for (uint64_t bits = cycles->met[word]; bits != 0; bits &= bits - 1) {
			const struct entry *entry =
				planner_entry(planner, word * 64 + __builtin_ctzll(bits));

			if (entry->job->contender.entry == NULL)
				contend_with(cycles, entry->job, entry);
		}
		cycles->met[word] = 0;
	}
}

static void dismiss_contenders(struct cycles *cycles)
{
	for (uint32_t place = 1; place <= cycles->tenants.count; place++) {
		struct tenant *tenant =
			CONTAINER_OF(cycles->tenants.nodes[place], struct tenant, node);

		for (uint32_t each = 1; each <= tenant->contenders.count; each++) {
			struct contender *contender =
				&job_of(tenant->contenders.nodes[each])->contender;

			contender->node.place = 0;
			contender->entry = NULL;
		}
		pqueue_free(&tenant->contenders);
		tenant->node.place = 0;
	}
	pqueue_free(&cycles->tenants);
}

static void spend(struct cycles *cycles, struct candidate *candidate, uint32_t count)
{
	candidate->count -= count;
	cycles->unspent -= candidate->count == 0;
}

static bool can_take(struct cycles *cycles, struct job *job, struct candidate *candidate)
{
	struct core *core = cycles->core;
	const struct entry *entry = job->contender.entry;

	if (!match_run_holds(core->planner.plan->index, entry->start, entry->end,
	                     &candidate->device.profile))
		return false;

	const struct device *known = device_find(core, &candidate->device.id, candidate->hash);

	/* An idle device may be in the batch as a waiting one too. */
	if (device_holding(known) != NULL) {
		spend(cycles, candidate, candidate->count);
		return false;
	}
	return job_can_use(core, job, &candidate->device, candidate->hash, known);
}

static struct candidate *next_candidate(struct cycles *cycles, struct job *job, enum phase phase)
{
	const struct entry *entry = job->contender.entry;
	uint32_t *cursor = &job->contender.cursors[phase];
	struct candidate *candidate;

	while ((candidate = batch_next(&cycles->batch[phase], entry->start, entry->end, cursor)) &&
	       !can_take(cycles, job, candidate))
		++*cursor;
	return candidate;
}

static uint32_t place(struct cycles *cycles, struct job *job, struct candidate *candidate)
{
	const struct waiting_device *device = &candidate->device;
	struct muster_fleet_device view = device_view(&device->profile, &device->address);
	uint32_t count = MIN(candidate->count, job->contender.wants);

	while (count > 1 && !stack_admits(cycles->core->stack, &job->view, &view, count))
		count /= 2;
	cycles->place(cycles, job, candidate, count);
	cycles->placements++;
	spend(cycles, candidate, count);
	hunger_update(&cycles->hunger, job);
	rerank(cycles, job);
	return count;
}

/* Returns how many seats it placed. */
static uint32_t take_turn(struct cycles *cycles, struct job *job)
{
	struct muster_turn turn = {.incomplete = job->view.incomplete};
	struct candidate *candidate;

	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++) {
		while (!stack_ends_phase(cycles->core->stack, phase, &job->view, &turn) &&
		       job->contender.wants > 0 &&
		       (candidate = next_candidate(cycles, job, phase)) != NULL) {
			turn.placed += place(cycles, job, candidate);
			if (job->view.partial == 0 && leader(cycles) != job)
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
	while (cycles->unspent > 0 && (job = leader(cycles)) != NULL) {
		if (hunger_update(&cycles->hunger, job) == 0)
			contend_with(cycles, job, NULL);
		else if (take_turn(cycles, job) == 0)
			contend_with(cycles, job, job->contender.entry->next);
		else
			cycles->core->totals.cycles++;
	}
	dismiss_contenders(cycles);
	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++)
		batch_empty(&cycles->batch[phase]);
	cycles->unspent = 0;
}

size_t cycles_appetite(const struct cycles *cycles)
{
	size_t size = MIN(cycles->hunger.seats, BATCH_MAX);

	return size - MIN(cycles->unspent, size);
}

void cycles_gather(struct cycles *cycles, enum phase phase, const struct waiting_device *device,
                   uint32_t count)
{
	struct core *core = cycles->core;
	struct takers takers;

	takers_start(&takers, &cycles->hunger, device);
	if (device_holding(takers.known) != NULL || takers_next(&takers, &cycles->hunger) == NULL)
		return;

	struct candidate candidate = {.device = *device, .hash = takers.hash, .count = count};

	match_collect(core->planner.plan->index, &takers.query, cycles->hunger.terms,
	              cycles->met_by_one);
	batch_add(&cycles->batch[phase], &candidate, cycles->met_by_one);
	for (size_t word = 0; word < cycles->batch[phase].set_words; word++) {
		cycles->met[word] |= cycles->met_by_one[word];
		cycles->met_by_one[word] = 0;
	}
	cycles->unspent++;
}

void cycles_begin(struct cycles *cycles, struct core *core,
                  void (*placer)(struct cycles *, struct job *, const struct candidate *, uint32_t))
{
	*cycles = (struct cycles){
		.core = core,
		.place = placer,
		.met = term_set_create(core),
		.met_by_one = term_set_create(core),
		.tenants.before = tenant_before,
	};
	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++)
		batch_init(&cycles->batch[phase], match_set_words(core->planner.plan->term_count));
	hunger_measure(&cycles->hunger, core);
}

void cycles_end(struct cycles *cycles)
{
	for (enum phase phase = PHASE_DISPATCH; phase < PHASES; phase++)
		batch_free(&cycles->batch[phase]);
	hunger_free(&cycles->hunger);
	free(cycles->met);
	free(cycles->met_by_one);
}
