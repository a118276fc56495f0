/* The leader's control thread, and the watchdog that the node's main thread keeps on it. */
#include "sched/cluster/leader/term.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "sched/cluster/leader/leader_links.h"
#include "sched/cluster/membership/secret.h"
#include "sched/control.h"
#include "sched/store/etcd/etcd_store.h"
#include "shm/base/invariant.h"

#define HUNG_TTLS 10
#define HUNG_TTLS_LOADING 30
#define CHECK_GAP_MS_MAX 100

struct term {
	struct term_setup setup;
	struct cluster_options options; /* the setup's, with `progress` */
	struct membership membership;   /* the setup's; the control thread changes its key */
	struct settings settings;
	GThread *thread;

	/* The two threads talk through these. */
	int interrupt; /* an eventfd, written after a `should_` flag is set */
	_Atomic bool should_end;
	_Atomic bool is_deposed; /* so it saves nothing, and gives up its calls to etcd */
	_Atomic bool should_reload;
	_Atomic bool should_change_key;
	_Atomic bool has_ended;
	_Atomic bool leads;
	_Atomic uint64_t progress;
	GError *error; /* why it could not start; read after the join */
	GMutex lock;   /* guards `is_done_writing` and `next_key` */
	GCond done_writing;
	bool is_done_writing;
	uint8_t next_key[LINK_KEY_SIZE];

	/* The node's main thread owns these. */
	uint64_t progress_seen;
	int64_t checked;
	int64_t stuck_for;

	/* The control thread owns these, and makes them in this order. */
	struct shm *shm;
	struct leader_links *links;
	struct store *store;
	struct control *control;
	struct upgrade upgrade;
};

static bool build(struct term *term, GError **error)
{
	const struct term_setup *setup = &term->setup;

	term->shm = standby_take_shm(setup->standby);
	if (term->shm == NULL || term->interrupt < 0)
		return refuse(error, PROBLEM_FAILED, "out of memory or descriptors: %s",
		              g_strerror(errno));
	term->links = leader_links_create(setup->options, setup->membership, term->shm,
	                                  setup->listener, error);
	return term->links != NULL;
}

static bool restore(struct term *term, struct log_index *index, GError **error)
{
	const struct cluster_options *options = term->setup.options;
	g_autofree char *prefix = cluster_key(options, "");
	g_autofree char *leader = cluster_key(options, "leader");

	term->store =
		etcd_store_open_warm(&options->etcd, prefix,
	                             (struct etcd_fence){leader, term->setup.number}, index, error);
	if (term->store == NULL)
		return false;
	term->store->first_serial = term->setup.first_serial;

	bool withholds = upgrade_withhold_types(term->store, &term->settings);

	term->control = control_create(term->shm, &term->settings, term->setup.reloader, error);
	if (term->control == NULL)
		return false;
	upgrade_init(&term->upgrade, term->store, control_core(term->control));
	term->upgrade.withheld_from = withholds ? term->control : NULL;
	return control_start(term->control, term->store, error);
}

static bool rotate_secret(void *owner, GError **error)
{
	struct term *term = owner;

	return secret_rotate(&term->membership, &term->options, term->setup.number, error);
}

static json_t *name_secret(void *owner)
{
	char name[SECRET_NAME_SIZE];

	return json_string(secret_name(&((struct term *)owner)->membership, name));
}

static void change_key(struct term *term)
{
	g_mutex_lock(&term->lock);
	memcpy(term->membership.link_key, term->next_key, LINK_KEY_SIZE);
	g_mutex_unlock(&term->lock);
}

static void lead(struct term *term)
{
	struct command_source commands = leader_links_commands(
		term->links, control_core(term->control), &term->upgrade, term->setup.known_nodes);
	eventfd_t count;

	if (term->options.etcd.shared != NULL)
		control_show_etcd(term->control, &term->options.etcd.shared->figures);
	control_keep_secret(term->control,
	                    (struct secret_keeper){rotate_secret, name_secret, term});
	control_serve_nodes(term->control, leader_links_intake(term->links), &commands,
	                    term->setup.workers);
	g_message("leading, in term %" G_GINT64_FORMAT, term->setup.number);
	term->progress++;
	term->leads = true;
	while (!term->should_end) {
		if (atomic_exchange(&term->should_reload, false))
			control_request_reload(term->control);
		if (atomic_exchange(&term->should_change_key, false))
			change_key(term);
		control_run(term->control, term->interrupt);
		eventfd_read(term->interrupt, &count);
	}
	term->leads = false;
	/* A failure loses nothing: only the clock and unacknowledged changes are left. */
	if (!term->is_deposed)
		control_finish(term->control, NULL);
}

