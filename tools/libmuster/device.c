/*
 * The device's state machine: the only code that decides what a device sends next, and when. It has
 * three parts: what the application asks for, the request that is due, and what each reply changes.
 */
#include "tools/libmuster/device.h"

#include <assert.h>
#include <errno.h>
#include <sodium.h>
#include <stdlib.h>

#include "tools/libmuster/constraint.h"
#include "tools/libmuster/task.h"

#define BACK_OFF_FIRST_MS INT64_C(300)
#define BACK_OFF_DOUBLINGS 5

/* A running device tries at least this often within its heartbeat timeout. */
#define TRIES_PER_HEARTBEAT 10

/* Draws an OFFER of one job even if the server lists no attributes. */
#define CHECKIN_SIZE_MIN 80

/* One RETRY for the size, one for the list and one for the size of the offer are normal. */
#define PROMPT_RETRIES 3

/* Anyone who sees a request can forge a REFUSED, but not stop the real answers to its repeats. */
#define SENDS_TO_BELIEVE_REFUSAL 3

#define MISSED_PAUSE_MS 100
#define PINGS_PER_HEARTBEAT 4

/* A cluster's node that is cut off goes on giving a device its lease for a second, even if another
 * node has taken the report. One that comes much later is from a store that was put back. */
#define STALE_LEASE_MS 10000

/* Even with no heartbeat to keep, a device should learn that its round has closed. */
#define PING_PERIOD_MAX_MS 30000

/* So that one damaged or forged reply cannot silence a device for weeks. */
#define DELAY_MAX_MS 3600000

/* A device that waits for its work to count asks less often as time passes. */
#define ASKING_PAUSE_MIN_MS 200
#define ASKING_PAUSE_MAX_MS 10000

/* Each report moves the device's speed this part of the way. */
#define SPEED_WEIGHT 0.25F

static_assert(MUSTER_DATAGRAM_MAX == WIRE_PAYLOAD_MAX, "muster.h must match the protocol");
static_assert(MUSTER_LEASE_SIZE == sizeof(struct lease_token), "muster.h must match the protocol");
static_assert(MUSTER_RESULT_MAX == REPORT_RESULT_MAX, "muster.h must match the protocol");
static_assert(MUSTER_ID_SIZE == sizeof(struct device_id), "muster.h must match the protocol");

const char *muster_version(void)
{
	return MUSTER_VERSION;
}

struct muster_session *muster_session_new(void)
{
	return calloc(1, sizeof(struct muster_session));
}

void muster_session_free(struct muster_session *session)
{
	free(session);
}

const char *muster_session_attribute(const struct muster_session *session, size_t position)
{
	return position < session->attributes.count ? session->attributes.names[position] : NULL;
}

const char *muster_session_attribute_type(const struct muster_session *session, size_t position)
{
	static const char *const names[ATTRIBUTE_TYPES] = {"number", "version", "text", "tags"};
	const struct attribute_list *list = &session->attributes;

	if (position >= list->count)
		return NULL;
	return list->types[position] < ATTRIBUTE_TYPES ? names[list->types[position]] : "unknown";
}

const char *muster_session_attribute_fault(const struct muster_session *session, size_t position,
                                           const struct muster_profile *profile)
{
	if (position >= session->attributes.count)
		return NULL;
	return profile_fault(profile, &session->attributes, position);
}

/* SplitMix64, which makes even neighbouring seeds unrelated. */
static uint32_t next_random(struct muster_device *device)
{
	uint64_t bits = device->random += 0x9e3779b97f4a7c15U;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
	return bits >> 32;
}

/* Uniform from half the mean to one and a half times it. */
static int64_t jitter(struct muster_device *device, int64_t mean)
{
	return mean / 2 + (int64_t)((uint64_t)mean * next_random(device) >> 32);
}

