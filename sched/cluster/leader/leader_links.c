/*
 * In each turn of the control loop, peers.c reads the links, the intake's operations give the turn
 * their events, and after the commit send_frames() sends the publication and the answers.
 */
#include "sched/cluster/leader/leader_links.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "sched/cluster/leader/node_list.h"
#include "sched/cluster/leader/peers.h"
#include "sched/core/core.h"
#include "shm/base/invariant.h"

static_assert(CLUSTER_NODES_MAX <= INTAKE_SOURCES_MAX, "each node is a source of the intake");

/* Nodes take a leader that sends no status for ten of these to have stopped deciding. */
#define STATUS_MS 100

/* A node that catches up gets more of the device table whenever less than this is queued for it. */
#define CATCH_UP_BYTES (1 << 20)

/* In one turn, for all nodes together. A lease takes up to three steps. */
#define CATCH_UP_STEPS 49152

/* For this long after a term's first node has joined, each gets only so much of the table. That is
 * all of a small one. With a large one, the first seats would queue behind the copies. */
#define HEAD_START_MS 150
#define HEAD_START_STEPS 4096

static bool is_catching_up(const struct peer *peer)
{
	return peer != NULL && !table_cursor_done(&peer->subscriber.copied);
}

static unsigned count_catching_up(const struct leader_links *links)
{
	unsigned count = 0;

	for (unsigned i = 0; i < CLUSTER_NODES_MAX; i++)
		count += is_catching_up(links->nodes[i]);
	return count;
}

/* In version 1 no node offers a seat before it has the whole table. */
static bool in_head_start(const struct leader_links *links)
{
	return links->upgrade->version > 1 &&
	       g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND < links->head_start_ends;
}

static bool collect(struct intake *intake, struct core *core)
{
	struct leader_links *links = (struct leader_links *)intake;
	bool has_backlog = false;

	assert(on_thread(links->owner) && core == links->core);
	for (unsigned i = 0; i < CLUSTER_NODES_MAX; i++) {
		struct peer *peer = links->nodes[i];

		if (peer == NULL)
			continue;
		g_array_remove_range(peer->events, 0, peer->events_taken);
		peer->events_taken = 0;
		intake->waiting[i] = peer->events->len;
	}
	for (const GList *node = links->peers.head; node != NULL; node = node->next)
		has_backlog |= link_backlog(((struct peer *)node->data)->link) > 0;
	nomination_finish(&links->nomination, core);
	return has_backlog || (count_catching_up(links) > 0 && !in_head_start(links));
}

static void take_events(struct intake *intake, unsigned node, struct event *events, size_t count)
{
	struct peer *peer = ((struct leader_links *)intake)->nodes[node];

	memcpy(events, &g_array_index(peer->events, struct event, peer->events_taken),
	       count * sizeof(*events));
	peer->events_taken += count;
}

static void keep_answer(struct intake *intake, unsigned node, struct answer *answer)
{
	struct peer *peer = ((struct leader_links *)intake)->nodes[node];

	code_answer(NEW_MESSAGE(peer->answers, MESSAGE_ANSWER), answer);
}

static void seal_answers(struct intake *intake)
{
	for (GList *node = ((struct leader_links *)intake)->peers.head; node != NULL;
	     node = node->next) {
		struct peer *peer = node->data;

		peer->answers_sealed = peer->answers->len;
	}
}

static void introduce(struct leader_links *links, struct peer *peer)
{
	peers_write_hello(links, peer->frame);
	plan_broadcast_add(&links->broadcast, &peer->subscriber, peer->frame);
	budget_split_add_node(links->split, peer->index);
	peer->is_introduced = true;
	if (links->head_start_ends == 0)
		links->head_start_ends =
			g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND + HEAD_START_MS;
	if (in_head_start(links))
		plan_broadcast_copy(&links->broadcast, &peer->subscriber, HEAD_START_STEPS);
}

/* The answers come last, so that a worker finds in the device table the lease that one tells of. */
static void finish_frame(const struct leader_links *links, struct peer *peer)
{
	/* Not the service clock, which stands still until a node serves. */
	int64_t now = g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;

	if (peer->frame->len > 0 || now - peer->status_sent >= STATUS_MS) {
		plan_broadcast_status(&links->broadcast, links->core, peer->frame);
		peer->status_sent = now;
	}
	g_byte_array_append(peer->frame, peer->answers->data, peer->answers_sealed);
	peer_send(peer, peer->frame);
	g_byte_array_set_size(peer->frame, 0);
	g_byte_array_remove_range(peer->answers, 0, peer->answers_sealed);
}

