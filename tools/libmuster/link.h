/* A UDP socket to one address of one of several servers. Errors are negative errno values. */
#pragma once

#include <netdb.h>
#include <stddef.h>
#include <stdint.h>

struct link {
	char *servers; /* each ends in a NUL */
	size_t count;
	size_t next;                /* the one to resolve when the addresses run out */
	struct addrinfo *addresses; /* of the server in use */
	const struct addrinfo *current;
	int socket;
	unsigned unanswered;
};

/* `servers` has commas between them. One that can be reached is enough. */
int link_open(struct link *link, const char *servers);
void link_close(struct link *link);

/* A datagram that cannot be sent counts as lost, since the network may come back. */
void link_send(struct link *link, const uint8_t *datagram, size_t size);

/* The size of the next datagram, or 0 if none is there yet. */
size_t link_receive(struct link *link, uint8_t *datagram, size_t room);

/* The datagram was the reply awaited. Without that, the link moves on after a few sends. */
void link_note_answer(struct link *link);

/* Until a datagram is there, or for `timeout` milliseconds. */
int link_wait(const struct link *link, int64_t timeout);
