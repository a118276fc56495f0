/* Starts DPDK's runtime, once in a process, from its main thread. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* The memory that EAL needs for itself, without packet buffers. */
#define EAL_BASE_MEGABYTES 128

struct rte_device;

struct eal_options {
	const char *arguments; /* the user's, as a shell would split them, or NULL */
	unsigned queues;       /* for sizing its memory */
	unsigned cpu_count;    /* of the CPUs that will poll; 0 if they are not pinned */
	const unsigned *cpus;
};

/* Supplies what the user's arguments leave open, and leaves the caller's CPU affinity as it was. */
bool eal_start(const struct eal_options *options, GError **error);

/* Splits `text`, which may be NULL, as a shell would. */
bool eal_split_arguments(const char *text, GStrv *arguments, GError **error);

/* Returns the PCI addresses, as given, that a --vdev's value names: a bond's members, or the
 * devices of a failsafe port. */
GStrv eal_cards_in(const char *vdev);

/* Returns the value of one of the arguments that the user gave a device, or NULL. */
char *eal_device_argument(const struct rte_device *device, const char *key);

/* Counts the hugepages of every size. `which` is "Free" or "Total". */
uint64_t eal_hugepages(const char *which);

#define PORT_ERROR (g_quark_from_static_string("muster-port"))
