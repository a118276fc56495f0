/* Sets the options of each worker's UDP socket, binds it, and explains a failure. */
#include "dataplane/io/socket/listener.h"

#include <errno.h>
#include <netdb.h>
#include <unistd.h>

/* This holds some thousands of requests, to ride out a worker's time off its CPU. */
#define RECEIVE_BUFFER_BYTES (4 << 20)

static bool set_option(int fd, int level, int option, int value)
{
	return setsockopt(fd, level, option, &value, sizeof(value)) == 0;
}

/* [::] serves IPv4 too, unless the list gives IPv4 on that port a socket of its own. */
static bool lists_ipv4_on(const struct dataplane_config *config, uint16_t port)
{
	for (unsigned i = 0; i < config->listen_count; i++) {
		const struct sockaddr_storage *address = &config->listen[i];

		if (address->ss_family == AF_INET && endpoint_from_socket(address).port == port)
			return true;
	}
	return false;
}

static bool configure(int fd, const struct dataplane_config *config,
                      const struct sockaddr_storage *address)
{
	struct endpoint endpoint = endpoint_from_socket(address);
	bool wildcard = ip_is_unspecified(&endpoint.address);

	/* Only a privileged process may pass net.core.rmem_max; any other gets that much. */
	if (!set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER_BYTES))
		set_option(fd, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER_BYTES);
	if (address->ss_family == AF_INET)
		return set_option(fd, IPPROTO_IP, IP_PKTINFO, wildcard);
	return set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, wildcard) &&
	       set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY,
	                  wildcard && lists_ipv4_on(config, endpoint.port));
}

/*
 * The first socket binds without SO_REUSEPORT and shares its port only afterwards. Otherwise a
 * second server of the same user would silently join the group and take half of the devices.
 */
static int bind_socket(const struct dataplane_config *config,
                       const struct sockaddr_storage *address, bool first)
{
	int fd = socket(address->ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	if (configure(fd, config, address) && set_option(fd, SOL_SOCKET, SO_REUSEPORT, !first) &&
	    bind(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 &&
	    set_option(fd, SOL_SOCKET, SO_REUSEPORT, config->workers > 1))
		return fd;

	int failure = errno;

	close(fd);
	return -failure;
}

static const char *explain(int failure)
{
	switch (failure) {
	case EADDRINUSE:
		return "the port is in use; stop the process that has it, or change `listen`";
	case EADDRNOTAVAIL:
		return "no interface of this machine has that address; change `listen`";
	case EACCES:
		return "a port below 1024 needs CAP_NET_BIND_SERVICE";
	default:
		return g_strerror(failure);
	}
}

static void report(const struct sockaddr_storage *address, int failure, GError **error)
{
	bool ipv6 = address->ss_family == AF_INET6;
	char host[NI_MAXHOST] = "";
	char port[NI_MAXSERV] = "";

	getnameinfo((const struct sockaddr *)address, sizeof(*address), host, sizeof(host), port,
	            sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	g_set_error(error, IO_ERROR, failure, "cannot listen on UDP %s%s%s:%s: %s", ipv6 ? "[" : "",
	            host, ipv6 ? "]" : "", port, explain(failure));
}

bool listener_bind(const struct dataplane_config *config, unsigned index, int sockets[WORKERS_MAX],
                   GError **error)
{
	assert(index < config->listen_count);
	for (unsigned i = 0; i < config->workers; i++) {
		sockets[i] = bind_socket(config, &config->listen[index], i == 0);
		if (sockets[i] < 0) {
			report(&config->listen[index], -sockets[i], error);
			while (i-- > 0)
				close(sockets[i]);
			return false;
		}
	}
	return true;
}
