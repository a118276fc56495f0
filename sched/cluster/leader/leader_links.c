/*
 * In each turn of the control loop, take_commands() reads the links, the intake's operations give
 * the turn their events, and after the commit send_frames() sends the publication and the answers.
 */
#include "sched/cluster/leader/leader_links.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "sched/api/forwarder.h"
#include "sched/api/routes/command.h"
#include "sched/cluster/leader/budget_split.h"
#include "sched/cluster/leader/node_list.h"
#include "sched/cluster/leader/nomination.h"
#include "sched/cluster/leader/plan_broadcast.h"
#include "sched/core/core.h"
#include "shm/base/device_hash.h"
#include "shm/base/invariant.h"

/* Past this many connections, the oldest that has not said HELLO is closed. */
#define PEERS_MAX (4 * CLUSTER_NODES_MAX)

static_assert(CLUSTER_NODES_MAX <= INTAKE_SOURCES_MAX, "each node is a source of the intake");

#define NODE_LIST_MS UPGRADE_CHECK_MS

/* Nodes take a leader that sends no status for ten of these to have stopped deciding. */
#define STATUS_MS 100

/* A node that is this quiet may be hearing PINGs that it cannot pass on. */
#define QUIET_MS 1000

/* A node that catches up gets more of the device table whenever less than this is queued for it. */
#define CATCH_UP_BYTES (1 << 20)

/* In one turn, for all nodes together. A lease takes up to three steps. */
#define CATCH_UP_STEPS 49152

/* For this long after a term's first node has joined, each gets only so much of the table. That is
 * all of a small one. With a large one, the first seats would queue behind the copies. */
#define HEAD_START_MS 150
#define HEAD_START_STEPS 4096

/* The other end of a link. It counts as a node from its HELLO on. */
struct peer {
	struct link *link;
	uint64_t number; /* never used again in this term */
	char *name;      /* NULL until its HELLO */
	unsigned index;  /* in `nodes`, once it has a name */
	unsigned version;
	struct node_status status;
	bool has_served;
	struct node_status next_status; /* what comes ahead of a status, in messages of its own */

	GHashTable *commands;         /* those that the API has and the node waits for, by number */
	GArray *events;               /* struct event */
	guint events_taken;           /* so many of those have been put to the core */
	GByteArray *answers;          /* each held back until its commit */
	guint answers_sealed;         /* so many bytes of those belong to the present one */
	GByteArray *frame;            /* the next one for it */
	bool is_introduced;           /* it has been sent HELLO and the plan */
	struct subscriber subscriber; /* from then on; it writes to `frame` */
	int64_t status_sent;
};

struct leader_links {
	struct intake intake; /* first, so that it leads back here */
	pthread_t owner;
	const struct cluster_options *options;
	const struct membership *membership;
	struct shm *shm;
	struct core *core;
	struct upgrade *upgrade;
	int listener;
	int poller; /* an epoll of the listener and every link */
	bool is_closed;

	GQueue peers; /* oldest first */
	struct peer *nodes[CLUSTER_NODES_MAX];
	uint64_t peers_accepted;

	struct plan_broadcast broadcast;
	struct budget_split *split;
	struct nomination nomination;
	GTree *node_list;
	int64_t next_node_list;
	int64_t head_start_ends; /* 0 until a node has joined */
};

/* From devices, and mostly by its port. */
static bool is_cut_off(const struct peer *peer)
{
	return peer->has_served && !peer->status.is_serving;
}

static void list_node(const struct leader_links *links, const struct peer *peer, bool is_linked)
{
	node_list_note(links->node_list, peer->name,
	               (struct listed_node){peer->status, peer->number, link_traffic(peer->link),
	                                    peer->version, is_linked,
	                                    is_linked && is_cut_off(peer)});
}

/* The API keeps a command that is withdrawn, and its response goes nowhere. */
static void withdraw(void *command)
{
	((struct command *)command)->sender = NULL;
}

static void drop_peer(struct leader_links *links, struct peer *peer)
{
	if (peer->name != NULL) {
		assert(links->nodes[peer->index] == peer);
		links->nodes[peer->index] = NULL;
		links->intake.waiting[peer->index] = 0;
		nomination_stop_awaiting(&links->nomination, peer->index);
		budget_split_remove_node(links->split, peer->index);
		list_node(links, peer, false);
	}
	if (peer->is_introduced)
		plan_broadcast_remove(&links->broadcast, &peer->subscriber);
	g_queue_remove(&links->peers, peer);
	link_close(peer->link);
	g_hash_table_unref(peer->commands);
	g_array_unref(peer->events);
	g_byte_array_unref(peer->answers);
	g_byte_array_unref(peer->frame);
	g_free(peer->name);
	g_free(peer);
}

