#include "tests/fuzz/pair/devices.h"

#include <glib.h>

#include "dataplane/answer/answer.h"
#include "dataplane/wire/auth.h"
#include "dataplane/wire/request.h"
#include "tests/fuzz/fuzz.h"

#define DEVICES 12

struct device {
	struct lease_token lease;
	bool is_running;
	struct wire_accept offer; /* of job 0: none */
	uint8_t ticket[UINT8_MAX];
};

struct devices {
	struct shm *shm;
	struct answerer *answerer;
	struct attribute_list attributes;
	struct device each[DEVICES];
	bool have_reported;
};

struct devices *devices_create(struct shm *shm, const struct attribute_list *attributes)
{
	struct devices *devices = g_new(struct devices, 1);

	*devices = (struct devices){
		.shm = shm, .answerer = answerer_create(shm, 0, 1), .attributes = *attributes};
	return devices;
}

void devices_destroy(struct devices *devices)
{
	answerer_destroy(devices->answerer);
	g_free(devices);
}

static size_t write_request(const struct devices *devices, unsigned number, unsigned step,
                            uint8_t *payload)
{
	const struct device *device = &devices->each[number];
	const struct attribute_list *list = &devices->attributes;
	/* Its ram, its country, the place of its tags, and one tag. */
	double values[] = {number, 2, NAN, 3};
	struct wire_request request = {.header.device.bytes[15] = number + 1};

	if (device->lease.serial == 0) {
		request.header.type = device->offer.job != 0 ? WIRE_ACCEPT : WIRE_CHECKIN;
		request.header.flags = WIRE_FLAG_TYPES;
		request.profile = (struct wire_profile){list->id, 1,      list->count > 1 ? 4 : 1,
		                                        0,        values, values};
		if (device->offer.job != 0)
			request.accept = device->offer;
		else
			request.checkin.stay_ms = STAY_UNLIMITED;
	} else if (!device->is_running || (step + number) % 4 != 0) {
		request.header.type = WIRE_PING;
		request.lease = device->lease;
	} else {
		request.header.type = number == 5 ? WIRE_LEAVE : WIRE_REPORT;
		request.lease = device->lease;
		request.result =
			(struct wire_bytes){(const uint8_t *)"ok", number % 2 == 0 ? 2 : 0};
		request.report = (struct wire_report){number % 5 == 3, 500, STAY_UNLIMITED};
	}
	return wire_request_write(&request, WIRE_PAYLOAD_MAX, payload);
}

static void take_reply(struct devices *devices, const uint8_t *payload, size_t size)
{
	uint8_t plain[WIRE_PAYLOAD_MAX];
	struct wire_reply reply;
	struct wire_offer_item item;

	REQUIRE(wire_reply_open(payload, size, &(struct device_key){0}, plain, &reply) ==
	        WIRE_VALID);

	unsigned number = reply.header.device.bytes[15] - 1;

	REQUIRE(number < DEVICES);

	struct device *device = &devices->each[number];

	device->offer.job = 0;
	devices->have_reported |= reply.header.type == WIRE_OK && device->is_running;
	if (reply.header.type == WIRE_OFFER && wire_offer_item_next(&reply.items, &item)) {
		memcpy(device->ticket, item.ticket.data, item.ticket.size);
		device->offer = (struct wire_accept){
			item.job, item.round, {device->ticket, item.ticket.size}};
	} else if (reply.header.type == WIRE_ASSIGN) {
		*device = (struct device){.lease = reply.assign.lease, .is_running = true};
	} else if (reply.header.type == WIRE_HOLD) {
		*device = (struct device){.lease = reply.hold.lease};
	} else if (reply.header.type == WIRE_OK || reply.header.type == WIRE_GONE) {
		*device = (struct device){0};
	}
}

static void save_path(void *context G_GNUC_UNUSED, size_t index G_GNUC_UNUSED,
                      struct return_path *path)
{
	*path = (struct return_path){0};
}

void devices_ask(struct devices *devices, unsigned step)
{
	uint8_t payloads[DEVICES][WIRE_PAYLOAD_MAX];
	struct datagram burst[DEVICES];

	devices_take_answers(devices);
	for (unsigned i = 0; i < DEVICES; i++)
		burst[i] = (struct datagram){
			payloads[i], write_request(devices, i, step, payloads[i]), {{0xfd, i}}};
	answer_requests(devices->answerer, burst, DEVICES, &(struct path_source){save_path, NULL},
	                shm_now(devices->shm));
	for (unsigned i = 0; i < DEVICES; i++)
		if (burst[i].size > 0)
			take_reply(devices, payloads[i], burst[i].size);
}

void devices_take_answers(struct devices *devices)
{
	uint8_t payload[WIRE_PAYLOAD_MAX];
	struct return_path path;

	for (size_t size; (size = answer_next_decided(devices->answerer, payload, &path,
	                                              shm_now(devices->shm))) > 0;)
		take_reply(devices, payload, size);
}

bool devices_have_reported(const struct devices *devices)
{
	return devices->have_reported;
}
