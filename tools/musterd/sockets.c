#include "tools/musterd/sockets.h"

#include <netinet/in.h>
#include <sys/resource.h>
#include <unistd.h>

#include "dataplane/dataplane.h"
#include "sched/api/http/port.h"
#include "tools/formats/address.h"

struct sockets sockets_none(void)
{
	return (struct sockets){{-1, -1, -1}, g_array_new(FALSE, FALSE, sizeof(int))};
}

static void close_listener(int *listener)
{
	if (*listener >= 0)
		close(g_steal_fd(listener));
}

static void close_udp(struct sockets *sockets)
{
	for (guint i = 0; sockets->udp != NULL && i < sockets->udp->len; i++)
		close(g_array_index(sockets->udp, int, i));
	g_clear_pointer(&sockets->udp, g_array_unref);
}

void sockets_close(struct sockets *sockets)
{
	for (int role = 0; role < LISTENER_ROLES; role++)
		close_listener(&sockets->listeners[role]);
	close_udp(sockets);
}

static struct sockaddr_storage address_of(int listener)
{
	struct sockaddr_storage address = {0};

	getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
	return address;
}

static bool bind_port(const char *key, struct sockaddr_storage address, int *listener,
                      GError **error)
{
	char text[ADDRESS_TEXT_SIZE];

	if (*listener < 0)
		*listener = http_port_bind(&address, error);
	if (*listener < 0)
		g_prefix_error(error, "%s %s: ", key, address_format(&address, text));
	return *listener >= 0;
}

bool sockets_bind_http(struct sockets *sockets, const struct config *config,
                       struct sockaddr_storage *api, GError **error)
{
	int *listeners = sockets->listeners;

	if (!bind_port("api", config->api, &listeners[LISTENER_API], error))
		return false;
	*api = address_of(listeners[LISTENER_API]);
	return !config_has_listen_http(config) ||
	       bind_port("listen_http", config->listen_http, &listeners[LISTENER_DEVICES], error);
}

/* Port 0 asks for any port, so the one that clients know already will do. */
static void keep_if_at(int *listener, const struct sockaddr_storage *wanted)
{
	if (*listener < 0)
		return;

	struct sockaddr_storage address = address_of(*listener);

	/* Both families have the port in the same place. */
	if (address_port(wanted) == 0)
		((struct sockaddr_in *)&address)->sin_port = 0;
	if (wanted->ss_family == AF_UNSPEC || !address_equal(&address, wanted))
		close_listener(listener);
}

bool sockets_fit(struct sockets *sockets, const struct config *config, GError **error)
{
	struct dataplane_config dataplane = config->dataplane;
	GArray *udp = g_array_new(FALSE, FALSE, sizeof(int));
	struct sockaddr_storage api;

	keep_if_at(&sockets->listeners[LISTENER_API], &config->api);
	keep_if_at(&sockets->listeners[LISTENER_DEVICES], &config->listen_http);
	keep_if_at(&sockets->listeners[LISTENER_LINK], &config->cluster.link);
	/* The other nodes learn of any port from etcd. */
	if (address_port(&config->cluster.link) == 0)
		close_listener(&sockets->listeners[LISTENER_LINK]);
	dataplane.bound = (const int *)sockets->udp->data;
	dataplane.bound_count = sockets->udp->len;

	bool is_bound = sockets_bind_http(sockets, config, &api, error) &&
	                dataplane_bind(&dataplane, udp, error);

	close_udp(sockets);
	sockets->udp = udp;
	if (!is_bound && strstr((*error)->message, "in use") != NULL)
		advise(error, "if the running server has that port on another address, only a "
		              "restart can change it");
	return is_bound;
}

uint64_t sockets_allow_many(void)
{
	struct rlimit files = {0};

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
	return files.rlim_max;
}
