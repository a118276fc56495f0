/* Opens the configured driver, and starts a worker on each of its queues. */
#include "dataplane/dataplane.h"

#include <sched.h>

#include "dataplane/io/socket/listener.h"
#include "dataplane/worker.h"

struct dataplane {
	const struct io_driver *driver;
	void *io;
	struct watcher *watcher; /* or NULL */
	struct port_report report;
	unsigned worker_count;
	struct worker *workers[WORKERS_MAX];
};

void dataplane_leave_cpus(const struct dataplane_config *config)
{
	cpu_set_t others;

	if (sched_getaffinity(0, sizeof(others), &others) != 0)
		return;
	for (unsigned i = 0; i < config->cpu_count; i++)
		CPU_CLR(config->cpus[i], &others);
	if (config->cpu_count > 0 && CPU_COUNT(&others) > 0)
		sched_setaffinity(0, sizeof(others), &others);
}

static const struct io_driver *choose_driver(const struct dataplane_config *config)
{
	if (config->driver == DRIVER_DPDK)
		return &dpdk_driver;
	return config->interface != NULL ? &xdp_driver : &socket_driver;
}

/*
 * dataplane_check_port() can't know every card, so it explains a failure but prevents no attempt.
 */
static void *open_driver(const struct dataplane_config *config, struct shm *shm, GError **error)
{
	g_autoptr(GError) failure = NULL;
	void *io = choose_driver(config)->open(config, shm, &failure);

	if (io != NULL)
		return io;
	if (dataplane_check_port(config, error))
		g_propagate_error(error, g_steal_pointer(&failure));
	else if (error != NULL && strstr((*error)->message, failure->message) == NULL)
		g_prefix_error(error, "%s\n", failure->message);
	return NULL;
}

static bool start_workers(struct dataplane *dataplane, const struct dataplane_config *config,
                          struct shm *shm, GError **error)
{
	for (unsigned i = 0; i < config->workers; i++) {
		const struct worker_options options = {
			.index = i,
			.cpu = config->cpu_count > 0 ? (int)config->cpus[i] : WORKER_UNPINNED,
			.shm = shm,
			.driver = dataplane->driver,
			.io = dataplane->io,
			.is_held = config->is_held,
		};

		dataplane->workers[i] = worker_start(&options, error);
		if (dataplane->workers[i] == NULL)
			return false;
		dataplane->worker_count++;
	}
	return true;
}

static void inspect(void *context, bool is_last)
{
	struct dataplane *dataplane = context;

	if (!is_last)
		dataplane->driver->inspect(dataplane->io, &dataplane->report);
}

bool dataplane_bind(const struct dataplane_config *config, GArray *sockets, GError **error)
{
	for (unsigned i = 0; config->driver == DRIVER_SOCKET && i < config->listen_count; i++)
		if (!listener_bind(config, i, 1, sockets, error))
			return false;
	return true;
}

struct dataplane *dataplane_start(const struct dataplane_config *config, struct shm *shm,
                                  GError **error)
{
	assert(config->workers <= shm->worker_count && config->listen_count <= LISTEN_MAX);
	assert(config->cpu_count == 0 || config->cpu_count == config->workers);

	void *io = dataplane_check(config, error) ? open_driver(config, shm, error) : NULL;

	if (io == NULL)
		return NULL;

	struct dataplane *dataplane = g_new0(struct dataplane, 1);

	dataplane->driver = choose_driver(config);
	dataplane->io = io;
	dataplane->report.status = &shm->port;
	if (dataplane->driver->inspect != NULL)
		dataplane->watcher = watcher_start(inspect, dataplane);
	if (!start_workers(dataplane, config, shm, error)) {
		dataplane_stop(dataplane);
		return NULL;
	}
	return dataplane;
}

void dataplane_list_sockets(const struct dataplane *dataplane, GArray *sockets)
{
	if (dataplane->driver->list_sockets != NULL)
		dataplane->driver->list_sockets(dataplane->io, sockets);
}

void dataplane_end_bypass(struct dataplane *dataplane)
{
	if (dataplane->driver->end_bypass != NULL)
		dataplane->driver->end_bypass(dataplane->io);
}

void dataplane_finish(struct dataplane *dataplane)
{
	for (unsigned i = 0; i < dataplane->worker_count; i++)
		worker_ask_to_finish(dataplane->workers[i]);
}

bool dataplane_has_finished(const struct dataplane *dataplane)
{
	for (unsigned i = 0; i < dataplane->worker_count; i++)
		if (!worker_has_finished(dataplane->workers[i]))
			return false;
	return true;
}

void dataplane_stop(struct dataplane *dataplane)
{
	for (unsigned i = 0; i < dataplane->worker_count; i++)
		worker_ask_to_stop(dataplane->workers[i]);
	for (unsigned i = 0; i < dataplane->worker_count; i++)
		worker_join(dataplane->workers[i]);
	g_clear_pointer(&dataplane->watcher, watcher_stop);
	dataplane->driver->close(dataplane->io);
	g_free(dataplane);
}