/* How long to wait before try number `tries` + 1. */
static int64_t back_off(struct muster_device *device, unsigned tries)
{
	int64_t mean = BACK_OFF_FIRST_MS
	               << (tries < BACK_OFF_DOUBLINGS ? tries : BACK_OFF_DOUBLINGS);
	bool has_lease = device->state == MUSTER_RUNNING || device->state == MUSTER_REPORTING;
	int64_t heartbeat = has_lease ? device->task->heartbeat_timeout : 0;

	if (heartbeat > 0 && mean > heartbeat / TRIES_PER_HEARTBEAT)
		mean = heartbeat / TRIES_PER_HEARTBEAT;
	return 1 + jitter(device, mean);
}

/* Takes up a new request, so that replies to the last are ignored. */
static enum muster_event ask(struct muster_device *device, enum wire_type type, int64_t due)
{
	if (type != device->type)
		device->pad_to = 0;
	device->type = type;
	device->serial++;
	device->sends = 0;
	device->due = due;
	return MUSTER_EVENT_PROGRESS;
}

static void check_in(struct muster_device *device, uint32_t cursor, int64_t due)
{
	device->state = MUSTER_SEEKING;
	device->cursor = cursor;
	ask(device, WIRE_CHECKIN, due);
}

void device_init(struct muster_device *device, struct muster_session *session,
                 const struct muster_profile *profile, const struct device_id *id, uint64_t seed)
{
	*device = (struct muster_device){
		.session = session,
		.profile = profile,
		.reason = "",
		.id = *id,
		.random = seed,
		.stay_until = MUSTER_NEVER,
	};
	device->serial = next_random(device);
}

/* Most devices have no task, and jemalloc takes its slow path for free(NULL). */
static void forget_task(struct muster_device *device)
{
	if (device->task != NULL)
		task_free(device->task);
	device->task = NULL;
}

void device_clear(struct muster_device *device)
{
	if (device->key.number != 0)
		sodium_memzero(&device->key, sizeof(device->key));
	forget_task(device);
}

struct muster_device *muster_device_new(struct muster_session *session,
                                        const struct muster_profile *profile,
                                        const uint8_t id[MUSTER_ID_SIZE], uint64_t seed)
{
	struct muster_device *device = malloc(sizeof(*device));

	if (device != NULL)
		device_init(device, session, profile, (const struct device_id *)id, seed);
	return device;
}

void muster_device_free(struct muster_device *device)
{
	if (device != NULL)
		device_clear(device);
	free(device);
}

int muster_device_set_key(struct muster_device *device, const char *key)
{
	struct device_key parsed;

	if (sodium_init() < 0)
		return -EIO;

	bool good = device_key_parse(&parsed, key);

	if (good)
		device->key = parsed;
	sodium_memzero(&parsed, sizeof(parsed));
	return good ? 0 : -EINVAL;
}

int muster_device_set_encryption(struct muster_device *device, int on)
{
	if (on && device->key.number == 0)
		return -EINVAL;
	device->encrypts = on != 0;
	return 0;
}

void muster_device_stay_until(struct muster_device *device, int64_t until)
{
	device->stay_until = until;
}

float muster_device_speed(const struct muster_device *device)
{
	return device->speed;
}

int muster_device_set_speed(struct muster_device *device, float speed)
{
	if (!isfinite(speed) || speed < 0)
		return -EINVAL;
	device->speed = speed;
	return 0;
}

static int start_afresh(struct muster_device *device, bool resumed)
{
	if (device->state != MUSTER_IDLE && device->state != MUSTER_ASKING)
		return -EBUSY;
	forget_task(device);
	device->resumed = resumed;
	return 0;
}

int muster_device_join(struct muster_device *device, int64_t now)
{
	int status = start_afresh(device, false);

	if (status == 0)
		check_in(device, 0, now);
	return status;
}

int muster_device_resume(struct muster_device *device, int64_t now,
                         const uint8_t lease[MUSTER_LEASE_SIZE])
{
	struct lease_token token;
	int status;

	/* First, since it may lie in the task that is about to be freed. */
	memcpy(&token, lease, sizeof(token));
	status = start_afresh(device, true);
	if (status != 0)
		return status;
	device->state = MUSTER_HELD;
	device->seat.lease = token;
	ask(device, WIRE_PING, now);
	return 0;
}

static uint32_t clamp(int64_t time, uint32_t least, uint32_t most)
{
	if (time < least)
		return least;
	return time < most ? time : most;
}

