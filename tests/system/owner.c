/* The jobs' owners. In the storm they give any command; afterwards only those that a job needs. */
#include "sched/core/state.h"
#include "tests/system/world.h"

#define UNFINISHED_MAX 5
#define DEMAND_MAX 6

static const char *const conditions[] = {"*", "@ram:[2 +inf]", "@cpu_f:[11 +inf]",
                                         "@ram:[3 3] | -@cpu_f:[11 11]"};

/* So the names of jobs that were deleted are used again. */
static unsigned first_free_name(const struct world *world)
{
	char name[16];

	for (unsigned number = 1;; number++) {
		g_snprintf(name, sizeof(name), "j%u", number);
		if (core_find_job(world->server.core, name) == NULL)
			return number;
	}
}

static void submit(struct world *world)
{
	static const char *const extras[] = {
		"'reuse': true",
		"'concurrency': 4",
		"'cooldown': 2",
		"'heartbeat_timeout': 1.5",
		"'over_selection': 1.5",
		"'sched_timeout': 5",
		"'quorum': 0.5, 'deadline': 3",
		"'confirm': 'owner'",
		"'private_constraint': {'dataset_size': 100}",
		"'tenant': 'other'",
		"'priority': 1",
		"'auto': true",
	};
	g_autoptr(GString) text = g_string_new(NULL);
	unsigned number = ++world->jobs_submitted;
	bool created;

	g_string_printf(text, "{'name': 'j%u', 'payload': 'p%u', 'exec_timeout': 3",
	                first_free_name(world), number);
	g_string_append_printf(text, ", 'demand': %d", 1 + draw(world, DEMAND_MAX));
	g_string_append_printf(text, ", 'total_round': %d", 1 + draw(world, 3));
	g_string_append_printf(text, ", 'gang_size': %d", world->gangs ? 1 + draw(world, 3) : 1);
	g_string_append_printf(text, ", 'public_constraint': '%s'", DRAW_FROM(world, conditions));
	for (size_t i = 0; i < G_N_ELEMENTS(extras); i++)
		if (draw(world, 3) == 0)
			g_string_append_printf(text, ", %s", extras[i]);
	if (!world->keeps_old_format && draw(world, 3) == 0)
		g_string_append(text, ", 'max_failures': 2");
	if (!world->keeps_old_format && draw(world, 2) == 0)
		g_string_append(text, ", 'preemptible': true");
	series_draw_keys(world, text);
	if (!world->keeps_old_format && draw(world, 4) == 0)
		g_string_append_printf(text, ", 'skip_failed': true, 'max_attempts': %d",
		                       1 + draw(world, 2));
	else if (draw(world, 3) == 0)
		g_string_append(text, ", 'max_attempts': 3");
	g_string_append_c(text, '}');
	tell(world, "submit as job %u: %s", world->server.core->model.server.next_job, text->str);

	json_auto_t *object = json_loads(g_strdelimit(text->str, "'", '"'), 0, NULL);
	struct job_spec *spec = job_spec_from_json(object, NULL, NULL);

	require(spec != NULL && core_submit(world->server.core, spec, &created, NULL) != NULL);
}

/* While the old format is kept, this is refused and must change nothing. */
static void update(struct world *world, struct job *job, const char *keys)
{
	g_autofree char *text = g_strdelimit(g_strdup_printf("{%s}", keys), "'", '"');
	json_auto_t *changes = json_loads(text, 0, NULL);
	struct job_spec own = *job->record.spec;

	tell(world, "update job %u: %s", job->record.id, text);
	own.paused = job_is_paused(job);

	struct job_spec *spec = job_spec_with_changes(&own, changes, NULL);

	require(spec != NULL);
	require(core_update_job(world->server.core, job, spec, NULL) || world->keeps_old_format);
}

static void change_a_job(struct world *world, struct job *job)
{
	static const char *const changes[] = {
		"'paused': true",
		"'paused': true, 'priority': 2",
		"'preemptible': true, 'priority': -1",
		"'preemptible': false",
		"'reuse': true, 'cooldown': null",
		"'reuse': false, 'confirm': 'owner'",
		"'confirm': 'device', 'auto': true",
		"'demand': 2, 'over_selection': 2",
		"'demand': 5, 'over_selection': 1, 'total_round': 3",
		"'sched_timeout': 2, 'quorum': 0.5, 'deadline': 1",
		"'sched_timeout': null, 'quorum': 1, 'deadline': null, 'auto': false",
		"'private_constraint': {'dataset_size': 100}",
		"'private_constraint': null, 'max_failures': 1",
		"'max_failures': null, 'max_attempts': 1",
		"'exec_timeout': 5, 'heartbeat_timeout': null",
		"'exec_timeout': 2, 'heartbeat_timeout': 1.5",
	};
	g_autoptr(GString) keys = g_string_new(DRAW_FROM(world, changes));

	if (draw(world, 8) == 0) {
		tell(world, "delete job %u", job->record.id);
		require(core_delete_job(world->server.core, job, NULL) || world->keeps_old_format);
		return;
	}
	if (draw(world, 2) == 0)
		g_string_append_printf(keys, ", 'payload': 'at %" PRId64 "'", world->now);
	if (draw(world, 3) == 0)
		g_string_append_printf(keys, ", 'public_constraint': '%s'",
		                       DRAW_FROM(world, conditions));
	/* A longer cooldown does not reach a device that has served another job of the series
	 * since. */
	if (job->record.series == 0 && draw(world, 3) == 0)
		g_string_append(keys, ", 'cooldown': 3");
	update(world, job, keys->str);
}

