/* What musterd does about a cluster before it is a node of one. For the main thread. */
#pragma once

#include "sched/cluster/options.h"
#include "tools/config/config_file.h"
#include "tools/service/supervisor.h"

/* Reads etcd's password into the options, and looks for the other files. */
bool membership_read_files(struct config *config, GError **error);

/* Those are read at each connection, so look again once privileges are gone. */
bool membership_check_files(const struct config *config, GError **error);

/* Asks etcd until it answers. False without an error if musterd is told to stop meanwhile. */
bool membership_await(struct membership *membership, const struct config *config,
                      struct supervisor *supervisor, const struct shm *shm, GError **error);

/* For --move-to. `target` is "etcd" or "sqlite". */
bool membership_move(const char *config_path, const char *target, GError **error);