int muster_device_set_result(struct muster_device *device, const void *result, size_t size)
{
	if (device->state != MUSTER_RUNNING)
		return -EINVAL;
	if (size > MUSTER_RESULT_MAX)
		return -E2BIG;
	return task_set_result(device->task, result, size) ? 0 : -ENOMEM;
}

int muster_device_report(struct muster_device *device, int64_t now, enum muster_outcome outcome)
{
	if (device->state != MUSTER_RUNNING || (outcome != MUSTER_DONE && outcome != MUSTER_FAILED))
		return -EINVAL;
	device->state = MUSTER_REPORTING;
	device->seat.failed = outcome == MUSTER_FAILED;
	device->seat.took_ms = device->resumed ? 0 : clamp(now - device->started, 1, UINT32_MAX);
	ask(device, WIRE_REPORT, now);
	return 0;
}

int muster_device_ask_counted(struct muster_device *device, int64_t now)
{
	if (device->state != MUSTER_IDLE || device->task == NULL)
		return -EINVAL;
	device->state = MUSTER_ASKING;
	device->started = now;
	memcpy(&device->seat.lease, device->task->lease, sizeof(device->seat.lease));
	ask(device, WIRE_PING, now);
	return 0;
}

void muster_device_leave(struct muster_device *device, int64_t now)
{
	enum muster_state state = device->state;

	if (state == MUSTER_LEAVING)
		return;
	device->state = MUSTER_LEAVING;
	/* An ACCEPT may have won a seat, which only its reply lets the device give back. */
	if (state == MUSTER_SEEKING && device->type == WIRE_ACCEPT && device->offer.sent)
		return;
	if (state == MUSTER_IDLE || state == MUSTER_SEEKING)
		device->seat.lease = (struct lease_token){0};
	ask(device, WIRE_LEAVE, now);
}

int64_t muster_device_due(const struct muster_device *device)
{
	return device->state == MUSTER_IDLE ? MUSTER_NEVER : device->due;
}

static uint32_t stay_ms(const struct muster_device *device, int64_t now)
{
	if (device->stay_until == MUSTER_NEVER)
		return STAY_UNLIMITED;
	return device->stay_until <= now ? 0 : clamp(device->stay_until - now, 0, STAY_UNLIMITED);
}

/* Pads a check-in that is sure to draw a long reply, which saves a RETRY. */
static size_t padding(const struct muster_device *device)
{
	size_t nonce_size = device->encrypts ? WIRE_NONCE_SIZE : 0;
	size_t size = CHECKIN_SIZE_MIN + (device->key.number != 0 ? WIRE_MAC_SIZE : 0) + nonce_size;

	if (device->type != WIRE_CHECKIN)
		return device->pad_to;
	if (device->cursor != 0)
		size = WIRE_PAYLOAD_MAX;
	else if (device->session->attributes.id == 0)
		size = WIRE_LIST_REQUEST_SIZE + nonce_size;
	return size > device->pad_to ? size : device->pad_to;
}

static bool carries_profile(enum wire_type type)
{
	return type == WIRE_CHECKIN || type == WIRE_ACCEPT;
}

void device_next_request(struct muster_device *device, int64_t now,
                         const struct wire_profile *profile, struct wire_request *request)
{
	assert(device->state != MUSTER_IDLE && now >= device->due);
	device->sent = now;
	request->header = (struct wire_header){.type = device->type,
	                                       .flags = WIRE_FLAG_TYPES,
	                                       .clock = device->session->clock,
	                                       .serial = device->serial,
	                                       .device = device->id};
	if (carries_profile(device->type)) {
		request->profile = *profile;
		request->profile.speed = device->speed;
	} else {
		request->lease = device->seat.lease;
	}
	if (device->type == WIRE_CHECKIN) {
		request->checkin = (struct wire_checkin){device->cursor, stay_ms(device, now)};
	} else if (device->type == WIRE_ACCEPT) {
		device->offer.sent = true;
		request->accept =
			(struct wire_accept){device->offer.job,
		                             device->offer.round,
		                             {device->offer.ticket, device->offer.ticket_size}};
	} else if (device->type == WIRE_REPORT) {
		request->report = (struct wire_report){device->seat.failed, device->seat.took_ms,
		                                       stay_ms(device, now)};
		request->result = task_result(device->task);
	}
}

