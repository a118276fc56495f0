/* The thread that polls the leader's key, campaigns for it, and renews its lease. */
#include "sched/cluster/membership/election.h"

#include "sched/cluster/link/messages.h"
#include "sched/cluster/membership/history.h"
#include "sched/cluster/membership/secret.h"
#include "sched/cluster/membership/survey.h"
#include "sched/spec/problem.h"
#include "shm/base/invariant.h"

#define POLL_MS 200

/* A leader that hands over closes its links, and gives up its lease a moment later. */
#define HURRY_MS 250
#define HURRIED_POLL_MS 10

/* Every warm node has polled several times in this long. */
#define COLD_WAIT_MS 1000

struct election {
	const struct cluster_options *options;
	char *key;
	char *candidacy; /* the key's value, should this node win */
	GThread *thread;

	/* The election thread owns these. */
	struct etcd *etcd;
	struct history history; /* as of the last poll */
	GBytes *secret;         /* likewise, or NULL */
	int64_t lease;          /* its id in etcd, or 0 */
	int64_t abstains_until; /* after resigning, it does not campaign before this */
	int64_t vacant_since;   /* the first of the polls that have found no leader, or 0 */

	GMutex lock; /* guards the rest */
	GCond wake;
	struct leadership outcome;
	int64_t sure_until; /* the lease holds at least until then, by g_get_monotonic_time() */
	int64_t hurries_until;
	bool stands;
	bool is_warm;
	uint64_t first_serial_told; /* by election_outcome() */
	bool resigning;
	bool stopping;
};

static json_t *lease_request(struct election *election, const char *path, GError **error)
{
	return etcd_ask(election->etcd, path,
	                json_pack("{so}", "ID", etcd_integer(election->lease)),
	                cluster_call_timeout(election->options), error);
}

/* The lease's time runs from before it was asked for. etcd gives a lapsed lease a TTL of 0. */
static void note_lease(struct election *election, const json_t *lease, int64_t asked)
{
	int64_t seconds = etcd_read_integer(lease, "TTL");

	election->lease = seconds > 0 ? etcd_read_integer(lease, "ID") : 0;
	g_mutex_lock(&election->lock);
	/* etcd may have been restored meanwhile, so only a poll gives a lost lead back. */
	if (election->outcome.is_ours && g_get_monotonic_time() >= election->sure_until)
		election->outcome.term = election->outcome.is_ours = false;
	election->sure_until = asked + seconds * G_TIME_SPAN_SECOND;
	g_mutex_unlock(&election->lock);
}

static bool renew_lease(struct election *election, GError **error)
{
	int64_t asked = g_get_monotonic_time();
	json_auto_t *response = lease_request(election, "lease/keepalive", error);

	if (response != NULL)
		note_lease(election, json_object_get(response, "result"), asked);
	return response != NULL;
}

static bool take_lease(struct election *election, GError **error)
{
	const struct cluster_options *options = election->options;
	int64_t asked = g_get_monotonic_time();
	json_t *request =
		json_pack("{so}", "TTL", etcd_integer((options->election_ttl + 999) / 1000));
	json_auto_t *response = etcd_ask(election->etcd, "lease/grant", request,
	                                 cluster_call_timeout(options), error);

	if (response != NULL)
		note_lease(election, response, asked);
	return response != NULL;
}

static void give_up_lease(struct election *election)
{
	if (election->lease != 0)
		json_decref(lease_request(election, "lease/revoke", NULL));
	note_lease(election, NULL, 0);
}

static void note_leader(struct election *election, const json_t *found)
{
	json_auto_t *leader = etcd_read_json(found);
	struct leadership outcome = {
		.term = etcd_read_integer(found, "create_revision"),
		.is_ours = election->lease != 0 &&
	                   etcd_read_integer(found, "lease") == election->lease,
		.port = (uint16_t)json_integer_value(json_object_get(leader, "port")),
		.version = announced_version(leader),
		.first_serial = election->history.first_serial,
	};

	outcome.has_link_key =
		election->secret != NULL && secret_link_key(election->secret, outcome.link_key);
	g_strlcpy(outcome.node, json_string_value(json_object_get(leader, "node")) ?: "",
	          sizeof(outcome.node));
	g_strlcpy(outcome.host, json_string_value(json_object_get(leader, "host")) ?: "",
	          sizeof(outcome.host));
	if (!outcome.is_ours)
		election->lease = 0;
	g_mutex_lock(&election->lock);
	election->outcome = outcome;
	g_mutex_unlock(&election->lock);
}

