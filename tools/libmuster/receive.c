/* What a device makes of each reply. */
#include "tools/libmuster/constraint.h"
#include "tools/libmuster/device.h"
#include "tools/libmuster/task.h"

/* One RETRY for the size, one for the list and one for the size of the offer are normal. */
#define PROMPT_RETRIES 3

/* Anyone who sees a request can forge a REFUSED, but not stop the real answers to its repeats. */
#define SENDS_TO_BELIEVE_REFUSAL 3

#define MISSED_PAUSE_MS 100
#define PINGS_PER_HEARTBEAT 4

/* Even with no heartbeat to keep, a device should learn that its round has closed. */
#define PING_PERIOD_MAX_MS 30000

/* So that one damaged or forged reply cannot silence a device for weeks. */
#define DELAY_MAX_MS 3600000

/* Each report moves the device's speed this part of the way. */
#define SPEED_WEIGHT 0.25F

static enum muster_event finish(struct muster_device *device, enum muster_event event)
{
	device->state = MUSTER_IDLE;
	return event;
}

static enum muster_event ask(struct muster_device *device, enum wire_type type, int64_t due)
{
	device_ask(device, type, due);
	return MUSTER_EVENT_PROGRESS;
}

static int64_t bounded(struct muster_device *device, uint32_t delay_ms)
{
	return delay_ms <= DELAY_MAX_MS ? delay_ms : device_jitter(device, DELAY_MAX_MS);
}

static enum muster_event on_offer(struct muster_device *device, int64_t now,
                                  const struct wire_reply *reply)
{
	struct wire_bytes entries = reply->entries;
	struct wire_entry entry;
	uint32_t cursor = reply->offer.cursor;

	while (wire_entry_next(&entries, &entry)) {
		if (!constraint_met(entry.constraint, device->profile))
			continue;
		device->offer.sent = false;
		device->offer.job = entry.job;
		device->offer.round = entry.round;
		device->offer.ticket_size = entry.ticket.size;
		memcpy(device->offer.ticket, entry.ticket.data, entry.ticket.size);
		return ask(device, WIRE_ACCEPT, now);
	}
	device_check_in(device, cursor,
	                cursor != 0 ? now : now + bounded(device, reply->offer.delay_ms));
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
			delay = device_jitter(device, longest);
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
		now += device_back_off(device, device->retries - PROMPT_RETRIES - 1);
	return ask(device, device->type, now);
}

static int64_t next_ping(struct muster_device *device, int64_t now)
{
	const struct muster_task *task = device->task;
	int64_t period = task->heartbeat_timeout / PINGS_PER_HEARTBEAT;
	int64_t due;

	if (task->heartbeat_timeout == 0 || period > PING_PERIOD_MAX_MS)
		period = PING_PERIOD_MAX_MS;
	due = device->sent + 1 + device_jitter(device, period);
	/* Soon after the deadline, find out whether the task is over. */
	if (due > task->deadline)
		due = (task->deadline > now ? task->deadline : now) + device_back_off(device, 0);
	return due;
}

static enum muster_event on_assign(struct muster_device *device, int64_t now,
                                   const struct wire_reply *reply)
{
	bool first = device->state != MUSTER_RUNNING;

	if (first) {
		device->task = task_new(reply);
		if (device->task == NULL)
			return MUSTER_EVENT_IGNORED;
		device->state = MUSTER_RUNNING;
		device->started = now;
		device->seat.lease = reply->assign.lease;
	}
	/* From the request, since the reply may have lain unread. */
	device->task->deadline = device->sent + reply->assign.time_left_ms;
	device_ask(device, WIRE_PING, next_ping(device, now));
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
	device_check_in(device, 0, now + device_jitter(device, MISSED_PAUSE_MS));
	return MUSTER_EVENT_MISSED;
}

static enum muster_event on_ok(struct muster_device *device, float speed)
{
	if (device->state == MUSTER_LEAVING)
		return finish(device, MUSTER_EVENT_LEFT);
	if (isfinite(speed) && speed > 0)
		device->speed += (speed - device->speed) * (device->speed > 0 ? SPEED_WEIGHT : 1);
	return finish(device, MUSTER_EVENT_REPORTED);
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

static enum muster_event on_reply(struct muster_device *device, int64_t now,
                                  const struct wire_reply *reply)
{
	enum wire_type type = reply->header.type;

	if (type == WIRE_RETRY)
		return on_retry(device, now, reply);
	device->retries = 0;
	if (type == WIRE_WAIT)
		return on_wait(device, now, &reply->wait);
	if (device->state == MUSTER_LEAVING && device->type == WIRE_ACCEPT)
		return give_back(device, now, reply);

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
		return on_ok(device, reply->ok.speed);
	}
}

static enum muster_event on_refused(struct muster_device *device, const struct wire_reply *reply)
{
	if (reply->header.key != device->key.number && device->key.number != 0 &&
	    device->sends < SENDS_TO_BELIEVE_REFUSAL)
		return MUSTER_EVENT_IGNORED;
	device->reason = wire_refusal_name(reply->refused.reason);
	return finish(device, MUSTER_EVENT_REFUSED);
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
	if (reply.header.type == WIRE_REFUSED)
		return on_refused(device, &reply);
	device->session->clock = reply.header.clock;
	return on_reply(device, now, &reply);
}

const uint8_t *muster_datagram_device(const uint8_t *datagram, size_t size)
{
	const struct wire_header *header = wire_header_of(datagram);

	if (size < WIRE_HEADER_SIZE || header->magic != WIRE_MAGIC ||
	    (header->type & WIRE_REPLY_BIT) == 0)
		return NULL;
	return header->device.bytes;
}
