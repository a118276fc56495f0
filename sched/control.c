#include "sched/control.h"

#include <errno.h>
#include <poll.h>
#include <sodium.h>
#include <time.h>

#include "sched/api/routes/routes.h"
#include "sched/committer.h"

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

/* A turn handles events during its commit for only this long, so that a stall still shows as a
 * gap in the core's time. */
#define OVERLAP_MS 50

/* While other ways to the server are open, a port's outage spares leases only for so long. */
#define OUTAGE_PATIENCE_MS 60000

/* With no port up, a check-in that came by another way keeps the clock running for so long. */
#define HEARD_MS 1000

#define COMMIT_RETRY_MS 100
#define TROUBLE_LOG_MS 10000

struct control {
	struct shm *shm;
	struct turn turn;
	struct committer *committer; /* from the first turn on */
	bool leads_cluster;
	bool is_paused;
	struct api *api;
	struct reloader reloader;
	struct secret_keeper secret;
	struct control_status status;
	int64_t reload_asked; /* by g_get_monotonic_time(); 0 if none is owed */
	const char *reload_cause;
	struct reach reach; /* as of the last turn */
	int64_t nap;        /* microseconds */
	int64_t waited;     /* microseconds of this turn, for its commit */

	/* On the service clock. */
	int64_t busy_at;
	int64_t committed_at;
	int64_t retry_at;
	int64_t outage_began;
	int64_t runs_until;        /* even though no port is up */
	int64_t trouble_logged_at; /* 0: the present trouble is not in the log */
};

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

static bool wait_for_commit(struct control *control, int64_t microseconds)
{
	int64_t began = g_get_monotonic_time();
	bool is_done = committer_wait(control->committer, microseconds);

	control->waited += g_get_monotonic_time() - began;
	return is_done;
}

/* Handles events for the next commit, until this one has ended or that one is full. */
static void overlap(struct control *control)
{
	struct turn *turn = &control->turn;
	int64_t until = core_now(turn->core) + OVERLAP_MS;
	int64_t nap = NAP_LEAST_US;

	while (!turn->is_behind) {
		int64_t now = shm_now(control->shm);

		if (now > until)
			return;
		core_set_time(turn->core, now);
		/* A leader's events come over the links that bring its commands. */
		if (control->leads_cluster)
			api_collect(control->api);
		nap = turn_drain(turn) ? NAP_LEAST_US : MIN(2 * nap, NAP_MOST_US);
		if (wait_for_commit(control, nap))
			return;
	}
	turn_drain(turn);
}

/* Stores and publishes what is sealed, and responds. Returns whether it has overlapped. */
static bool settle(struct control *control, bool may_overlap)
{
	g_autoptr(GError) error = NULL;
	int64_t sealed_at = core_now(control->turn.core);
	bool stores = control->turn.commit.count > 0;

	if (stores) {
		committer_begin(control->committer);
		if (may_overlap)
			overlap(control);
		wait_for_commit(control, COMMITTER_FOREVER);
	}
	if (turn_publish(&control->turn, &error)) {
		if (stores)
			control->committed_at = sealed_at;
		note_recovery(control);
		api_respond(control->api);
	} else {
		control->retry_at = shm_now(control->shm) + COMMIT_RETRY_MS;
		note_trouble(control, error);
	}
	return stores && may_overlap;
}

/* Returns whether no device can reach the server, which for them is as if it were down. */
static bool follow_ports(struct control *control)
{
	const struct intake *intake = control->turn.intake;
	struct reach former = control->reach;
	struct reach reach = intake->operations->reach(intake);
	int64_t now = core_now(control->turn.core);

	control->reach = reach;
	if (reach.ports_down > former.ports_down)
		control->outage_began = now;
	if (reach.ports_up == 0 && former.ports_up == 0 && reach.checkins > former.checkins)
		control->runs_until = now + HEARD_MS;

	bool is_cut_off = reach.ports_up == 0 && now >= control->runs_until;

	if (reach.ports_down > 0 &&
	    (is_cut_off || now - control->outage_began < OUTAGE_PATIENCE_MS))
		core_note_outage(control->turn.core);
	return is_cut_off;
}

