/* The part of `musterd --check` that concerns the stored state. For the main thread. */
#pragma once

#include "sched/config/config.h"
#include "tools/service/account.h"

/* Fails if a start would, on what is stored. It writes nothing and takes no lock, so a server may
 * be running. What it cannot read is no failure: it warns that this was not checked. */
bool check_state(const struct config *config, const struct account *account, GError **error);

/* The part of that which is in etcd. Otherwise a node finds out only when it comes to lead. */
bool check_cluster(const struct config *config, GError **error);
