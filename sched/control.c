#include "sched/control.h"

#include <errno.h>
#include <poll.h>
#include <sodium.h>

/* Workers make no system call to wake this thread, so it polls, less often as nothing comes. */
#define NAP_LEAST_US 50
#define NAP_MOST_US 2000
#define QUIET_MS 1000
#define QUIET_NAP_MOST_US 10000

/* A longer gap between turns is a stall. Then workers get a moment to read what piled up. */
#define STALL_MS 500
#define CATCH_UP_US 20000

/* The most that a crash sets the clock back, and so adds to a deadline. */
#define CLOCK_SAVE_MS 5000

#define COMMIT_RETRY_MS 100
#define TROUBLE_LOG_MS 10000

struct control {
	struct shm *shm;
	struct store *store;
	struct core *core;
	struct intake *rings;
	struct intake *intake; /* the rings, or a cluster's hub */
	struct api *api;
	struct reloader reloader;
	struct control_status status;
	bool reload_requested;
	int64_t nap; /* microseconds */

	/* On the service clock. */
	int64_t busy_at;
	int64_t committed_at;
	int64_t retry_at;
	int64_t trouble_logged_at; /* 0: the present trouble is not in the log */
};

/*
 * An unknown outcome is retried like a known failure. That is sound because nobody else writes the
 * store, the core stands still meanwhile, and each change replaces or erases a whole record: the
 * retry leaves the same state whether or not the first try took effect. In a cluster, a leader that
 * has been replaced can only fail, until its term is ended.
 */
static bool commit(struct control *control, GError **error)
{
	size_t count;
	const struct change *changes = core_changes(control->core, &count);

	if (count == 0)
		return true;

	int64_t began = g_get_monotonic_time();
	enum commit_outcome outcome = store_commit(control->store, changes, count, error);

	if (outcome != COMMIT_STORED) {
		control->status.commit_failures++;
		control->retry_at = shm_now(control->shm) + COMMIT_RETRY_MS;
		g_prefix_error(error, "cannot commit: ");
		return false;
	}
	core_committed(control->core);
	control->committed_at = core_now(control->core);
	control->status.commits++;
	histogram_add(&control->status.commit_times, COMMIT_TIME_PARTS,
	              (double)(g_get_monotonic_time() - began) / G_TIME_SPAN_SECOND);
	return true;
}

static bool publish(struct control *control, GError **error)
{
	return core_publish(control->core) ||
	       refuse(error, PROBLEM_LIMIT, "cannot publish: the device table has no room");
}

static void note_trouble(struct control *control, const GError *error)
{
	int64_t now = shm_now(control->shm);

	g_free(control->status.trouble);
	control->status.trouble = g_strdup(error->message);
	if (control->trouble_logged_at == 0 || now - control->trouble_logged_at >= TROUBLE_LOG_MS) {
		g_warning("%s; check-ins are answered, and all else waits", error->message);
		control->trouble_logged_at = now;
	}
}

static void note_recovery(struct control *control)
{
	if (control->status.trouble != NULL)
		g_message("recovered: decisions are stored and answered again");
	g_clear_pointer(&control->status.trouble, g_free);
	control->trouble_logged_at = 0;
}

/* Makes what the core decided durable, then visible, then known. */
static void settle(struct control *control)
{
	g_autoptr(GError) error = NULL;
	uint64_t commits_before = control->status.commits;

	if (!commit(control, &error) || !publish(control, &error)) {
		note_trouble(control, error);
		return;
	}
	note_recovery(control);
	control->intake->operations->answer(control->intake);
	api_respond(control->api, control->status.commits != commits_before);
}

/* The time is read before the rings are, so all that arrived before a deadline counts. */
static void advance_time(struct control *control)
{
	int64_t now = shm_now(control->shm);
	int64_t gap = now - core_now(control->core);
	bool stalled = gap > STALL_MS;

	/* Rings keep the reports of a stall, but a cluster's nodes turn them away. */
	if (control->intake != control->rings && stalled) {
		now -= gap;
		shm_set_clock(control->shm, now);
	}
	core_set_time(control->core, now);
	if (stalled) {
		control->status.stalls++;
		core_grant_grace(control->core);
		g_usleep(CATCH_UP_US);
	}
	if (now - control->committed_at >= CLOCK_SAVE_MS)
		core_store_clock(control->core);
}

/* Commands are collected before the rings are drained, so a command sees every check-in that was
 * answered before it was sent. Returns whether there was work. */
static bool decide(struct control *control)
{
	advance_time(control);
	api_collect(control->api);

	bool busy = control->intake->operations->drain(control->intake, control->core);

	/* The reloader logs its own outcome, and nobody else waits for it. */
	if (control->reload_requested)
		control->reloader.reload(control->reloader.owner, control->core, NULL);
	control->reload_requested = false;
	api_act(control->api);
	core_step(control->core);
	return busy;
}

