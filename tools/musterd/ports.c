/* Binds the ports while the process is privileged, and starts what serves each. */
#include "tools/musterd/ports.h"

#include <fcntl.h>

#include "sched/api/http/port.h"
#include "tools/device_http/device_http.h"
#include "tools/formats/address.h"

/* Descriptors that no client can take: for the store, the ports, and the files of a reload. */
#define DESCRIPTORS_KEPT 512

unsigned ports_worker_count(const struct config *config)
{
	return config->dataplane.workers + config_has_listen_http(config);
}

/* Returns how many fit on each HTTP port. */
static unsigned allow_many_clients(const struct config *config)
{
	uint64_t files = sockets_allow_many();
	uint64_t spare = files - MIN(files / 2, DESCRIPTORS_KEPT);

	return MIN(spare / (1 + config_has_listen_http(config)), HTTP_CONNECTIONS_MAX);
}

static bool start_dataplane(struct ports *ports, const GArray *bound, struct shm *shm,
                            GError **error)
{
	ports->config.bound = (const int *)bound->data;
	ports->config.bound_count = bound->len;
	ports->dataplane = dataplane_start(&ports->config, shm, error);
	ports->config.bound = NULL;
	ports->config.bound_count = 0;
	return ports->dataplane != NULL;
}

static bool start_http(struct ports *ports, const struct port_options *options,
                       unsigned connections, GError **error)
{
	struct credentials *credentials = options->credentials;
	int *listeners = options->sockets->listeners;

	ports->api_socket = listeners[LISTENER_API];
	ports->devices_socket = listeners[LISTENER_DEVICES];

	struct api_options api = {
		.socket = g_steal_fd(&listeners[LISTENER_API]),
		.connections = connections,
		.tokens = g_steal_pointer(&credentials->tokens),
		.tls = credentials->api_tls,
		.copier = options->copier,
	};

	ports->api = config_has_cluster(options->config)
	                     ? node_listen(options->node, &api, error)
	                     : control_listen(options->control, &api, error);
	if (ports->api == NULL || ports->devices_socket < 0)
		return ports->api != NULL;

	struct device_http_options devices = {g_steal_fd(&listeners[LISTENER_DEVICES]), connections,
	                                      credentials->listen_http_tls, options->shm,
	                                      &ports->are_held};

	ports->device_http = device_http_start(&devices, error);
	return ports->device_http != NULL;
}

bool ports_open(struct ports *ports, const struct port_options *options, GError **error)
{
	const struct config *config = options->config;
	struct sockets *sockets = options->sockets;
	unsigned connections = allow_many_clients(config);
	uint64_t kept = dataplane_recovery_capabilities(&config->dataplane);

	ports->config = config->dataplane;
	ports->config.is_held = &ports->are_held;
	ports->are_held = options->are_held;
	return sockets_bind_http(sockets, config, &ports->api_address, error) &&
	       start_dataplane(ports, sockets->udp, options->shm, error) &&
	       account_become(options->account, kept, error) &&
	       start_http(ports, options, connections, error);
}

void ports_release(struct ports *ports)
{
	ports->are_held = false;
}

bool ports_leave_card(struct ports *ports, struct shm *shm, GError **error)
{
	struct sockets copies = sockets_none();

	assert(dataplane_has_finished(ports->dataplane));
	dataplane_list_sockets(ports->dataplane, copies.udp);
	for (guint i = 0; i < copies.udp->len; i++) {
		int *fd = &g_array_index(copies.udp, int, i);

		*fd = fcntl(*fd, F_DUPFD_CLOEXEC, 0);
	}
	g_clear_pointer(&ports->dataplane, dataplane_stop);
	ports->config.interface = NULL;
	port_status_set(&shm->port, &(struct port_condition){.state = PORT_UP});

	bool has_started = start_dataplane(ports, copies.udp, shm, error);

	sockets_close(&copies);
	return has_started;
}

void ports_hand_over(struct ports *ports)
{
	api_hand_over(ports->api);
	if (ports->device_http != NULL)
		device_http_hand_over(ports->device_http);
	if (ports->dataplane != NULL)
		dataplane_finish(ports->dataplane);
}

bool ports_have_finished(const struct ports *ports)
{
	return (ports->dataplane == NULL || dataplane_has_finished(ports->dataplane)) &&
	       (ports->device_http == NULL || !device_http_is_busy(ports->device_http));
}

void ports_close(struct ports *ports)
{
	g_clear_pointer(&ports->device_http, device_http_stop);
	g_clear_pointer(&ports->dataplane, dataplane_stop);
}

void ports_set_credentials(const struct ports *ports, struct credentials *credentials)
{
	api_set_credentials(ports->api, g_steal_pointer(&credentials->tokens),
	                    credentials->api_tls);
	if (ports->device_http != NULL)
		device_http_set_tls(ports->device_http, credentials->listen_http_tls);
}

static void append_url(GString *words, const char *before, const struct tls_files *tls,
                       const struct sockaddr_storage *address)
{
	char text[ADDRESS_TEXT_SIZE];

	g_string_append_printf(words, "%s%s://%s", before, tls->key != NULL ? "https" : "http",
	                       address_format(address, text));
}

char *ports_describe(const struct ports *ports, const struct config *config)
{
	const struct dataplane_config *dataplane = &config->dataplane;
	GString *words = g_string_new("devices at ");
	char text[ADDRESS_TEXT_SIZE];

	for (unsigned i = 0; i < dataplane->listen_count; i++)
		g_string_append_printf(words, "%s ", address_format(&dataplane->listen[i], text));
	g_string_append_printf(words, "(UDP, %s driver, %u worker%s)",
	                       dataplane->driver == DRIVER_DPDK ? "dpdk" : "socket",
	                       dataplane->workers, dataplane->workers == 1 ? "" : "s");
	if (config_has_listen_http(config))
		append_url(words, " and ", &config->listen_http_tls, &config->listen_http);
	append_url(words, ", API at ", &config->api_tls, &ports->api_address);
	return g_string_free(words, FALSE);
}
