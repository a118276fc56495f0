/*
 * The device protocol over HTTP, for networks that block UDP. To the data plane it is one more
 * driver with one more worker, so its requests meet the same checks as any. For the main thread.
 */
#pragma once

#include "sched/api/http/tls.h"
#include "shm/shm.h"

struct device_http_options {
	int socket;                  /* from http_port_bind(); it is closed even on failure */
	unsigned connections;        /* the most at a time */
	struct tls_identity *tls;    /* or NULL */
	struct shm *shm;             /* its last channel is this worker's */
	const _Atomic bool *is_held; /* as in struct worker_options */
};

struct device_http;

struct device_http *device_http_start(const struct device_http_options *options, GError **error);
void device_http_stop(struct device_http *http);

/* As http_port_hand_over() and http_port_is_busy(). */
void device_http_hand_over(struct device_http *http);
bool device_http_is_busy(const struct device_http *http);

void device_http_set_tls(struct device_http *http, struct tls_identity *tls);
