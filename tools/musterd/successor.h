/*
 * A starting server's side of a takeover. The main thread calls these in their order here. A
 * failure leaves the running server as it was, once successor_destroy() has closed the connection.
 */
#pragma once

#include "sched/cluster/node.h"
#include "sched/store/state_folder.h"
#include "tools/musterd/sockets.h"
#include "tools/service/supervisor.h"

struct successor;

/* Returns NULL without an error if no server listens in the state folder. From now until
 * successor_serve(), the process is ended if it takes longer than `timeout_ms`. It reloads if the
 * server was asked to after `files_read`, a time of g_get_monotonic_time(). */
struct successor *successor_connect(const struct config *config, int64_t files_read,
                                    int64_t timeout_ms, GError **error);

/* Receives the server's sockets, and shares its lock and, under systemd, its service. */
bool successor_inherit(struct successor *self, struct supervisor *supervisor,
                       struct sockets *sockets, struct state_folder **folder, GError **error);

/* Whether the server has a DPDK port, and so must exit before this one opens its ports. */
bool successor_meets_dpdk(const struct successor *self);

/* Waits until a node has the leader's state, unless the running one lacks it too. */
bool successor_catch_up(struct successor *self, struct node *node, GError **error);

/* Once this returns, the server writes the store no more. */
bool successor_pause(struct successor *self, GError **error);

/* Once this returns, the ports may be opened and the store committed. */
bool successor_await_go(struct successor *self, struct shm *shm, GError **error);

/* Tells the server that this one serves. Returns the socket at which the next successor connects,
 * for the caller to close. */
int successor_serve(struct successor *self, struct shm *shm);

/* Close the store first. */
void successor_destroy(struct successor *self);
