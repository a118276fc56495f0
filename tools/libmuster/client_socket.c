/* Resolves the servers' names, and moves on from an address that stays silent. */
#include "tools/libmuster/client_socket.h"

#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_PORT "7420"
#define SENDS_PER_ADDRESS 3

/* poll() does not count the time for which the machine sleeps, so its caller must often look at a
 * clock that does. This does not wake a machine. */
#define WAIT_MAX_MS 1000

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
static int use_address(struct client_socket *udp, const struct addrinfo *address)
{
	int fd = -ENXIO;

	while (address != NULL && (fd = connect_to(address)) < 0)
		address = address->ai_next;
	if (fd < 0)
		return fd;
	if (udp->fd >= 0)
		close(udp->fd);
	udp->fd = fd;
	udp->current = address;
	return 0;
}

static const char *server_at(const struct client_socket *udp, size_t place)
{
	const char *server = udp->servers;

	for (; place > 0; place--)
		server += strlen(server) + 1;
	return server + strspn(server, " ");
}

/* Its name is resolved each time, since a server that has gone silent may have moved. */
static int use_next_server(struct client_socket *udp)
{
	struct addrinfo *addresses;
	int status = resolve(server_at(udp, udp->next), &addresses);

	udp->next = (udp->next + 1) % udp->count;
	if (status != 0)
		return status;
	status = use_address(udp, addresses);

	struct addrinfo *unused = status == 0 ? udp->addresses : addresses;

	if (status == 0)
		udp->addresses = addresses;
	if (unused != NULL)
		freeaddrinfo(unused);
	return status;
}

/* Tries the server's other addresses, and then each server once. If all fail it keeps what it has.
 */
static void move_on(struct client_socket *udp)
{
	int status = use_address(udp, udp->current != NULL ? udp->current->ai_next : NULL);

	udp->unanswered = 0;
	for (size_t tries = 0; status != 0 && tries < udp->count; tries++)
		status = use_next_server(udp);
	udp->trouble = status;
}

int client_socket_open(struct client_socket *udp, const char *servers)
{
	char host[NI_MAXHOST];
	const char *port;

	*udp = (struct client_socket){.servers = strdup(servers), .fd = -1};
	if (udp->servers == NULL)
		return -ENOMEM;
	for (char *rest = udp->servers; strsep(&rest, ",") != NULL;)
		if (!split_server(server_at(udp, udp->count++), host, &port))
			return -EINVAL;
	move_on(udp);
	return 0;
}

void client_socket_close(struct client_socket *udp)
{
	if (udp->fd >= 0)
		close(udp->fd);
	if (udp->addresses != NULL)
		freeaddrinfo(udp->addresses);
	free(udp->servers);
}

void client_socket_send(struct client_socket *udp, const uint8_t *datagram, size_t size)
{
	/* A new socket helps even with one address: the device's own may have changed. The caller
	 * sends with back-off, which so holds for the name service too. */
	if (udp->fd < 0 || udp->unanswered >= SENDS_PER_ADDRESS)
		move_on(udp);
	if (udp->fd < 0)
		return;
	udp->unanswered++;
	if (send(udp->fd, datagram, size, 0) < 0 && errno != EAGAIN)
		udp->unanswered = SENDS_PER_ADDRESS;
}

size_t client_socket_receive(struct client_socket *udp, uint8_t *datagram, size_t capacity)
{
	if (udp->fd < 0)
		return 0;

	ssize_t size = recv(udp->fd, datagram, capacity, 0);

	if (size < 0 && errno != EAGAIN)
		udp->unanswered = SENDS_PER_ADDRESS;
	return size > 0 ? size : 0;
}

void client_socket_note_answer(struct client_socket *udp)
{
	udp->unanswered = 0;
	udp->trouble = 0;
}

int client_socket_wait(const struct client_socket *udp, int64_t timeout)
{
	struct pollfd readable = {.fd = udp->fd, .events = POLLIN};

	if (timeout <= 0)
		return 0;
	return poll(&readable, 1, timeout < WAIT_MAX_MS ? (int)timeout : WAIT_MAX_MS) < 0 ? -errno
	                                                                                  : 0;
}
