/* Puts the layers together, and steps them in order. */
#include <sodium.h>

#include "sched/core/state.h"

struct core *core_create(struct shm *shm, const struct settings *settings,
                         const uint8_t seed[CORE_SEED_SIZE], GError **error)
{
	struct waiting_room *room;

	if (!presence_make_room(shm, settings, &room, error))
		return NULL;

	struct core *core = g_new0(struct core, 1);
	struct model *model = &core->model;

	core->thread = pthread_self();
	model_init(model, shm, settings, seed);
	model->slicer.slice = SLICE_WORK;
	fleet_init(&core->fleet, model, room);
	core->life =
		(struct lifecycle){.model = model, .fleet = &core->fleet, .ranker = &core->ranker};
	core->placer = (struct placer){
		.model = model,
		.fleet = &core->fleet,
		.life = &core->life,
		.planner = &core->planner,
		.random = keys_make_random(model),
		.nominees = g_array_new(FALSE, FALSE, sizeof(struct nominee)),
		.allotment_holders = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
	};

	preemption_init(&core->placer.preemption);

	bool has_stack = ranker_init(&core->ranker, &core->fleet, error);

	planner_init(&core->planner, &core->ranker);
	if (!has_stack)
		core_destroy(g_steal_pointer(&core));
	return core;
}

void core_destroy(struct core *core)
{
	if (core == NULL)
		return;
	assert(on_thread(core->thread));
	g_free(core->waiting_leases);
	slicer_free(&core->model.slicer);
	g_array_unref(core->placer.nominees);
	g_array_unref(core->placer.allotment_holders);
	g_rand_free(core->placer.random);
	preemption_free(&core->placer.preemption);
	planner_free(&core->planner);
	ranker_free(&core->ranker);
	fleet_free(&core->fleet);
	model_free(&core->model);
	sodium_memzero(core, sizeof(*core));
	g_free(core);
}

static bool keeps_room(const struct settings *settings, const struct settings *former)
{
	return settings->mode == former->mode && settings->attributes.id == former->attributes.id &&
	       settings->waiting_room.capacity == former->waiting_room.capacity;
}

/* Waiting devices are back within a check-in, so nothing of the old room is carried over. */
static void replace_room(struct core *core, struct waiting_room *room)
{
	core->life.oldest_binding = core->model.server.next_lease;
	EACH_JOB(job, &core->model, active)
		if (job->open->bindings.length > 0)
			round_shed(&core->life, job->open);
	binder_reset(&core->placer);
	presence_replace_room(&core->fleet, room);
}

bool core_configure(struct core *core, const struct settings *settings, GError **error)
{
	struct model *model = &core->model;
	struct settings former = model->settings;
	bool needs_room = !keeps_room(settings, &former);
	struct waiting_room *room = NULL;

	assert(on_thread(core->thread));
	if (!shm_takes_plan(model->shm))
		return refuse(error, PROBLEM_FAILED,
		              "a worker has stalled, so no new plan can be published");
	if (settings->encryption == ENCRYPTION_REQUIRED &&
	    former.encryption != ENCRYPTION_REQUIRED &&
	    !model_check_upgraded(model, "auth: encrypt: required", error))
		return false;
	if (attribute_list_is_typed(&settings->attributes) &&
	    !model_check_upgraded(model, "an attribute with a type", error))
		return false;
	if (needs_room && !presence_make_room(model->shm, settings, &room, error))
		return false;
	slicer_cancel(&model->slicer);
	ranker_log_failure(&core->ranker);

	struct settings copy = settings_copy(settings);

	model->settings = copy;

	bool is_taken = ranker_configure(&core->ranker, &former, error);

	/* Even a reload that fails may have had tenants look up their quotas. */
	model->reloads++;
	if (!is_taken) {
		settings_clear(&copy);
		g_clear_pointer(&room, waiting_room_destroy);
		return false;
	}
	settings_clear(&former);
	audit_schedule(model);
	tenants_configure(model);
	model->dirty.quotas = true;
	if (needs_room)
		replace_room(core, room);
	fleet_configure(&core->fleet, settings->attributes.id != former.attributes.id);
	if (settings->attributes.id != former.attributes.id)
		preemption_note_no_sample(&core->placer);
	attributes_change(model);
	/* A new room has dropped bindings, or come with new attributes. */
	if (needs_room || !core->ranker.stack->is_incremental) {
		EACH_JOB(job, model, active) {
			if (job->info.in_use == 0 && core->ranker.stack->is_incremental)
				continue;
			round_time_hold(model, job->open);
			job_changed(&core->ranker, job);
		}
	}
	core->planner.renews_all = true;
	model->dirty.plan = true;
	core->next_tick = model->now;
	return true;
}