/* The time is read before the rings are, so all that arrived before a deadline counts. */
static void advance_time(struct control *control)
{
	int64_t now = shm_now(control->shm);
	int64_t gap = now - core_now(control->turn.core);
	bool stalled = gap > STALL_MS;

	/* Rings keep the reports of a stall, but a cluster's nodes turn them away. */
	if (follow_ports(control) || (control->leads_cluster && stalled)) {
		now -= gap;
		shm_set_clock(control->shm, now);
	}
	core_set_time(control->turn.core, now);
	if (stalled) {
		control->status.stalls++;
		core_note_lost_time(control->turn.core, gap);
		g_usleep(CATCH_UP_US);
	}
	if (now - control->committed_at >= CLOCK_SAVE_MS)
		core_store_clock(control->turn.core);
}

static struct api_context context_of(struct control *control, struct shm *workers)
{
	return (struct api_context){.kind = control->leads_cluster ? API_LEADER : API_SINGLE_SERVER,
	                            .core = control->turn.core,
	                            .shm = workers,
	                            .status = &control->status,
	                            .reloader = control->reloader,
	                            .secret = control->secret};
}

static void run_commands(void *owner)
{
	struct control *control = owner;

	if (control->reload_asked != 0) {
		struct api_context context = context_of(control, control->shm);

		if (route_reload(&context, control->reload_asked, control->reload_cause))
			control->reload_asked = 0;
	}
	api_act(control->api);
}

static int64_t next_nap(const struct control *control, bool busy)
{
	int64_t now = core_now(control->turn.core);
	int64_t most = now - control->busy_at > QUIET_MS ? QUIET_NAP_MOST_US : NAP_MOST_US;
	int64_t length = busy ? NAP_LEAST_US : CLAMP(2 * control->nap, NAP_LEAST_US, most);
	int64_t due_in = CLAMP(core_next_due(control->turn.core) - now, 0, QUIET_MS);

	return MIN(length, due_in * G_TIME_SPAN_MILLISECOND);
}

static void take_turn(struct control *control, bool may_overlap)
{
	if (!control->turn.is_behind)
		advance_time(control);
	/* Commands are collected before events, so that a command sees every check-in that was
	 * answered before it was sent. */
	api_collect(control->api);

	bool busy = turn_decide(&control->turn);
	/* A response is read from the core, which must then hold nothing later than the commit. */
	bool has_responses = api_review(control->api, turn_seal(&control->turn));
	bool overlapped = settle(control, may_overlap && !has_responses);

	busy |= api_is_busy(control->api);
	if (busy)
		control->busy_at = core_now(control->turn.core);
	control->nap = overlapped || control->turn.is_behind ? 0 : next_nap(control, busy);
}

/* The core keeps its changes and takes nothing new. Events wait in the rings, and when those are
 * full the workers answer WAIT. */
static void take_troubled_turn(struct control *control)
{
	if (shm_now(control->shm) >= control->retry_at)
		settle(control, false);
	if (control->status.trouble != NULL) {
		api_collect(control->api);
		api_respond_in_trouble(control->api);
	}
	control->nap = NAP_MOST_US;
}