size_t device_write_request(struct muster_device *device, int64_t now,
                            const struct wire_profile *profile,
                            uint8_t datagram[MUSTER_DATAGRAM_MAX])
{
	struct wire_request request;

	device_next_request(device, now, profile, &request);
	/* The datagram may be lost, so the same request falls due again. */
	device->due = now + back_off(device, device->sends);
	if (device->sends < UINT8_MAX)
		device->sends++;

	size_t size = wire_request_write(&request, padding(device), datagram);

	return wire_seal_request(datagram, size, &device->key, device->encrypts);
}

size_t muster_device_send(struct muster_device *device, int64_t now,
                          uint8_t datagram[MUSTER_DATAGRAM_MAX])
{
	double values[WIRE_VALUES_MAX];
	struct wire_profile profile = {0};

	if (device->state == MUSTER_IDLE || now < device->due)
		return 0;
	if (carries_profile(device->type))
		profile = profile_for_list(device->profile, &device->session->attributes, values);
	return device_write_request(device, now, &profile, datagram);
}

enum muster_state muster_device_state(const struct muster_device *device)
{
	return device->state;
}

const struct muster_task *muster_device_task(const struct muster_device *device)
{
	return device->task;
}

const char *muster_device_reason(const struct muster_device *device)
{
	return device->reason;
}

const char *muster_device_advice(const struct muster_device *device)
{
	return wire_refusal_advice(device->reason);
}

static enum muster_event finish(struct muster_device *device, enum muster_event event)
{
	device->state = MUSTER_IDLE;
	return event;
}

static inline int64_t bounded(struct muster_device *device, uint32_t delay_ms)
{
	const struct device_tuning *tuning = &device->session->tuning;

	if (delay_ms > DELAY_MAX_MS && !tuning->obeys_long_delays)
		return jitter(device, DELAY_MAX_MS);
	return delay_ms > tuning->delay_min_ms ? delay_ms : tuning->delay_min_ms;
}

static enum muster_event on_offer(struct muster_device *device, int64_t now,
                                  const struct wire_reply *reply)
{
	struct wire_bytes entries = reply->items;
	struct wire_offer_item entry;
	uint32_t cursor = reply->offer.cursor;

	while (wire_offer_item_next(&entries, &entry)) {
		if (!constraint_met(entry.constraint, device->profile))
			continue;
		device->offer.sent = false;
		device->offer.job = entry.job;
		device->offer.round = entry.round;
		device->offer.ticket_size = entry.ticket.size;
		memcpy(device->offer.ticket, entry.ticket.data, entry.ticket.size);
		return ask(device, WIRE_ACCEPT, now);
	}
	check_in(device, cursor, cursor != 0 ? now : now + bounded(device, reply->offer.delay_ms));
	return MUSTER_EVENT_PROGRESS;
}

static enum muster_event on_wait(struct muster_device *device, int64_t now,
                                 const struct wire_wait *wait)
{
	int64_t delay = bounded(device, wait->delay_ms);

	if (device->type == WIRE_CHECKIN && wait->reason != WAIT_BUSY) {
		device->cursor = 0;
		device->pad_to = 0;
	}
	/* However busy the server is, a holder that falls silent loses its seat. */
	if (device->state == MUSTER_RUNNING || device->state == MUSTER_REPORTING) {
		int64_t longest = device->task->heartbeat_timeout / PINGS_PER_HEARTBEAT;

		if (longest > 0 && delay > longest)
			delay = jitter(device, longest);
	}
	return ask(device, device->type, now + delay);
}

static enum muster_event on_retry(struct muster_device *device, int64_t now,
                                  const struct wire_reply *reply)
{
	if (reply->retry.attribute_list != 0)
		wire_retry_list(reply, &device->session->attributes);
	if (reply->retry.pad_to > device->pad_to)
		device->pad_to = reply->retry.pad_to;
	if (device->retries < UINT8_MAX)
		device->retries++;
	/* Servers that disagree, behind one address, must not spin the device. */
	if (device->retries > PROMPT_RETRIES)
		now += back_off(device, device->retries - PROMPT_RETRIES - 1);
	return ask(device, device->type, now);
}

