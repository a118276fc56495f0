/* muster-gen flood: check-ins alone, as many as the server can answer or at a set rate. */
#include "dataplane/wire/auth.h"
#include "tools/fleet/uses.h"
#include "tools/gen/checkins.h"
#include "tools/gen/latency.h"
#include "tools/gen/modes.h"
#include "tools/gen/results.h"
#include "tools/gen/run.h"
#include "tools/gen/window.h"

/* Half of a memif ring: enough that the server never waits, and too few to overflow it. */
#define WINDOW_SIZE 512

/* Requests that can wait for their replies at once. A small table stays in the cache. */
#define PENDING_CLOSED_LOOP (1 << 14)
#define PENDING_OPEN_LOOP (1 << 20)

/* A step takes far less, so a longer one means that something else had the generator's core. */
#define PAUSE_NS (20 * NS_PER_US)

#define GREETING_PATIENCE_MS 10000
#define GREET_EVERY_NS (100 * NS_PER_MS)

/* Without a server to name its list, check-ins have the size that the default one gives them. */
static const struct attribute_list default_list = {
	.id = 1,
	.count = 4,
	.names = {"cpu_f", "ram", "fp16_mem", "android_os"},
};

struct pending {
	int64_t sent_at; /* 0: answered, or never sent */
	uint32_t serial;
	uint32_t device; /* the end of its id */
};

struct flood {
	const struct options *options;
	struct transport *transport;
	struct checkins checkins;
	struct attribute_list list;
	GError *file_fault; /* in a column that the list has */
	struct window window;
	struct pending *pending;
	uint32_t pending_mask;
	uint32_t serial;
	uint64_t offered; /* to the transport, which may have been full */
	uint64_t sent;
	uint64_t answered;
	uint64_t delays_ms; /* the sum of those that WAITs gave */
	int64_t idle_ns;    /* with nothing to send and nothing to read */
	int64_t read_at;    /* by own_time(); 0 while no pause is skipped */
	int64_t paused_ns;
	uint64_t replies[UINT8_MAX + 1]; /* by type */
	const char *refusal;             /* the cause of the latest authentic one */
	struct latency latency;
};

/* With --skip-pauses it stands still while the generator does. Otherwise a reply that waited to be
 * read, and the queue that a rush to catch up makes, would be measured as the server's delay. */
static int64_t own_time(struct flood *flood, int64_t may_have_slept_ns)
{
	int64_t now = clock_ns();

	if (flood->read_at != 0) {
		int64_t unexplained_ns = now - flood->read_at - may_have_slept_ns;

		if (unexplained_ns > PAUSE_NS)
			flood->paused_ns += unexplained_ns;
		flood->read_at = now;
	}
	return now - flood->paused_ns;
}

static uint32_t device_tail(const struct wire_header *header)
{
	uint32_t tail;

	memcpy(&tail, header->device.bytes + sizeof(header->device) - sizeof(tail), sizeof(tail));
	return tail;
}

static size_t send_checkins(struct flood *flood, size_t count, int64_t now)
{
	struct packet packets[TRANSPORT_BURST];
	uint64_t first_device = flood->checkins.next_device;

	flood->transport->reserve(flood->transport, packets, count);
	checkins_write(&flood->checkins, packets, count, flood->serial);
	for (size_t i = 0; i < count; i++) {
		uint32_t serial = flood->serial + i;

		flood->pending[serial & flood->pending_mask] = (struct pending){
			now, serial, device_tail(wire_header_of(packets[i].payload))};
	}

	size_t sent = flood->transport->send(flood->transport, packets, count);

	if (sent < count)
		checkins_seek(&flood->checkins, first_device + sent);
	flood->serial += count;
	flood->offered += count;
	flood->sent += sent;
	flood->window.out += sent;
	return sent;
}

static void build_for_list(struct flood *flood, const struct attribute_list *list)
{
	struct fleet_uses *uses = fleet_uses_new(flood->checkins.fleet);

	fleet_warn_if_unlisted(flood->checkins.fleet, list);
	fleet_use_list(uses, list);
	if (flood->file_fault == NULL)
		fleet_uses_check(uses, &flood->file_fault);
	fleet_uses_free(uses);
	checkins_build(&flood->checkins, list, flood->options->size);
}

/* The server wants another list, or longer requests. */
static void follow_retry(struct flood *flood, const struct wire_reply *reply)
{
	if (reply->retry.attribute_list != 0 && reply->retry.attribute_list != flood->list.id) {
		wire_retry_list(reply, &flood->list);
		build_for_list(flood, &flood->list);
	} else if (reply->retry.pad_to > flood->checkins.size) {
		checkins_build(&flood->checkins, &flood->list,
		               MIN(reply->retry.pad_to, WIRE_PAYLOAD_MAX));
	}
}

