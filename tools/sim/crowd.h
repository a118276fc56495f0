/* The devices that are about in one run. Each is an emulated device, wired to the server. */
#pragma once

#include "sched/base/pqueue.h"
#include "tools/emulator/emulated_device.h"
#include "tools/sim/scenario.h"
#include "tools/sim/server.h"

struct crowd {
	const struct scenario *scenario;
	struct server *server;
	struct muster_session session;
	struct behaviour behaviour;
	struct wire_profile public; /* of the device that is speaking */
	struct pqueue due;
	uint64_t assigned;
	/* From the start on. A device of a finite fleet arrives each time that its hours begin. */
	uint64_t arrivals;
	uint64_t checkins;
};

/* `start` is on the core's clock. */
void crowd_init(struct crowd *crowd, const struct scenario *scenario, struct server *server,
                int64_t start);
void crowd_clear(struct crowd *crowd);

/* These two act at the core's time. */
void crowd_admit(struct crowd *crowd, const struct arrival *arrival);
void crowd_wake_next(struct crowd *crowd);

/* For each tenant in turn, the sum of each public attribute over the devices that are working for
 * it. These are their true values, whatever they claim. The caller frees it. */
double *crowd_resources(const struct crowd *crowd);

/* On the core's clock; NEVER if nobody is about. */
int64_t crowd_next_due(const struct crowd *crowd);