/* If the response is lost, the next poll tells whether this node has won. */
static bool campaign(struct election *election, GError **error)
{
	assert(election->lease == 0);
	if (!take_lease(election, error))
		return false;

	g_autofree char *history = cluster_key(election->options, "history");
	json_t *request =
		etcd_put_if_absent(election->key, etcd_text(election->candidacy), election->lease);

	/* A term must not begin unaware of a restore that was marked since the poll. */
	json_array_append_new(json_object_get(request, "compare"),
	                      etcd_if_changed_at(history, election->history.key_revision));

	json_auto_t *response = etcd_ask(election->etcd, "kv/txn", request,
	                                 cluster_call_timeout(election->options), error);

	if (response != NULL)
		note_leader(election, etcd_winning_value(response));
	return response != NULL;
}

static bool may_campaign(struct election *election)
{
	int64_t now = g_get_monotonic_time();

	g_mutex_lock(&election->lock);

	bool stands = election->stands;
	int64_t wait = election->is_warm ? 0 : COLD_WAIT_MS * G_TIME_SPAN_MILLISECOND;

	g_mutex_unlock(&election->lock);
	if (election->vacant_since == 0)
		election->vacant_since = now;
	return stands && now >= MAX(election->abstains_until, election->vacant_since + wait);
}

static json_t *read_leader(struct election *election, GError **error)
{
	g_autofree char *secret = cluster_key(election->options, "secret");
	json_t *reads = json_pack("[oo]", etcd_get(election->key), etcd_get(secret));

	history_ask(reads, election->options);
	return etcd_ask(election->etcd, "kv/txn", json_pack("{so}", "success", reads),
	                cluster_call_timeout(election->options), error);
}

/* Without this, a cluster whose keys were erased would begin again with no state. */
static bool check_keys_remain(const json_t *secret, GError **error)
{
	return secret != NULL ||
	       refuse(error, PROBLEM_FAILED,
	              "its keys have vanished from etcd; stop every node, and restore a backup");
}

/* Returns false if what it found was out of date, or it has failed. */
static bool poll_once(struct election *election, GError **error)
{
	if (election->lease != 0 && !renew_lease(election, error))
		return false;

	json_auto_t *response = read_leader(election, error);

	if (response == NULL)
		return false;

	const json_t *leader = etcd_got(response, 0);
	const json_t *secret = etcd_got(response, 1);
	struct history found = history_read(response, 2);
	bool campaigns = leader == NULL && may_campaign(election);
	/* A snapshot gives a lost lease back, to a node that may have seen nothing after it. */
	bool regains = election->lease != 0 &&
	               etcd_read_integer(leader, "lease") == election->lease &&
	               !election_is_won(election);
	bool is_current = (leader != NULL || check_keys_remain(secret, error)) &&
	                  history_follow(&election->history, &found, campaigns || regains,
	                                 election->etcd, election->options, error);

	g_bytes_unref(election->secret);
	election->secret = etcd_read_bytes(secret, "value");
	if (leader != NULL)
		election->vacant_since = 0;
	/* The key would otherwise name this node for a TTL, in which nobody led. */
	if (regains && !is_current)
		give_up_lease(election);
	note_leader(election, is_current ? leader : NULL);
	return is_current && (!campaigns || campaign(election, error));
}

static void poll_leader(struct election *election, GError **error)
{
	if (!poll_once(election, error) && *error == NULL)
		poll_once(election, error);
	/* A restore may have given etcd a new id. */
	if (*error != NULL && etcd_has_met_stranger(election->etcd))
		survey_choose_etcd(election->etcd, election->options, NULL);
}

