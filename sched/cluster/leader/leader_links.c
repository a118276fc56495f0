#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "sched/cluster/leader/hub_state.h"
#include "sched/core/remote.h"
#include "shm/device_hash.h"

/* Past this many connections, the oldest that has not said HELLO makes room. */
#define PEERS_MAX (4 * CLUSTER_NODES_MAX)

#define ROSTER_MS 250

/* A node that is this quiet may be hearing PINGs that it cannot pass on. */
#define QUIET_MS 1000

static void drop_peer(struct hub *hub, struct peer *peer, struct remote *remote)
{
	if (peer->name != NULL) {
		hub->slots[peer->slot] = NULL;
		call_note_answer(&hub->call, peer->slot, hub->call.number);
		rations_dismiss(hub->rations, peer->slot);
		roster_note(hub->roster, peer, false);
	}
	if (remote != NULL)
		remote_withdraw(remote, peer->number, 0);
	g_queue_remove(&hub->peers, peer);
	link_close(peer->link);
	g_array_unref(peer->events);
	g_byte_array_unref(peer->answers);
	g_byte_array_unref(peer->frame);
	g_free(peer->name);
	g_free(peer);
}

static void accept_peers(struct hub *hub)
{
	struct link *link;

	for (int count = 0; count < CLUSTER_NODES_MAX &&
	                    (link = link_accept(hub->listener, hub->membership->link_key)) != NULL;
	     count++) {
		struct peer *peer = g_new(struct peer, 1);
		const GList *stranger = hub->peers.head;

		*peer = (struct peer){
			.link = link,
			.number = ++hub->peers_made,
			.events = g_array_new(FALSE, FALSE, sizeof(struct event)),
			.answers = g_byte_array_new(),
			.frame = g_byte_array_new(),
		};
		epoll_ctl(hub->poller, EPOLL_CTL_ADD, link_descriptor(link),
		          &(struct epoll_event){.events = EPOLLIN});
		g_queue_push_tail(&hub->peers, peer);
		if (hub->peers.length <= PEERS_MAX)
			continue;
		while (((struct peer *)stranger->data)->name != NULL)
			stranger = stranger->next;
		drop_peer(hub, stranger->data, NULL);
	}
}

static bool hear_hello(struct hub *hub, struct peer *peer, struct codec *codec, GError **error)
{
	struct hello hello = {0};

	code_hello(codec, &hello);

	g_autofree char *name = g_utf8_make_valid((const char *)hello.node.bytes, hello.node.size);

	if (hello.version != LINK_VERSION)
		return refuse(error, PROBLEM_CONFLICT,
		              "node %s speaks version %u of the link, and this one %u", name,
		              hello.version, LINK_VERSION);
	while (peer->slot < CLUSTER_NODES_MAX && hub->slots[peer->slot] != NULL)
		peer->slot++;
	if (peer->slot == CLUSTER_NODES_MAX)
		return refuse(error, PROBLEM_LIMIT, "node %s is one more than the limit of %d",
		              name, CLUSTER_NODES_MAX);
	g_message("node %s has joined", name);
	peer->name = g_steal_pointer(&name);
	peer->status.clock = core_now(hub->core);
	hub->slots[peer->slot] = peer;
	return true;
}

static void hear_sighting(struct hub *hub, const struct peer *peer, struct codec *codec)
{
	struct sighting sighting = {.time = shm_now(hub->shm)};

	code_sighting(codec, &sighting);
	sighting.hash = device_hash(hub->shm->hash_seed, &sighting.id);
	core_sight(hub->core, &sighting);
	rations_note_sighting(hub->rations, peer->slot, &sighting.profile);
}

static void hear_nominee(struct hub *hub, const struct peer *peer, struct codec *codec)
{
	struct nominee nominee = {0};
	uint32_t attribute_list = 0;

	code_nominee(codec, &nominee, &attribute_list);
	call_add(&hub->call, peer->slot, &nominee, attribute_list);
}

static void hear_status(const struct hub *hub, struct peer *peer, struct codec *codec)
{
	size_t waiting = 0;

	code_status(codec, &peer->status);
	peer->has_served |= peer->status.is_current;
	roster_note(hub->roster, peer, true);
	for (const GList *link = hub->peers.head; link != NULL; link = link->next)
		waiting += ((const struct peer *)link->data)->status.waiting;
	core_set_waiting_elsewhere(hub->core, waiting);
}

/* Only events and commands lead to what must be stored, so only they wait for their turn. */
static void hear(struct hub *hub, struct peer *peer, enum message_kind kind, struct codec *codec,
                 struct remote *remote)
{
	struct event event = {0};
	struct errand errand = {0};
	struct stamp stamp = {0};
	struct draw draw = {0};

	switch (kind) {
	case MESSAGE_EVENT:
		code_event(codec, &event);
		g_array_append_val(peer->events, event);
		break;
	case MESSAGE_STAMP:
		code_stamp(codec, &stamp);
		bulletin_stamp(&hub->bulletin, &stamp, shm_now(hub->shm));
		break;
	case MESSAGE_DRAW:
		code_draw(codec, &draw);
		rations_note_draw(hub->rations, peer->slot, &draw);
		break;
	case MESSAGE_COMMAND:
		code_errand(codec, &errand);
		remote_deliver(remote, peer->number, errand.number,
		               (const char *)errand.document.bytes, errand.document.size);
		break;
	case MESSAGE_CANCEL:
		remote_withdraw(remote, peer->number, code_number(codec, 0, UINT64_MAX));
		break;
	case MESSAGE_SIGHTING:
		hear_sighting(hub, peer, codec);
		break;
	case MESSAGE_NOMINEE:
		hear_nominee(hub, peer, codec);
		break;
	case MESSAGE_CALL:
		call_note_answer(&hub->call, peer->slot, code_number(codec, 0, UINT64_MAX));
		break;
	case MESSAGE_STATUS:
		hear_status(hub, peer, codec);
		break;
	default:
		codec->failed = true;
	}
}

