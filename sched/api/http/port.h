/*
 * An HTTP port and its thread, with or without TLS. It sees to it that slow and idle clients never
 * keep another out: when connections or buffers run short, it cuts off whoever has dawdled longest.
 */
#pragma once

#include <microhttpd.h>
#include <stdbool.h>

#include "sched/api/http/tls.h"

#define HTTP_CONNECTIONS_MAX 16384

struct http_port_options {
	int socket;               /* from http_port_bind(); the port closes it, even on failure */
	unsigned connections;     /* the most at a time */
	struct tls_identity *tls; /* or NULL */
	/* As for libmicrohttpd. Paths and queries come still percent-encoded. */
	MHD_AccessHandlerCallback serve;
	MHD_RequestCompletedCallback forget;
	void *context;
};

struct http_port;

/* Apart from starting, since only this may need privileges. If the address's port is 0, it becomes
 * the one that was chosen. Returns a socket, or -1. */
int http_port_bind(struct sockaddr_storage *address, GError **error);

struct http_port *http_port_start(const struct http_port_options *options, GError **error);

/* No connection may be suspended. */
void http_port_stop(struct http_port *port);

/* For the connections that come from now on. Any thread may call it. */
void http_port_set_tls(struct http_port *port, struct tls_identity *tls);

/* The rest are for the port's own thread. */

/* It is the client that waits now, so it is not cut off. */
void connection_shelter(struct MHD_Connection *connection);

/* It is the client's turn again, to send or to read, and `bytes` are held for it meanwhile. */
void connection_await(struct MHD_Connection *connection, size_t bytes);

const struct sockaddr *connection_peer(struct MHD_Connection *connection);
