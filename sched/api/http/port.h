/*
 * An HTTP port and its thread, with or without TLS. Slow and idle clients never keep another out:
 * when connections or buffers run short, the client that has been awaited longest is cut off.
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
	/* libmicrohttpd calls these on the port's thread. Paths and queries are still
	 * percent-encoded. */
	MHD_AccessHandlerCallback serve;
	MHD_RequestCompletedCallback forget;
	void *context;
};

struct http_port;

/* Binding is a step of its own, since only it may need privileges. If the address's port is 0, it
 * becomes the one that was chosen. Returns a socket, or -1. */
int http_port_bind(struct sockaddr_storage *address, GError **error);

struct http_port *http_port_start(const struct http_port_options *options, GError **error);

/* Leaves new connections to another process that has the socket. Each response from now on closes
 * its connection, so that the client's next request goes there too. */
void http_port_hand_over(struct http_port *port);

/* Whether a client has yet to get the response to its first request, or to one that it has begun.
 * Any thread may call this. */
bool http_port_is_busy(const struct http_port *port);

/* Joins the port's thread. No connection may be suspended at that time. */
void http_port_stop(struct http_port *port);

/* Sets the identity for the connections that come from now on. Any thread may call this. */
void http_port_set_tls(struct http_port *port, struct tls_identity *tls);

/* Only the port's own thread may call the rest. */

/* The client now waits for the server, so it must not be cut off. */
void connection_shelter(struct MHD_Connection *connection);

/* The server waits for the client to send or to read, and holds `bytes` for it meanwhile. */
void connection_await(struct MHD_Connection *connection, size_t bytes);

/* Queues the response and frees it. */
enum MHD_Result connection_respond(struct MHD_Connection *connection, unsigned status,
                                   struct MHD_Response *response);

const struct sockaddr *connection_peer(struct MHD_Connection *connection);