static void *run(void *context)
{
	struct term *term = context;
	struct log_index *index = standby_lend(term->setup.standby);

	if (build(term, &term->error) && restore(term, index, &term->error))
		lead(term);
	g_mutex_lock(&term->lock);
	term->is_done_writing = true;
	g_cond_signal(&term->done_writing);
	g_mutex_unlock(&term->lock);

	/* The links close before the core is freed, since that sends the nodes to the election. */
	if (term->control != NULL)
		control_stop_api(term->control);
	g_clear_pointer(&term->links, leader_links_destroy);
	g_clear_pointer(&term->control, control_destroy);
	g_clear_pointer(&term->shm, shm_destroy);
	g_clear_pointer(&term->store, store_close);
	standby_give_back(term->setup.standby);
	term->has_ended = true;
	return NULL;
}

struct term *term_begin(const struct term_setup *setup, const struct settings *settings)
{
	struct term *term = g_new0(struct term, 1);

	term->setup = *setup;
	term->options = *setup->options;
	term->options.etcd.progress = &term->progress;
	term->options.etcd.gives_up = &term->is_deposed;
	term->setup.options = &term->options;
	term->membership = *setup->membership;
	term->setup.membership = &term->membership;
	term->setup.known_nodes = json_deep_copy(setup->known_nodes);
	term->settings = settings_copy(settings);
	term->interrupt = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	g_mutex_init(&term->lock);
	g_cond_init(&term->done_writing);
	term->thread = g_thread_new("control", run, term);
	return term;
}

int64_t term_number(const struct term *term)
{
	return term->setup.number;
}

void term_request_reload(struct term *term)
{
	term->should_reload = true;
	eventfd_write(term->interrupt, 1);
}

void term_change_key(struct term *term, const uint8_t link_key[LINK_KEY_SIZE])
{
	g_mutex_lock(&term->lock);
	memcpy(term->next_key, link_key, LINK_KEY_SIZE);
	g_mutex_unlock(&term->lock);
	term->should_change_key = true;
	eventfd_write(term->interrupt, 1);
}

void term_end(struct term *term, bool still_leads)
{
	term->is_deposed |= !still_leads;
	term->should_end = true;
	eventfd_write(term->interrupt, 1);
}

void term_await_last_commit(struct term *term)
{
	assert(term->should_end);
	g_mutex_lock(&term->lock);
	while (!term->is_done_writing)
		g_cond_wait(&term->done_writing, &term->lock);
	g_mutex_unlock(&term->lock);
}

/* A long gap between calls counts as a short one, since the whole process may have been paused. */
bool term_has_hung(struct term *term)
{
	int64_t now = g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;
	uint64_t progress = term->progress;

	term->stuck_for += MIN(now - term->checked, CHECK_GAP_MS_MAX);
	if (progress != term->progress_seen)
		term->stuck_for = 0;
	term->progress_seen = progress;
	term->checked = now;
	return term->stuck_for >
	       (term->leads ? HUNG_TTLS : HUNG_TTLS_LOADING) * term->options.election_ttl;
}

bool term_has_ended(const struct term *term)
{
	return term->has_ended;
}

bool term_join(struct term *term, GError **error)
{
	assert(term->should_end || term->has_ended);
	g_thread_join(term->thread);

	/* That failure is no reason to give up a later term. */
	if (term->is_deposed)
		g_clear_error(&term->error);

	bool started = term->error == NULL;

	if (!started)
		g_propagate_error(error, term->error);
	if (term->interrupt >= 0)
		close(term->interrupt);
	g_cond_clear(&term->done_writing);
	g_mutex_clear(&term->lock);
	settings_clear(&term->settings);
	json_decref(term->setup.known_nodes);
	g_free(term);
	return started;
}
