/* The hub's part in a turn of the control loop: events in, and after the commit, publications out.
 */
#include "sched/cluster/leader/hub_state.h"

#define BATCH 64

/* Nodes take a leader that sends no pulse for ten of these to have stopped deciding. */
#define PULSE_MS 100

/* A node that catches up is sent more of the device table whenever it has less than this to read.
 */
#define CATCH_UP_BYTES (1 << 20)

static void handle_events(struct peer *peer, struct core *core, guint from)
{
	for (guint i = from; i < MIN(peer->events->len, from + BATCH); i++) {
		struct answer answer;

		if (!core_handle(core, &g_array_index(peer->events, struct event, i), &answer))
			continue;

		struct codec codec = start_message(peer->answers, MESSAGE_ANSWER);

		code_answer(&codec, &answer);
	}
}

/* A batch from each node in turn, so that the last seats do not all go to the first node. */
static bool drain(struct intake *intake, struct core *core)
{
	struct hub *hub = (struct hub *)intake;
	bool has_backlog = false;
	guint most = 0;

	for (const GList *link = hub->peers.head; link != NULL; link = link->next)
		most = MAX(most, ((struct peer *)link->data)->events->len);
	for (guint from = 0; from < most; from += BATCH)
		for (const GList *link = hub->peers.head; link != NULL; link = link->next)
			handle_events(link->data, core, from);
	for (const GList *link = hub->peers.head; link != NULL; link = link->next) {
		struct peer *peer = link->data;

		g_array_set_size(peer->events, 0);
		has_backlog |= link_backlog(peer->link) > 0;
	}
	call_conclude(&hub->call, core);
	return most > 0 || has_backlog;
}

static void introduce(struct hub *hub, struct peer *peer)
{
	struct codec codec = start_message(peer->frame, MESSAGE_HELLO);
	const char *name = hub->options->node;

	code_hello(&codec, &(struct hello){LINK_VERSION,
	                                   {(const uint8_t *)name, strlen(name)},
	                                   shm_now(hub->shm)});
	bulletin_introduce(&hub->bulletin, peer->frame);
	rations_admit(hub->rations, peer->slot);
	peer->is_introduced = true;
}

static void add_news(struct hub *hub, struct peer *peer)
{
	const GByteArray *news = hub->bulletin.news;

	if (peer->is_introduced)
		g_byte_array_append(peer->frame, news->data, news->len);
	else
		introduce(hub, peer);
	while (peer->next_part < DEVICE_TABLE_PARTS &&
	       link_backlog(peer->link) + peer->frame->len < CATCH_UP_BYTES + news->len) {
		bulletin_part(&hub->bulletin, peer->next_part++, peer->frame);
		if (peer->next_part == DEVICE_TABLE_PARTS)
			start_message(peer->frame, MESSAGE_CAUGHT_UP);
	}
}

/* The answers come last, so that a worker finds in the device table the lease that one tells of.
 * A link that fails here does so again when it is next read, and is dropped then. */
static void send_frame(const struct hub *hub, struct peer *peer)
{
	int64_t now = core_now(hub->core);

	if (peer->frame->len > 0 || now - peer->last_pulse >= PULSE_MS) {
		bulletin_pulse(&hub->bulletin, hub->core, peer->frame);
		peer->last_pulse = now;
	}
	g_byte_array_append(peer->frame, peer->answers->data, peer->answers->len);
	link_send(peer->link, peer->frame);
	link_write(peer->link, NULL);
	g_byte_array_set_size(peer->frame, 0);
	g_byte_array_set_size(peer->answers, 0);
}

static void answer(struct intake *intake)
{
	struct hub *hub = (struct hub *)intake;
	GByteArray *frames[CLUSTER_NODES_MAX] = {NULL};

	if (bulletin_update(&hub->bulletin, hub->core))
		rations_follow_plan(hub->rations);
	hub->bulletin.has_audience = false;
	for (unsigned slot = 0; slot < CLUSTER_NODES_MAX; slot++) {
		if (hub->slots[slot] == NULL)
			continue;
		add_news(hub, hub->slots[slot]);
		frames[slot] = hub->slots[slot]->frame;
		hub->bulletin.has_audience = true;
	}
	g_byte_array_set_size(hub->bulletin.news, 0);
	rations_deal(hub->rations, hub->core, frames);
	call_make(&hub->call, hub->core, frames);
	for (unsigned slot = 0; slot < CLUSTER_NODES_MAX; slot++)
		if (hub->slots[slot] != NULL)
			send_frame(hub, hub->slots[slot]);
}

const struct intake_operations hub_turn = {drain, answer};
