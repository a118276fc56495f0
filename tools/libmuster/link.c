/* Resolves the servers' names, and moves on from an address that stays silent. */
#include "tools/libmuster/link.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_PORT "7420"
#define SENDS_PER_ADDRESS 3

static bool is_port(const char *text)
{
	char *end;
	unsigned long port = strtoul(text, &end, 10);

	return *text >= '0' && *text <= '9' && *end == '\0' && port > 0 && port <= UINT16_MAX;
}

static bool split_server(const char *server, char host[NI_MAXHOST], const char **port)
{
	bool bracketed = server[0] == '[';
	const char *start = server + bracketed;
	size_t length = strcspn(start, bracketed ? "]" : ":");
	const char *rest = start + length;

	if (length == 0 || length >= NI_MAXHOST || (bracketed && *rest != ']'))
		return false;
	memcpy(host, start, length);
	host[length] = '\0';
	rest += bracketed;
	*port = *rest == ':' ? rest + 1 : DEFAULT_PORT;
	return (*rest == ':' || *rest == '\0') && is_port(*port);
}

static int resolve(const char *server, struct addrinfo **addresses)
{
	const struct addrinfo hints = {.ai_socktype = SOCK_DGRAM, .ai_flags = AI_NUMERICSERV};
	char host[NI_MAXHOST];
	const char *port;

	if (!split_server(server, host, &port))
		return -EINVAL;
	switch (getaddrinfo(host, port, &hints, addresses)) {
	case 0:
		return 0;
	case EAI_AGAIN:
		return -EAGAIN;
	case EAI_MEMORY:
		return -ENOMEM;
	default:
		return -ENXIO;
	}
}

static int connect_to(const struct addrinfo *address)
{
	int fd = socket(address->ai_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int failure;

	if (fd < 0)
		return -errno;
	if (connect(fd, address->ai_addr, address->ai_addrlen) == 0)
		return fd;
	failure = -errno;
	close(fd);
	return failure;
}

/* Connects to the first address from `address` on that will have it. */
static int use_address(struct link *link, const struct addrinfo *address)
{
	int fd = -ENXIO;

	while (address != NULL && (fd = connect_to(address)) < 0)
		address = address->ai_next;
	if (fd < 0)
		return fd;
	if (link->socket >= 0)
		close(link->socket);
	link->socket = fd;
	link->current = address;
	return 0;
}

static const char *server_at(const struct link *link, size_t place)
{
	const char *server = link->servers;

	for (; place > 0; place--)
		server += strlen(server) + 1;
	return server + strspn(server, " ");
}

/* Its name is resolved each time, since a server that has gone silent may have moved. */
static int use_next_server(struct link *link)
{
	struct addrinfo *addresses;
	int status = resolve(server_at(link, link->next), &addresses);

	link->next = (link->next + 1) % link->count;
	if (status != 0)
		return status;
	status = use_address(link, addresses);

	struct addrinfo *unused = status == 0 ? link->addresses : addresses;

	if (status == 0)
		link->addresses = addresses;
	if (unused != NULL)
		freeaddrinfo(unused);
	return status;
}

/* Tries the server's other addresses, and then each server once. If all fail it keeps what it has.
 */
static int move_on(struct link *link)
{
	int status = use_address(link, link->current != NULL ? link->current->ai_next : NULL);

	link->unanswered = 0;
	for (size_t tries = 0; status != 0 && tries < link->count; tries++)
		status = use_next_server(link);
	return status;
}

int link_open(struct link *link, const char *servers)
{
	char host[NI_MAXHOST];
	const char *port;

	*link = (struct link){.servers = strdup(servers), .socket = -1};
	if (link->servers == NULL)
		return -ENOMEM;
	for (char *rest = link->servers; strsep(&rest, ",") != NULL;)
		if (!split_server(server_at(link, link->count++), host, &port))
			return -EINVAL;
	return move_on(link);
}

void link_close(struct link *link)
{
	if (link->socket >= 0)
		close(link->socket);
	if (link->addresses != NULL)
		freeaddrinfo(link->addresses);
	free(link->servers);
}

void link_send(struct link *link, const uint8_t *datagram, size_t size)
{
	/* A new socket helps even with one address: the device's own may have changed. */
	if (link->unanswered >= SENDS_PER_ADDRESS)
		move_on(link);
	link->unanswered++;
	if (send(link->socket, datagram, size, 0) < 0 && errno != EAGAIN)
		link->unanswered = SENDS_PER_ADDRESS;
}

size_t link_receive(struct link *link, uint8_t *datagram, size_t room)
{
	ssize_t size = recv(link->socket, datagram, room, 0);

	if (size < 0 && errno != EAGAIN)
		link->unanswered = SENDS_PER_ADDRESS;
	return size > 0 ? size : 0;
}

void link_note_answer(struct link *link)
{
	link->unanswered = 0;
}

int link_wait(const struct link *link, int64_t timeout)
{
	struct pollfd readable = {.fd = link->socket, .events = POLLIN};

	if (timeout <= 0)
		return 0;
	return poll(&readable, 1, timeout < INT_MAX ? (int)timeout : INT_MAX) < 0 ? -errno : 0;
}
