/*
 * Random stacks, jobs, arrivals, losses, departures, reloads and restarts, with the rules checked
 * after every step. MUSTER_SEEDS=FIRST-LAST runs other seeds, and replays one that failed.
 */
#include <stdio.h>

#include "tests/sched/core/rig.h"

#define PHONES 24
#define JOBS_MAX 8
#define STEPS 500
#define TENANTS 2
#define GANG_MAX 4
#define SEEDS_WITHOUT_QUOTAS 200

struct world {
	struct rig *rig;
	GRand *random;
	unsigned seed;
	bool gangs;
	bool quotas;
	uint32_t leases[TENANTS]; /* with bindings, at the last commit */
	const struct store_operations *store;
	bool away[PHONES];
	struct phone past[PHONES]; /* as each once was, for requests that come late */
};

#define require(world, rule)                                           \
	do {                                                           \
		if (!(rule))                                           \
			fail_msg("seed %u: %s", (world)->seed, #rule); \
	} while (0)

static int draw(struct world *world, int count)
{
	return g_rand_int_range(world->random, 0, count);
}

static char *draw_stack(struct world *world)
{
	static const char *const choices[] = {
		"'priority'", "'fifo'", "'random'",   "{'name': 'srsf', 'scope': 'round'}",
		"'drf'",      "'irs'",  "'external'", "'srtf'",
		"'las'",
	};
	GString *stack = g_string_new(world->gangs ? "['gang'," : "[");
	int first = draw(world, G_N_ELEMENTS(choices));

	for (size_t i = 0; i < G_N_ELEMENTS(choices); i++)
		if (draw(world, 4) == 0)
			g_string_append_printf(stack, "%s,",
			                       choices[(first + i) % G_N_ELEMENTS(choices)]);
	if (stack->len > 1)
		g_string_truncate(stack, stack->len - 1);
	return g_string_free(g_string_append_c(stack, ']'), FALSE);
}

/* Every gang fits, so that every job can finish. */
static void draw_quotas(struct world *world)
{
	int listed = GANG_MAX + draw(world, 6);
	int others = GANG_MAX + draw(world, 12);

	json_decref(world->rig->settings.tenants);
	world->rig->settings.tenants =
		parse("{'t0': {'max_leases': %d}, 'default': {'max_leases': %d}}", listed, others);
}

static void submit_any(struct world *world)
{
	static const char *const conditions[] = {"*", "@ram:[2 +inf]", "@cpu_f:[1 +inf]",
	                                         "@ram:[0 1] | @cpu_f:[0 0]"};
	static const char *const extras[] = {
		"'reuse': true",          "'concurrency': 4",      "'cooldown': 2",
		"'heartbeat_timeout': 3", "'over_selection': 1.5", "'weight': 2",
		"'preemptible': true",
	};
	int gang_size = world->gangs ? 1 + draw(world, GANG_MAX) : 1;
	int demand = 1 + draw(world, 8);
	int rounds = 1 + draw(world, 2);
	int priority = draw(world, 3);
	int tenant = draw(world, TENANTS);
	const char *condition = conditions[draw(world, G_N_ELEMENTS(conditions))];

	open_job(world->rig,
	         "'auto': true, 'exec_timeout': 8, 'gang_size': %d, 'demand': %d, 'total_round': "
	         "%d, "
	         "'priority': %d, 'tenant': 't%d', 'public_constraint': '%s', %s",
	         gang_size, demand, rounds, priority, tenant, condition,
	         extras[draw(world, G_N_ELEMENTS(extras) - !world->quotas)]);
}

static const struct device_entry *record_of(const struct rig *rig, const struct phone *phone)
{
	struct device_id id = {{0}};

	memcpy(id.bytes, &phone->number, sizeof(phone->number));
	return shm_find_device(rig->shm, &id);
}

/* Counts again from the leases themselves. */
static void check_round(struct world *world, const struct round *round, uint32_t *leases_of)
{
	const struct job_spec *spec = round_spec(round);
	uint32_t holders[32] = {0};
	uint32_t ran[32] = {0};
	uint32_t in_use = round->bindings.length;
	uint32_t taken = round->bindings.length;
	uint32_t held = 0;

	for (const GList *link = round->bindings.head; link != NULL; link = link->next)
		leases_of[((struct lease *)link->data)->shared.device.bytes[0]]++;
	EACH_LEASE(lease, round) {
		/* An earlier attempt counts too, though its tombstone may be gone. */
		ran[lease->shared.seat] += lease->started != 0 || lease->shared.attempt > 1;
		if (!lease_holds_seat(lease))
			continue;
		taken++;
		require(world, ++holders[lease->shared.seat] == 1);
		held += lease->state == LEASE_HELD;
		require(world, (lease->state != LEASE_HELD) ==
		                       (lease_gang(lease) == NULL || lease_gang(lease)->started));
		in_use += lease_is_live(lease);
		leases_of[lease->shared.device.bytes[0]] += lease_is_live(lease);
	}
	require(world, taken <= round->seats);
	require(world, in_use == round_in_use(round));
	require(world, spec->concurrency == 0 || in_use <= spec->concurrency);
	require(world, held < spec->gang_size);
	/* If one rank of a gang has run, all have. */
	for (uint32_t first = 0; first < round->seats; first += spec->gang_size)
		for (uint32_t rank = 1; rank < spec->gang_size; rank++)
			require(world, (ran[first + rank] > 0) == (ran[first] > 0));
}

static void check_seats(struct world *world)
{
	uint32_t leases_of[PHONES] = {0};

	EACH_JOB(job, &world->rig->core->model, active)
		check_round(world, job->open, leases_of);
	for (size_t i = 0; i < PHONES; i++)
		require(world, leases_of[i] <= 1);
}

static uint32_t count_leases(const struct round *round)
{
	uint32_t count = round->bindings.length;

	EACH_LEASE(lease, round)
		count += lease_is_live(lease);
	return count;
}

/* Only a lowered quota leaves a tenant above it, and then the tenant's leases never rise. */
static void check_quotas(struct world *world)
{
	const struct model *model = &world->rig->core->model;
	uint32_t leases[TENANTS] = {0};

	EACH_JOB(job, model, active)
		leases[job->record.spec->tenant[1] - '0'] += count_leases(job->open);
	for (int i = 0; i < TENANTS; i++) {
		const char name[] = {'t', (char)('0' + i), '\0'};
		const struct tenant *tenant = tenant_by_name(model, name);
		int64_t most = settings_quota(&world->rig->settings, name).limits[QUOTA_LEASES];

		require(world, leases[i] <= MAX(most, world->leases[i]));
		require(world, leases[i] == (tenant != NULL ? tenant->use.leases : 0));
		world->leases[i] = leases[i];
	}
}

/* The store's operations, with the world that they check. */
struct checked_store {
	struct store_operations operations;
	struct world *world;
};

static enum commit_outcome check_and_commit(struct store *store, const struct change *changes,
                                            size_t count, GError **error)
{
	struct world *world = ((const struct checked_store *)store->operations)->world;

	/* A rig that is starting has no core yet. */
	if (world->rig->answerers[0] != NULL)
		check_quotas(world);
	return world->store->commit(store, changes, count, error);
}

/* A gang ahead may have room kept for it, so a job is sure of room only beyond that. */
static bool has_room(const struct world *world, const struct job *job)
{
	const char *name = job->record.spec->tenant;
	int64_t room = settings_quota(&world->rig->settings, name).limits[QUOTA_LEASES];

	EACH_JOB(other, &world->rig->core->model, active) {
		uint32_t size = other->record.spec->gang_size;

		if (other->tenant == job->tenant)
			room -= count_leases(other->open) + other->open->gaps +
			        (size - round_partial(other->open)) % size;
	}
	return room >= job->record.spec->gang_size + (world->gangs ? GANG_MAX : 0);
}

static bool may_grow(const struct job *job)
{
	const struct round *round = job->open;
	const struct job_spec *spec = job->record.spec;
	uint32_t whole = round_in_use(round) - round_partial(round);

	return round_free(round) > 0 && !timer_is_set(&job->backoff) &&
	       (spec->concurrency == 0 || whole + spec->gang_size <= spec->concurrency);
}

/* Whether a job could take a phone that has been asking for work. */
static bool is_wasted(const struct world *world, const struct phone *phone)
{
	struct core *core = world->rig->core;
	const struct device_entry *known = record_of(world->rig, phone);
	struct device_profile profile = {0};
	struct device_id id = {{0}};

	memcpy(id.bytes, &phone->number, sizeof(phone->number));
	memcpy(profile.values, phone->values, sizeof(phone->values));
	if (world->away[phone->number] || device_holding(known) != NULL)
		return false;
	EACH_JOB(job, &core->model, active)
		if (may_grow(job) && has_room(world, job) &&
		    device_bar(&core->model, job->open, &id, known) == BARRED_NOT &&
		    condition_holds(job->record.spec->public_constraint,
		                    &core->model.settings.attributes, &profile))
			return true;
	return false;
}

static void all_visit(struct world *world)
{
	pass(world->rig, 1);
	for (size_t i = 0; i < PHONES; i++)
		if (!world->away[i])
			visit(world->rig, phone_at(world->rig, i));
}

/* Offline, a tick leaves none. Online, a budget that lost offers have spent takes a while to mend.
 */
static void check_nothing_is_wasted(struct world *world)
{
	struct rig *rig = world->rig;
	/* Preemption comes after the binder, so the room that it frees waits for the next tick. */
	int patience = rig->settings.mode == MODE_OFFLINE ? 1 + world->quotas : 40;
	bool wasted[PHONES];
	size_t count = PHONES;

	memset(wasted, true, sizeof(wasted));
	settle(rig);
	while (patience-- > 0 && count > 0) {
		rig->now = MAX(rig->now, rig->core->next_tick - 2);
		all_visit(world);
		rig->now = rig->core->next_tick;
		settle(rig);
		count = 0;
		for (size_t i = 0; i < PHONES; i++)
			count += wasted[i] = wasted[i] && phone_at(rig, i)->state == UNSEATED &&
			                     is_wasted(world, phone_at(rig, i));
	}
	require(world, count == 0);
}

/* A request that was delayed or repeated, whose reply nobody hears. */
static void replay(struct world *world, struct phone *past)
{
	static const enum wire_type types[] = {WIRE_PING, WIRE_REPORT, WIRE_LEAVE};

	past->worker = draw(world, RIG_WORKERS);
	if (past->offer.job != 0 && draw(world, 2) == 0)
		send_accept(world->rig, past);
	else
		send_about_lease(world->rig, past, types[draw(world, 3)], false);
}

static void act(struct world *world, struct phone *phone)
{
	struct rig *rig = world->rig;
	int choice = draw(world, 20);

	phone->worker = draw(world, RIG_WORKERS);
	if (choice == 0) {
		world->away[phone->number] ^= true;
	} else if (choice <= 2) {
		replay(world, &world->past[phone->number]);
	} else if (world->away[phone->number]) {
		return;
	} else if (choice == 3) {
		leave(rig, phone);
	} else if (choice <= 5) {
		check_in(rig, phone);
		world->past[phone->number] = *phone;
	} else if (choice <= 12 && phone->state == WORKING) {
		send_about_lease(rig, phone, WIRE_REPORT, choice == 6);
	} else {
		visit(rig, phone);
	}
}

static void reload(struct world *world)
{
	g_autofree char *stack = draw_stack(world);

	world->rig->settings.mode = draw(world, 2);
	if (world->quotas)
		draw_quotas(world);
	require(world, try_reload(world->rig, stack));
}

static void upheaval_loses_no_lease(struct world *world)
{
	struct rig *rig = world->rig;

	settle(rig);

	size_t leases = rig->core->model.leases;
	size_t held = 0;

	/* A new stack may have a partial gang give way, or a preemptible job. */
	EACH_JOB(job, &rig->core->model, active)
		held += job->open->held + (job->record.spec->preemptible ? job->open->running : 0);
	if (draw(world, 2) == 0)
		restart(rig);
	else
		reload(world);
	require(world,
	        rig->core->model.leases <= leases && rig->core->model.leases >= leases - held);
}

static void step(struct world *world)
{
	struct rig *rig = world->rig;
	int choice = draw(world, 100);

	if (choice < 3 && rig->core->model.unfinished.length < JOBS_MAX)
		submit_any(world);
	else if (choice == 3)
		upheaval_loses_no_lease(world);
	else if (choice == 4)
		check_nothing_is_wasted(world);
	else if (choice < 20)
		pass(rig, draw(world, 400));
	else
		act(world, phone_at(rig, draw(world, PHONES)));
}

/* With enough well-behaved phones, every job finishes: so no two gangs block each other. */
static void finish_all(struct world *world)
{
	struct rig *rig = world->rig;
	int64_t limit = rig->now + 600 * SECOND;

	memset(world->away, false, sizeof(world->away));
	for (size_t i = 0; i < PHONES; i++)
		phone_at(rig, i)->stay_ms = STAY_UNLIMITED;
	while (rig->core->model.unfinished.length > 0 && rig->now < limit) {
		gather(rig);
		check_seats(world);
		for (size_t i = 0; i < PHONES; i++)
			if (phone_at(rig, i)->state == WORKING)
				report(rig, phone_at(rig, i));
		/* A round that every phone has failed can never fill. Its owner gives up. */
		EACH_JOB(job, &rig->core->model, active) {
			if (rig->core->model.totals.lost + rig->core->model.tombstones > 0 &&
			    job->open->record.opened < limit - 600 * SECOND &&
			    rig->now > limit - 570 * SECOND) {
				core_end_round(rig->core, job->open);
				break;
			}
		}
	}
	require(world, rig->core->model.unfinished.length == 0);
	require(world, rig->core->model.leases + rig->core->model.bindings == 0);
}

static void run_seed(unsigned seed)
{
	struct world world = {.random = g_rand_new_with_seed(seed), .seed = seed};
	void *state;

	rig_setup(&state);
	world.rig = state;
	world.rig->seed = seed;
	world.rig->settings.hold_timeout = 2 * SECOND;
	world.rig->settings.offer_ttl = 2 * SECOND;
	world.rig->settings.waiting_room.capacity = 1024;
	world.rig->settings.waiting_room.ttl = 4 * SECOND;
	world.gangs = draw(&world, 4) > 0;
	world.quotas = seed > SEEDS_WITHOUT_QUOTAS;
	if (world.quotas)
		draw_quotas(&world);
	world.store = world.rig->store.operations;

	struct checked_store checked = {*world.store, &world};

	checked.operations.commit = check_and_commit;
	world.rig->store.operations = &checked.operations;

	g_autofree char *stack = draw_stack(&world);

	start(&state, draw(&world, 2), stack);
	for (size_t i = 0; i < PHONES; i++) {
		add_phones(world.rig, 1, (double)(i % 2), (double)(i / 2 % 4));
		world.past[i] = *phone_at(world.rig, i);
	}
	for (int i = 0; i < STEPS; i++) {
		step(&world);
		check_seats(&world);
		check_quotas(&world);
	}
	finish_all(&world);
	rig_teardown(&state);
	g_rand_free(world.random);
}

static void the_rules_hold_whatever_happens(void **state)
{
	g_auto(GStrv) range = g_strsplit(
		g_getenv("MUSTER_SEEDS") != NULL ? g_getenv("MUSTER_SEEDS") : "1-280", "-", 2);
	uint64_t last = g_ascii_strtoull(range[g_strv_length(range) - 1], NULL, 10);

	(void)state;
	for (uint64_t seed = g_ascii_strtoull(range[0], NULL, 10); seed <= last; seed++)
		run_seed(seed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(the_rules_hold_whatever_happens)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
