#include "sched/cluster/follower/uplink.h"

#include "sched/cluster/follower/heartbeat_relay.h"

#define MS G_TIME_SPAN_MILLISECOND

/* A leader is silent during a large commit. If it is out of reach, the link itself fails. */
#define SILENT_TTLS 10

#define RETRY (200 * MS)
#define STATUS_PERIOD (200 * MS)

/* Looking for draws goes over every job, so with many it is done less often. */
#define DRAWS_PERIOD_MIN (2 * MS)
#define DRAWS_PERIOD_PER_JOB 2

bool uplink_init(struct uplink *uplink, const struct cluster_options *options,
                 const struct membership *membership, struct shm *shm,
                 const struct settings *settings, GError **error)
{
	*uplink = (struct uplink){
		.options = options,
		.membership = membership,
		.ferry = ferry_create(&uplink->mirror),
		.frame = g_byte_array_new(),
	};
	return mirror_init(&uplink->mirror, shm, settings, error);
}

void uplink_free(struct uplink *uplink)
{
	g_clear_pointer(&uplink->link, link_close);
	ferry_destroy(uplink->ferry);
	mirror_free(&uplink->mirror);
	g_byte_array_unref(uplink->frame);
	json_decref(uplink->roster);
	g_free(uplink->fault);
}

static void hang_up(struct uplink *uplink, const GError *fault)
{
	g_clear_pointer(&uplink->link, link_close);
	g_clear_pointer(&uplink->roster, json_decref);
	g_byte_array_set_size(uplink->frame, 0);
	g_free(uplink->fault);
	uplink->fault = fault != NULL ? g_strdup(fault->message) : NULL;
	uplink->is_greeted = false;
	uplink->call = 0;
	uplink->next_attempt = fault != NULL ? g_get_monotonic_time() + RETRY : 0;
	ferry_abandon(uplink->ferry);
	api_recall(uplink->api);
}

static bool dial(struct uplink *uplink, const struct leadership *leader, GError **error)
{
	const char *name = uplink->options->node;
	struct codec codec = start_message(uplink->frame, MESSAGE_HELLO);

	code_hello(&codec, &(struct hello){LINK_VERSION, {(const uint8_t *)name, strlen(name)}, 0});
	uplink->link =
		link_connect(leader->host, leader->port, uplink->membership->link_key, error);
	if (uplink->link != NULL)
		link_set_timeout(uplink->link, uplink->options->election_ttl);
	return uplink->link != NULL;
}

static bool hear_hello(struct uplink *uplink, struct codec *codec, GError **error)
{
	struct hello hello = {0};

	code_hello(codec, &hello);
	if (hello.version != LINK_VERSION)
		return refuse(error, PROBLEM_CONFLICT,
		              "it speaks version %u of the link, and this node %u", hello.version,
		              LINK_VERSION);
	mirror_restart(&uplink->mirror, hello.clock);
	g_free(g_steal_pointer(&uplink->fault));
	uplink->is_greeted = true;
	return true;
}

static void hear_roster(struct uplink *uplink, struct codec *codec)
{
	struct span text = code_span(codec, (struct span){0});

	json_decref(uplink->roster);
	uplink->roster = json_loadb((const char *)text.bytes, text.size, 0, NULL);
}

static bool hear(struct uplink *uplink, enum message_kind kind, struct codec *codec, GError **error)
{
	struct answer answer = {0};
	struct errand errand = {0};

	switch (kind) {
	case MESSAGE_HELLO:
		return hear_hello(uplink, codec, error);
	case MESSAGE_ANSWER:
		code_answer(codec, &answer);
		codec->failed |= !ferry_answer(uplink->ferry, &answer);
		return true;
	case MESSAGE_RESPONSE:
		code_errand(codec, &errand);
		api_hand_back(uplink->api, errand.number, (const char *)errand.document.bytes,
		              errand.document.size);
		return true;
	case MESSAGE_CALL:
		CODE(codec, uplink->call);
		return true;
	case MESSAGE_ROSTER:
		hear_roster(uplink, codec);
		return true;
	default:
		if (kind == MESSAGE_PULSE)
			uplink->last_pulse = g_get_monotonic_time();
		return mirror_apply(&uplink->mirror, kind, codec, error);
	}
}