/* The core binds and preempts for as long as any node could make the offer. */
static void follow_drains(struct leader_links *links)
{
	unsigned drained = 0;

	for (unsigned i = 0; i < CLUSTER_NODES_MAX; i++) {
		const struct peer *peer = links->nodes[i];

		if (peer == NULL)
			continue;
		budget_split_set_drained(links->split, i, peer->status.is_drained);
		drained += peer->status.is_drained;
	}
	links->shm->drained_nodes = drained;
	shm_set_drained(links->shm, drained > 0 && drained == peers_count_nodes(links));
}

static void send_frames(struct intake *intake)
{
	struct leader_links *links = (struct leader_links *)intake;
	GByteArray *frames[CLUSTER_NODES_MAX] = {NULL};
	size_t steps = CATCH_UP_STEPS / (count_catching_up(links) ?: 1);

	assert(on_thread(links->owner));
	if (plan_broadcast_update(&links->broadcast, links->core))
		budget_split_follow_plan(links->split);
	for (unsigned i = 0; i < CLUSTER_NODES_MAX; i++) {
		struct peer *peer = links->nodes[i];

		if (peer == NULL)
			continue;
		if (!peer->is_introduced)
			introduce(links, peer);
		if (is_catching_up(peer) && !in_head_start(links) &&
		    link_backlog(peer->link) < CATCH_UP_BYTES)
			plan_broadcast_copy(&links->broadcast, &peer->subscriber, steps);
		frames[i] = peer->frame;
	}
	follow_drains(links);
	budget_split_send(links->split, links->core, frames);
	nomination_start(&links->nomination, links->core, frames);
	for (unsigned i = 0; i < CLUSTER_NODES_MAX; i++)
		if (links->nodes[i] != NULL)
			finish_frame(links, links->nodes[i]);
}

static struct reach measure_reach(const struct intake *intake)
{
	struct reach reach = {0};

	for (const GList *node = ((const struct leader_links *)intake)->peers.head; node != NULL;
	     node = node->next) {
		const struct peer *peer = node->data;

		reach.ports_up += peer->status.is_serving || peer->status.offers_early;
		reach.ports_down += peer_is_cut_off(peer);
		reach.checkins += peer->status.checkins;
	}
	return reach;
}

struct leader_links *leader_links_create(const struct cluster_options *options,
                                         const struct membership *membership, struct shm *shm,
                                         int listener, GError **error)
{
	static const struct intake_operations operations = {
		collect, take_events, keep_answer, seal_answers, send_frames, measure_reach};
	int poller = epoll_create1(EPOLL_CLOEXEC);

	if (poller < 0) {
		refuse(error, PROBLEM_FAILED, "cannot make a descriptor: %s", g_strerror(errno));
		return NULL;
	}

	struct leader_links *links = g_new(struct leader_links, 1);

	*links = (struct leader_links){
		.intake = {.operations = &operations, .sources = CLUSTER_NODES_MAX},
		.owner = pthread_self(),
		.options = options,
		.membership = membership,
		.shm = shm,
		.listener = listener,
		.poller = poller,
		.split = budget_split_create(shm),
		.node_list = node_list_create(),
	};
	nomination_init(&links->nomination);
	plan_broadcast_init(&links->broadcast, shm);
	epoll_ctl(poller, EPOLL_CTL_ADD, listener, &(struct epoll_event){.events = EPOLLIN});
	return links;
}

void leader_links_destroy(struct leader_links *links)
{
	assert(links->is_closed || g_queue_is_empty(&links->peers));
	peers_drop_all(links);
	nomination_free(&links->nomination);
	plan_broadcast_free(&links->broadcast);
	budget_split_destroy(links->split);
	g_tree_unref(links->node_list);
	close(links->poller);
	g_free(links);
}

struct intake *leader_links_intake(struct leader_links *links)
{
	return &links->intake;
}

struct command_source leader_links_commands(struct leader_links *links, struct core *core,
                                            struct upgrade *upgrade, const json_t *known_nodes)
{
	links->core = core;
	links->upgrade = upgrade;
	links->broadcast.version = upgrade->version;
	node_list_inherit(links->node_list, known_nodes, core_now(core));
	return peers_command_source(links);
}
