/* Keys that are each right alone must also fit together. */
#include "tools/config/reading.h"
#include "tools/formats/address.h"

/* A key with no value counts as absent. */
static bool is_given(const struct reading *reading, const char *name)
{
	const json_t *value = given_for(reading, name)->value;

	return value != NULL && !json_is_null(value);
}

/* Refuses at the line of this setting, and names it as errors in its own value do. */
G_GNUC_PRINTF(3, 4)
static bool refuse_at(struct reading *reading, const char *name, const char *format, ...)
{
	g_autoptr(GString) message = g_string_new(name);
	va_list arguments;

	g_string_replace(g_string_append_c(message, '.'), ".", ": ", 0);
	va_start(arguments, format);
	g_string_append_vprintf(message, format, arguments);
	va_end(arguments);
	reading->line = given_for(reading, name)->line;
	return refuse(reading->error, PROBLEM_INVALID, "%s", message->str);
}

static bool check_tls(struct reading *reading, const char *name, const struct tls_files *files)
{
	return !is_given(reading, name) || (files->certificate != NULL && files->key != NULL) ||
	       refuse_at(reading, name, "give both certificate and key");
}

static bool check_cluster(struct reading *reading)
{
	struct cluster_options *cluster = &reading->config->cluster;
	const struct etcd_access *etcd = &cluster->etcd;

	if (!is_given(reading, "cluster"))
		return true;
	if (cluster->node == NULL)
		cluster->node = g_strndup(g_get_host_name(), NAME_LENGTH_MAX);
	if (etcd->endpoints == NULL)
		return refuse_at(reading, "cluster",
		                 "give etcd, with the URL of each of its members");
	if ((etcd->certificate == NULL) != (etcd->key == NULL))
		return refuse_at(reading, "cluster.etcd_tls",
		                 "give both certificate and key, or neither");
	if ((etcd->user == NULL) != (reading->config->etcd_password == NULL))
		return refuse_at(
			reading, "cluster",
			"give both etcd_user and etcd_password, the file with its password");
	for (char **url = etcd->endpoints; *url != NULL; url++)
		if ((etcd->ca != NULL || etcd->key != NULL) && !g_str_has_prefix(*url, "https:"))
			return refuse_at(reading, "cluster",
			                 "etcd_tls would not be used for %s; make that https",
			                 *url);
	return true;
}

/* The first `listen` address that is off loopback, or NULL. */
static const struct sockaddr_storage *outer_address(const struct dataplane_config *dataplane)
{
	for (unsigned i = 0; i < dataplane->listen_count; i++)
		if (!address_is_loopback(&dataplane->listen[i]))
			return &dataplane->listen[i];
	return NULL;
}

static bool check_dataplane(struct reading *reading)
{
	struct dataplane_config *dataplane = &reading->config->dataplane;

	if (dataplane->cpu_count > 0 && !is_given(reading, "dataplane.workers"))
		dataplane->workers = dataplane->cpu_count;
	if (dataplane->cpu_count > 0 && dataplane->cpu_count != dataplane->workers)
		return refuse_at(reading, "dataplane.cpus",
		                 "it lists %u, but workers is %u; give one CPU for each worker",
		                 dataplane->cpu_count, dataplane->workers);
	if (dataplane->eal != NULL && dataplane->driver != DRIVER_DPDK)
		return refuse_at(reading, "dataplane.eal",
		                 "only DPDK takes these; set \"driver: dpdk\", or remove the key");
	if (dataplane->interface != NULL && dataplane->driver == DRIVER_DPDK)
		return refuse_at(reading, "dataplane.interface",
		                 "DPDK takes a whole port, and cannot share one; remove "
		                 "\"driver: dpdk\", or this key");
	if (dataplane->interface != NULL && outer_address(dataplane) == NULL)
		return refuse_at(reading, "dataplane.interface",
		                 "`listen` has only loopback addresses; add one of this interface, "
		                 "or 0.0.0.0:PORT");
	return true;
}

static bool check_listen_http(struct reading *reading)
{
	const struct config *config = reading->config;

	if (!config_has_listen_http(config))
		return config->listen_http_tls.key == NULL ||
		       refuse_at(reading, "listen_http_tls", "it needs listen_http");
	return config->dataplane.workers < WORKERS_MAX ||
	       refuse_at(reading, "listen_http",
	                 "it takes one of the %d workers; lower dataplane.workers", WORKERS_MAX);
}

static bool check_encryption(struct reading *reading)
{
	const struct config *config = reading->config;

	return config->settings.encryption != ENCRYPTION_REQUIRED ||
	       config->auth.fleet_key_count > 0 ||
	       refuse_at(reading, "auth.encrypt",
	                 "devices encrypt with their keys, so this needs \"fleet_key: FILE\"; "
	                 "`musterctl key new FILE` makes one");
}

/* An address off loopback needs its `guard`, a setting under `auth`, or "none" in place of it. */
static bool check_exposure(struct reading *reading, const char *name,
                           const struct sockaddr_storage *address, const char *guard)
{
	char text[ADDRESS_TEXT_SIZE];

	return address == NULL || address->ss_family == AF_UNSPEC || address_is_loopback(address) ||
	       is_given(reading, guard) || says_none(given_for(reading, "auth")->value) ||
	       refuse_at(reading, name,
	                 "%s is not a loopback address, and nothing would check who connects; add "
	                 "\"auth: {%s: FILE}\" or, if you trust its network, \"auth: none\"",
	                 address_format(address, text), guard + strlen("auth."));
}

bool check_together(struct reading *reading)
{
	const struct config *config = reading->config;

	return check_tls(reading, "api_tls", &config->api_tls) &&
	       check_tls(reading, "listen_http_tls", &config->listen_http_tls) &&
	       check_cluster(reading) && check_dataplane(reading) && check_listen_http(reading) &&
	       check_encryption(reading) &&
	       check_exposure(reading, "listen", outer_address(&config->dataplane),
	                      "auth.fleet_key") &&
	       check_exposure(reading, "listen_http", &config->listen_http, "auth.fleet_key") &&
	       check_exposure(reading, "api", &config->api, "auth.api_tokens");
}