static int64_t next_ping(struct muster_device *device, int64_t now)
{
	const struct muster_task *task = device->task;
	int64_t period = task->heartbeat_timeout / PINGS_PER_HEARTBEAT;
	int64_t due;

	if (task->heartbeat_timeout == 0 && device->session->tuning.pings_only_for_heartbeat)
		return MUSTER_NEVER;
	if (task->heartbeat_timeout == 0 || period > PING_PERIOD_MAX_MS)
		period = PING_PERIOD_MAX_MS;
	due = device->sent + 1 + jitter(device, period);
	/* Soon after the deadline, find out whether the task is over. */
	if (due > task->deadline)
		due = (task->deadline > now ? task->deadline : now) + back_off(device, 0);
	return due;
}

static enum muster_event on_assign(struct muster_device *device, int64_t now,
                                   const struct wire_reply *reply)
{
	bool first = device->state != MUSTER_RUNNING;

	if (device->state == MUSTER_SEEKING && device->reported != 0 &&
	    reply->assign.lease.serial == device->reported &&
	    now - device->started < STALE_LEASE_MS) {
		check_in(device, 0, now + back_off(device, 0));
		return MUSTER_EVENT_PROGRESS;
	}
	if (first) {
		assert(device->task == NULL);
		device->task = task_new(reply);
		if (device->task == NULL)
			return MUSTER_EVENT_IGNORED;
		device->state = MUSTER_RUNNING;
		device->started = now;
		device->seat.lease = reply->assign.lease;
	}
	/* From the request, since the reply may have lain unread. */
	device->task->deadline = device->sent + reply->assign.time_left_ms;
	ask(device, WIRE_PING, next_ping(device, now));
	return first ? MUSTER_EVENT_ASSIGNED : MUSTER_EVENT_PROGRESS;
}

static enum muster_event on_hold(struct muster_device *device, int64_t now,
                                 const struct wire_hold *hold)
{
	if (device->state != MUSTER_RUNNING) {
		device->state = MUSTER_HELD;
		device->seat.lease = hold->lease;
	}
	return ask(device, WIRE_PING, now + bounded(device, hold->delay_ms));
}

static enum muster_event on_gone(struct muster_device *device, int64_t now, uint8_t reason)
{
	if (device->state == MUSTER_LEAVING)
		return finish(device, MUSTER_EVENT_LEFT);
	device->reason = wire_gone_name(reason);
	if (device->task != NULL || device->resumed)
		return finish(device, MUSTER_EVENT_LOST);

	const struct device_tuning *tuning = &device->session->tuning;
	int64_t pause =
		device->state == MUSTER_HELD ? tuning->missed_hold_ms : tuning->missed_offer_ms;

	check_in(device, 0, now + (pause > 0 ? pause : jitter(device, MISSED_PAUSE_MS)));
	return MUSTER_EVENT_MISSED;
}

static enum muster_event on_ok(struct muster_device *device, int64_t now, float speed)
{
	if (device->state == MUSTER_LEAVING)
		return finish(device, MUSTER_EVENT_LEFT);

	bool averages = device->speed > 0 && !device->session->tuning.keeps_latest_speed;

	if (isfinite(speed) && speed > 0)
		device->speed =
			averages ? device->speed + (speed - device->speed) * SPEED_WEIGHT : speed;
	device->reported = device->seat.lease.serial;
	device->started = now;
	return finish(device, MUSTER_EVENT_REPORTED);
}