/* Opening a reply is slow, so it is kept for those whose fields cannot be had otherwise. */
static void open_reply(struct flood *flood, const struct packet *packet)
{
	struct device_key key = {0};
	uint8_t plain[WIRE_PAYLOAD_MAX];
	struct wire_reply reply;

	if (flood->checkins.fleet_key != NULL)
		device_key_derive(&key, flood->checkins.fleet_key,
		                  &wire_header_of(packet->payload)->device);
	if (wire_reply_open(packet->payload, packet->size, &key, plain, &reply) != WIRE_VALID)
		return;
	if (reply.header.type == WIRE_RETRY)
		follow_retry(flood, &reply);
	else if (reply.header.type == WIRE_WAIT)
		flood->delays_ms += reply.wait.delay_ms;
	else if (reply.header.key != 0)
		flood->refusal = wire_refusal_cause(&reply, flood->options->encrypts);
}

static bool is_answer(const struct flood *flood, const struct packet *packet)
{
	const struct wire_header *header = wire_header_of(packet->payload);

	if (packet->size < WIRE_HEADER_SIZE || header->magic != WIRE_MAGIC)
		return false;
	if (flood->options->echo)
		return header->type == WIRE_CHECKIN && packet->size == flood->checkins.size;
	return (header->type & WIRE_REPLY_BIT) != 0;
}

static bool take_reply(struct flood *flood, const struct packet *packet, int64_t now)
{
	if (!is_answer(flood, packet))
		return false;

	const struct wire_header *header = wire_header_of(packet->payload);
	struct pending *request = &flood->pending[header->serial & flood->pending_mask];

	if (request->sent_at == 0 || request->serial != header->serial ||
	    request->device != device_tail(header))
		return false;
	latency_record(&flood->latency, now - request->sent_at);
	request->sent_at = 0;
	flood->replies[header->type]++;
	flood->checkins.clock = header->clock;
	if (header->type == WIRE_WAIT && (header->flags & WIRE_FLAG_ENCRYPTED) == 0 &&
	    packet->size >= WIRE_HEADER_SIZE + sizeof(struct wire_wait))
		flood->delays_ms += ((const struct wire_wait *)(header + 1))->delay_ms;
	else if (G_UNLIKELY(header->type == WIRE_RETRY || header->type == WIRE_WAIT ||
	                    header->type == WIRE_REFUSED))
		open_reply(flood, packet);
	return true;
}

/* Returns the time, read once the replies were in hand. */
static int64_t receive_replies(struct flood *flood, int64_t patience_ns)
{
	struct packet packets[TRANSPORT_BURST];
	size_t count = flood->transport->receive(flood->transport, packets);
	size_t matched = 0;

	if (count == 0)
		flood->transport->idle(flood->transport, patience_ns);

	int64_t now = own_time(flood, count == 0 ? patience_ns : 0);

	for (size_t i = 0; i < count; i++)
		matched += take_reply(flood, &packets[i], now);
	flood->answered += matched;
	window_note_replies(&flood->window, matched, now);
	return now;
}

/* Asks until the server answers, which also teaches us its list. None of it is counted. */
static bool greet(struct flood *flood, struct run *run)
{
	int64_t now = run->started;
	int64_t greet_at = now;

	while (flood->answered == 0 && run_continues(run, now)) {
		if (now >= greet_at && send_checkins(flood, 1, now) > 0)
			greet_at = now + GREET_EVERY_NS;
		now = receive_replies(flood, NS_PER_MS);
	}

	bool answered = flood->answered > 0;

	memset(flood->pending, 0, (flood->pending_mask + 1UL) * sizeof(*flood->pending));
	memset(flood->replies, 0, sizeof(flood->replies));
	flood->latency = (struct latency){0};
	flood->offered = flood->sent = flood->answered = flood->delays_ms = flood->window.out = 0;
	checkins_seek(&flood->checkins, 0);
	return answered;
}

/* Whole bursts only, since a burst costs both sides little more than one packet does. */
static int64_t step_closed_loop(struct flood *flood, int64_t now)
{
	bool sent = window_space(&flood->window, now) >= TRANSPORT_BURST &&
	            send_checkins(flood, TRANSPORT_BURST, now) > 0;

	return receive_replies(flood, sent ? 0 : NS_PER_MS);
}

