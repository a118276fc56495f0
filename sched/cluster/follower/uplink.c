/* Connects to whoever leads, hands each message to the part that it is for, and sends their own. */
#include "sched/cluster/follower/uplink.h"

#include "shm/base/invariant.h"

#define MS G_TIME_SPAN_MILLISECOND

/* A leader is silent during a large commit. If it is out of reach, the link itself fails. */
#define SILENT_TTLS 10

#define RETRY (200 * MS)
#define STATUS_PERIOD (200 * MS)

/* A frame may hold a whole round's leases, and the node must go on talking while it reads one. */
#define MESSAGES_PER_TURN 8192

/* With many jobs, offers are counted less often. In microseconds. */
#define OFFER_COUNT_PERIOD_MIN (2 * MS)
#define OFFER_COUNT_PERIOD_PER_JOB 2

bool uplink_init(struct uplink *uplink, const struct cluster_options *options,
                 const struct membership *membership, struct shm *shm,
                 const struct settings *settings, GError **error)
{
	*uplink = (struct uplink){
		.options = options,
		.membership = membership,
		.events = event_forwarder_create(&uplink->mirror),
		.frame = g_byte_array_new(),
	};
	return mirror_init(&uplink->mirror, shm, settings, error);
}

void uplink_free(struct uplink *uplink)
{
	g_clear_pointer(&uplink->commands, forwarder_destroy);
	g_clear_pointer(&uplink->link, link_close);
	event_forwarder_destroy(uplink->events);
	mirror_free(&uplink->mirror);
	g_byte_array_unref(uplink->frame);
	json_decref(uplink->node_list);
	json_decref(uplink->known_nodes);
	g_free(uplink->version_reason);
	g_free(uplink->fault);
}

static void disconnect(struct uplink *uplink, const GError *fault)
{
	g_clear_pointer(&uplink->link, link_close);
	g_clear_pointer(&uplink->node_list, json_decref);
	g_byte_array_set_size(uplink->frame, 0);
	g_free(uplink->fault);
	uplink->fault = fault != NULL ? g_strdup(fault->message) : NULL;
	uplink->unread = (struct codec){0};
	uplink->is_greeted = false;
	uplink->nomination = 0;
	uplink->next_attempt = fault != NULL ? g_get_monotonic_time() + RETRY : 0;
	event_forwarder_abandon(uplink->events);
	if (uplink->commands != NULL)
		forwarder_link_lost(uplink->commands);
}

void uplink_disconnect(struct uplink *uplink)
{
	disconnect(uplink, NULL);
}

static bool connect_to(struct uplink *uplink, const struct leadership *leader, GError **error)
{
	assert(!uplink->is_greeted && uplink->frame->len == 0);
	code_hello(NEW_MESSAGE(uplink->frame, MESSAGE_HELLO),
	           &(struct hello){MIN(leader->version, LINK_VERSION),
	                           TEXT_SPAN(uplink->options->node), 0});
	uplink->link =
		link_connect(leader->host, leader->port, uplink->membership->link_key, error);
	if (uplink->link != NULL)
		link_set_timeout(uplink->link, uplink->options->election_ttl);
	return uplink->link != NULL;
}

static bool read_hello(struct uplink *uplink, struct codec *codec, GError **error)
{
	struct hello hello = {0};

	code_hello(codec, &hello);
	if (hello.version < 1 || hello.version > LINK_VERSION)
		return refuse(error, PROBLEM_CONFLICT,
		              "it speaks version %u of the link, and this node %u", hello.version,
		              LINK_VERSION);
	uplink->version = hello.version;
	mirror_restart(&uplink->mirror, hello.clock);
	if (hello.version > 1 && mirror_offer_early(&uplink->mirror))
		start_message(uplink->frame, MESSAGE_OFFERS_EARLY);
	g_free(g_steal_pointer(&uplink->fault));
	uplink->is_greeted = true;
	uplink->next_status = 0;
	return true;
}

