/* Polls the log's head, as the election polls the leader's key, and indexes the new chunks. */
#include "sched/cluster/leader/standby.h"

#include "sched/store/etcd/log.h"
#include "shm/base/invariant.h"

#define POLL_MS 200

/* The election tells of an etcd that does not answer, so only a lasting trouble is logged here. */
#define FAILURES_TO_LOG 50

/* What a lease with four attributes takes of the arena, besides its place in the table. */
#define LEASE_BYTES 168

/* Fewer leases than this get their pages in a few milliseconds. */
#define PREPARED_LEASES_MIN 16384

struct standby {
	uint64_t hash_seed;
	struct etcd_access access; /* the node's, with `gives_up` */
	GThread *thread;
	_Atomic bool stopping;
	_Atomic bool is_lent;
	_Atomic int64_t current_at; /* by g_get_monotonic_time(); 0 before the first time */

	/* The standby's thread owns these. */
	struct etcd_log log;
	int64_t head_revision; /* at the last poll that came to the head */
	uint64_t loans_seen;   /* as the present poll began */

	GMutex lock; /* guards the rest, and is never held during a call to etcd */
	GCond wake;
	uint64_t loans;
	struct log_index index; /* the borrower's, while it is lent */
	struct shm *shm;        /* for the next term, or NULL */
	size_t prepared_leases; /* that it has the pages for */
};

/* A poll is void once the index has been lent, since the term may have added to it. */
static bool has_index(const struct standby *standby)
{
	return !standby->is_lent && standby->loans == standby->loans_seen && !standby->stopping;
}

static bool index_chunk(void *context, int64_t number, GBytes *chunk, GError **error)
{
	struct standby *standby = context;

	g_mutex_lock(&standby->lock);

	enum chunk_outcome outcome =
		has_index(standby) ? log_index_add(&standby->index, number, chunk) : CHUNK_FOREIGN;

	g_mutex_unlock(&standby->lock);
	if (outcome == CHUNK_DAMAGED)
		refuse_chunk(standby->log.prefix, number, error);
	return outcome == CHUNK_TAKEN;
}

/* The first chunk to read, which is the log's `next` if nothing is new, or -1 in a void poll. */
static int64_t find_start(struct standby *standby)
{
	const struct etcd_log *log = &standby->log;
	struct log_index *index = &standby->index;
	int64_t from = -1;

	g_mutex_lock(&standby->lock);
	if (has_index(standby))
		from = log->head_revision == standby->head_revision && log->next == index->next
		               ? log->next
		               : log_index_resume(index, log->first, log->next);
	g_mutex_unlock(&standby->lock);
	return from;
}

static struct shm *create_shm(const struct standby *standby)
{
	return shm_create(&(struct shm_options){
		.workers = 1, .hash_seed = standby->hash_seed, .single_threaded = true});
}

/* Fresh pages would be a third of a term's start. A term that comes meanwhile waits for the lock,
 * but only for work that it would have had to do itself. */
static void prepare_shm(struct standby *standby)
{
	size_t leases = standby->index.leases;

	if (leases < standby->prepared_leases / 2) {
		g_clear_pointer(&standby->shm, shm_destroy);
		standby->prepared_leases = 0;
	}
	if (leases < PREPARED_LEASES_MIN || leases <= standby->prepared_leases)
		return;
	if (standby->shm == NULL && (standby->shm = create_shm(standby)) == NULL)
		return;
	standby->prepared_leases = leases + leases / 16;
	device_table_reserve(standby->shm->devices, leases);
	region_prepare(standby->shm->region, ARENA_DEVICES, standby->prepared_leases * LEASE_BYTES);
}

/* It may fail with no error, if the next poll has to begin again. */
static bool poll_log(struct standby *standby, GError **error)
{
	struct etcd_log *log = &standby->log;
	int64_t asked = g_get_monotonic_time();

	if (!etcd_log_look(log, error))
		return false;

	int64_t from = find_start(standby);

	if (from < 0 || !etcd_log_read(log, from, index_chunk, standby, error))
		return false;
	g_mutex_lock(&standby->lock);
	if (has_index(standby))
		prepare_shm(standby);
	g_mutex_unlock(&standby->lock);
	standby->head_revision = log->head_revision;
	standby->current_at = asked;
	return true;
}

/* Returns false after a stop. */
static bool await_poll(struct standby *standby, int64_t due)
{
	g_mutex_lock(&standby->lock);
	while (!standby->stopping && (standby->is_lent || g_get_monotonic_time() < due)) {
		if (standby->is_lent)
			g_cond_wait(&standby->wake, &standby->lock);
		else
			g_cond_wait_until(&standby->wake, &standby->lock, due);
	}
	standby->loans_seen = standby->loans;
	g_mutex_unlock(&standby->lock);
	return !standby->stopping;
}

static void *run(void *context)
{
	struct standby *standby = context;
	unsigned failures = 0;

	for (int64_t due = 0; await_poll(standby, due);) {
		g_autoptr(GError) error = NULL;

		due = g_get_monotonic_time() + POLL_MS * G_TIME_SPAN_MILLISECOND;
		if (poll_log(standby, &error))
			failures = 0;
		else if (error != NULL && ++failures == FAILURES_TO_LOG)
			g_warning("the standby cannot follow the log: %s", error->message);
	}
	return NULL;
}

struct standby *standby_start(const struct cluster_options *options,
                              const struct membership *membership)
{
	struct standby *standby = g_new0(struct standby, 1);
	g_autofree char *prefix = cluster_key(options, "");

	standby->hash_seed = membership->hash_seed;
	standby->access = options->etcd;
	standby->access.gives_up = &standby->stopping;
	etcd_log_init(&standby->log, &standby->access, prefix, (struct etcd_fence){0});
	log_index_init(&standby->index);
	g_mutex_init(&standby->lock);
	g_cond_init(&standby->wake);
	standby->thread = g_thread_new("standby", run, standby);
	return standby;
}

void standby_stop(struct standby *standby)
{
	g_mutex_lock(&standby->lock);
	assert(!standby->is_lent);
	standby->stopping = true;
	g_cond_signal(&standby->wake);
	g_mutex_unlock(&standby->lock);
	g_thread_join(standby->thread);
	g_cond_clear(&standby->wake);
	g_mutex_clear(&standby->lock);
	shm_destroy(standby->shm);
	log_index_free(&standby->index);
	etcd_log_free(&standby->log);
	g_free(standby);
}

int64_t standby_lag(const struct standby *standby)
{
	if (standby->is_lent)
		return 0;

	int64_t current_at = standby->current_at;

	return current_at != 0 ? (g_get_monotonic_time() - current_at) / G_TIME_SPAN_MILLISECOND
	                       : STANDBY_COLD;
}

struct log_index *standby_lend(struct standby *standby)
{
	g_mutex_lock(&standby->lock);
	assert(!standby->is_lent);
	standby->is_lent = true;
	standby->loans++;
	g_mutex_unlock(&standby->lock);
	return &standby->index;
}

void standby_give_back(struct standby *standby)
{
	g_mutex_lock(&standby->lock);
	assert(standby->is_lent);
	standby->is_lent = false;
	g_cond_signal(&standby->wake);
	g_mutex_unlock(&standby->lock);
}

struct shm *standby_take_shm(struct standby *standby)
{
	assert(standby->is_lent);
	standby->prepared_leases = 0;
	return g_steal_pointer(&standby->shm) ?: create_shm(standby);
}