static void accept_peers(struct leader_links *links)
{
	struct link *link;

	for (int count = 0;
	     count < CLUSTER_NODES_MAX &&
	     (link = link_accept(links->listener, links->membership->link_key)) != NULL;
	     count++) {
		struct peer *peer = g_new(struct peer, 1);
		const GList *unnamed = links->peers.head;

		*peer = (struct peer){
			.link = link,
			.number = ++links->peers_accepted,
			.commands = g_hash_table_new_full(NULL, NULL, NULL, withdraw),
			.events = g_array_new(FALSE, FALSE, sizeof(struct event)),
			.answers = g_byte_array_new(),
			.frame = g_byte_array_new(),
		};
		epoll_ctl(links->poller, EPOLL_CTL_ADD, link_descriptor(link),
		          &(struct epoll_event){.events = EPOLLIN});
		g_queue_push_tail(&links->peers, peer);
		if (links->peers.length <= PEERS_MAX)
			continue;
		while (((struct peer *)unnamed->data)->name != NULL)
			unnamed = unnamed->next;
		drop_peer(links, unnamed->data);
	}
}

/* A link that fails here does so again when it is next read, and is dropped then. */
static void send_frame(struct peer *peer, const GByteArray *frame)
{
	link_send(peer->link, frame);
	link_write(peer->link, NULL);
}

static void write_hello(const struct leader_links *links, GByteArray *frame)
{
	code_hello(NEW_MESSAGE(frame, MESSAGE_HELLO),
	           &(struct hello){links->upgrade->version, TEXT_SPAN(links->options->node),
	                           shm_now(links->shm)});
}

/* The node learns the reason from the leader's HELLO, and closes the link itself. */
static void turn_away(struct leader_links *links, struct peer *peer, const char *name)
{
	g_autoptr(GByteArray) frame = g_byte_array_new();
	struct listed_node node = {.status.clock = core_now(links->core),
	                           .link_number = peer->number,
	                           .version = peer->version};

	if (node_list_note_refusal(links->node_list, name, node))
		g_warning("refused node %s: it speaks version %u of the link, and the cluster has "
		          "moved to %u; upgrade its musterd",
		          name, peer->version, links->upgrade->version);
	write_hello(links, frame);
	send_frame(peer, frame);
}

static bool read_hello(struct leader_links *links, struct peer *peer, struct codec *codec,
                       GError **error)
{
	struct hello hello = {0};

	code_hello(codec, &hello);

	g_autofree char *name = g_utf8_make_valid((const char *)hello.node.bytes, hello.node.size);

	if (hello.version > LINK_VERSION)
		return refuse(error, PROBLEM_CONFLICT,
		              "node %s speaks version %u of the link, and this one %u", name,
		              hello.version, LINK_VERSION);
	peer->version = hello.version;
	if (hello.version < links->upgrade->version) {
		turn_away(links, peer, name);
		return true;
	}
	while (peer->index < CLUSTER_NODES_MAX && links->nodes[peer->index] != NULL)
		peer->index++;
	if (peer->index == CLUSTER_NODES_MAX)
		return refuse(error, PROBLEM_LIMIT, "node %s is one more than the limit of %d",
		              name, CLUSTER_NODES_MAX);
	g_message("node %s has joined", name);
	peer->name = g_steal_pointer(&name);
	peer->status.clock = core_now(links->core);
	links->nodes[peer->index] = peer;
	return true;
}

static void read_spot_check(struct leader_links *links, struct codec *codec)
{
	struct sighting check = {0};

	code_spot_check(codec, &check);
	codec->failed |= check.stands_for == 0;
	if (!codec->failed)
		core_sight(links->core, &check);
}

static void read_sighting(struct leader_links *links, const struct peer *peer, struct codec *codec)
{
	struct sighting sighting = {.time = shm_now(links->shm)};

	code_sighting(codec, &sighting);
	sighting.hash = device_hash(links->shm->hash_seed, &sighting.id);
	core_sight(links->core, &sighting);
	budget_split_note_sighting(links->split, peer->index, &sighting.profile);
}

static void read_status(const struct leader_links *links, struct peer *peer, struct codec *codec)
{
	size_t waiting = 0;

	peer->status = peer->next_status;
	peer->next_status = (struct node_status){0};
	code_node_status(codec, &peer->status);
	peer->has_served |= peer->status.is_serving;
	list_node(links, peer, true);
	for (const GList *node = links->peers.head; node != NULL; node = node->next)
		waiting += ((const struct peer *)node->data)->status.waiting;
	core_set_waiting_elsewhere(links->core, waiting);
}

