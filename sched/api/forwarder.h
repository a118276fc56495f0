/*
 * The API at a node of a cluster, whose context has no core. It answers what concerns the node
 * itself, and forwards the rest to the leader. For the thread that would else be the control
 * thread.
 */
#pragma once

#include "sched/api/api.h"

struct forwarding {
	/* NULL while there is no link. A request of NULL withdraws the earlier one of that number.
	 */
	void (*send)(void *context, uint64_t number, const char *request);
	void *context;
	bool leads;
	int64_t patience; /* microseconds for which a command waits for a link */
};

/* In place of api_collect() and both halves. */
void api_forward(struct api *api, const struct forwarding *forwarding);

void api_hand_back(struct api *api, uint64_t number, const char *response, size_t size);

/* The link is gone. Reads wait for the next one, and the rest are refused. */
void api_recall(struct api *api);