/* The ledger knows a job's spec before a commit and after it, so there is one update in each. */
static void change_or_resume(struct world *world, GQueue *unfinished)
{
	struct job *job = g_queue_peek_nth(unfinished, draw(world, unfinished->length));

	if (job_is_paused(job) && draw(world, 10) == 0)
		update(world, job, "'paused': false");
	else if (mishap(world, 25))
		change_a_job(world, job);
}

/* Some of these are refused, which must change nothing. */
static void meddle(struct world *world, struct round *round)
{
	struct core *core = world->server.core;
	int choice = draw(world, 12);
	uint32_t demand = 1 + draw(world, DEMAND_MAX);
	uint32_t seat = draw(world, round->seats);
	uint32_t attempt = draw(world, 3);

	tell(world, "command %d for round %u.%u: demand %u, or seat %u and attempt %u", choice,
	     round->record.job, round->record.number, demand, seat, attempt);
	if (choice == 0)
		core_finish_job(core, round->job);
	else if (choice == 1)
		core_end_round(core, round);
	else if (choice == 2)
		core_seal_round(core, round, NULL);
	else if (choice < 6)
		core_resize_round(core, round, demand, NULL);
	else
		core_confirm_seat(core, round, seat, attempt, choice < 9, NULL);
}

static void confirm_a_report(struct core *core, struct round *round)
{
	EACH_LEASE(lease, round) {
		if (lease_holds_seat(lease) && !lease_is_live(lease) && !lease->confirmed) {
			require(core_confirm_seat(core, round, lease->shared.seat,
			                          lease->shared.attempt, false, NULL));
			return;
		}
	}
}

/* A round's own payload, one for each seat, or NULL. */
static struct round_input *draw_input(struct world *world, const struct job *job)
{
	int choice = world->keeps_old_format ? 0 : draw(world, 3);
	uint32_t seats = job->record.spec->gang_size * (1 + draw(world, 2));
	json_auto_t *body = json_object();
	struct round_input *input;

	if (choice == 1)
		json_object_set_new(body, "payload", json_sprintf("r%d", draw(world, 1000)));
	if (choice == 2)
		json_object_set_new(body, "payloads", json_array());
	for (uint32_t seat = 0; choice == 2 && seat < seats; seat++)
		json_array_append_new(json_object_get(body, "payloads"),
		                      json_sprintf("s%d", draw(world, 1000)));
	require(round_input_from_json(body, &input, NULL));
	return input;
}

static void look_after(struct world *world, struct job *job)
{
	struct core *core = world->server.core;
	struct round *round = job->open;
	bool created;

	if (!world->stormy && series_may_starve(job->record.spec) && draw(world, 20) == 0)
		core_finish_job(core, job);
	else if (round == NULL)
		require(core_open_round(core, job, job->record.rounds_opened + 1, 0,
		                        draw_input(world, job), &created, NULL) != NULL);
	else if (mishap(world, 15))
		meddle(world, round);
	else if (round->record.sealed && round->running == 0)
		core_end_round(core, round);
	else if (job->record.spec->owner_confirms)
		confirm_a_report(core, round);
}

static void revoke_or_reinstate(struct world *world)
{
	struct device_id device = {{draw(world, REGULARS)}};

	if (mishap(world, 100)) {
		tell(world, "phone %u is revoked", device.bytes[0]);
		require(core_revoke(world->server.core, &device, NULL));
	} else if (draw(world, 4) == 0) {
		core_reinstate(world->server.core, &device);
	}
}

void owner_act(struct world *world)
{
	GQueue *unfinished = &world->server.core->model.unfinished;

	revoke_or_reinstate(world);
	if (draw(world, 20) == 0 || !world->stormy)
		series_look_after(world);
	if (unfinished->length < UNFINISHED_MAX && mishap(world, 40))
		submit(world);
	if (unfinished->length > 0)
		change_or_resume(world, unfinished);
	while (unfinished->length > 0 && draw(world, 3) == 0)
		look_after(world, g_queue_peek_nth(unfinished, draw(world, unfinished->length)));
}
