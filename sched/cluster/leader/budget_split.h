/*
 * Divides each job's offer budget and, offline, the nominees that it needs among the nodes. A
 * node's share follows its part of the devices that fit the job, as the latest sightings show it.
 * The control thread owns this.
 */
#pragma once

#include "sched/cluster/link/messages.h"
#include "sched/cluster/membership/membership.h"

struct budget_split;

/* `shm` is the one that the core publishes to. */
struct budget_split *budget_split_create(const struct shm *shm);
void budget_split_destroy(struct budget_split *split);

/* A node is known by its index, below CLUSTER_NODES_MAX. */
void budget_split_add_node(struct budget_split *split, unsigned node);
void budget_split_remove_node(struct budget_split *split, unsigned node);

/* The others get a drained node's share. Call this only for a node that has been added. */
void budget_split_set_drained(struct budget_split *split, unsigned node, bool is_drained);

void budget_split_note_sighting(struct budget_split *split, unsigned node,
                                const struct device_profile *profile);

/* Takes the offers out of the job's budget, as a worker would. */
void budget_split_note_offers(struct budget_split *split, unsigned node,
                              const struct offer_count *count);

/* Call this whenever there is a new plan, before anything else here. */
void budget_split_follow_plan(struct budget_split *split);

/* Adds to each node's frame the shares that have changed for it. Call it every turn: it looks at a
 * few thousand jobs at most. */
void budget_split_send(struct budget_split *split, struct core *core, GByteArray *const *frames);