const struct settings *core_settings(const struct core *core)
{
	return &core->model.settings;
}

void core_set_time(struct core *core, int64_t now)
{
	core->model.now = MAX(core->model.now, now);
}

int64_t core_now(const struct core *core)
{
	return core->model.now;
}

void core_grant_grace(struct core *core)
{
	core->life.grace_since = core->model.now;
}

void core_note_outage(struct core *core)
{
	core_grant_grace(core);
	core->life.spared_until = core->model.now + LONGEST_RETRY_MS;
}

void core_note_lost_time(struct core *core, int64_t length)
{
	expiry_note_stall(&core->life, length);
}

void core_keep_old_format(struct core *core, bool keeps)
{
	struct model *model = &core->model;

	if (model->keeps_old_format && !keeps) {
		journal_server(model);
		attributes_store(model);
		model->dirty.plan = true;
	}
	/* A leader that refused to start could never find out that every node is new. */
	if (keeps && model->settings.encryption == ENCRYPTION_REQUIRED)
		g_warning("auth: encrypt: requests in the clear are served until every node of the "
		          "cluster is known to be newer than release 0.1.0");
	model->keeps_old_format = keeps;
}

void core_simulate(struct core *core)
{
	const struct stack *stack = core->ranker.stack;

	assert(core->model.unfinished.length == 0);
	core->model.is_simulated = true;
	core->model.omits_charges = !stack->loaded && !stack->shares;
}

/* Each stage may pause, and returns early if a reload or the core's end abandons the tick. */
static void tick(void *argument)
{
	struct core *core = argument;
	struct slicer *slicer = &core->model.slicer;

	fleet_tick(&core->fleet);
	if (slicer_pause(slicer, 0))
		ranker_tick(&core->ranker);
	if (slicer_pause(slicer, 0))
		planner_update(&core->planner);
	if (slicer_pause(slicer, 0))
		quotas_review(&core->planner);
	if (slicer_pause(slicer, 0))
		planner_review_jobs(&core->planner);
	if (slicer_pause(slicer, 0))
		gangs_give_way(&core->placer);
	if (!slicer_pause(slicer, 0))
		return;
	if (is_offline(&core->model))
		binder_tick(&core->placer);
	else if (ranker_uses_allotments(&core->ranker))
		allotments_set(&core->placer);
	if (slicer_pause(slicer, 0))
		preemption_tick(&core->placer);
}

/* The first tick is whole, since workers cannot start without a plan. So is a simulation's, where
 * nobody waits and a switch of stacks would be much of its cost. */
static bool slices_ticks(const struct core *core)
{
	return core->ranker.stack->is_incremental && core->planner.plan != NULL &&
	       !core->model.is_simulated;
}

static void begin_tick(struct core *core)
{
	struct model *model = &core->model;

	model->ticks++;
	core->next_tick = model->now + model->settings.tick;
	model->dirty.rounds = false;
	if (slices_ticks(core)) {
		slicer_start(&model->slicer, tick, core);
		return;
	}
	if (model->is_simulated)
		slicer_begin_slice(&model->slicer);
	tick(core);
}

static void advance_tick(struct core *core)
{
	if (core->model.slicer.state == SLICER_PAUSED)
		slicer_resume(&core->model.slicer);
	else if (core->model.now >= core->next_tick)
		begin_tick(core);
}