/* Does what a worker would have done, had it heard the device here. */
static void read_heartbeat(const struct shm *shm, struct codec *codec)
{
	struct heartbeat heartbeat = {0};

	code_heartbeat(codec, &heartbeat);

	struct device_lease *live = shown_live_lease(shm_find_device(shm, &heartbeat.device));
	int64_t now = shm_now(shm);
	int64_t heard = MIN(heartbeat.heard, now);

	if (live == NULL || live->token.serial != heartbeat.serial)
		return;
	/* A binding keeps the time of its first offer. */
	if (lease_status(live).state == LEASE_BINDING ? live->heard == 0 : live->heard < heard)
		live->heard = heard;
}

/* Once the API is stopping no response goes out, so that the node turns to the next leader. */
static void give_back(void *owner, struct command *command)
{
	const struct leader_links *links = owner;
	struct peer *peer = command->sender;

	assert(on_thread(links->owner));
	if (peer != NULL && !links->is_closed) {
		g_autofree char *response = forwarded_command_response(command);
		g_autoptr(GByteArray) frame = g_byte_array_new();

		code_api_message(NEW_MESSAGE(frame, MESSAGE_RESPONSE),
		                 &(struct api_message){command->number, TEXT_SPAN(response)});
		send_frame(peer, frame);
	}
	if (peer != NULL)
		g_hash_table_remove(peer->commands, GSIZE_TO_POINTER(command->number));
	command_free(command);
}

static void read_command(struct leader_links *links, struct peer *peer, struct codec *codec,
                         GQueue *commands)
{
	struct api_message message = {0};

	code_api_message(codec, &message);
	if (g_hash_table_contains(peer->commands, GSIZE_TO_POINTER(message.number)))
		return;

	struct command *command =
		forwarded_command_read((const char *)message.document.bytes, message.document.size);

	command->sender = peer;
	command->number = message.number;
	g_hash_table_insert(peer->commands, GSIZE_TO_POINTER(message.number), command);
	if (command_failed(command))
		give_back(links, command);
	else
		g_queue_push_tail(commands, command);
}

/* Only events and commands lead to what must be stored, so only they are queued for later. */
static void read_message(struct leader_links *links, struct peer *peer, enum message_kind kind,
                         struct codec *codec, GQueue *commands)
{
	struct event event = {0};
	struct offer_count count = {0};

	assert(links->nodes[peer->index] == peer);
	switch (kind) {
	case MESSAGE_EVENT:
		code_event(codec, &event);
		g_array_append_val(peer->events, event);
		break;
	case MESSAGE_HEARTBEAT:
		read_heartbeat(links->shm, codec);
		break;
	case MESSAGE_OFFER_COUNT:
		code_offer_count(codec, &count);
		budget_split_note_offers(links->split, peer->index, &count);
		break;
	case MESSAGE_COMMAND:
		read_command(links, peer, codec, commands);
		break;
	case MESSAGE_CANCEL:
		g_hash_table_remove(peer->commands,
		                    GSIZE_TO_POINTER(code_number(codec, 0, UINT64_MAX)));
		break;
	case MESSAGE_SIGHTING:
		read_sighting(links, peer, codec);
		break;
	case MESSAGE_SPOT_CHECK:
		read_spot_check(links, codec);
		break;
	case MESSAGE_NOMINEE:
		nomination_read_nominee(&links->nomination, peer->index, codec);
		break;
	case MESSAGE_NOMINATION:
		if (code_number(codec, 0, UINT64_MAX) == links->nomination.number)
			nomination_stop_awaiting(&links->nomination, peer->index);
		break;
	case MESSAGE_DRAINED:
		peer->next_status.is_drained = true;
		break;
	case MESSAGE_STANDBY_LAG:
		peer->next_status.has_standby = true;
		CODE(codec, peer->next_status.standby_lag);
		break;
	case MESSAGE_OFFERS_EARLY:
		peer->subscriber.offers_early = peer->next_status.offers_early = true;
		break;
	case MESSAGE_KEY_TOKEN:
		read_key_token(codec, peer->link);
		break;
	case MESSAGE_NODE_STATUS:
		read_status(links, peer, codec);
		break;
	default:
		codec->failed = true;
	}
}

static bool read_frame(struct leader_links *links, struct peer *peer, struct codec *frame,
                       GQueue *commands, GError **error)
{
	while (codec_has_more(frame)) {
		enum message_kind kind = code_kind(frame, 0);

		if (peer->name != NULL)
			read_message(links, peer, kind, frame, commands);
		else if (kind != MESSAGE_HELLO)
			frame->failed = true;
		else if (!read_hello(links, peer, frame, error))
			return false;
	}
	return !frame->failed || refuse(error, PROBLEM_CONFLICT, "it has sent what makes no sense");
}

