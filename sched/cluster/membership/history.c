/* The signs of a restore, and the transaction that marks one. */
#include "sched/cluster/membership/history.h"

/* For an etcd that does not tell its Raft index. */
#define NOT_TOLD INT64_MIN

/* Where the clock is behind the last restore's: days of leases at the greatest rate. */
#define SERIALS_SKIPPED ((uint64_t)1 << 36)

void history_ask(json_t *operations, const struct cluster_options *options)
{
	g_autofree char *key = cluster_key(options, "history");
	g_autofree char *head = cluster_key(options, "head");

	json_array_append_new(operations, etcd_get(key));
	json_array_append_new(operations, etcd_get(head));
}

uint64_t history_home(const json_t *key)
{
	json_auto_t *value = etcd_read_json(key);

	return g_ascii_strtoull(json_string_value(json_object_get(value, "etcd")) ?: "0", NULL, 16);
}

struct history history_read(const json_t *response, size_t index)
{
	const json_t *key = etcd_got(response, index);
	const json_t *head = etcd_got(response, index + 1);
	json_auto_t *value = etcd_read_json(key);
	const json_t *spare = json_object_get(value, "spare_entries");

	return (struct history){
		.cluster_id = etcd_cluster_id(response),
		.revision = etcd_revision(response),
		.head_revision = etcd_read_integer(head, "mod_revision"),
		.head_version = etcd_read_integer(head, "version"),
		.key_revision = etcd_read_integer(key, "mod_revision"),
		.first_serial = MAX(json_integer_value(json_object_get(value, "first_serial")), 0),
		.home = history_home(key),
		.spare_entries = json_is_integer(spare) ? json_integer_value(spare) : NOT_TOLD,
	};
}

/* Returns why `found` cannot have come after `known`, or NULL. */
static const char *find_sign(const struct history *known, const struct history *found,
                             bool has_lost_commits)
{
	if (found->home != 0 && found->home != found->cluster_id)
		return "it has a new cluster id";
	if (found->first_serial > known->first_serial)
		return NULL;
	if (known->cluster_id != 0 && known->cluster_id != found->cluster_id)
		return "it has a new cluster id";
	if (found->revision < known->revision)
		return "its revision has gone back";
	if (has_lost_commits || found->first_serial < known->first_serial ||
	    found->head_revision < known->head_revision ||
	    found->head_version < known->head_version)
		return "it lacks commits that it had";
	return NULL;
}

/* At one member. The revision is read first, so their difference is never too small. */
struct position {
	int64_t revision;
	int64_t index; /* Raft's; 0 if etcd does not tell */
};

/* Some releases give only root the status, but anyone the metrics. */
static bool ask_position(struct position *position, struct etcd *etcd,
                         const struct cluster_options *options, GError **error)
{
	int64_t timeout = cluster_call_timeout(options);
	GError *failure = NULL;
	json_auto_t *status =
		etcd_call(etcd, "maintenance/status", json_object(), timeout, &failure);

	*position =
		(struct position){etcd_revision(status), etcd_read_integer(status, "raftIndex")};
	if (status != NULL)
		return true;
	if (!g_error_matches(failure, ETCD_REFUSAL, ETCD_DENIED)) {
		g_propagate_error(error, failure);
		return false;
	}
	g_error_free(failure);

	json_auto_t *read = cluster_ask_key(etcd, options, "history", error);
	g_autofree char *page = read != NULL ? etcd_fetch_page(etcd, "/metrics", timeout) : NULL;

	position->revision = etcd_revision(read);
	position->index = etcd_read_metric(page, "etcd_server_proposals_committed_total");
	return read != NULL;
}

/* A member that is behind the key may have fewer spare entries than that says. */
static bool has_new_raft_log(const struct history *found, struct position position)
{
	return position.index != 0 && position.revision >= found->key_revision &&
	       position.index - position.revision < found->spare_entries;
}

/* Changes nothing if another node has written the key since it was found. */
static bool write_key(const struct history *found, uint64_t first_serial, bool deposes,
                      struct etcd *etcd, const struct cluster_options *options, GError **error)
{
	g_autofree char *key = cluster_key(options, "history");
	g_autofree char *leader = cluster_key(options, "leader");
	g_autofree char *after_leader = g_strconcat(leader, "\1", NULL);
	int64_t timeout = cluster_call_timeout(options);
	struct position position;

	if (!ask_position(&position, etcd, options, error))
		return false;

	/* The revision is read after the index, so the difference is never too great. */
	json_auto_t *later = cluster_ask_key(etcd, options, "history", error);

	if (later == NULL)
		return false;

	json_int_t spare = position.index - etcd_revision(later);
	json_auto_t *value =
		json_pack("{sI so so*}", "first_serial", (json_int_t)first_serial, "etcd",
	                  json_sprintf("%" G_GINT64_MODIFIER "x", found->cluster_id),
	                  "spare_entries", position.index != 0 ? json_integer(spare) : NULL);
	g_autofree char *text = json_dumps(value, 0);
	json_t *request =
		json_pack("{s[o] s[oo*]}", "compare", etcd_if_changed_at(key, found->key_revision),
	                  "success", etcd_put(key, etcd_text(text), 0),
	                  deposes ? etcd_delete(leader, after_leader) : NULL);
	json_auto_t *response = etcd_ask(etcd, "kv/txn", request, timeout, error);

	return etcd_succeeded(response);
}

/* Fewer than a million leases are made in a second, so the time in microseconds is past every lost
 * serial, even if the same snapshot is restored twice. */
static bool mark(const struct history *known, const struct history *found, struct etcd *etcd,
                 const struct cluster_options *options, GError **error)
{
	uint64_t now = g_get_real_time();
	uint64_t last = MAX(known->first_serial, found->first_serial);

	return write_key(found, now > last ? now : last + SERIALS_SKIPPED, true, etcd, options,
	                 error);
}

bool history_mark(const struct cluster_options *options, GError **error)
{
	struct etcd *etcd = etcd_open(&options->etcd);
	GError *failure = NULL;

	for (bool is_done = false; !is_done;) {
		json_t *reads = json_array();

		history_ask(reads, options);

		json_auto_t *response =
			etcd_ask(etcd, "kv/txn", json_pack("{so}", "success", reads),
		                 options->election_ttl, &failure);
		struct history found = history_read(response, 0);

		is_done = response == NULL || mark(&found, &found, etcd, options, &failure) ||
		          failure != NULL;
	}
	etcd_close(etcd);
	if (failure == NULL)
		return true;
	g_propagate_error(error, failure);
	return false;
}

bool history_follow(struct history *known, const struct history *found, bool is_thorough,
                    struct etcd *etcd, const struct cluster_options *options, GError **error)
{
	struct etcd_shared *shared = etcd_shared_of(etcd);
	const char *sign = find_sign(known, found, shared->has_lost_commits);
	struct position position;

	if (sign == NULL && is_thorough) {
		if (found->key_revision == 0) {
			write_key(found, 0, false, etcd, options, error);
			return false;
		}
		if (!ask_position(&position, etcd, options, error))
			return false;
		if (has_new_raft_log(found, position))
			sign = "its Raft log has begun anew";
	}
	if (sign != NULL) {
		if (mark(known, found, etcd, options, error))
			g_warning("etcd has been restored from a snapshot: %s", sign);
		return false;
	}
	if (found->first_serial > known->first_serial && known->revision != 0) {
		g_warning("going on from etcd's snapshot; what was decided after it is lost");
		shared->has_lost_commits = false;
	}
	*known = *found;
	return true;
}
