#include "sched/api/http/access.h"

#include <arpa/inet.h>

#include "sched/api/routes/routes.h"

#define SCHEME "Bearer "

bool access_is_loopback(const struct sockaddr *address)
{
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;

	if (address->sa_family == AF_INET)
		return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr))
		return v6->sin6_addr.s6_addr[12] == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

/* Any port will do, since a tunnel may stand between. */
static bool names_this_machine(const char *host_and_port)
{
	bool bracketed = host_and_port[0] == '[';
	const char *start = host_and_port + bracketed;
	g_autofree char *host = g_strndup(start, strcspn(start, bracketed ? "]" : ":"));
	struct in6_addr address;

	return inet_pton(AF_INET, host, &address) == 1 ||
	       inet_pton(AF_INET6, host, &address) == 1 ||
	       g_ascii_strcasecmp(host, "localhost") == 0 ||
	       g_ascii_strcasecmp(host, g_get_host_name()) == 0;
}

/* A page can send a request anywhere, but then the browser says so. Or it can point its own name at
 * this machine, but then Host is that name. */
bool access_check_sender(struct command *command, bool check_host)
{
	const char *host = command_header(command, MHD_HTTP_HEADER_HOST);
	const char *site = command_header(command, "Sec-Fetch-Site");

	if (command_header(command, MHD_HTTP_HEADER_ORIGIN) != NULL ||
	    (site != NULL && !g_str_equal(site, "none")))
		return command_refuse(command, MHD_HTTP_FORBIDDEN,
		                      "web pages may not use this API; send no Origin or "
		                      "Sec-Fetch-Site header");
	if (check_host && host != NULL && !names_this_machine(host))
		return command_refuse(command, MHD_HTTP_FORBIDDEN,
		                      "the Host header is \"%s\"; use localhost or an IP address",
		                      host);
	return true;
}

bool access_identify(struct command *command, const struct tokens *tokens)
{
	const char *header = command_header(command, MHD_HTTP_HEADER_AUTHORIZATION);

	if (tokens == NULL) {
		command->grant.role = ROLE_ADMIN;
		return true;
	}
	if (header == NULL || g_ascii_strncasecmp(header, SCHEME, strlen(SCHEME)) != 0)
		return command_refuse(command, MHD_HTTP_UNAUTHORIZED,
		                      "this server needs a token: give musterctl --token or "
		                      "MUSTER_TOKEN, or send \"Authorization: Bearer TOKEN\"");

	g_autofree char *token = g_strstrip(g_strdup(header + strlen(SCHEME)));

	return tokens_find(tokens, token, &command->grant) ||
	       command_refuse(command, MHD_HTTP_UNAUTHORIZED,
	                      "this server does not know that token; a new one works once "
	                      "musterd has reloaded");
}

bool access_check_role(struct command *command)
{
	const struct route *route = command->route;
	enum role role = command->grant.role;

	if (role == ROLE_ADMIN || (route->roles & 1U << role) != 0)
		return true;
	return command_refuse(command, MHD_HTTP_FORBIDDEN, "%s %s is not for a %s token",
	                      route->method, route->path,
	                      role == ROLE_READ ? "read-only" : "tenant's");
}
