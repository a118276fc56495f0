/* What musterd does about a cluster before it is a node of one. For the main thread. */
#pragma once

#include "sched/cluster/options.h"
#include "tools/config/config_file.h"
#include "tools/service/supervisor.h"

/* Asks etcd until it answers. False without an error if musterd is told to stop meanwhile. */
bool membership_await(struct membership *membership, const struct config *config,
                      struct supervisor *supervisor, const struct shm *shm, GError **error);

/* For --move-to. `target` is "etcd" or "sqlite". */
bool membership_move(const char *config_path, const char *target, GError **error);