static char *explain_version(unsigned version, const json_t *nodes)
{
	if (version == LINK_VERSION)
		return g_strdup("it is the newest that this node has");
	for (size_t i = 0; i < json_array_size(nodes); i++) {
		const json_t *node = json_array_get(nodes, i);
		const char *name = json_string_value(json_object_get(node, "name"));
		const char *state = json_string_value(json_object_get(node, "state"));

		if (json_object_get(node, "version") == NULL)
			return g_strdup("the leader runs an older musterd");
		if (announced_version(node) <= version)
			return g_strdup_printf(
				g_strcmp0(state, "down") == 0
					? "node %s is down, and may come back with an older musterd"
					: "node %s runs an older musterd",
				name ?: "");
	}
	return g_strdup("the leader gives older nodes a few seconds to join");
}

static void read_node_list(struct uplink *uplink, struct codec *codec)
{
	struct span text = code_span(codec, (struct span){0});

	json_decref(uplink->node_list);
	uplink->node_list = json_loadb((const char *)text.bytes, text.size, 0, NULL);
	json_decref(uplink->known_nodes);
	uplink->known_nodes = json_incref(uplink->node_list);

	char *reason = explain_version(uplink->version, uplink->node_list);

	if (g_strcmp0(reason, uplink->version_reason) != 0)
		g_message("using version %u of the link and of the state in etcd: %s",
		          uplink->version, reason);
	g_free(uplink->version_reason);
	uplink->version_reason = reason;
}

static bool read_message(struct uplink *uplink, enum message_kind kind, struct codec *codec,
                         GError **error)
{
	struct answer answer = {0};
	struct api_message message = {0};

	switch (kind) {
	case MESSAGE_HELLO:
		return read_hello(uplink, codec, error);
	case MESSAGE_ANSWER:
		code_answer(codec, &answer);
		codec->failed |= !event_forwarder_answer(uplink->events, &answer);
		return true;
	case MESSAGE_RESPONSE:
		code_api_message(codec, &message);
		forwarder_take_response(uplink->commands, message.number,
		                        (const char *)message.document.bytes,
		                        message.document.size);
		return true;
	case MESSAGE_NOMINATION:
		CODE(codec, uplink->nomination);
		return true;
	case MESSAGE_KEY_TOKEN:
		read_key_token(codec, uplink->link);
		return true;
	case MESSAGE_VERSION:
		CODE_UP_TO(codec, uplink->version, LINK_VERSION);
		return true;
	case MESSAGE_NODE_LIST:
		read_node_list(uplink, codec);
		return true;
	default:
		if (kind == MESSAGE_LEADER_STATUS)
			uplink->leader_heard = g_get_monotonic_time();
		return mirror_apply(&uplink->mirror, kind, codec, error);
	}
}

static bool read_frames(struct uplink *uplink, GError **error)
{
	struct codec *frame = &uplink->unread;

	if (!codec_has_more(frame) && !link_read(uplink->link, error))
		return false;
	for (int left = MESSAGES_PER_TURN;
	     codec_has_more(frame) || link_next_frame(uplink->link, frame); left--) {
		if (left == 0)
			return true;
		if (!read_message(uplink, code_kind(frame, 0), frame, error))
			return false;
		if (frame->failed)
			return refuse(error, PROBLEM_FAILED, "it has sent what makes no sense");
	}
	return link_silence_ms(uplink->link) <
	               uplink->options->election_ttl * (uplink->is_greeted ? SILENT_TTLS : 1) ||
	       refuse(error, PROBLEM_FAILED, "it does not answer");
}

void uplink_receive(struct uplink *uplink, const struct leadership *leader)
{
	g_autoptr(GError) fault = NULL;

	if (uplink->term != leader->term)
		disconnect(uplink, NULL);
	uplink->term = leader->term;
	if (uplink->link == NULL && leader->term != 0 &&
	    g_get_monotonic_time() >= uplink->next_attempt)
		connect_to(uplink, leader, &fault);
	if (uplink->link != NULL)
		read_frames(uplink, &fault);
	if (fault != NULL)
		disconnect(uplink, fault);
	uplink->is_sweeping = table_copy_sweep(uplink->mirror.table);
	mirror_set_in_touch(&uplink->mirror,
	                    uplink->is_greeted && g_get_monotonic_time() - uplink->leader_heard <
	                                                  LEADER_PATIENCE_MS * MS);
}

