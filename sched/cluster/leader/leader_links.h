/*
 * The leader's end of the links. To the control loop it is what the workers' rings and the HTTP
 * thread are on a single server, so that loop is the same in a cluster. The control thread owns it.
 */
#pragma once

#include "sched/api/api.h"
#include "sched/cluster/leader/upgrade.h"
#include "sched/cluster/membership/membership.h"
#include "sched/turn.h"

struct leader_links;

/* `shm` is the one that the core will publish to, and has had nothing published yet. The listening
 * socket stays the caller's. */
struct leader_links *leader_links_create(const struct cluster_options *options,
                                         const struct membership *membership, struct shm *shm,
                                         int listener, GError **error);

/* The API must have stopped, and so given back every command. */
void leader_links_destroy(struct leader_links *links);

/* The nodes' events go to the core through this, and publications and answers go out. */
struct intake *leader_links_intake(struct leader_links *links);

/* The links are read, and nodes let in, whenever the API takes commands from this source.
 * `known_nodes` is an earlier leader's node list, or NULL. */
struct command_source leader_links_commands(struct leader_links *links, struct core *core,
                                            struct upgrade *upgrade, const json_t *known_nodes);
