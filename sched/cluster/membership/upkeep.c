/* When to compact etcd, and up to which revision. The key `compacted` has muster's latest. */
#include "sched/cluster/membership/upkeep.h"

#define CALL_TIMEOUT_MS 2000
#define COMPACTION_TIMEOUT_MS 30000

#define DEFAULT_QUOTA ((int64_t)2 << 30)
#define QUOTA_PERIOD_SECONDS 60
#define RETRY_SECONDS 10

/* etcd is compacted once it has grown by one part in so many of its quota. */
#define GROWTH_PARTS 16

struct moment {
	int64_t time;
	int64_t revision;
};

struct upkeep {
	struct cluster_options options; /* with `gives_up` */
	char *key;
	struct etcd *etcd;
	struct etcd_figures *figures;

	GArray *moments; /* one a step, of which only the first may be UPKEEP_HISTORY_SECONDS old */
	int64_t compacted;  /* the key's value */
	int64_t least_used; /* since that changed */
	int64_t quota_due;
	int64_t retry_at;
	char *refusal; /* why the last compaction failed, or NULL */

	struct election *election;
	GThread *thread;
	GMutex lock;
	GCond wake;
	_Atomic bool stopping;
};

/* Before 3.6 only etcd's metrics have the quota, and some releases give only root the status. */
static bool read_sizes(struct upkeep *upkeep, int64_t now)
{
	struct etcd_figures *figures = upkeep->figures;
	json_auto_t *status =
		etcd_ask(upkeep->etcd, "maintenance/status", json_object(), CALL_TIMEOUT_MS, NULL);
	int64_t size = etcd_read_integer(status, "dbSize");
	int64_t used = etcd_read_integer(status, "dbSizeInUse");
	int64_t quota = etcd_read_integer(status, "dbSizeQuota");

	if (status == NULL || (quota <= 0 && now >= upkeep->quota_due)) {
		g_autofree char *page = etcd_fetch_page(upkeep->etcd, "/metrics", CALL_TIMEOUT_MS);

		size = size ?: etcd_read_metric(page, "etcd_mvcc_db_total_size_in_bytes");
		used = used ?: etcd_read_metric(page, "etcd_mvcc_db_total_size_in_use_in_bytes");
		quota = etcd_read_metric(page, "etcd_server_quota_backend_bytes");
		upkeep->quota_due = now + (quota > 0 ? QUOTA_PERIOD_SECONDS : RETRY_SECONDS);
	}
	if (used <= 0)
		return false;
	figures->size = size;
	figures->used = used;
	figures->quota = quota > 0 ? quota : figures->quota ?: DEFAULT_QUOTA;
	return true;
}

static struct moment *moment_at(const struct upkeep *upkeep, guint index)
{
	return &g_array_index(upkeep->moments, struct moment, index);
}

static void note_moment(struct upkeep *upkeep, struct moment moment)
{
	GArray *moments = upkeep->moments;

	/* etcd has been restored. */
	if (moments->len > 0 && moment_at(upkeep, moments->len - 1)->revision > moment.revision)
		g_array_set_size(moments, 0);
	g_array_append_val(moments, moment);
	while (moments->len > 1 &&
	       (moment_at(upkeep, 1)->time <= moment.time - UPKEEP_HISTORY_SECONDS ||
	        moment_at(upkeep, 0)->revision <= upkeep->compacted))
		g_array_remove_index(moments, 0);
}

static bool look(struct upkeep *upkeep, int64_t now)
{
	json_auto_t *response = etcd_ask_key(upkeep->etcd, upkeep->key, CALL_TIMEOUT_MS, NULL);

	/* The election reports an etcd that does not answer. */
	if (response == NULL || !read_sizes(upkeep, now))
		return false;

	g_autoptr(GBytes) value = etcd_read_bytes(etcd_got(response, 0), "value");
	g_autofree char *text =
		g_strndup(g_bytes_get_data(value, NULL) ?: "", g_bytes_get_size(value));
	int64_t compacted = g_ascii_strtoll(text, NULL, 10);
	int64_t used = upkeep->figures->used;

	upkeep->least_used = compacted > upkeep->compacted && upkeep->moments->len > 0
	                             ? used
	                             : MIN(upkeep->least_used, used);
	upkeep->compacted = compacted;
	note_moment(upkeep, (struct moment){now, etcd_revision(response)});
	return true;
}

/* etcd does not tell its settings, but the revision that muster left is gone if another compacts.
 * Any other failure is as good a reason to wait. */
static bool is_left_to_us(struct upkeep *upkeep)
{
	json_t *range = json_pack("{so so}", "key", etcd_text(upkeep->key), "revision",
	                          etcd_integer(MAX(upkeep->compacted, 1)));
	json_auto_t *response = etcd_call(upkeep->etcd, "kv/range", range, CALL_TIMEOUT_MS, NULL);

	return response != NULL;
}