static void write_command(void *frame, uint64_t number, const char *request, size_t size)
{
	if (request != NULL)
		code_api_message(NEW_MESSAGE(frame, MESSAGE_COMMAND),
		                 &(struct api_message){number, {(const uint8_t *)request, size}});
	else
		code_number(NEW_MESSAGE(frame, MESSAGE_CANCEL), number, UINT64_MAX);
}

/* A command waits two TTLs for a leader, which is time enough for an election. */
void uplink_forward_commands(struct uplink *uplink, struct api *api)
{
	uplink->commands = forwarder_create(api, 2 * uplink->options->election_ttl * MS,
	                                    write_command, uplink->frame);
}

static void send_status(struct uplink *uplink, uint64_t settings_digest, int64_t standby_lag)
{
	const struct mirror *mirror = &uplink->mirror;
	const struct waiting_room *room = mirror->plan->rules.room;

	if (shm_is_drained(mirror->shm) && uplink->version > 1)
		start_message(uplink->frame, MESSAGE_DRAINED);
	if (mirror->offers && !mirror->serves && !mirror->shm->port.is_down)
		start_message(uplink->frame, MESSAGE_OFFERS_EARLY);
	if (standby_lag >= 0 && uplink->version > 1)
		code_number(NEW_MESSAGE(uplink->frame, MESSAGE_STANDBY_LAG),
		            MIN(standby_lag, UINT32_MAX), UINT32_MAX);
	code_node_status(NEW_MESSAGE(uplink->frame, MESSAGE_NODE_STATUS),
	                 &(struct node_status){
				 .is_serving = mirror->serves && !mirror->shm->port.is_down,
				 .settings_digest = settings_digest,
				 .checkins = shm_count(mirror->shm, COUNT_CHECKINS),
				 .waiting = room != NULL
	                                            ? waiting_room_count(room, shm_now(mirror->shm))
	                                            : 0,
				 .clock = mirror->leader.clock,
			 });
}

static void send_reports(struct uplink *uplink, uint64_t settings_digest, int64_t standby_lag)
{
	struct mirror *mirror = &uplink->mirror;
	int64_t now = g_get_monotonic_time();

	if (uplink->version > 1)
		write_key_token(uplink->frame, uplink->link, uplink->membership->link_key,
		                uplink->options->election_ttl);
	if (now >= uplink->next_status) {
		send_status(uplink, settings_digest, standby_lag);
		uplink->next_status = now + STATUS_PERIOD;
	}
	table_copy_report_heartbeats(mirror->table, uplink->frame);
	if (now >= uplink->next_offer_count)
		uplink->next_offer_count = now + OFFER_COUNT_PERIOD_MIN +
		                           (int64_t)mirror_count_offers(mirror, uplink->frame) *
		                                   OFFER_COUNT_PERIOD_PER_JOB;
	if (uplink->nomination == 0)
		return;
	if (mirror->offers && !shm_is_drained(mirror->shm))
		nominator_run(&uplink->nominator, mirror, uplink->frame);
	code_number(NEW_MESSAGE(uplink->frame, MESSAGE_NOMINATION), uplink->nomination, UINT64_MAX);
	uplink->nomination = 0;
}

bool uplink_send(struct uplink *uplink, bool leads, uint64_t settings_digest, int64_t standby_lag)
{
	g_autoptr(GError) fault = NULL;
	bool busy = event_forwarder_drain(uplink->events, uplink->version, uplink->frame);

	assert(uplink->link != NULL || !uplink->is_greeted);
	if (uplink->commands != NULL)
		forwarder_run(uplink->commands, uplink->is_greeted ? uplink->version : 0, leads);
	if (uplink->link == NULL)
		return busy;
	if (uplink->is_greeted)
		send_reports(uplink, settings_digest, standby_lag);
	link_send(uplink->link, uplink->frame);
	g_byte_array_set_size(uplink->frame, 0);
	if (!link_write(uplink->link, &fault))
		disconnect(uplink, fault);
	return busy || uplink->is_sweeping || codec_has_more(&uplink->unread) ||
	       (uplink->is_greeted && link_backlog(uplink->link) > 0);
}
