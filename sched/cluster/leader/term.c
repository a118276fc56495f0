#include "sched/cluster/leader/term.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "sched/cluster/leader/leader_links.h"
#include "sched/control.h"
#include "sched/store/etcd/etcd_store.h"

#define HUNG_TTLS 10
#define LOOK_MS_MAX 100

struct term {
	struct mandate mandate;
	struct cluster_options options; /* the mandate's, with `progress` */
	struct settings settings;
	GThread *thread;
	int interrupt;
	_Atomic bool should_end;
	_Atomic bool should_save;
	_Atomic bool should_reload;
	_Atomic bool has_ended;
	_Atomic bool leads;
	_Atomic uint64_t progress;
	GError *error;

	/* The node's own. */
	uint64_t progress_seen;
	int64_t looked;
	int64_t stuck_for;

	/* The thread's own, in the order that they start. */
	struct shm *shm;
	struct hub *hub;
	struct control *control;
	struct store *store;
};

static bool build(struct term *term, GError **error)
{
	const struct mandate *mandate = &term->mandate;

	term->shm = shm_create(&(struct shm_options){.workers = 1,
	                                             .hash_seed = mandate->membership->hash_seed,
	                                             .single_threaded = true});
	if (term->shm == NULL || term->interrupt < 0)
		return refuse(error, PROBLEM_FAILED, "out of memory or descriptors: %s",
		              g_strerror(errno));
	term->hub = hub_create(mandate->options, mandate->membership, term->shm, mandate->listener,
	                       error);
	if (term->hub != NULL)
		term->control =
			control_create(term->shm, &term->settings, mandate->reloader, error);
	return term->control != NULL;
}

static bool restore(struct term *term, GError **error)
{
	const struct cluster_options *options = term->mandate.options;
	g_autofree char *prefix = cluster_key(options, "");
	g_autofree char *leader = cluster_key(options, "leader");

	term->store = etcd_store_open(&options->etcd, prefix,
	                              (struct etcd_fence){leader, term->mandate.number},
	                              options->compacts, error);
	return term->store != NULL && control_start(term->control, term->store, error);
}

static void lead(struct term *term)
{
	struct courier courier = hub_courier(term->hub, control_core(term->control));
	eventfd_t count;

	control_serve_nodes(term->control, hub_intake(term->hub), &courier, term->mandate.workers);
	g_message("leading, in term %" G_GINT64_FORMAT, term->mandate.number);
	term->leads = true;
	while (!term->should_end) {
		if (atomic_exchange(&term->should_reload, false))
			control_request_reload(term->control);
		control_run(term->control, term->interrupt);
		eventfd_read(term->interrupt, &count);
	}
	term->leads = false;
	/* It stores only the clock and what was never acknowledged, so its failure loses nothing.
	 */
	if (term->should_save)
		control_finish(term->control, NULL);
}

static void *run(void *context)
{
	struct term *term = context;

	if (build(term, &term->error) && restore(term, &term->error))
		lead(term);
	g_clear_pointer(&term->control, control_destroy);
	g_clear_pointer(&term->hub, hub_destroy);
	g_clear_pointer(&term->shm, shm_destroy);
	g_clear_pointer(&term->store, store_close);
	term->has_ended = true;
	return NULL;
}

struct term *term_begin(const struct mandate *mandate, const struct settings *settings)
{
	struct term *term = g_new0(struct term, 1);

	term->mandate = *mandate;
	term->options = *mandate->options;
	term->options.etcd.progress = &term->progress;
	term->mandate.options = &term->options;
	term->settings = *settings;
	term->settings.policies = json_deep_copy(settings->policies);
	term->interrupt = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	term->thread = g_thread_new("control", run, term);
	return term;
}

int64_t term_number(const struct term *term)
{
	return term->mandate.number;
}

void term_request_reload(struct term *term)
{
	term->should_reload = true;
	eventfd_write(term->interrupt, 1);
}

void term_end(struct term *term, bool still_leads)
{
	term->should_save = still_leads;
	term->should_end = true;
	eventfd_write(term->interrupt, 1);
}

/* Time in which the caller stood still too does not count: the whole process may have been paused.
 */
bool term_has_hung(struct term *term)
{
	int64_t now = g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;
	uint64_t progress = term->progress;

	term->stuck_for += MIN(now - term->looked, LOOK_MS_MAX);
	if (progress != term->progress_seen || !term->leads)
		term->stuck_for = 0;
	term->progress_seen = progress;
	term->looked = now;
	return term->stuck_for > HUNG_TTLS * term->options.election_ttl;
}

bool term_has_ended(const struct term *term)
{
	return term->has_ended;
}

bool term_join(struct term *term, GError **error)
{
	g_thread_join(term->thread);

	bool started = term->error == NULL;

	if (!started)
		g_propagate_error(error, term->error);
	if (term->interrupt >= 0)
		close(term->interrupt);
	settings_clear(&term->settings);
	g_free(term);
	return started;
}
