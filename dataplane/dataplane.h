/* Starts and stops the workers and their driver. Only the main thread calls these. */
#pragma once

#include <glib.h>

#include "shm/dataplane_config.h"

struct dataplane;

/* Fails if the configuration names a CPU that this machine does not have. */
bool dataplane_check(const struct dataplane_config *config, GError **error);

/* Fails with all that the machine or the user lacks for the port: hugepages, a driver, rights. */
bool dataplane_check_port(const struct dataplane_config *config, GError **error);

/* The capabilities that opening the port again after a fault may take: a bit for each CAP_ number.
 */
uint64_t dataplane_recovery_capabilities(const struct dataplane_config *config);

/* Keeps the calling thread, and those that it starts from now on, off the CPUs of pinned workers,
 * if it may run on any other. */
void dataplane_leave_cpus(const struct dataplane_config *config);

/* Adds to an array of int at least one socket on each address that needs any, for the `bound` of a
 * later start. The caller closes them, after a failure too. */
bool dataplane_bind(const struct dataplane_config *config, GArray *sockets, GError **error);

/* Opens the sockets or ports and starts the workers. A plan must be published already. */
struct dataplane *dataplane_start(const struct dataplane_config *config, struct shm *shm,
                                  GError **error);

/* Adds its UDP sockets to an array of int. They stay the data plane's. */
void dataplane_list_sockets(const struct dataplane *dataplane, GArray *sockets);

/* Detaches the XDP program, if there is one, so that requests come through the kernel. */
void dataplane_end_bypass(struct dataplane *dataplane);

/* The workers take no more requests. They have finished once they owe no answer. */
void dataplane_finish(struct dataplane *dataplane);
bool dataplane_has_finished(const struct dataplane *dataplane);

/* Joins the workers, closes everything and frees it. */
void dataplane_stop(struct dataplane *dataplane);