void core_step(struct core *core)
{
	struct slicer *slicer = &core->model.slicer;

	assert(on_thread(core->thread));
	expiry_run(&core->life);
	charges_renew(&core->ranker);
	/* A step that has been long already leaves the tick to the next, but never twice running.
	 */
	core->has_put_off_tick =
		!core->has_put_off_tick && slices_ticks(core) && slicer_is_spent(slicer);
	if (!core->has_put_off_tick)
		advance_tick(core);
	if (planner_is_urgent(&core->planner)) {
		planner_update(&core->planner);
		if (core->model.dirty.plan_unseen)
			planner_review_jobs(&core->planner);
	}
	ranker_log_failure(&core->ranker);
	slicer_begin_slice(slicer);
}

int64_t core_next_deadline(const struct core *core)
{
	const struct timer *first = timer_first(&core->model);

	if (core->model.slicer.state == SLICER_PAUSED || planner_is_urgent(&core->planner))
		return core->model.now;
	return first != NULL ? first->due : NEVER;
}

int64_t core_next_due(const struct core *core)
{
	int64_t deadline = core_next_deadline(core);

	return MIN(deadline, core->next_tick);
}

/* Whether a tick that no policy is due at would only bring the fleet up to date. */
static bool is_quiet(const struct core *core)
{
	const struct model *model = &core->model;
	const struct ranker *ranker = &core->ranker;
	const struct stack *stack = ranker->stack;

	return !model->dirty.plan && !model->dirty.rounds && !model->dirty.quotas &&
	       !ranker->needs_scores && !core->planner.is_out_of_order &&
	       core->planner.preemptible_end == 0 && ranker->lists[LIST_PARTIAL]->len == 0 &&
	       stack->is_incremental && !stack->loaded && !stack->shares;
}

void core_skip_ticks(struct core *core, int64_t until)
{
	struct model *model = &core->model;
	int64_t tick = model->settings.tick;

	if (core->next_tick > until || !is_quiet(core))
		return;
	until = MIN(until, MIN(core_next_deadline(core), stack_tick_due(core->ranker.stack)) - 1);
	while (core->next_tick <= until) {
		/* The tick that finds the sample's next change, or else the last. */
		int64_t change = MIN(supply_next_change(core->fleet.supply), until);
		int64_t time = core->next_tick + MAX(change - core->next_tick, 0) / tick * tick;

		core_set_time(core, time);
		core->next_tick = time + tick;
		fleet_tick(&core->fleet);
	}
	if (model->shm->sample_threshold != supply_threshold(core->fleet.supply))
		core_publish(core);
}

const struct change *core_changes(struct core *core, size_t *count)
{
	struct model *model = &core->model;

	journal_seal(model);
	model->slice_left = model->slice;
	*count = model->sealed.changes->len;
	return (const void *)model->sealed.changes->data;
}

void core_committed(struct core *core)
{
	core->committed_next_lease = core->model.sealed.next_lease;
}

void core_store_clock(struct core *core)
{
	if (!g_queue_is_empty(&core->model.kept) || timer_is_set(&core->model.audit.pruning))
		journal_server(&core->model);
}

void core_publish(struct core *core)
{
	assert(on_thread(core->thread));
	planner_publish(&core->planner);
}

uint64_t core_plan_number(const struct core *core)
{
	return core->model.totals.plans;
}

const struct box *core_plan_boxes(const struct core *core)
{
	return (const void *)core->planner.boxes->data;
}

uint64_t core_unused_serial(const struct core *core)
{
	return core->committed_next_lease;
}

uint32_t core_devices_wanted(struct core *core, uint32_t id)
{
	struct job *job = job_by_id(&core->model, id);

	return is_offline(&core->model) && job != NULL ? job_seats_wanted(&core->ranker, job) : 0;
}

void core_nominate(struct core *core, const struct nominee *nominee, uint32_t attribute_list)
{
	if (is_offline(&core->model) && attribute_list == core->model.settings.attributes.id)
		g_array_append_vals(core->placer.nominees, nominee, 1);
}

void core_set_waiting_elsewhere(struct core *core, size_t devices)
{
	core->fleet.presence.waiting_elsewhere = devices;
}