static unsigned count_nodes(const struct leader_links *links)
{
	unsigned count = 0;

	for (unsigned i = 0; i < CLUSTER_NODES_MAX; i++)
		count += links->nodes[i] != NULL;
	return count;
}

/* A connection that is no node yet has nothing to lose by starting again. */
static bool follow_secret(const struct leader_links *links, struct peer *peer, GError **error)
{
	const uint8_t *key = links->membership->link_key;

	if (links->upgrade->version == 1 || link_has_key(peer->link, key))
		return true;
	if (!peer->is_introduced)
		return refuse(error, PROBLEM_FAILED, "the cluster's secret has changed");

	g_autoptr(GByteArray) frame = g_byte_array_new();

	write_key_token(frame, peer->link, key, links->options->election_ttl);
	link_send(peer->link, frame);
	return true;
}

static bool serve_peer(struct leader_links *links, struct peer *peer, GQueue *commands,
                       GError **error)
{
	struct codec frame;

	link_set_sharers(peer->link, count_nodes(links));
	if (!follow_secret(links, peer, error) || !link_write(peer->link, error) ||
	    !link_read(peer->link, error))
		return false;
	while (link_next_frame(peer->link, &frame))
		if (!read_frame(links, peer, &frame, commands, error))
			return false;
	return link_silence_ms(peer->link) < links->options->election_ttl ||
	       refuse(error, PROBLEM_FAILED, "it has fallen silent");
}

/* The list has one line for a name, which several linked nodes may share. */
static unsigned version_of_all(const struct leader_links *links)
{
	unsigned version = node_list_version(links->node_list);

	for (unsigned i = 0; i < CLUSTER_NODES_MAX; i++)
		if (links->nodes[i] != NULL)
			version = MIN(version, links->nodes[i]->version);
	return version;
}

/* This goes out also while nothing can be decided, so that the links stay open. */
static void send_node_list(struct leader_links *links)
{
	int64_t now = g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;

	if (now < links->next_node_list)
		return;
	upgrade_check(links->upgrade, version_of_all(links));
	links->broadcast.version = links->upgrade->version;

	g_autofree char *text = node_list_text(links->node_list, shm_now(links->shm),
	                                       settings_digest(core_settings(links->core)));
	g_autoptr(GByteArray) frame = g_byte_array_new();

	if (links->upgrade->version > 1)
		code_number(NEW_MESSAGE(frame, MESSAGE_VERSION), links->upgrade->version,
		            LINK_VERSION);
	code_span(NEW_MESSAGE(frame, MESSAGE_NODE_LIST), TEXT_SPAN(text));
	for (unsigned i = 0; i < CLUSTER_NODES_MAX; i++)
		if (links->nodes[i] != NULL && links->nodes[i]->is_introduced)
			send_frame(links->nodes[i], frame);
	links->next_node_list = now + NODE_LIST_MS;
}

static void take_commands(void *owner, GQueue *commands)
{
	struct leader_links *links = owner;

	assert(on_thread(links->owner));
	if (links->is_closed)
		return;
	/* Every turn comes here, and waits for its commit, so this tells term_has_hung() that both
	 * threads are alive. */
	++*links->options->etcd.progress;
	accept_peers(links);
	for (GList *node = links->peers.head, *next; node != NULL; node = next) {
		struct peer *peer = node->data;
		g_autoptr(GError) error = NULL;
		bool stays = serve_peer(links, peer, commands, &error);

		next = node->next;
		if (peer->has_served && !stays)
			core_grant_grace(links->core);
		else if (peer->has_served && link_silence_ms(peer->link) > QUIET_MS)
			core_note_lost_time(links->core, link_silence_ms(peer->link));
		if (stays)
			continue;
		if (peer->name != NULL)
			g_warning("node %s has left: %s", peer->name, error->message);
		else if (error->code != PROBLEM_FAILED)
			g_warning("refused a node: %s", error->message);
		drop_peer(links, peer);
	}
	send_node_list(links);
}

static bool client_left(const struct command *command)
{
	return command->sender == NULL;
}

static void close_commands(void *owner)
{
	((struct leader_links *)owner)->is_closed = true;
}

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
	write_hello(links, peer->frame);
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
	send_frame(peer, peer->frame);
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
	shm_set_drained(links->shm, drained > 0 && drained == count_nodes(links));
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
		reach.ports_down += is_cut_off(peer);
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
	while (!g_queue_is_empty(&links->peers))
		drop_peer(links, g_queue_peek_head(&links->peers));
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
	return (struct command_source){take_commands,  give_back,     client_left,
	                               close_commands, links->poller, links};
}
