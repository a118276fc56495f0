/*
 * Offline: the leader calls on all nodes at once for nominees, and the binder gets them only when
 * all have answered. Otherwise the node that answers first would fill a round alone.
 */
#pragma once

#include "sched/cluster/link/messages.h"

struct call {
	uint64_t number;
	uint32_t awaited; /* a bit for each slot */
	int64_t made;
	uint32_t attribute_list;
	GArray *nominees;
};

void call_init(struct call *call);
void call_free(struct call *call);

/* Once a tick at most. `frames` has one for each slot in use, and NULL for the others. */
void call_make(struct call *call, struct core *core, GByteArray *const *frames);

void call_add(struct call *call, unsigned slot, const struct nominee *nominee,
              uint32_t attribute_list);

/* The node has sent all its nominees for that call. */
void call_note_answer(struct call *call, unsigned slot, uint64_t number);

/* Hands the nominees to the core, if all have answered or the others have had their time. */
void call_conclude(struct call *call, struct core *core);
