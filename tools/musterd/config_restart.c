/* Which changes a reload cannot make. */
#include "tools/formats/address.h"
#include "tools/musterd/config_reading.h"

static bool same_listen(const struct dataplane_config *a, const struct dataplane_config *b)
{
	for (unsigned i = 0; i < a->listen_count; i++)
		if (!address_equal(&a->listen[i], &b->listen[i]))
			return false;
	return a->listen_count == b->listen_count;
}

const char *config_restart_key(const struct config *running, const struct config *wanted)
{
	const struct dataplane_config *a = &running->dataplane;
	const struct dataplane_config *b = &wanted->dataplane;

	if (!same_listen(a, b))
		return "listen";
	if (!address_equal(&running->api, &wanted->api))
		return "api";
	if ((running->api_tls.key == NULL) != (wanted->api_tls.key == NULL))
		return "api_tls";
	if (config_has_listen_http(running) != config_has_listen_http(wanted) ||
	    (config_has_listen_http(running) &&
	     !address_equal(&running->listen_http, &wanted->listen_http)))
		return "listen_http";
	if ((running->listen_http_tls.key == NULL) != (wanted->listen_http_tls.key == NULL))
		return "listen_http_tls";
	if (g_strcmp0(running->user, wanted->user) != 0)
		return "user";
	if (strcmp(running->state, wanted->state) != 0)
		return "state";
	if (!config_same_cluster(running, wanted))
		return "cluster";
	if (a->driver != b->driver)
		return "dataplane.driver";
	if (g_strcmp0(a->interface, b->interface) != 0)
		return "dataplane.interface";
	if (a->workers != b->workers)
		return "dataplane.workers";
	if (a->cpu_count != b->cpu_count ||
	    memcmp(a->cpus, b->cpus, a->cpu_count * sizeof(a->cpus[0])) != 0)
		return "dataplane.cpus";
	return g_strcmp0(a->eal, b->eal) != 0 ? "dataplane.eal" : NULL;
}
