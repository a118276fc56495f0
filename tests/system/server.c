/* The server: it starts, stalls, reloads, stops and crashes, and its workers answer packets. */
#include "sched/core/state.h"
#include "tests/system/ledger.h"
#include "tests/system/seams.h"

void server_init(struct world *world)
{
	seams_attach(world);
	world->workers = WORKERS;
}

static bool reload(void *owner, int64_t asked G_GNUC_UNUSED, struct core *core,
                   GError **error G_GNUC_UNUSED)
{
	struct world *world = owner;

	world->sights[SAW_RELOAD]++;
	settings_draw(world);
	require(core_configure(core, &world->server.settings, NULL));
	return true;
}

void server_stop(struct world *world)
{
	struct server *server = &world->server;

	for (int i = 0; i < WORKERS; i++)
		answerer_destroy(g_steal_pointer(&server->answerers[i]));
	g_clear_pointer(&server->control, control_destroy);
	g_clear_pointer(&server->shm, shm_destroy);
	server->core = NULL;
	server->stepped_at = 0;
	server->is_dead = world->disk.behind = false;
}

static void start(struct world *world)
{
	struct server *server = &world->server;
	g_autoptr(GError) error = NULL;

	server->shm = shm_create(&(struct shm_options){.workers = WORKERS,
	                                               .hash_seed = g_rand_int(world->random),
	                                               .single_threaded = true});
	require(server->shm != NULL);
	server->control = control_create(server->shm, &server->settings,
	                                 (struct reloader){reload, .owner = world}, &error);
	if (server->control == NULL ||
	    !control_start(server->control, &world->disk.store, &error)) {
		tell(world, "the server cannot start: %s", error->message);
		require(world->disk.behind);
		server_stop(world);
		server->down_until = world->disk.failing_until;
		return;
	}
	tell(world, "the server starts, with its clock at %" PRId64, server_now(world));
	ledger_hear_all(world->ledger, server_now(world));
	for (int i = 0; i < WORKERS; i++)
		server->answerers[i] = answerer_create(server->shm, i, g_rand_int(world->random));
}

static void run_worker(struct world *world, unsigned worker)
{
	int64_t *stalled_until = &world->server.worker_stalled_until[worker];

	if (mishap(world, 600))
		*stalled_until = world->now + draw(world, 2 * SECOND);
	if (world->now < *stalled_until)
		return;
	worker_answer(world, world->server.answerers[worker], worker, server_now(world));
}

static void go_down(struct world *world)
{
	bool cleanly = !world->server.is_dead && draw(world, 4) == 0;

	tell(world, "the server %s", cleanly ? "stops" : "crashes");
	if (cleanly)
		control_finish(world->server.control, NULL);
	world->sights[SAW_CRASH] += !cleanly;
	for (uint32_t tasks = cleanly ? 0 : slices_unfinished(world); tasks != 0;
	     tasks &= tasks - 1)
		world->sights[__builtin_ctz(tasks)]++;
	server_stop(world);
	world->server.down_until = world->now + draw(world, SECOND);
}

/* A crash has most to lose while a commit is in doubt, or a brief task is half done. */
static int crash_odds(const struct world *world)
{
	uint32_t lasting = 1U << SAW_CRASH_WITH_FORMER_ATTRIBUTES | world->server.tick_stages;
	uint32_t rare = 1U << SAW_CRASH_IN_SHEDDING | 1U << SAW_CRASH_IN_TIMEOUTS;
	uint32_t tasks = world->stormy ? slices_unfinished(world) & ~lasting : 0;

	if (tasks != 0)
		return (tasks & rare) != 0 ? 2 : 20;
	return world->disk.behind ? 40 : 600;
}

static void maybe_raise_format(struct world *world)
{
	if (!world->keeps_old_format || !mishap(world, 1500))
		return;
	tell(world, "the format is raised");
	world->sights[SAW_FORMAT_RAISED]++;
	world->keeps_old_format = false;
	core_keep_old_format(world->server.core, false);
}

static void pass_time_in_commit(struct world *world)
{
	struct server *server = &world->server;

	world->now += draw(world, mishap(world, 300) ? 2 * SECOND : 15);
	/* Then a round that an overlapping event has closed is due for tidying before its commit.
	 */
	if (server->core->model.journal.changes->len > 0 && mishap(world, 30))
		world->now += draw_suspension(world);
	maybe_raise_format(world);
	phones_step(world);
	for (int i = 0; i < WORKERS; i++)
		run_worker(world, i);
	if (!mishap(world, server->turn->events > 0 ? 100 : crash_odds(world)))
		return;
	server->is_dead = true;
	if (server->turn->events > 0)
		world->sights[server->commit_stage == COMMIT_BEGUN ? SAW_CRASH_BEFORE_WRITE
		                                                   : SAW_CRASH_AFTER_WRITE]++;
}

/* The store reads the changes late, so it would find any that the core had touched since. */
bool server_await_commit(struct world *world)
{
	struct server *server = &world->server;
	bool has_overlapped = server->turn->events > 0;

	if (server->commit_stage == COMMIT_NONE)
		return true;
	if (draw(world, 5) < 2) {
		pass_time_in_commit(world);
		if (server->is_dead)
			server->commit_stage = COMMIT_NONE;
	} else if (server->commit_stage == COMMIT_BEGUN) {
		if (!world->disk.behind)
			audit_shown(world);
		turn_store(server->turn);
		server->commit_stage = COMMIT_TRIED;
	} else {
		server->commit_stage = COMMIT_NONE;
		world->sights[world->disk.behind ? SAW_OVERLAP_OF_FAILED_COMMIT : SAW_OVERLAP] +=
			has_overlapped;
	}
	return server->commit_stage == COMMIT_NONE;
}

static void run_control(struct world *world)
{
	struct server *server = &world->server;

	if (mishap(world, 600)) {
		server->stalled_until = world->now + draw(world, 3 * SECOND);
		tell(world, "the control thread stalls");
	}
	if (mishap(world, 600))
		control_request_reload(server->control);
	maybe_raise_format(world);
	if (world->now >= server->stalled_until)
		control_run(server->control, -1);
}

void server_step(struct world *world)
{
	if (world->server.shm == NULL && world->now >= world->server.down_until)
		start(world);
	if (world->server.shm == NULL)
		return;
	for (int i = 0; i < WORKERS; i++)
		run_worker(world, i);
	run_control(world);
	if (world->server.is_dead || mishap(world, crash_odds(world)))
		go_down(world);
}
