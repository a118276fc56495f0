/* What the kernel says of a network interface. For the main thread. */
#pragma once

#include <glib.h>
#include <net/if.h>
#include <stdbool.h>

#include "dataplane/net/headers.h"

struct interface {
	char name[IF_NAMESIZE];
	int index;
	struct mac mac;
	unsigned queues; /* that receive */
};

/* Fails unless it exists and is Ethernet. Needs no privilege. */
bool interface_find(struct interface *interface, const char *name, GError **error);