/* Sleeps until the next poll, and acts on a stop or a resignation. Returns false after a stop. */
static bool pause_after(struct election *election, const GError *error)
{
	g_mutex_lock(&election->lock);
	if (error != NULL)
		g_strlcpy(election->outcome.trouble, error->message,
		          sizeof(election->outcome.trouble));

	int64_t now = g_get_monotonic_time();
	int64_t pause = now < election->hurries_until ? HURRIED_POLL_MS : POLL_MS;

	if (!election->stopping && !election->resigning)
		g_cond_wait_until(&election->wake, &election->lock,
		                  now + pause * G_TIME_SPAN_MILLISECOND);

	bool goes_on = !election->stopping;
	bool resigns = election->resigning;

	g_mutex_unlock(&election->lock);
	if (resigns || !goes_on)
		give_up_lease(election);
	if (resigns) {
		election->abstains_until =
			g_get_monotonic_time() +
			election->options->election_ttl * G_TIME_SPAN_MILLISECOND;
		g_mutex_lock(&election->lock);
		election->resigning = false;
		g_mutex_unlock(&election->lock);
	}
	return goes_on;
}

static void *run(void *context)
{
	struct election *election = context;

	election->etcd = etcd_open(&election->options->etcd);
	for (bool goes_on = true; goes_on;) {
		g_autoptr(GError) error = NULL;

		poll_leader(election, &error);
		goes_on = pause_after(election, error);
	}
	etcd_close(election->etcd);
	return NULL;
}

struct election *election_start(const struct cluster_options *options, const char *host,
                                uint16_t port)
{
	struct election *election = g_new0(struct election, 1);
	json_auto_t *candidacy = json_pack("{ss ss si si}", "node", options->node, "host", host,
	                                   "port", port, "version", LINK_VERSION);

	election->options = options;
	election->key = cluster_key(options, "leader");
	election->candidacy = json_dumps(candidacy, 0);
	g_mutex_init(&election->lock);
	g_cond_init(&election->wake);
	election->thread = g_thread_new("election", run, election);
	return election;
}

static void set_and_wake(struct election *election, bool *flag)
{
	g_mutex_lock(&election->lock);
	*flag = true;
	g_cond_signal(&election->wake);
	g_mutex_unlock(&election->lock);
}

void election_stop(struct election *election)
{
	set_and_wake(election, &election->stopping);
	g_thread_join(election->thread);
	g_cond_clear(&election->wake);
	g_mutex_clear(&election->lock);
	g_bytes_unref(election->secret);
	g_free(election->candidacy);
	g_free(election->key);
	g_free(election);
}

void election_resign(struct election *election)
{
	set_and_wake(election, &election->resigning);
}

void election_hurry(struct election *election)
{
	g_mutex_lock(&election->lock);
	election->hurries_until = g_get_monotonic_time() + HURRY_MS * G_TIME_SPAN_MILLISECOND;
	g_cond_signal(&election->wake);
	g_mutex_unlock(&election->lock);
}

void election_stand(struct election *election, bool is_warm)
{
	g_mutex_lock(&election->lock);
	if (is_warm && !election->is_warm)
		g_cond_signal(&election->wake);
	election->stands = true;
	election->is_warm = is_warm;
	g_mutex_unlock(&election->lock);
}

struct leadership election_outcome(struct election *election)
{
	g_mutex_lock(&election->lock);

	struct leadership outcome = election->outcome;

	/* A term after a restore may have the number of the one before, so there is a gap between.
	 */
	if (outcome.first_serial != election->first_serial_told ||
	    (outcome.is_ours &&
	     (election->resigning || g_get_monotonic_time() >= election->sure_until)))
		outcome.term = outcome.is_ours = false;
	election->first_serial_told = outcome.first_serial;
	g_mutex_unlock(&election->lock);
	return outcome;
}

bool election_is_won(struct election *election)
{
	g_mutex_lock(&election->lock);

	bool is_ours = election->outcome.is_ours;

	g_mutex_unlock(&election->lock);
	return is_ours;
}