static int64_t next_nap(const struct control *control, bool busy)
{
	int64_t now = core_now(control->core);
	int64_t most = now - control->busy_at > QUIET_MS ? QUIET_NAP_MOST_US : NAP_MOST_US;
	int64_t length = busy ? NAP_LEAST_US : CLAMP(2 * control->nap, NAP_LEAST_US, most);
	int64_t due_in = CLAMP(core_next_due(control->core) - now, 0, QUIET_MS);

	return MIN(length, due_in * G_TIME_SPAN_MILLISECOND);
}

static void take_turn(struct control *control)
{
	bool busy = decide(control);

	settle(control);
	if (busy)
		control->busy_at = core_now(control->core);
	control->nap = next_nap(control, busy);
}

/* The core keeps its changes and takes nothing new. Events wait in the rings, and when those are
 * full the workers answer WAIT. */
static void take_troubled_turn(struct control *control)
{
	if (shm_now(control->shm) >= control->retry_at)
		settle(control);
	if (control->status.trouble != NULL) {
		api_collect(control->api);
		api_excuse(control->api);
	}
	control->nap = NAP_MOST_US;
}

/* Returns whether it was interrupted. A command ends it too. */
static bool nap(const struct control *control, int interrupt)
{
	struct timespec length = {.tv_nsec = control->nap * 1000};
	struct pollfd watched[] = {
		{.fd = interrupt, .events = POLLIN},
		{.fd = api_wake_descriptor(control->api), .events = POLLIN},
	};

	ppoll(watched, G_N_ELEMENTS(watched), &length, NULL);
	return watched[0].revents != 0;
}

void control_run(struct control *control, int interrupt)
{
	do {
		if (control->status.trouble == NULL)
			take_turn(control);
		else
			take_troubled_turn(control);
	} while (!nap(control, interrupt));
}

void control_request_reload(struct control *control)
{
	control->reload_requested = true;
}

struct control *control_create(struct shm *shm, const struct settings *settings,
                               struct reloader reloader, GError **error)
{
	uint8_t seed[CORE_SEED_SIZE];

	randombytes_buf(seed, sizeof(seed));

	struct core *core = core_create(shm, settings, seed, error);

	sodium_memzero(seed, sizeof(seed));
	if (core == NULL)
		return NULL;

	struct control *control = g_new0(struct control, 1);

	control->shm = shm;
	control->core = core;
	control->reloader = reloader;
	control->intake = control->rings = ring_intake_create(shm);
	control->status.started = g_get_monotonic_time();
	return control;
}

bool control_check(const struct settings *settings, GError **error)
{
	struct shm *shm = shm_create(&(struct shm_options){.workers = 1, .single_threaded = true});

	if (shm == NULL)
		return refuse(error, PROBLEM_FAILED, "cannot reserve memory: %s",
		              g_strerror(errno));

	struct control *control = control_create(shm, settings, (struct reloader){0}, error);
	bool is_good = control != NULL;

	g_clear_pointer(&control, control_destroy);
	shm_destroy(shm);
	return is_good;
}

static bool restore_record(void *core, const struct change *record, GError **error)
{
	return core_restore(core, record, error);
}

bool control_start(struct control *control, struct store *store, GError **error)
{
	control->store = store;
	if (!store_load(store, restore_record, control->core, error) ||
	    !core_start(control->core, error))
		return false;
	core_step(control->core);
	if (!commit(control, error) || !publish(control, error))
		return false;

	/* Last, so that a long start counts as part of the outage. */
	shm_set_clock(control->shm, core_now(control->core));
	return true;
}

static struct api_context context_of(struct control *control, const struct shm *workers)
{
	return (struct api_context){.core = control->core,
	                            .shm = workers,
	                            .status = &control->status,
	                            .reloader = control->reloader};
}

struct api *control_listen(struct control *control, const struct api_options *options,
                           GError **error)
{
	struct api_context context = context_of(control, control->shm);

	control->api = api_start(options, &context, error);
	return control->api;
}

struct core *control_core(const struct control *control)
{
	return control->core;
}

void control_serve_nodes(struct control *control, struct intake *intake,
                         const struct courier *courier, const struct shm *workers)
{
	struct api_context context = context_of(control, workers);

	control->intake = intake;
	control->api = api_start_remote(courier, &context);
}

bool control_finish(struct control *control, GError **error)
{
	core_set_time(control->core, shm_now(control->shm));
	core_store_clock(control->core);
	return commit(control, error);
}

void control_destroy(struct control *control)
{
	g_clear_pointer(&control->api, api_stop);
	core_destroy(control->core);
	ring_intake_destroy(control->rings);
	g_free(control->status.trouble);
	g_free(control);
}
