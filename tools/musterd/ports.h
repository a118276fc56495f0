/* All that listens: the data plane, the API, and the devices' HTTP port. For the main thread. */
#pragma once

#include "dataplane/dataplane.h"
#include "sched/cluster/node.h"
#include "sched/control.h"
#include "tools/config/credentials.h"
#include "tools/service/account.h"

struct port_options {
	const struct config *config;
	struct credentials *credentials;
	const struct account *account;
	struct shm *shm;
	struct control *control; /* or, in a cluster: */
	struct node *node;
	struct copier copier;
};

/* It starts zeroed. */
struct ports {
	struct dataplane *dataplane;
	struct device_http *device_http;
	struct api *api; /* the control loop's, which stops it */
	struct sockaddr_storage api_address;
};

/* How many channels `shm` needs. */
unsigned ports_worker_count(const struct config *config);

/* Opens them, becomes the account, and only then reads HTTP. Close them after a failure too. */
bool ports_open(struct ports *ports, const struct port_options *options, GError **error);
void ports_close(struct ports *ports);

/* As in ports_open(), the API takes the tokens out of `credentials`. */
void ports_set_credentials(const struct ports *ports, struct credentials *credentials);

/* Where they listen, in words. The caller frees it. */
char *ports_describe(const struct ports *ports, const struct config *config);
