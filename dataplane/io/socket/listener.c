/* Sets the options of each worker's UDP socket, binds it, and explains a failure. */
#include "dataplane/io/socket/listener.h"

#include <errno.h>
#include <fcntl.h>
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

static bool is_ipv6_only(const struct dataplane_config *config,
                         const struct sockaddr_storage *address)
{
	struct endpoint endpoint = endpoint_from_socket(address);

	return ip_is_unspecified(&endpoint.address) && lists_ipv4_on(config, endpoint.port);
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
	       set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, is_ipv6_only(config, address));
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

/* Whether bind_socket() would make such a socket. */
static bool is_bound_to(int fd, const struct dataplane_config *config,
                        const struct sockaddr_storage *address)
{
	struct sockaddr_storage own = {0};
	struct endpoint wanted = endpoint_from_socket(address);
	int ipv6_only = 0;

	if (getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof(own)}) != 0 ||
	    own.ss_family != address->ss_family)
		return false;

	struct endpoint found = endpoint_from_socket(&own);

	if (found.port != wanted.port ||
	    memcmp(&found.address, &wanted.address, sizeof(found.address)) != 0)
		return false;
	if (own.ss_family == AF_INET || !ip_is_unspecified(&found.address))
		return true;
	getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &ipv6_only, &(socklen_t){sizeof(ipv6_only)});
	return (ipv6_only != 0) == is_ipv6_only(config, address);
}

/* A socket that served a single worker has to share its port before others can join it. */
static int copy_socket(const struct dataplane_config *config, int fd)
{
	if (config->workers > 1 && !set_option(fd, SOL_SOCKET, SO_REUSEPORT, true))
		return -errno;

	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return copy >= 0 ? copy : -errno;
}

/* `fd` is a socket, or a negative errno. */
static bool keep(GArray *sockets, int fd, const struct sockaddr_storage *address, GError **error)
{
	if (fd >= 0)
		g_array_append_val(sockets, fd);
	else
		report(address, -fd, error);
	return fd >= 0;
}

bool listener_bind(const struct dataplane_config *config, unsigned index, unsigned least,
                   GArray *sockets, GError **error)
{
	const struct sockaddr_storage *address = &config->listen[index];
	guint first = sockets->len;

	assert(index < config->listen_count);
	for (unsigned i = 0; i < config->bound_count; i++)
		if (is_bound_to(config->bound[i], config, address) &&
		    !keep(sockets, copy_socket(config, config->bound[i]), address, error))
			return false;
	while (sockets->len - first < least)
		if (!keep(sockets, bind_socket(config, address, sockets->len == first), address,
		          error))
			return false;
	return true;
}
