#include "sched/core/core.h"

#include <sodium.h>

#include "sched/core/configure.h"
#include "sched/core/model/devices.h"
#include "sched/core/lifecycle/holds.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/model/keys.h"
#include "sched/core/place/quotas.h"
#include "sched/core/rank/rank.h"
#include "sched/core/state.h"

/* Twice what a lease takes in the device table, which leaves room for entries that are retired. */
#define LEASE_TABLE_BYTES 256

/* When a million leases expire together, requests still get their turn in between. */
#define TIMERS_PER_STEP 16384

#define POLICY_ERROR_SHOWN_MS 60000

static GRand *seeded_random(struct core *core)
{
	guint32 seed[8];

	keys_make(core, seed, sizeof(seed));
	return g_rand_new_with_seed_array(seed, G_N_ELEMENTS(seed));
}

struct core *core_create(struct shm *shm, const struct settings *settings,
                         const uint8_t seed[CORE_SEED_SIZE], GError **error)
{
	struct core *core = g_new(struct core, 1);

	*core = (struct core){
		.shm = shm,
		.settings = *settings,
		.now = 1,
		.server = {.next_job = 1, .next_lease = 1, .attributes = settings->attributes},
		.jobs = g_hash_table_new(NULL, NULL),
		.job_names = g_hash_table_new(g_str_hash, g_str_equal),
		.tenants = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
		.devices = devices_create(),
		.revocations = g_sequence_new(g_free),
		.leases_max = region_cap(shm->region, ARENA_DEVICES) / LEASE_TABLE_BYTES,
		.supply = supply_create(settings->waiting_room.ttl),
		.unpublished_jobs = g_ptr_array_new(),
		.unpublished_devices = g_ptr_array_new(),
	};
	core->settings.policies = json_deep_copy(settings->policies);
	memcpy(core->seed, seed, CORE_SEED_SIZE);
	core->random = seeded_random(core);
	core->policy_random = seeded_random(core);
	timers_init(&core->timers);
	journal_init(&core->journal);
	survey_init(&core->survey);
	planner_init(&core->planner);
	binder_init(&core->binder);
	if (!configure_first(core, error))
		core_destroy(g_steal_pointer(&core));
	return core;
}

void core_destroy(struct core *core)
{
	if (core == NULL)
		return;
	stack_destroy(core->stack);
	while (!g_queue_is_empty(&core->kept)) {
		struct job *job = g_queue_pop_head_link(&core->kept)->data;

		region_free(core->shm->region, ARENA_PLANS, job->listing);
		job_free_memory(job);
	}
	configure_drop_room(core);
	binder_free(&core->binder);
	planner_free(core);
	survey_free(&core->survey);
	supply_destroy(core->supply);
	journal_free(&core->journal);
	timers_free(&core->timers);
	g_ptr_array_unref(core->unpublished_devices);
	g_ptr_array_unref(core->unpublished_jobs);
	g_sequence_free(core->revocations);
	g_hash_table_unref(core->devices);
	g_hash_table_unref(core->tenants);
	g_hash_table_unref(core->job_names);
	g_hash_table_unref(core->jobs);
	g_rand_free(core->random);
	g_rand_free(core->policy_random);
	g_free(core->policy_error);
	settings_clear(&core->settings);
	sodium_memzero(core, sizeof(*core));
	g_free(core);
}

void core_set_time(struct core *core, int64_t now)
{
	core->now = MAX(core->now, now);
}

int64_t core_now(const struct core *core)
{
	return core->now;
}

void core_grant_grace(struct core *core)
{
	core->grace_since = core->now;
}

static void tick(struct core *core)
{
	core->ticks++;
	core->last_tick = core->now;
	core->next_tick = core->now + MAX(core->settings.tick, core->settings.quiet_tick);
	core->unpublished_tick = true;
	if (core->now - core->policy_error_time > POLICY_ERROR_SHOWN_MS)
		g_free(g_steal_pointer(&core->policy_error));

	supply_advance(core->supply, core->now);
	survey_age(core);
	stack_tick(core->stack);
	EACH_JOB(job, core, active) {
		job_view(core, job);
		job_rescore(core, job);
	}
	planner_update(core);
	holds_give_way(core);
	if (core->room != NULL)
		binder_tick(core);
	else if (quotas_apply(core))
		quotas_set(core);
}

void core_step(struct core *core)
{
	timers_run(&core->timers, core, core->now, TIMERS_PER_STEP);
	if (core->now >= core->next_tick)
		tick(core);
	else if (core->binder.has_yielded)
		binder_resume(core);
	if (planner_is_hurried(core))
		planner_update(core);
	standing_log_failure(core);
}

int64_t core_next_deadline(const struct core *core)
{
	if (core->binder.has_yielded || planner_is_hurried(core))
		return core->now;
	return timers_next_due(&core->timers);
}

int64_t core_next_due(const struct core *core)
{
	int64_t deadline = core_next_deadline(core);

	return MIN(deadline, core->next_tick);
}

const struct change *core_changes(struct core *core, size_t *count)
{
	/* The clock and the counters must be no older than any record that is stored. */
	if (core->journal.changes->len > 0) {
		core->server.clock = core->now;
		server_store(core);
	}
	*count = core->journal.changes->len;
	return (const void *)core->journal.changes->data;
}

void core_committed(struct core *core)
{
	core->stored_next_lease = core->server.next_lease;
	journal_clear(&core->journal);
}

void core_store_clock(struct core *core)
{
	if (!g_queue_is_empty(&core->kept))
		server_store(core);
}