static bool hear_frame(struct hub *hub, struct peer *peer, struct codec *frame,
                       struct remote *remote, GError **error)
{
	while (codec_has_more(frame)) {
		enum message_kind kind = code_kind(frame, 0);

		if (peer->name != NULL)
			hear(hub, peer, kind, frame, remote);
		else if (kind != MESSAGE_HELLO)
			frame->failed = true;
		else if (!hear_hello(hub, peer, frame, error))
			return false;
	}
	return !frame->failed || refuse(error, PROBLEM_CONFLICT, "it has sent what makes no sense");
}

static bool attend(struct hub *hub, struct peer *peer, struct remote *remote, GError **error)
{
	struct codec frame;

	if (!link_write(peer->link, error) || !link_read(peer->link, error))
		return false;
	while (link_next_frame(peer->link, &frame))
		if (!hear_frame(hub, peer, &frame, remote, error))
			return false;
	return link_silence_ms(peer->link) < hub->options->election_ttl ||
	       refuse(error, PROBLEM_FAILED, "it has fallen silent");
}

static void send_message(struct peer *peer, GByteArray *message)
{
	link_send(peer->link, message);
	link_write(peer->link, NULL);
}

/* Also while nothing can be decided, so that the links stay open. */
static void send_roster(struct hub *hub)
{
	int64_t now = g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;

	if (now < hub->next_roster)
		return;

	g_autofree char *text = roster_text(hub->roster, shm_now(hub->shm),
	                                    settings_digest(core_settings(hub->core)));
	g_autoptr(GByteArray) message = g_byte_array_new();
	struct codec codec = start_message(message, MESSAGE_ROSTER);

	code_span(&codec, (struct span){(const uint8_t *)text, strlen(text)});
	for (unsigned slot = 0; slot < CLUSTER_NODES_MAX; slot++)
		if (hub->slots[slot] != NULL && hub->slots[slot]->is_introduced)
			send_message(hub->slots[slot], message);
	hub->next_roster = now + ROSTER_MS;
}

static void fetch(void *owner, struct remote *remote)
{
	struct hub *hub = owner;

	++*hub->options->etcd.progress;
	accept_peers(hub);
	for (GList *link = hub->peers.head, *next; link != NULL; link = next) {
		struct peer *peer = link->data;
		g_autoptr(GError) error = NULL;
		bool stays = attend(hub, peer, remote, &error);

		next = link->next;
		if (peer->has_served && (!stays || link_silence_ms(peer->link) > QUIET_MS))
			core_grant_grace(hub->core);
		if (stays)
			continue;
		if (peer->name != NULL)
			g_warning("node %s has left: %s", peer->name, error->message);
		else if (error->code != PROBLEM_FAILED)
			g_warning("refused a node: %s", error->message);
		drop_peer(hub, peer, remote);
	}
	send_roster(hub);
}

static void reply(void *owner, uint64_t sender, uint64_t number, const char *response)
{
	const struct hub *hub = owner;
	g_autoptr(GByteArray) message = g_byte_array_new();
	struct codec codec = start_message(message, MESSAGE_RESPONSE);

	code_errand(&codec,
	            &(struct errand){number, {(const uint8_t *)response, strlen(response)}});
	for (unsigned slot = 0; slot < CLUSTER_NODES_MAX; slot++)
		if (hub->slots[slot] != NULL && hub->slots[slot]->number == sender)
			send_message(hub->slots[slot], message);
}

struct hub *hub_create(const struct cluster_options *options, const struct membership *membership,
                       struct shm *shm, int listener, GError **error)
{
	int poller = epoll_create1(EPOLL_CLOEXEC);

	if (poller < 0) {
		refuse(error, PROBLEM_FAILED, "cannot make a descriptor: %s", g_strerror(errno));
		return NULL;
	}

	struct hub *hub = g_new(struct hub, 1);

	*hub = (struct hub){
		.intake.operations = &hub_turn,
		.options = options,
		.membership = membership,
		.shm = shm,
		.listener = listener,
		.poller = poller,
		.rations = rations_create(shm),
		.roster = roster_create(),
	};
	call_init(&hub->call);
	bulletin_init(&hub->bulletin, shm);
	epoll_ctl(poller, EPOLL_CTL_ADD, listener, &(struct epoll_event){.events = EPOLLIN});
	return hub;
}

void hub_destroy(struct hub *hub)
{
	while (!g_queue_is_empty(&hub->peers))
		drop_peer(hub, g_queue_peek_head(&hub->peers), NULL);
	call_free(&hub->call);
	bulletin_free(&hub->bulletin);
	rations_destroy(hub->rations);
	roster_destroy(hub->roster);
	close(hub->poller);
	g_free(hub);
}

struct intake *hub_intake(struct hub *hub)
{
	return &hub->intake;
}

struct courier hub_courier(struct hub *hub, struct core *core)
{
	hub->core = core;
	return (struct courier){fetch, reply, hub->poller, hub};
}
