#include "dataplane/dataplane.h"

#include <sched.h>
#include <unistd.h>

#include "dataplane/worker.h"

struct dataplane {
	const struct io_driver *driver;
	void *io;
	unsigned worker_count;
	struct worker *workers[WORKERS_MAX];
};

bool dataplane_check(const struct dataplane_config *config, GError **error)
{
	long present = MIN(sysconf(_SC_NPROCESSORS_CONF), CPU_SETSIZE);

	for (unsigned i = 0; i < config->cpu_count; i++) {
		if (config->cpus[i] >= present) {
			g_set_error(error, IO_ERROR, EINVAL,
			            "dataplane.cpus: there is no CPU %u; this machine has 0 to %ld",
			            config->cpus[i], present - 1);
			return false;
		}
	}
	return true;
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
		};

		dataplane->workers[i] = worker_start(&options, error);
		if (dataplane->workers[i] == NULL)
			return false;
		dataplane->worker_count++;
	}
	return true;
}

struct dataplane *dataplane_start(const struct dataplane_config *config, struct shm *shm,
                                  GError **error)
{
	const struct io_driver *driver =
		config->driver == DRIVER_DPDK ? &dpdk_driver : &socket_driver;
	void *io = dataplane_check(config, error) ? driver->open(config, shm, error) : NULL;

	if (io == NULL)
		return NULL;

	struct dataplane *dataplane = g_new0(struct dataplane, 1);

	dataplane->driver = driver;
	dataplane->io = io;
	if (!start_workers(dataplane, config, shm, error)) {
		dataplane_stop(dataplane);
		return NULL;
	}
	return dataplane;
}

void dataplane_stop(struct dataplane *dataplane)
{
	for (unsigned i = 0; i < dataplane->worker_count; i++)
		worker_ask_to_stop(dataplane->workers[i]);
	for (unsigned i = 0; i < dataplane->worker_count; i++)
		worker_join(dataplane->workers[i]);
	dataplane->driver->close(dataplane->io);
	g_free(dataplane);
}
