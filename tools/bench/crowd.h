/* muster-gen's devices, wired straight to one worker's answering code. */
#pragma once

#include "shm/shm.h"

struct crowd;

/* Of the synthetic fleet. A median device works for `work_ms`. */
struct crowd *crowd_create(struct shm *shm, uint32_t devices, int64_t work_ms);
void crowd_destroy(struct crowd *crowd);

/* Sends the requests that are due, but no more than the rings hold. Returns how many. */
size_t crowd_ask(struct crowd *crowd, int64_t now);

/* Delivers the control thread's answers. */
void crowd_listen(struct crowd *crowd, int64_t now);
