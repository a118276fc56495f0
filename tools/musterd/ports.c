/* Binds the ports while the process is privileged, and starts what serves each. */
#include "tools/musterd/ports.h"

#include <sys/resource.h>
#include <unistd.h>

#include "sched/api/http/port.h"
#include "tools/device_http/device_http.h"
#include "tools/formats/address.h"

/* Descriptors that no client can take: for the store, the ports, and the files of a reload. */
#define DESCRIPTORS_KEPT 512

/* Each is -1 unless it is bound, and nothing has taken it over yet. */
struct sockets {
	int api;
	int devices;
};

unsigned ports_worker_count(const struct config *config)
{
	return config->dataplane.workers + config_has_listen_http(config);
}

/* Every client holds a descriptor, and the usual soft limit is 1,024. Returns how many fit on each
 * HTTP port. */
static unsigned allow_many_clients(const struct config *config)
{
	struct rlimit files = {0};

	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);

	rlim_t spare = files.rlim_max - MIN(files.rlim_max / 2, DESCRIPTORS_KEPT);

	return MIN(spare / (1 + config_has_listen_http(config)), HTTP_CONNECTIONS_MAX);
}

static bool bind_port(const char *key, struct sockaddr_storage *address, int *socket,
                      GError **error)
{
	char text[ADDRESS_TEXT_SIZE];

	*socket = http_port_bind(address, error);
	if (*socket < 0)
		g_prefix_error(error, "%s %s: ", key, address_format(address, text));
	return *socket >= 0;
}

static bool open_privileged(struct ports *ports, const struct port_options *options,
                            struct sockets *sockets, GError **error)
{
	const struct config *config = options->config;
	struct sockaddr_storage devices = config->listen_http;

	ports->api_address = config->api;
	if (!bind_port("api", &ports->api_address, &sockets->api, error) ||
	    (config_has_listen_http(config) &&
	     !bind_port("listen_http", &devices, &sockets->devices, error)))
		return false;
	ports->dataplane = dataplane_start(&config->dataplane, options->shm, error);
	return ports->dataplane != NULL;
}

static bool start_http(struct ports *ports, const struct port_options *options,
                       struct sockets *sockets, unsigned connections, GError **error)
{
	struct credentials *credentials = options->credentials;
	struct api_options api = {
		.socket = g_steal_fd(&sockets->api),
		.connections = connections,
		.tokens = g_steal_pointer(&credentials->tokens),
		.tls = credentials->api_tls,
		.copier = options->copier,
	};

	ports->api = config_has_cluster(options->config)
	                     ? node_listen(options->node, &api, error)
	                     : control_listen(options->control, &api, error);
	if (ports->api == NULL || sockets->devices < 0)
		return ports->api != NULL;

	struct device_http_options devices = {g_steal_fd(&sockets->devices), connections,
	                                      credentials->listen_http_tls, options->shm};

	ports->device_http = device_http_start(&devices, error);
	return ports->device_http != NULL;
}

bool ports_open(struct ports *ports, const struct port_options *options, GError **error)
{
	struct sockets sockets = {-1, -1};
	unsigned connections = allow_many_clients(options->config);
	uint64_t kept = dataplane_recovery_capabilities(&options->config->dataplane);
	bool opened = open_privileged(ports, options, &sockets, error) &&
	              account_become(options->account, kept, error) &&
	              start_http(ports, options, &sockets, connections, error);

	if (sockets.api >= 0)
		close(sockets.api);
	if (sockets.devices >= 0)
		close(sockets.devices);
	return opened;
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