static void take_paused_turn(struct control *control)
{
	shm_set_clock(control->shm, core_now(control->turn.core));
	turn_refuse_events(&control->turn);
	api_collect(control->api);
	api_respond_paused(control->api);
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

/* In microseconds. */
static int64_t thread_cpu_time(void)
{
	struct timespec spent;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
	return spent.tv_sec * G_TIME_SPAN_SECOND + spent.tv_nsec / 1000;
}

static void take_timed_turn(struct control *control)
{
	int64_t began = g_get_monotonic_time();
	int64_t cpu_before = thread_cpu_time();

	control->waited = 0;
	if (control->is_paused)
		take_paused_turn(control);
	else if (control->status.trouble == NULL)
		take_turn(control, true);
	else
		take_troubled_turn(control);

	int64_t ended = g_get_monotonic_time();

	histogram_add(&control->status.step_times, STEP_TIME_PARTS,
	              (double)(ended - began - control->waited) / G_TIME_SPAN_SECOND);
	peaks_add(&control->status.step_cpu, ended, thread_cpu_time() - cpu_before);
}

void control_run(struct control *control, int interrupt)
{
	/* Made this late, the thread inherits the processors that are left to this one. */
	if (control->committer == NULL)
		control->committer = committer_create(&control->turn);
	do
		take_timed_turn(control);
	while (!nap(control, interrupt));
}

void control_request_reload(struct control *control)
{
	control_request_reload_for(control, RELOAD_SIGNAL);
}

void control_request_reload_for(struct control *control, const char *cause)
{
	control->reload_cause = cause;
	control->reload_asked = g_get_monotonic_time();
}

struct control *control_create(struct shm *shm, const struct settings *settings,
                               struct reloader reloader, GError **error)
{
	struct control *control = g_new(struct control, 1);
	uint8_t seed[CORE_SEED_SIZE];

	*control = (struct control){
		.shm = shm,
		.turn = {.commits = &control->status.commits,
	                 .run_commands = run_commands,
	                 .owner = control},
		.reloader = reloader,
		.status.started = g_get_monotonic_time(),
	};
	randombytes_buf(seed, sizeof(seed));
	if (!turn_init(&control->turn, shm, settings, seed, error))
		control_destroy(g_steal_pointer(&control));
	sodium_memzero(seed, sizeof(seed));
	return control;
}

bool control_check(const struct settings *settings, struct store *store, GError **error)
{
	struct shm *shm = shm_create(&(struct shm_options){.workers = 1, .single_threaded = true});

	if (shm == NULL)
		return refuse(error, PROBLEM_FAILED, "cannot reserve memory: %s",
		              g_strerror(errno));

	struct control *control = control_create(shm, settings, (struct reloader){0}, error);
	bool is_good =
		control != NULL && (store == NULL || turn_restore(&control->turn, store, error));

	g_clear_pointer(&control, control_destroy);
	shm_destroy(shm);
	return is_good;
}

bool control_start(struct control *control, struct store *store, GError **error)
{
	control->turn.store = store;
	if (!turn_start(&control->turn, error))
		return false;
	if (control->status.commits.stored > 0)
		control->committed_at = core_now(control->turn.core);

	/* The clock is set last, so that a long start counts as part of the outage. */
	shm_set_clock(control->shm, core_now(control->turn.core));
	return true;
}

void control_show_etcd(struct control *control, const struct etcd_figures *figures)
{
	control->status.etcd = figures;
}

void control_keep_secret(struct control *control, struct secret_keeper keeper)
{
	control->secret = keeper;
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
	return control->turn.core;
}

void control_serve_nodes(struct control *control, struct intake *intake,
                         const struct command_source *commands, struct shm *workers)
{
	control->leads_cluster = true;

	struct api_context context = context_of(control, workers);

	control->turn.intake = intake;
	control->api = api_start_leader(commands, &context);
}

bool control_pause(struct control *control, GError **error)
{
	assert(!control->is_paused && !control->leads_cluster);
	/* Without overlap, a turn that is not behind leaves nothing for a later commit. */
	for (bool has_more = true; has_more && control->status.trouble == NULL;) {
		core_store_clock(control->turn.core);
		take_turn(control, false);
		has_more = control->turn.is_behind;
	}
	if (control->status.trouble != NULL)
		return refuse(error, PROBLEM_FAILED, "%s", control->status.trouble);
	/* The backup would end with this process, and the successor's uses the same file. */
	if (api_makes_backup(control->api))
		return refuse(error, PROBLEM_CONFLICT, "a backup is being made; try again later");
	/* The successor will give leases, so workers must not say that an unknown one is gone. */
	control->shm->unseen_serial = 0;
	control->is_paused = true;
	return true;
}

void control_resume(struct control *control)
{
	shm_set_clock(control->shm, core_now(control->turn.core));
	core_note_outage(control->turn.core);
	control->shm->unseen_serial = UINT64_MAX;
	control->is_paused = false;
}

bool control_finish(struct control *control, GError **error)
{
	if (control->is_paused)
		return true;
	if (control->status.trouble != NULL && !turn_settle(&control->turn, error))
		return false;
	core_set_time(control->turn.core, shm_now(control->shm));
	core_store_clock(control->turn.core);
	return turn_settle(&control->turn, error);
}

void control_stop_api(struct control *control)
{
	g_clear_pointer(&control->api, api_stop);
}

void control_destroy(struct control *control)
{
	control_stop_api(control);
	g_clear_pointer(&control->committer, committer_destroy);
	turn_free(&control->turn);
	g_free(control->status.trouble);
	g_free(control);
}
