#include "tools/formats/address.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>

#include "sched/spec/wording.h"

#define EXAMPLES "such as 127.0.0.1:7420 or [::1]:7420"

/* Returns the host, which the caller frees. */
static char *split(const char *text, const char **port)
{
	const char *colon = strrchr(text, ':');

	if (colon == NULL || colon == text)
		return NULL;
	*port = colon + 1;
	if (*text == '[')
		return colon[-1] == ']' && colon - text > 2 ? g_strndup(text + 1, colon - text - 2)
		                                            : NULL;
	return strchr(text, ':') == colon ? g_strndup(text, colon - text) : NULL;
}

/* The resolver would take 10.1 for 10.0.0.1, and 010.0.0.1 for 8.0.0.1. */
static bool is_loose_ipv4(const char *host)
{
	struct in_addr strict;

	return strspn(host, G_CSET_DIGITS ".") == strlen(host) &&
	       inet_pton(AF_INET, host, &strict) != 1;
}

static bool resolve(const char *host, const char *port, bool numeric,
                    struct sockaddr_storage *address, GError **error)
{
	const struct addrinfo hints = {
		.ai_socktype = SOCK_DGRAM,
		.ai_flags = AI_NUMERICSERV | (numeric ? AI_NUMERICHOST : 0),
	};
	struct addrinfo *found = NULL;
	int status = getaddrinfo(host, port, &hints, &found);

	if (status != 0)
		return refuse_text(error, host, "cannot be resolved: %s", gai_strerror(status));

	const struct addrinfo *chosen = found;

	while (chosen->ai_family != AF_INET && chosen->ai_next != NULL)
		chosen = chosen->ai_next;
	if (chosen->ai_family != AF_INET)
		chosen = found;
	memset(address, 0, sizeof(*address));
	memcpy(address, chosen->ai_addr, chosen->ai_addrlen);
	freeaddrinfo(found);
	return true;
}

bool address_parse(const char *text, struct sockaddr_storage *address, GError **error)
{
	const char *port = NULL;
	g_autofree char *host = split(text, &port);

	if (host == NULL)
		return refuse_text(error, text, "is not HOST:PORT, " EXAMPLES);
	if (!g_ascii_string_to_unsigned(port, 10, 0, UINT16_MAX, NULL, NULL))
		return refuse_text(error, text,
		                   "needs a port from 0 to 65535 after its last colon");
	if (is_loose_ipv4(host))
		return refuse_text(error, host, "is not an IPv4 address such as 127.0.0.1");
	return resolve(host, port, *text == '[', address, error);
}

const char *address_format(const struct sockaddr_storage *address, char text[ADDRESS_TEXT_SIZE])
{
	char host[INET6_ADDRSTRLEN + IF_NAMESIZE] = "?";

	getnameinfo((const struct sockaddr *)address, address_length(address), host, sizeof(host),
	            NULL, 0, NI_NUMERICHOST);
	g_snprintf(text, ADDRESS_TEXT_SIZE, address->ss_family == AF_INET6 ? "[%s]:%u" : "%s:%u",
	           host, address_port(address));
	return text;
}

socklen_t address_length(const struct sockaddr_storage *address)
{
	return address->ss_family == AF_INET6 ? sizeof(struct sockaddr_in6)
	                                      : sizeof(struct sockaddr_in);
}

uint16_t address_port(const struct sockaddr_storage *address)
{
	if (address->ss_family == AF_INET6)
		return ntohs(((const struct sockaddr_in6 *)address)->sin6_port);
	return ntohs(((const struct sockaddr_in *)address)->sin_port);
}

bool address_is_loopback(const struct sockaddr_storage *address)
{
	if (address->ss_family == AF_INET)
		return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >>
		               IN_CLASSA_NSHIFT ==
		       IN_LOOPBACKNET;

	const struct in6_addr *ip = &((const struct sockaddr_in6 *)address)->sin6_addr;

	return IN6_IS_ADDR_LOOPBACK(ip) ||
	       (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[12] == IN_LOOPBACKNET);
}

bool address_equal(const struct sockaddr_storage *a, const struct sockaddr_storage *b)
{
	return a->ss_family == b->ss_family && memcmp(a, b, address_length(a)) == 0;
}
