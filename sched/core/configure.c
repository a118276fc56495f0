#include "sched/core/configure.h"

#include <errno.h>

#include "sched/core/lifecycle/holds.h"
#include "sched/core/rank/host.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/lifecycle/progress.h"
#include "sched/core/rank/rank.h"
#include "sched/core/state.h"
#include "sched/spec/attributes.h"

/* What a new stack replaces, kept until it has taken every job. */
struct incumbent {
	struct stack *stack;
	GPtrArray *standings; /* in the order of the unfinished jobs */
	struct runtimes runtimes;
	uint32_t terms;
};

static bool start_stack(struct core *core, GError **error)
{
	struct muster_host services = host_services(core);

	core->stack = stack_open(core->settings.policies, &services, core, error);
	return core->stack != NULL && stack_start(core->stack, error);
}

static bool make_room(const struct core *core, const struct settings *settings,
                      struct waiting_room **room, GError **error)
{
	*room = NULL;
	if (settings->mode == MODE_ONLINE)
		return true;
	*room = waiting_room_create(settings->waiting_room.capacity, core->shm->worker_count,
	                            settings->attributes.count, core->shm->hash_seed);
	return *room != NULL ||
	       refuse(error, PROBLEM_LIMIT, "cannot make a waiting room for %zu devices: %s",
	              settings->waiting_room.capacity, g_strerror(errno));
}

bool configure_first(struct core *core, GError **error)
{
	return start_stack(core, error) && make_room(core, &core->settings, &core->room, error);
}

void configure_drop_room(struct core *core)
{
	const struct plan *serving = plan_current(core->shm);

	if (core->room != NULL && (serving == NULL || serving->rules.room != core->room))
		waiting_room_destroy(core->room);
	core->room = NULL;
}

bool configure_jobs(struct core *core, GError **error)
{
	g_autoptr(GError) misfit = NULL;

	EACH_JOB(job, core, unfinished)
		if (!job_take_standing(core, job, &misfit))
			return refuse(error, PROBLEM_CONFLICT,
			              "these settings cannot serve the job %s: %s",
			              job->record.spec->name, misfit->message);
	return true;
}

/* `sources` has the old position of each attribute, or -1. */
static void reorder(double *to, const double *from, const int *sources, uint32_t count,
                    double missing)
{
	for (uint32_t i = 0; i < count; i++)
		to[i] = sources[i] >= 0 ? from[sources[i]] : missing;
}

static void reorder_leases(struct core *core, struct round *round, const int *sources)
{
	uint32_t count = core->settings.attributes.count;

	for (GList *link = round->leases.head; link != NULL; link = link->next) {
		struct lease *lease = link->data;
		double *values = g_new(double, count);

		reorder(values, lease->record.values, sources, count, VALUE_MISSING);
		g_free(lease->record.values);
		lease->record.values = values;
		lease->record.value_count = count;
		journal_write(&core->journal, &lease->mark, RECORD_LEASE, &lease->record);
	}
}

void configure_attributes(struct core *core)
{
	const struct attribute_list *attributes = &core->settings.attributes;
	int sources[DEVICE_ATTRIBUTES_MAX] = {0};

	if (attributes->id == core->server.attributes.id)
		return;
	for (uint32_t i = 0; i < attributes->count; i++)
		sources[i] = attribute_list_find(&core->server.attributes, attributes->names[i]);
	EACH_JOB(job, core, kept) {
		double usage[DEVICE_ATTRIBUTES_MAX] = {0};

		reorder(usage, job->usage, sources, attributes->count, 0);
		memcpy(job->usage, usage, sizeof(usage));
		for (GList *link = job->rounds.head; link != NULL; link = link->next)
			reorder_leases(core, link->data, sources);
	}
	core->server.attributes = *attributes;
	server_store(core);
}

static void forget_tenant_scores(struct core *core)
{
	EACH_JOB(job, core, unfinished)
		memset(job->tenant->scores, 0, sizeof(job->tenant->scores));
}

static struct incumbent set_aside(struct core *core)
{
	struct incumbent incumbent = {core->stack, g_ptr_array_new(), core->runtimes, core->terms};

	EACH_JOB(job, core, unfinished)
		g_ptr_array_add(incumbent.standings, g_steal_pointer(&job->standing));
	forget_tenant_scores(core);
	core->terms = 0;
	return incumbent;
}

