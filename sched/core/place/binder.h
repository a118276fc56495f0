/* Offline mode: feeds the cycles with idle and waiting devices in a random order, and binds them.
 */
#pragma once

#include "sched/core/fleet/presence.h"
#include "sched/base/expiring_set.h"
#include "sched/core/model/objects.h"

/* However large the waiting room, a tick looks at no more places than this. */
#define PROBES_PER_TICK 65536

/* A device in the waiting room of a cluster's node, and how far into that node's walk it came. */
struct nominee {
	struct waiting_device device;
	double position; /* from 0 to 1 */
};

struct binder {
	struct idle_pool idle;
	struct memo absent;    /* by device: what the room knew of it by then is out of date */
	struct memo unwilling; /* by device and private constraint */
	GArray *nominees;      /* since the last tick; during one, the first is last */
	struct room_walk walk;
	size_t probes_left; /* in this tick */
	bool has_yielded;   /* to a commit, with the tick's work not done */
};

void binder_init(struct binder *binder);
void binder_free(struct binder *binder);

/* binder_tick() begins a tick's work, and binder_resume() goes on with it while `has_yielded`. */
void binder_tick(struct core *core);
void binder_resume(struct core *core);

/* The device is not to be bound on the strength of a check-in up to `time`. */
void binder_note_absence(struct core *core, const struct device *device, int64_t time);

/* The device of this lease or binding is free, and stays until then. */
void binder_note_idle(struct core *core, const struct lease *lease, int64_t until);

/* The device passed over this binding for its private constraint. */
void binder_note_refusal(struct core *core, const struct lease *binding);

/* Offline, that it has before. Online, a fixed draw at the rate at which offers go untaken. */
bool binder_expects_refusal(const struct core *core, const struct job *job, uint64_t hash);