/* A cluster's node that is behind may still take the lease to be live. */
static enum muster_event on_report_state(struct muster_device *device, int64_t now,
                                         const struct wire_reply *reply)
{
	if (reply->header.type != WIRE_GONE || reply->report_state == REPORT_PENDING) {
		uint32_t pause = clamp((now - device->started) / 4, ASKING_PAUSE_MIN_MS,
		                       ASKING_PAUSE_MAX_MS);

		return ask(device, WIRE_PING, now + jitter(device, pause));
	}
	if (reply->report_state == REPORT_COUNTED)
		return finish(device, MUSTER_EVENT_COUNTED);
	device->reason = wire_gone_name(reply->gone.reason);

	bool is_known = reply->gone.reason == GONE_REPORTED
	                        ? reply->report_state == REPORT_DISCARDED
	                        : strcmp(device->reason, "unknown") != 0;

	return finish(device, is_known ? MUSTER_EVENT_NOT_COUNTED : MUSTER_EVENT_LOST);
}

/* The outcome of an ACCEPT that was under way when the device was told to leave. */
static enum muster_event give_back(struct muster_device *device, int64_t now,
                                   const struct wire_reply *reply)
{
	device->seat.lease = (struct lease_token){0};
	if (reply->header.type == WIRE_ASSIGN)
		device->seat.lease = reply->assign.lease;
	else if (reply->header.type == WIRE_HOLD)
		device->seat.lease = reply->hold.lease;
	return ask(device, WIRE_LEAVE, now);
}

static bool answers(enum wire_type reply, enum wire_type request)
{
	switch (reply) {
	case WIRE_OFFER:
		return request == WIRE_CHECKIN;
	case WIRE_ASSIGN:
	case WIRE_HOLD:
		return request == WIRE_ACCEPT || request == WIRE_PING;
	case WIRE_GONE:
		return request != WIRE_CHECKIN;
	case WIRE_OK:
		return request == WIRE_REPORT || request == WIRE_LEAVE;
	default:
		return true;
	}
}

static enum muster_event on_refused(struct muster_device *device, const struct wire_reply *reply)
{
	if (reply->header.key != device->key.number && device->key.number != 0 &&
	    device->sends < SENDS_TO_BELIEVE_REFUSAL)
		return MUSTER_EVENT_IGNORED;
	device->reason = wire_refusal_cause(reply, device->encrypts);
	return finish(device, MUSTER_EVENT_REFUSED);
}

enum muster_event device_take_reply(struct muster_device *device, int64_t now,
                                    const struct wire_reply *reply)
{
	enum wire_type type = reply->header.type;

	if (type == WIRE_REFUSED)
		return on_refused(device, reply);
	device->session->clock = reply->header.clock;
	if (type == WIRE_RETRY)
		return on_retry(device, now, reply);
	device->retries = 0;
	if (type == WIRE_WAIT)
		return on_wait(device, now, &reply->wait);
	if (device->state == MUSTER_LEAVING && device->type == WIRE_ACCEPT)
		return give_back(device, now, reply);
	if (device->state == MUSTER_ASKING)
		return on_report_state(device, now, reply);

	switch (type) {
	case WIRE_OFFER:
		return on_offer(device, now, reply);
	case WIRE_ASSIGN:
		return on_assign(device, now, reply);
	case WIRE_HOLD:
		return on_hold(device, now, &reply->hold);
	case WIRE_GONE:
		return on_gone(device, now, reply->gone.reason);
	default:
		return on_ok(device, now, reply->ok.speed);
	}
}

enum muster_event muster_device_receive(struct muster_device *device, int64_t now,
                                        const uint8_t *datagram, size_t size)
{
	uint8_t plain[WIRE_PAYLOAD_MAX];
	struct wire_reply reply;

	if (device->state == MUSTER_IDLE || device->sends == 0 ||
	    wire_reply_open(datagram, size, &device->key, plain, &reply) != WIRE_VALID ||
	    reply.header.serial != device->serial ||
	    !device_id_equal(&reply.header.device, &device->id) ||
	    !answers(reply.header.type, device->type))
		return MUSTER_EVENT_IGNORED;
	return device_take_reply(device, now, &reply);
}

const uint8_t *muster_datagram_device(const uint8_t *datagram, size_t size)
{
	const struct wire_header *header = wire_header_of(datagram);

	if (size < WIRE_HEADER_SIZE || header->magic != WIRE_MAGIC ||
	    (header->type & WIRE_REPLY_BIT) == 0)
		return NULL;
	return header->device.bytes;
}
