/* A real etcd for a unit test. MUSTER_ETCD names another program than the path's. */
#pragma once

#include "sched/store/etcd/client.h"

struct real_etcd {
	char *endpoints[3]; /* nothing listens at the first, so every client has to pass over it */
	struct etcd_access access;
	struct etcd *client;
	char *folder;
	GPid process;
};

/* Returns once it answers. `flags` are more of etcd's. */
void real_etcd_start(struct real_etcd *etcd, const char *flags);
void real_etcd_stop(struct real_etcd *etcd);

/* Fails the test unless the call succeeds. */
json_t *real_etcd_call(struct real_etcd *etcd, const char *path, json_t *request);

/* Returns the revision after that one operation. */
int64_t real_etcd_perform(struct real_etcd *etcd, json_t *operation);
