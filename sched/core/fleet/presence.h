/* Offline: the devices that have just given up a seat and stay. Dispatch draws on these. */
#pragma once

#include <glib.h>

#include "shm/waiting_room.h"

struct idle_device {
	struct waiting_device device;
	uint64_t hash;
	guint place;
};

struct idle_pool {
	GPtrArray *devices;
	GHashTable *by_hash;
};

void idle_init(struct idle_pool *pool);
void idle_free(struct idle_pool *pool);

/* A full pool takes no more: they are in the waiting room from their next check-in. */
void idle_put(struct idle_pool *pool, const struct waiting_device *device, uint64_t hash);
void idle_remove(struct idle_pool *pool, uint64_t hash);
void idle_expire(struct idle_pool *pool, int64_t now);

/* One step of a shuffle: brings a random one of the devices from `place` on to that place. */
const struct idle_device *idle_draw(struct idle_pool *pool, guint place, GRand *random);
