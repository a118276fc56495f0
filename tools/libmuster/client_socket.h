/* A UDP socket to one address of one of several servers. Errors are negative errno values. */
#pragma once

#include <netdb.h>
#include <stddef.h>
#include <stdint.h>

struct client_socket {
	char *servers; /* each ends in a NUL */
	size_t count;
	size_t next;                /* the one to resolve when the addresses run out */
	struct addrinfo *addresses; /* of the server in use */
	const struct addrinfo *current;
	int fd;      /* -1 until an address has been found */
	int trouble; /* why the latest search for an address failed, or 0 */
	unsigned unanswered;
};

/* `servers` has commas between them. If none can be reached it succeeds with `trouble`, and looks
 * again at each send. */
int client_socket_open(struct client_socket *udp, const char *servers);
void client_socket_close(struct client_socket *udp);

/* A datagram that cannot be sent counts as lost, since the network may come back. */
void client_socket_send(struct client_socket *udp, const uint8_t *datagram, size_t size);

/* The size of the next datagram, or 0 if none is there yet. */
size_t client_socket_receive(struct client_socket *udp, uint8_t *datagram, size_t capacity);

/* The datagram was the reply awaited. Without that, it moves on after a few sends. */
void client_socket_note_answer(struct client_socket *udp);

/* Until a datagram is there, or for `timeout` milliseconds. It may return earlier. */
int client_socket_wait(const struct client_socket *udp, int64_t timeout);
