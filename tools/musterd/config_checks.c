/* Keys that are each right alone, and must also fit together. */
#include "tools/formats/address.h"
#include "tools/musterd/config_reading.h"

static bool check_dataplane(struct reading *reading)
{
	struct dataplane_config *dataplane = &reading->config->dataplane;

	if (dataplane->cpu_count > 0 && reading->workers_line == 0)
		dataplane->workers = dataplane->cpu_count;
	if (dataplane->cpu_count > 0 && dataplane->cpu_count != dataplane->workers) {
		reading->line = reading->cpus_line;
		return refuse(reading->error, PROBLEM_INVALID,
		              "dataplane: cpus: it lists %u, but workers is %u; give one CPU for "
		              "each worker",
		              dataplane->cpu_count, dataplane->workers);
	}
	if (dataplane->eal != NULL && dataplane->driver != DRIVER_DPDK) {
		reading->line = reading->eal_line;
		return refuse(reading->error, PROBLEM_INVALID,
		              "dataplane: eal: only DPDK takes these; set \"driver: dpdk\", or "
		              "remove the key");
	}
	return true;
}

static bool check_interface(struct reading *reading)
{
	const struct dataplane_config *dataplane = &reading->config->dataplane;

	if (dataplane->interface == NULL)
		return true;
	reading->line = reading->interface_line;
	if (dataplane->driver == DRIVER_DPDK)
		return refuse(
			reading->error, PROBLEM_INVALID,
			"dataplane: interface: DPDK takes a whole port, and cannot share one; "
			"remove \"driver: dpdk\", or this key");
	for (unsigned i = 0; i < dataplane->listen_count; i++)
		if (!address_is_loopback(&dataplane->listen[i]))
			return true;
	return refuse(reading->error, PROBLEM_INVALID,
	              "dataplane: interface: `listen` has only loopback addresses; add one of this "
	              "interface, or 0.0.0.0:PORT");
}

static bool check_listen_http(struct reading *reading)
{
	const struct config *config = reading->config;

	if (!config_has_listen_http(config))
		return config->listen_http_tls.key == NULL ||
		       refuse(reading->error, PROBLEM_INVALID, "listen_http_tls needs listen_http");
	reading->line = reading->listen_http_line;
	return config->dataplane.workers < WORKERS_MAX ||
	       refuse(reading->error, PROBLEM_INVALID,
	              "listen_http: it takes one of the %d workers; lower dataplane.workers",
	              WORKERS_MAX);
}

bool check_combination(struct reading *reading)
{
	return check_dataplane(reading) && check_interface(reading) && check_listen_http(reading);
}
