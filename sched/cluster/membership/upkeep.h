/*
 * Looks after etcd's space. Each node reads etcd's size and quota once a second, and the leader
 * discards old revisions where nobody else does. That can take long, so it has a thread of its own.
 */
#pragma once

#include "sched/cluster/membership/election.h"

#define UPKEEP_HISTORY_SECONDS 300

struct upkeep;

/* `options` must outlive it. The figures go to those that its clients of etcd share. */
struct upkeep *upkeep_create(const struct cluster_options *options);

/* Starts the thread, which takes a step each second. `election` must outlive the upkeep. */
void upkeep_start(struct upkeep *upkeep, struct election *election);

/* Joins the thread, if there is one. */
void upkeep_destroy(struct upkeep *upkeep);

/* For one who has not started the thread. `now` is in seconds, and never goes back. */
void upkeep_step(struct upkeep *upkeep, int64_t now, bool leads);