/* Returns 0 if etcd is to be left alone. */
static int64_t choose_revision(struct upkeep *upkeep, int64_t now)
{
	int64_t used = upkeep->figures->used;
	int64_t quota = upkeep->figures->quota;
	const struct moment *oldest = moment_at(upkeep, 0);

	/* Without growth there is little to gain, however much is in use. */
	if (used - upkeep->least_used < MIN(quota / GROWTH_PARTS, (quota - upkeep->least_used) / 4))
		return 0;
	if (used > quota / 2)
		return (oldest->revision + moment_at(upkeep, upkeep->moments->len - 1)->revision) /
		       2;
	return now - oldest->time >= UPKEEP_HISTORY_SECONDS && is_left_to_us(upkeep)
	               ? oldest->revision
	               : 0;
}

static bool compact(struct upkeep *upkeep, int64_t revision, GError **error)
{
	g_autofree char *text = g_strdup_printf("%" G_GINT64_FORMAT, revision);
	json_t *request =
		json_pack("{so sb}", "revision", etcd_integer(revision), "physical", true);
	json_auto_t *compacted =
		etcd_call(upkeep->etcd, "kv/compaction", request, COMPACTION_TIMEOUT_MS, error);

	if (compacted == NULL)
		return false;

	request = json_pack("{s[o]}", "success", etcd_put(upkeep->key, etcd_text(text), 0));

	json_auto_t *noted = etcd_ask(upkeep->etcd, "kv/txn", request, CALL_TIMEOUT_MS, error);

	return noted != NULL;
}

static void note_refusal(struct upkeep *upkeep, const GError *failure)
{
	if (g_strcmp0(failure->message, upkeep->refusal) != 0)
		g_warning("cannot compact etcd, whose quota will fill: %s%s", failure->message,
		          g_error_matches(failure, ETCD_REFUSAL, ETCD_DENIED)
		                  ? "; only root may, so give etcd --auto-compaction-retention 5m"
		                  : "");
	g_free(upkeep->refusal);
	upkeep->refusal = g_strdup(failure->message);
	upkeep->figures->compaction_failures++;
}

void upkeep_step(struct upkeep *upkeep, int64_t now, bool leads)
{
	g_autoptr(GError) failure = NULL;

	if (!look(upkeep, now) || !leads || !upkeep->options.compacts || now < upkeep->retry_at)
		return;

	int64_t revision = choose_revision(upkeep, now);

	if (revision <= upkeep->compacted)
		return;
	if (compact(upkeep, revision, &failure)) {
		upkeep->figures->compactions++;
		g_free(g_steal_pointer(&upkeep->refusal));
	} else if (!g_error_matches(failure, ETCD_REFUSAL, ETCD_OUT_OF_RANGE) &&
	           !upkeep->stopping) {
		note_refusal(upkeep, failure);
		upkeep->retry_at = now + RETRY_SECONDS;
	} else {
		/* Another has compacted further. */
		while (upkeep->moments->len > 0 && moment_at(upkeep, 0)->revision <= revision)
			g_array_remove_index(upkeep->moments, 0);
	}
}

static void *run(void *context)
{
	struct upkeep *upkeep = context;

	while (!upkeep->stopping) {
		int64_t now = g_get_monotonic_time();

		upkeep_step(upkeep, now / G_TIME_SPAN_SECOND, election_is_won(upkeep->election));
		g_mutex_lock(&upkeep->lock);
		if (!upkeep->stopping)
			g_cond_wait_until(&upkeep->wake, &upkeep->lock, now + G_TIME_SPAN_SECOND);
		g_mutex_unlock(&upkeep->lock);
	}
	return NULL;
}

struct upkeep *upkeep_create(const struct cluster_options *options)
{
	struct upkeep *upkeep = g_new0(struct upkeep, 1);

	upkeep->options = *options;
	upkeep->options.etcd.gives_up = &upkeep->stopping;
	upkeep->key = cluster_key(options, "compacted");
	upkeep->etcd = etcd_open(&upkeep->options.etcd);
	upkeep->figures = &etcd_shared_of(upkeep->etcd)->figures;
	upkeep->moments = g_array_new(FALSE, FALSE, sizeof(struct moment));
	g_mutex_init(&upkeep->lock);
	g_cond_init(&upkeep->wake);
	return upkeep;
}

void upkeep_start(struct upkeep *upkeep, struct election *election)
{
	upkeep->election = election;
	upkeep->thread = g_thread_new("upkeep", run, upkeep);
}

void upkeep_destroy(struct upkeep *upkeep)
{
	g_mutex_lock(&upkeep->lock);
	upkeep->stopping = true;
	g_cond_signal(&upkeep->wake);
	g_mutex_unlock(&upkeep->lock);
	if (upkeep->thread != NULL)
		g_thread_join(upkeep->thread);
	g_cond_clear(&upkeep->wake);
	g_mutex_clear(&upkeep->lock);
	g_array_unref(upkeep->moments);
	etcd_close(upkeep->etcd);
	g_free(upkeep->refusal);
	g_free(upkeep->key);
	g_free(upkeep);
}
