/*
 * A cluster has one version, which says both what its links may carry and the format of its state
 * in etcd, whose head keeps it. The leader raises it once every node can follow, and it never
 * falls. What needs a later version must ask `version` first. The control thread owns this.
 *
 * An older node that nobody knew of can do no harm afterwards: the leader refuses its HELLO, and
 * if it wins an election it refuses the head, and resigns.
 */
#pragma once

#include "sched/control.h"
#include "sched/core/core.h"
#include "sched/store/store.h"

struct upgrade {
	unsigned version; /* the one in use */
	struct store *store;
	struct core *core;
	unsigned checks;
	struct control *withheld_from; /* if not NULL, it reloads once the version has risen */
};

/* Version 1 has no attribute types. A cluster that has it must still be led, or it could never
 * rise, so this leaves the settings their numbers alone, and returns true. */
bool upgrade_withhold_types(struct store *store, struct settings *settings);

/* `store` is the one in etcd. Call this before the core starts. */
void upgrade_init(struct upgrade *upgrade, struct store *store, struct core *core);

/* Call this every UPGRADE_CHECK_MS, with the newest version that every known node speaks. */
#define UPGRADE_CHECK_MS 250
void upgrade_check(struct upgrade *upgrade, unsigned spoken);
