/*
 * The leader's end of the links. To the control loop it is what the workers' rings and the HTTP
 * thread are on a single machine, so that loop is the same in a cluster. For the control thread.
 */
#pragma once

#include "sched/api/remote.h"
#include "sched/cluster/membership/options.h"
#include "sched/intake.h"

struct hub;

/* `shm` is the one that the core publishes to, and has had nothing published yet. The listener
 * stays the caller's. */
struct hub *hub_create(const struct cluster_options *options, const struct membership *membership,
                       struct shm *shm, int listener, GError **error);
void hub_destroy(struct hub *hub);

struct intake *hub_intake(struct hub *hub);

/* Nodes are let in from when the API first asks the courier for commands. */
struct courier hub_courier(struct hub *hub, struct core *core);
