/* Lets nodes in and drops them, and hands each of their messages to the part that it is for. */
#include "sched/cluster/leader/peers.h"

#include <sys/epoll.h>

#include "sched/api/forwarder.h"
#include "sched/api/routes/command.h"
#include "sched/cluster/leader/node_list.h"
#include "sched/core/core.h"
#include "shm/base/device_hash.h"
#include "shm/base/invariant.h"

/* Past this many connections, the oldest that has not said HELLO is closed. */
#define PEERS_MAX (4 * CLUSTER_NODES_MAX)

#define NODE_LIST_MS UPGRADE_CHECK_MS

/* A node that is this quiet may be hearing PINGs that it cannot pass on. */
#define QUIET_MS 1000

static void list_node(const struct leader_links *links, const struct peer *peer, bool is_linked)
{
	node_list_note(links->node_list, peer->name,
	               (struct listed_node){peer->status, peer->number, link_traffic(peer->link),
	                                    peer->version, is_linked,
	                                    is_linked && peer_is_cut_off(peer)});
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
void peer_send(struct peer *peer, const GByteArray *frame)
{
	link_send(peer->link, frame);
	link_write(peer->link, NULL);
}

void peers_write_hello(const struct leader_links *links, GByteArray *frame)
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
	peers_write_hello(links, frame);
	peer_send(peer, frame);
}

static bool has_namesake(const struct leader_links *links, const struct peer *peer)
{
	for (unsigned i = 0; i < CLUSTER_NODES_MAX; i++)
		if (links->nodes[i] != NULL && links->nodes[i] != peer &&
		    g_str_equal(links->nodes[i]->name, peer->name))
			return true;
	return false;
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
	peer->name = g_steal_pointer(&name);
	g_message("node %s has joined%s", peer->name,
	          has_namesake(links, peer) ? " beside another of that name; unless it is taking "
	                                      "over, give it its own cluster.node"
	                                    : "");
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
		peer_send(peer, frame);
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

unsigned peers_count_nodes(const struct leader_links *links)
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

	link_set_sharers(peer->link, peers_count_nodes(links));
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
			peer_send(links->nodes[i], frame);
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
		/* A node passes on no PING for a lease that it has not been sent yet. */
		if (peer->status.offers_early || (peer->has_served && !stays))
			core_grant_grace(links->core);
		else if (peer->has_served && link_silence_ms(peer->link) > QUIET_MS)
			core_note_lost_time(links->core, link_silence_ms(peer->link));
		if (stays)
			continue;
		if (peer->name != NULL && has_namesake(links, peer))
			g_message("one of the nodes named %s has left", peer->name);
		else if (peer->name != NULL)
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

struct command_source peers_command_source(struct leader_links *links)
{
	return (struct command_source){take_commands,  give_back,     client_left,
	                               close_commands, links->poller, links};
}

void peers_drop_all(struct leader_links *links)
{
	while (!g_queue_is_empty(&links->peers))
		drop_peer(links, g_queue_peek_head(&links->peers));
}
