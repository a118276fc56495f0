/* The main thread's loop at a node: it follows the election, begins and ends terms, and runs the
 * uplink. */
#include "sched/cluster/node.h"

#include <netdb.h>
#include <poll.h>
#include <unistd.h>

#include "sched/cluster/follower/uplink.h"
#include "sched/cluster/leader/term.h"
#include "sched/cluster/membership/secret.h"
#include "sched/cluster/membership/upkeep.h"
#include "shm/base/invariant.h"

/* Workers make no system call to wake this thread, so it polls, less often as nothing comes. */
#define NAP_LEAST_US 100
#define NAP_MOST_US 2000

#define HOLDER_COUNT_PAUSE (100 * G_TIME_SPAN_MILLISECOND)

/* A standby that had the whole log this lately has little of it left to read. */
#define WARM_LAG_MS 2000

struct node {
	pthread_t owner;
	const struct cluster_options *options;
	struct membership membership;
	struct reloader reloader;
	struct shm *shm;
	struct uplink uplink;
	struct api *api;
	struct control_status status;

	/* While the node is drained, it counts its holders over and over. */
	struct holder_count holder_count;
	int64_t next_holder_count;
	int64_t holders;      /* as of the last complete count, or -1 */
	int64_t clock_offset; /* from monotonic time, which runs on while the node is cut off */
	bool is_taking_over;
	int64_t took_over; /* by the cluster's clock, or 0 */

	int listener;
	char host[NI_MAXHOST]; /* at which the others reach it */
	uint16_t port;
	struct standby *standby; /* it starts and stops with the election */
	struct election *election;
	struct upkeep *upkeep; /* from node_listen() on */
	struct leadership leader;
	bool runs;         /* from the first node_run() on; until then it could not lead */
	char *failure;     /* why its latest term could not start, until it serves again */
	bool was_linked;   /* in the last turn */
	struct term *term; /* while this node leads, and until that term's thread has ended */

	/* A reload sets these, on the control thread while there is a term. */
	GMutex settings_lock; /* guards `settings` */
	struct settings settings;
	_Atomic uint64_t settings_digest;
	_Atomic bool owes_reload; /* a term may end before it gets to one */
	_Atomic int64_t reload_asked;
};

void node_configure(struct node *node, const struct settings *settings)
{
	g_mutex_lock(&node->settings_lock);
	settings_clear(&node->settings);
	node->settings = settings_copy(settings);
	node->settings_digest = settings_digest(settings);
	g_mutex_unlock(&node->settings_lock);
}

void node_note_reload(struct node *node, int64_t asked)
{
	if (asked >= node->reload_asked)
		node->owes_reload = false;
}

static void begin_term(struct node *node)
{
	struct term_setup setup = {
		.options = node->options,
		.membership = &node->membership,
		.number = node->leader.term,
		.listener = node->listener,
		.standby = node->standby,
		.workers = node->shm,
		.reloader = node->reloader,
		.known_nodes = node->uplink.known_nodes,
		.first_serial = node->leader.first_serial,
	};

	assert(node->term == NULL && node->leader.is_ours);
	g_mutex_lock(&node->settings_lock);
	node->term = term_begin(&setup, &node->settings);
	g_mutex_unlock(&node->settings_lock);
	if (node->owes_reload)
		term_request_reload(node->term);
}

static void follow_secret(struct node *node)
{
	const uint8_t *key = node->leader.link_key;
	char name[SECRET_NAME_SIZE];

	if (!node->leader.has_link_key ||
	    memcmp(key, node->membership.link_key, LINK_KEY_SIZE) == 0)
		return;
	memcpy(node->membership.link_key, key, LINK_KEY_SIZE);
	g_message("the cluster's secret is now %s", secret_name(&node->membership, name));
	if (node->term != NULL)
		term_change_key(node->term, key);
}

