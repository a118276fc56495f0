/*
 * Divides each job's offer budget and, offline, its call for devices among the nodes. A node's part
 * follows its share of the devices that fit the job, as the latest sightings show it.
 */
#pragma once

#include "sched/cluster/link/messages.h"
#include "sched/cluster/membership/options.h"

struct rations;

/* `shm` is the one that the core publishes to. */
struct rations *rations_create(const struct shm *shm);
void rations_destroy(struct rations *rations);

/* A node is known by a slot, below CLUSTER_NODES_MAX. */
void rations_admit(struct rations *rations, unsigned slot);
void rations_dismiss(struct rations *rations, unsigned slot);

void rations_note_sighting(struct rations *rations, unsigned slot,
                           const struct device_profile *profile);

/* Draws down the job's budget, as a worker would. */
void rations_note_draw(struct rations *rations, unsigned slot, const struct draw *draw);

/* Whenever there is a new one, before anything else here. */
void rations_follow_plan(struct rations *rations);

/* Adds to each admitted slot's frame what has changed for it. Cheap to call every turn. */
void rations_deal(struct rations *rations, struct core *core, GByteArray *const *frames);
