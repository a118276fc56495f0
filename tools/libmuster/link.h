/* A UDP socket to a server that may have several addresses. Errors are negative errno values. */
#pragma once

#include <netdb.h>
#include <stddef.h>
#include <stdint.h>

struct link {
	struct addrinfo *addresses;
	const struct addrinfo *current;
	int socket;
	unsigned unanswered;
};

int link_open(struct link *link, const char *server);
void link_close(struct link *link);

/* A datagram that cannot be sent counts as lost, since the network may come back. */
void link_send(struct link *link, const uint8_t *datagram, size_t size);

/* The size of the next datagram, or 0 if none is there yet. */
size_t link_receive(struct link *link, uint8_t *datagram, size_t room);

/* Until a datagram is there, or for `timeout` milliseconds. */
int link_wait(const struct link *link, int64_t timeout);