static int64_t step_open_loop(struct flood *flood, int64_t started, int64_t now)
{
	double gap_ns = NS_PER_SECOND / flood->options->rate;
	double due = (double)(now - started) / gap_ns + 1 - (double)flood->offered;

	if (due >= 1)
		send_checkins(flood, (size_t)MIN(due, TRANSPORT_BURST), now);

	double until_next = (double)flood->offered * gap_ns - (double)(now - started);

	return receive_replies(flood, (int64_t)CLAMP(until_next, 0, NS_PER_MS));
}

/* Returns how long it sent for, in seconds. */
static double pour(struct flood *flood, int64_t duration_ms)
{
	struct run run = run_start(duration_ms);
	int64_t now = run.started;

	if (flood->options->skips_pauses)
		flood->read_at = now;
	while (flood->file_fault == NULL && run_continues(&run, now + flood->paused_ns)) {
		uint64_t handled = flood->sent + flood->answered;
		int64_t before = now;

		now = flood->options->rate > 0 ? step_open_loop(flood, run.started, now)
		                               : step_closed_loop(flood, now);
		if (flood->sent + flood->answered == handled)
			flood->idle_ns += now - before;
	}

	double seconds = (double)(now - run.started) / NS_PER_SECOND;

	flood->read_at = 0;
	/* So that what is still on its way does not look lost. */
	while (flood->answered < flood->sent && now - flood->window.heard_at < WINDOW_PATIENCE_NS)
		now = receive_replies(flood, NS_PER_MS);
	return seconds;
}

static json_t *results(const struct flood *flood, double seconds)
{
	json_t *summary = json_object();
	json_t *replies = json_object();
	double per_second = seconds > 0 ? 1 / seconds : 0;

	results_set_count(replies, "offer", flood->replies[WIRE_OFFER]);
	results_set_count(replies, "wait", flood->replies[WIRE_WAIT]);
	results_set_count(replies, "retry", flood->replies[WIRE_RETRY]);

	results_set_count(summary, "offered", flood->offered);
	results_set_count(summary, "sent", flood->sent);
	results_set_count(summary, "answered", flood->answered);
	results_set_count(summary, "rate", (double)flood->answered * per_second);
	results_set_real(summary, "seconds", seconds);
	results_set_real(summary, "busy",
	                 (seconds - (double)flood->idle_ns / NS_PER_SECOND) * per_second);
	results_set_count(summary, "size", flood->checkins.size);
	results_set_real(summary, "retry_after",
	                 (double)flood->delays_ms / 1000 /
	                         (double)MAX(flood->replies[WIRE_WAIT], 1));
	json_object_set_new(summary, "replies", replies);
	json_object_set_new(summary, "latency_us", latency_to_json(&flood->latency));
	return summary;
}

json_t *flood_run(const struct options *options, const struct fleet_file *fleet,
                  struct transport *transport, GError **error)
{
	g_autofree struct flood *flood = g_new0(struct flood, 1);
	size_t slots = options->rate > 0 ? PENDING_OPEN_LOOP : PENDING_CLOSED_LOOP;
	g_autofree struct pending *pending = g_new0(struct pending, slots);

	flood->options = options;
	flood->transport = transport;
	/* Or a second run with the same devices would send replays of the first. */
	flood->serial = g_random_int();
	flood->window.size = WINDOW_SIZE;
	flood->pending = pending;
	flood->pending_mask = slots - 1;
	checkins_init(&flood->checkins, fleet, options);
	if (options->echo)
		build_for_list(flood, &default_list);
	else
		checkins_build(&flood->checkins, &flood->list,
		               WIRE_LIST_REQUEST_SIZE + (options->encrypts ? WIRE_NONCE_SIZE : 0));

	struct run greeting = run_start(GREETING_PATIENCE_MS);
	bool is_answered = greet(flood, &greeting);
	double seconds = 0;

	if (is_answered && !greeting.interrupted)
		seconds = pour(flood, options->duration_ms);
	if (flood->file_fault != NULL)
		g_propagate_error(error, flood->file_fault);
	else if (!is_answered && !greeting.interrupted)
		refuse_silence(options, error);
	else if (flood->refusal != NULL)
		refuse(error, PROBLEM_FAILED, "the server refused these check-ins: %s",
		       wire_refusal_advice(flood->refusal));
	else if (flood->replies[WIRE_REFUSED] > 0)
		refuse(error, PROBLEM_FAILED,
		       "the server refused these check-ins; if it authenticates devices, give its "
		       "--fleet-key, and otherwise none");

	json_t *summary = results(flood, seconds);

	checkins_clear(&flood->checkins);
	return summary;
}
