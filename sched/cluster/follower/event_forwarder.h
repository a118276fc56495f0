/* A node's end of its workers' rings: events and sightings go to the leader, and answers come back.
 */
#pragma once

#include "sched/cluster/follower/mirror.h"

struct ferry;

/* `mirror` must outlive it. */
struct ferry *ferry_create(struct mirror *mirror);
void ferry_destroy(struct ferry *ferry);

/* Empties the rings into the frame or, while the mirror does not serve, tells the devices to wait.
 * Returns whether there was an event. */
bool ferry_drain(struct ferry *ferry, GByteArray *frame);

/* For the oldest event that has had none. False if there is no such event. */
bool ferry_answer(struct ferry *ferry, struct answer *answer);

/* The link is gone. The devices that await an answer are told to ask again. */
void ferry_abandon(struct ferry *ferry);
