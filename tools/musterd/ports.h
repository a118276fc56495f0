/* All that listens: the data plane, the API, and the devices' HTTP port. For the main thread. */
#pragma once

#include "dataplane/dataplane.h"
#include "sched/cluster/node.h"
#include "sched/control.h"
#include "tools/config/credentials.h"
#include "tools/musterd/sockets.h"
#include "tools/service/account.h"

struct port_options {
	const struct config *config;
	struct credentials *credentials;
	const struct account *account;
	struct shm *shm;
	struct control *control; /* or, in a cluster: */
	struct node *node;
	struct copier copier;
	struct sockets *sockets; /* those that are bound already; the ports take what they use */
	bool are_held;           /* workers take no request until ports_release() */
};

/* It starts zeroed. */
struct ports {
	struct dataplane_config config; /* as the data plane runs now */
	_Atomic bool are_held;
	struct dataplane *dataplane;
	struct device_http *device_http;
	struct api *api; /* the control loop's, which stops it */
	struct sockaddr_storage api_address;
	int api_socket;     /* these two belong to their HTTP threads */
	int devices_socket; /* or -1 */
};

/* How many channels `shm` needs. */
unsigned ports_worker_count(const struct config *config);

/* Opens them, becomes the account, and only then reads HTTP. Close them after a failure too. */
bool ports_open(struct ports *ports, const struct port_options *options, GError **error);
void ports_close(struct ports *ports);

void ports_release(struct ports *ports);

/* Starts new workers on the ordinary sockets alone, which frees an interface's queues for another
 * process. The data plane must have finished. After a failure there is none. */
bool ports_leave_card(struct ports *ports, struct shm *shm, GError **error);

/* Leaves all new requests to the process that shares the sockets. The ports have finished once no
 * device is owed an answer. */
void ports_hand_over(struct ports *ports);
bool ports_have_finished(const struct ports *ports);

/* As in ports_open(), the API takes the tokens out of `credentials`. */
void ports_set_credentials(const struct ports *ports, struct credentials *credentials);

/* Where they listen, in words. The caller frees it. */
char *ports_describe(const struct ports *ports, const struct config *config);