/* A term that is over may be in a call to etcd, so it is never waited for here. */
static void follow_election(struct node *node)
{
	g_autoptr(GError) error = NULL;

	if (node->term != NULL && term_has_ended(node->term) &&
	    !term_join(g_steal_pointer(&node->term), &error)) {
		g_warning("cannot lead: %s", error->message);
		election_resign(node->election);
		g_free(node->failure);
		node->failure = g_strconcat("this node cannot lead: ", error->message, NULL);
	}
	if (node->term == NULL && node->owes_reload &&
	    api_reload(node->api, node->reload_asked, RELOAD_SIGNAL))
		node->owes_reload = false;
	/* A hung thread cannot be stopped, and while this process lives it would keep the lead. */
	if (node->term != NULL && term_has_hung(node->term)) {
		g_warning("the control thread has hung; exiting, so that another node leads");
		_exit(EXIT_FAILURE);
	}

	int64_t lag = standby_lag(node->standby);

	if (node->runs)
		election_stand(node->election, lag != STANDBY_COLD && lag < WARM_LAG_MS);
	node->leader = election_outcome(node->election);
	follow_secret(node);
	if (node->term == NULL && node->leader.is_ours)
		begin_term(node);
	if (node->term != NULL &&
	    (!node->leader.is_ours || node->leader.term != term_number(node->term)))
		term_end(node->term, false);
}

static char *explain_trouble(const struct node *node)
{
	const struct leadership *leader = &node->leader;
	const struct uplink *uplink = &node->uplink;
	const char *cause = leader->trouble[0] != '\0' ? leader->trouble : node->failure;

	if (leader->term == 0)
		return g_strdup_printf("the cluster has no leader%s%s", cause != NULL ? ": " : "",
		                       cause ?: "");
	if (uplink->fault != NULL)
		return g_strdup_printf("there is no link to the leader, %s at %s port %u: %s",
		                       leader->node, leader->host, leader->port, uplink->fault);
	if (uplink->is_greeted && uplink->mirror.has_caught_up)
		return g_strdup_printf("the leader, %s, has stopped deciding", leader->node);
	return g_strdup_printf("this node is catching up with the leader, %s%s", leader->node,
	                       uplink->mirror.offers ? ", and offers seats meanwhile" : "");
}

static void note_trouble(struct node *node)
{
	char *trouble = node->uplink.mirror.serves ? NULL : explain_trouble(node);
	const char *former = node->status.trouble;

	if (trouble == NULL)
		g_free(g_steal_pointer(&node->failure));
	if (trouble == NULL && former != NULL)
		g_message("serving, with %s as the leader", node->leader.node);
	else if (g_strcmp0(trouble, former) != 0)
		g_warning("%s%s", trouble,
		          node->api != NULL && !node->uplink.mirror.offers
		                  ? "; devices are told to wait"
		                  : "");
	g_free(node->status.trouble);
	node->status.trouble = trouble;
}

static void follow_drain(struct node *node)
{
	int64_t monotonic = g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;
	int64_t now = shm_now(node->shm);

	if (node->uplink.mirror.offers) {
		node->clock_offset = now - monotonic;
		if (node->is_taking_over)
			node->took_over = now;
		node->is_taking_over &= !node->runs;
	}
	/* The clock stands still without a leader. An election's length changes no count. */
	now = MAX(now, monotonic + node->clock_offset - 2 * node->options->election_ttl);
	if (!shm_is_drained(node->shm)) {
		node->holder_count = (struct holder_count){0};
		node->holders = -1;
	} else if (g_get_monotonic_time() >= node->next_holder_count &&
	           table_copy_count_holders(node->uplink.mirror.table, &node->holder_count,
	                                    node->took_over, now)) {
		node->holders = (int64_t)node->holder_count.holders;
		node->holder_count = (struct holder_count){0};
		node->next_holder_count = g_get_monotonic_time() + HOLDER_COUNT_PAUSE;
	}
}

static int64_t count_holders(void *owner)
{
	return ((const struct node *)owner)->holders;
}