static void reinstate(struct core *core, struct incumbent *incumbent)
{
	guint place = 0;

	stack_destroy(core->stack);
	core->stack = incumbent->stack;
	core->runtimes = incumbent->runtimes;
	core->terms = incumbent->terms;
	EACH_JOB(job, core, unfinished) {
		standing_free(job->standing);
		job->standing = incumbent->standings->pdata[place++];
		job_view(core, job);
	}
	g_ptr_array_unref(incumbent->standings);
	survey_discard(&core->survey);
	forget_tenant_scores(core);
	EACH_JOB(job, core, unfinished)
		job_rescore(core, job);
}

static void dismiss(struct incumbent *incumbent)
{
	stack_destroy(incumbent->stack);
	for (guint i = 0; i < incumbent->standings->len; i++)
		standing_free(incumbent->standings->pdata[i]);
	g_ptr_array_unref(incumbent->standings);
}

/* A stack that nothing has changed for keeps its state. A loaded policy's file may have changed. */
static bool keeps_stack(const struct core *core, const struct settings *former)
{
	const struct settings *settings = &core->settings;

	return !core->stack->loaded && json_equal(settings->policies, former->policies) &&
	       settings->mode == former->mode && settings->attributes.id == former->attributes.id;
}

/* Either way, `settings` is left with those that are not in force. */
static bool try_settings(struct core *core, struct settings *settings, GError **error)
{
	struct settings former = core->settings;

	core->settings = *settings;
	if (!keeps_stack(core, &former)) {
		struct incumbent incumbent = set_aside(core);

		survey_discard(&core->survey);
		if (!start_stack(core, error) || !configure_jobs(core, error)) {
			core->settings = former;
			reinstate(core, &incumbent);
			return false;
		}
		dismiss(&incumbent);
		g_clear_pointer(&core->policy_error, g_free);
	}
	*settings = former;
	return true;
}

static bool keeps_room(const struct settings *settings, const struct settings *former)
{
	return settings->mode == former->mode && settings->attributes.id == former->attributes.id &&
	       settings->waiting_room.capacity == former->waiting_room.capacity;
}

/* Waiting devices are back within a check-in, so nothing of the old room is carried over. */
static void move_to_room(struct core *core, struct waiting_room *room)
{
	EACH_JOB(job, core, active)
		round_drop_bindings(core, job->open);
	binder_free(&core->binder);
	binder_init(&core->binder);
	configure_drop_room(core);
	core->room = room;
}

static void follow_settings(struct core *core)
{
	if (core->settings.attributes.id != core->server.attributes.id) {
		supply_destroy(core->supply);
		core->supply = supply_create(core->settings.waiting_room.ttl);
		configure_attributes(core);
	}
	supply_set_ttl(core->supply, core->settings.waiting_room.ttl);
	survey_discard(&core->survey);
	EACH_JOB(job, core, active) {
		hold_review(core, job->open);
		job_changed(core, job);
	}
	planner_invalidate(core);
	core->next_tick = core->now;
}

bool core_configure(struct core *core, const struct settings *wanted, GError **error)
{
	bool needs_room = !keeps_room(wanted, &core->settings);
	struct waiting_room *room = NULL;

	if (!shm_takes_plan(core->shm))
		return refuse(error, PROBLEM_FAILED,
		              "a worker has stalled, so no new plan can be published");
	if (needs_room && !make_room(core, wanted, &room, error))
		return false;
	standing_log_failure(core);

	struct settings settings = *wanted;

	settings.policies = json_deep_copy(wanted->policies);

	bool taken = try_settings(core, &settings, error);

	settings_clear(&settings);
	if (!taken) {
		g_clear_pointer(&room, waiting_room_destroy);
		return false;
	}
	if (needs_room)
		move_to_room(core, room);
	follow_settings(core);
	return true;
}

bool core_instruct(struct core *core, json_t *document, GError **error)
{
	char *text = json_dumps(document, JSON_COMPACT | JSON_ENCODE_ANY);

	standing_log_failure(core);

	bool taken = stack_instruct(core->stack, text != NULL ? text : "null", error);

	free(text);
	if (taken)
		core->next_tick = core->now;
	return taken;
}
