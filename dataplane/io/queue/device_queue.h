/* Carries datagrams from the HTTP thread to a worker, and their replies back. */
#pragma once

#include "dataplane/io/io.h"
#include "dataplane/wire/message.h"

/* A request and its reply. The worker owns it from device_queue_put() until `done` is called. */
struct queued_request {
	void (*done)(struct queued_request *request);
	struct device_address source;
	size_t size; /* the request's, and then the reply's: 0 if there is none */
	uint8_t payload[WIRE_PAYLOAD_MAX];

	/* Only the queue uses these. */
	uint64_t number;
	int64_t deadline;
	GList node;
};

struct device_queue;

/* For a worker whose `io` is a device_queue. */
extern const struct io_driver device_queue_driver;

struct device_queue *device_queue_create(struct worker_counters *counters);
void device_queue_destroy(struct device_queue *queue);

/* Any thread may call it. Once the queue is closed, the request is done at once, with no reply. */
void device_queue_put(struct device_queue *queue, struct queued_request *request);

/* Call it once the worker has stopped. Every unanswered request is done, with no reply. */
void device_queue_close(struct device_queue *queue);