/* Returns whether it was interrupted. */
static bool nap(const struct node *node, int64_t microseconds, int interrupt)
{
	const struct link *link = node->uplink.link;
	struct timespec length = {.tv_nsec = microseconds * 1000};
	struct pollfd watched[] = {
		{.fd = interrupt, .events = POLLIN},
		{.fd = node->api != NULL ? api_wake_descriptor(node->api) : -1, .events = POLLIN},
		{.fd = link != NULL ? link_descriptor(link) : -1, .events = POLLIN},
	};

	ppoll(watched, G_N_ELEMENTS(watched), &length, NULL);
	return watched[0].revents != 0;
}

/* Returns how long to nap, given the last nap's length. */
static int64_t take_turn(struct node *node, int64_t length)
{
	assert(on_thread(node->owner) && node->election != NULL);
	follow_election(node);
	uplink_receive(&node->uplink, &node->leader);
	if (node->was_linked && !node->uplink.is_greeted)
		election_hurry(node->election);
	node->was_linked = node->uplink.is_greeted;
	note_trouble(node);
	follow_drain(node);
	return uplink_send(&node->uplink, node->leader.is_ours, node->settings_digest,
	                   standby_lag(node->standby))
	               ? NAP_LEAST_US
	               : MIN(2 * length, NAP_MOST_US);
}

void node_run(struct node *node, int interrupt)
{
	int64_t length = NAP_LEAST_US;

	node->runs = true;
	do
		length = take_turn(node, length);
	while (!nap(node, length, interrupt));
}

static void watch_election(struct node *node)
{
	if (node->election != NULL)
		return;
	node->standby = standby_start(node->options, &node->membership);
	node->election = election_start(node->options, node->host, node->port);
}

bool node_catch_up(struct node *node, int64_t milliseconds)
{
	int64_t until = g_get_monotonic_time() + milliseconds * G_TIME_SPAN_MILLISECOND;
	int64_t length = NAP_LEAST_US;

	watch_election(node);
	while (!node_serves(node) && g_get_monotonic_time() < until) {
		length = take_turn(node, length);
		nap(node, length, -1);
	}
	return node_serves(node);
}

void node_note_takeover(struct node *node)
{
	node->is_taking_over = true;
}

bool node_serves(const struct node *node)
{
	return node->uplink.mirror.serves;
}

int node_link_socket(const struct node *node)
{
	return node->listener;
}

void node_drop_link(struct node *node)
{
	assert(on_thread(node->owner));
	uplink_disconnect(&node->uplink);
}

void node_request_reload(struct node *node)
{
	assert(on_thread(node->owner));
	node->reload_asked = g_get_monotonic_time();
	node->owes_reload = true;
	if (node->term != NULL)
		term_request_reload(node->term);
}

static json_t *describe_cluster(void *owner)
{
	const struct node *node = owner;
	const struct uplink *uplink = &node->uplink;
	int64_t age = (g_get_monotonic_time() - uplink->leader_heard) / G_TIME_SPAN_MILLISECOND;
	bool is_listed = uplink->node_list != NULL;
	char secret[SECRET_NAME_SIZE];

	assert(on_thread(node->owner));
	return json_pack(
		"{ss ss ss? so so ss? sb so ss? ss so}", "name", node->options->name, "node",
		node->options->node, "leader", node->leader.term != 0 ? node->leader.node : NULL,
		"term", node->leader.term != 0 ? json_integer(node->leader.term) : json_null(),
		"plan_age", uplink->leader_heard != 0 ? json_real((double)age / 1000) : json_null(),
		"trouble", node->status.trouble, "drained", shm_is_drained(node->shm), "version",
		is_listed ? json_integer(uplink->version) : json_null(), "version_reason",
		is_listed ? uplink->version_reason : NULL, "secret",
		secret_name(&node->membership, secret), "nodes",
		is_listed ? json_deep_copy(uplink->node_list) : json_array());
}

