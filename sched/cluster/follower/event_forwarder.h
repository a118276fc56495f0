/*
 * A node's end of its workers' rings: events and sightings go to the leader, and answers come back.
 * The node's main thread owns it.
 */
#pragma once

#include "sched/cluster/follower/mirror.h"

struct event_forwarder;

/* `mirror` must outlive it. */
struct event_forwarder *event_forwarder_create(struct mirror *mirror);
void event_forwarder_destroy(struct event_forwarder *forwarder);

/* Empties the rings into the frame or, while the mirror does not serve, tells the devices to wait.
 * `version` is the link's. Returns whether there was an event. */
bool event_forwarder_drain(struct event_forwarder *forwarder, unsigned version, GByteArray *frame);

/* Gives the answer to the oldest event that has had none. Returns false if there is none. */
bool event_forwarder_answer(struct event_forwarder *forwarder, struct answer *answer);

/* The link is gone. The devices that await an answer are told to ask again. */
void event_forwarder_abandon(struct event_forwarder *forwarder);
