/* What the application tells a device to do, and the requests that follow. */
#include "tools/libmuster/device.h"

#include <assert.h>
#include <errno.h>
#include <sodium.h>
#include <stdlib.h>

#define BACK_OFF_FIRST_MS INT64_C(300)
#define BACK_OFF_DOUBLINGS 5

/* A running device tries at least this often within its heartbeat timeout. */
#define TRIES_PER_HEARTBEAT 10

/* Draws an OFFER of one job even if the server lists no attributes. */
#define CHECKIN_SIZE_MIN 80

static_assert(MUSTER_DATAGRAM_MAX == WIRE_PAYLOAD_MAX, "muster.h must match the protocol");
static_assert(MUSTER_LEASE_SIZE == sizeof(struct lease_token), "muster.h must match the protocol");
static_assert(MUSTER_ID_SIZE == sizeof(struct device_id), "muster.h must match the protocol");

/* SplitMix64, which makes even neighbouring seeds unrelated. */
static uint32_t next_random(struct muster_device *device)
{
	uint64_t bits = device->random += 0x9e3779b97f4a7c15U;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
	return bits >> 32;
}

int64_t device_jitter(struct muster_device *device, int64_t mean)
{
	return mean / 2 + (int64_t)((uint64_t)mean * next_random(device) >> 32);
}

int64_t device_back_off(struct muster_device *device, unsigned tries)
{
	int64_t mean = BACK_OFF_FIRST_MS
	               << (tries < BACK_OFF_DOUBLINGS ? tries : BACK_OFF_DOUBLINGS);
	bool has_lease = device->state == MUSTER_RUNNING || device->state == MUSTER_REPORTING;
	int64_t heartbeat = has_lease ? device->task->heartbeat_timeout : 0;

	if (heartbeat > 0 && mean > heartbeat / TRIES_PER_HEARTBEAT)
		mean = heartbeat / TRIES_PER_HEARTBEAT;
	return 1 + device_jitter(device, mean);
}

void device_ask(struct muster_device *device, enum wire_type type, int64_t due)
{
	if (type != device->type)
		device->pad_to = 0;
	device->type = type;
	device->serial++;
	device->sends = 0;
	device->due = due;
}

void device_check_in(struct muster_device *device, uint32_t cursor, int64_t due)
{
	device->state = MUSTER_SEEKING;
	device->cursor = cursor;
	device_ask(device, WIRE_CHECKIN, due);
}

struct muster_device *muster_device_new(struct muster_session *session,
                                        const struct muster_profile *profile,
                                        const uint8_t id[MUSTER_ID_SIZE], uint64_t seed)
{
	struct muster_device *device = malloc(sizeof(*device));

	if (device == NULL)
		return NULL;
	*device = (struct muster_device){
		.session = session,
		.profile = profile,
		.reason = "",
		.random = seed,
		.stay_until = MUSTER_NEVER,
	};
	memcpy(&device->id, id, sizeof(device->id));
	device->serial = next_random(device);
	return device;
}

void muster_device_free(struct muster_device *device)
{
	if (device == NULL)
		return;
	sodium_memzero(&device->key, sizeof(device->key));
	free(device->task);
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
	if (device->state != MUSTER_IDLE)
		return -EBUSY;
	free(device->task);
	device->task = NULL;
	device->resumed = resumed;
	return 0;
}

int muster_device_join(struct muster_device *device, int64_t now)
{
	int status = start_afresh(device, false);

	if (status == 0)
		device_check_in(device, 0, now);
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
	device_ask(device, WIRE_PING, now);
	return 0;
}

static uint32_t clamp(int64_t time, uint32_t least, uint32_t most)
{
	if (time < least)
		return least;
	return time < most ? time : most;
}

int muster_device_report(struct muster_device *device, int64_t now, enum muster_outcome outcome)
{
	if (device->state != MUSTER_RUNNING || (outcome != MUSTER_DONE && outcome != MUSTER_FAILED))
		return -EINVAL;
	device->state = MUSTER_REPORTING;
	device->seat.failed = outcome == MUSTER_FAILED;
	device->seat.took_ms = device->resumed ? 0 : clamp(now - device->started, 1, UINT32_MAX);
	device_ask(device, WIRE_REPORT, now);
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
	device_ask(device, WIRE_LEAVE, now);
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
	size_t size = CHECKIN_SIZE_MIN + (device->key.number != 0 ? WIRE_MAC_SIZE : 0);

	if (device->type != WIRE_CHECKIN)
		return device->pad_to;
	if (device->cursor != 0)
		size = WIRE_PAYLOAD_MAX;
	else if (device->session->attributes.id == 0)
		size = WIRE_LIST_REQUEST_SIZE;
	return size > device->pad_to ? size : device->pad_to;
}

static size_t write_request(const struct muster_device *device, int64_t now, uint8_t *datagram)
{
	double values[DEVICE_ATTRIBUTES_MAX];
	struct wire_request request = {.header = {.type = device->type,
	                                          .clock = device->session->clock,
	                                          .serial = device->serial,
	                                          .device = device->id}};

	if (device->type == WIRE_CHECKIN || device->type == WIRE_ACCEPT) {
		request.profile =
			profile_for_list(device->profile, &device->session->attributes, values);
		request.profile.speed = device->speed;
	} else {
		request.lease = device->seat.lease;
	}
	if (device->type == WIRE_CHECKIN)
		request.checkin = (struct wire_checkin){device->cursor, stay_ms(device, now)};
	else if (device->type == WIRE_ACCEPT)
		request.accept =
			(struct wire_accept){device->offer.job,
		                             device->offer.round,
		                             {device->offer.ticket, device->offer.ticket_size}};
	else if (device->type == WIRE_REPORT)
		request.report = (struct wire_report){device->seat.failed, device->seat.took_ms,
		                                      stay_ms(device, now)};
	return wire_request_write(&request, padding(device), datagram);
}

size_t muster_device_send(struct muster_device *device, int64_t now,
                          uint8_t datagram[MUSTER_DATAGRAM_MAX])
{
	if (device->state == MUSTER_IDLE || now < device->due)
		return 0;
	device->sent = now;
	device->due = now + device_back_off(device, device->sends);
	if (device->sends < UINT8_MAX)
		device->sends++;
	if (device->type == WIRE_ACCEPT)
		device->offer.sent = true;

	size_t size = write_request(device, now, datagram);

	return device->key.number != 0 ? wire_sign(datagram, size, &device->key) : size;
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