static bool check_settings_agree(void *owner, GError **error)
{
	const struct node *node = owner;

	return node->settings_digest == node->uplink.mirror.head.settings_digest ||
	       refuse(error, PROBLEM_CONFLICT,
	              "this node has reloaded, but the file of the leader, %s, has other settings, "
	              "and those hold; make the files agree, and reload again",
	              node->leader.node);
}

struct api *node_listen(struct node *node, const struct api_options *options, GError **error)
{
	struct api_context context = {
		.kind = API_NODE,
		.shm = node->shm,
		.status = &node->status,
		.reloader = node->reloader,
		.node = {describe_cluster, check_settings_agree, count_holders, node},
	};

	node->api = api_start(options, &context, error);
	if (node->api == NULL)
		return NULL;
	uplink_forward_commands(&node->uplink, node->api);
	watch_election(node);
	if (node->status.etcd != NULL) {
		node->upkeep = upkeep_create(node->options);
		upkeep_start(node->upkeep, node->election);
	}
	return node->api;
}

/* A link on every address is announced under the one that faces etcd. */
static bool open_listener(struct node *node, GError **error)
{
	const struct sockaddr_storage *link = &node->options->link;
	char service[NI_MAXSERV] = "0";

	g_strlcpy(node->host, node->membership.address, sizeof(node->host));
	if (link->ss_family != AF_UNSPEC)
		getnameinfo((const struct sockaddr *)link, sizeof(*link), node->host,
		            sizeof(node->host), service, sizeof(service),
		            NI_NUMERICHOST | NI_NUMERICSERV);
	node->port = g_ascii_strtoull(service, NULL, 10);
	if (node->listener < 0)
		node->listener = link_listen(node->host, &node->port, error);
	if (node->listener < 0)
		g_prefix_error(error, "cluster: link: %s port %s: ", node->host, service);
	if (g_str_equal(node->host, "0.0.0.0") || g_str_equal(node->host, "::"))
		g_strlcpy(node->host, node->membership.address, sizeof(node->host));
	return node->listener >= 0;
}

struct node *node_create(const struct cluster_options *options, const struct membership *membership,
                         struct shm *shm, const struct settings *settings, struct reloader reloader,
                         int listener, GError **error)
{
	struct node *node = g_new(struct node, 1);

	*node = (struct node){
		.owner = pthread_self(),
		.options = options,
		.membership = *membership,
		.reloader = reloader,
		.shm = shm,
		.status = {.started = g_get_monotonic_time(),
	                   .trouble = g_strdup("the cluster has no leader")},
		.holders = -1,
		.listener = listener,
	};
	if (options->etcd.shared != NULL)
		node->status.etcd = &options->etcd.shared->figures;
	g_mutex_init(&node->settings_lock);
	node_configure(node, settings);
	if (uplink_init(&node->uplink, options, &node->membership, shm, settings, error) &&
	    open_listener(node, error))
		return node;
	node_destroy(node);
	return NULL;
}

void node_finish(struct node *node)
{
	assert(on_thread(node->owner));
	if (node->term != NULL) {
		term_end(node->term, node->leader.is_ours && node->uplink.mirror.offers);
		term_await_last_commit(node->term);
	}
	g_clear_pointer(&node->upkeep, upkeep_destroy);
	g_clear_pointer(&node->election, election_stop);
	if (node->term != NULL)
		term_join(g_steal_pointer(&node->term), NULL);
	g_clear_pointer(&node->standby, standby_stop);
}

void node_destroy(struct node *node)
{
	node_finish(node);
	uplink_free(&node->uplink);
	g_clear_pointer(&node->api, api_stop);
	if (node->listener >= 0)
		close(node->listener);
	settings_clear(&node->settings);
	g_mutex_clear(&node->settings_lock);
	g_free(node->status.trouble);
	g_free(node->failure);
	g_free(node);
}