static bool hear_frames(struct uplink *uplink, GError **error)
{
	struct codec frame;

	if (!link_read(uplink->link, error))
		return false;
	while (link_next_frame(uplink->link, &frame)) {
		while (codec_has_more(&frame))
			if (!hear(uplink, code_kind(&frame, 0), &frame, error))
				return false;
		if (frame.failed)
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
		hang_up(uplink, NULL);
	uplink->term = leader->term;
	if (uplink->link == NULL && leader->term != 0 &&
	    g_get_monotonic_time() >= uplink->next_attempt)
		dial(uplink, leader, &fault);
	if (uplink->link != NULL)
		hear_frames(uplink, &fault);
	if (fault != NULL)
		hang_up(uplink, fault);
	mirror_set_serving(&uplink->mirror, uplink->is_greeted &&
	                                            mirror_has_caught_up(&uplink->mirror) &&
	                                            g_get_monotonic_time() - uplink->last_pulse <
	                                                    LEADER_PATIENCE_MS * MS);
}

static void send_command(void *frame, uint64_t number, const char *request)
{
	struct codec codec =
		start_message(frame, request != NULL ? MESSAGE_COMMAND : MESSAGE_CANCEL);

	if (request != NULL)
		code_errand(&codec,
		            &(struct errand){number, {(const uint8_t *)request, strlen(request)}});
	else
		code_number(&codec, number, UINT64_MAX);
}

static void send_status(struct uplink *uplink, uint64_t settings_digest)
{
	const struct mirror *mirror = &uplink->mirror;
	const struct waiting_room *room = mirror->plan->rules.room;
	struct codec codec = start_message(uplink->frame, MESSAGE_STATUS);

	code_status(&codec,
	            &(struct node_status){
			    .is_current = mirror->serves,
			    .settings_digest = settings_digest,
			    .checkins = shm_count(mirror->shm, COUNT_CHECKINS),
			    .waiting = room != NULL ? waiting_room_count(room, shm_now(mirror->shm))
	                                            : 0,
			    .clock = mirror->pulse.clock,
		    });
}

static void answer_call(struct uplink *uplink)
{
	if (uplink->mirror.serves)
		nominator_run(&uplink->nominator, &uplink->mirror, uplink->frame);

	struct codec codec = start_message(uplink->frame, MESSAGE_CALL);

	CODE(&codec, uplink->call);
	uplink->call = 0;
}

static void send_reports(struct uplink *uplink, uint64_t settings_digest)
{
	struct mirror *mirror = &uplink->mirror;
	int64_t now = g_get_monotonic_time();

	if (now >= uplink->next_status) {
		send_status(uplink, settings_digest);
		uplink->next_status = now + STATUS_PERIOD;
	}
	stamps_report(mirror->stamps, uplink->frame);
	if (now >= uplink->next_draws) {
		mirror_report_draws(mirror, 0, uplink->frame);
		uplink->next_draws =
			now + DRAWS_PERIOD_MIN + mirror->planned->len * DRAWS_PERIOD_PER_JOB;
	}
	if (uplink->call != 0)
		answer_call(uplink);
}

bool uplink_send(struct uplink *uplink, bool leads, uint64_t settings_digest)
{
	g_autoptr(GError) fault = NULL;
	bool busy = ferry_drain(uplink->ferry, uplink->frame);
	struct forwarding forwarding = {
		.send = uplink->is_greeted ? send_command : NULL,
		.context = uplink->frame,
		.leads = leads,
		.patience = 2 * uplink->options->election_ttl * MS,
	};

	api_forward(uplink->api, &forwarding);
	if (uplink->link == NULL)
		return busy;
	if (uplink->is_greeted)
		send_reports(uplink, settings_digest);
	link_send(uplink->link, uplink->frame);
	g_byte_array_set_size(uplink->frame, 0);
	if (!link_write(uplink->link, &fault))
		hang_up(uplink, fault);
	return busy || (uplink->is_greeted && link_backlog(uplink->link) > 0);
}
