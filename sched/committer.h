/* The thread that waits for the store, so that the control thread need not. */
#pragma once

#include "sched/turn.h"

#define COMMITTER_FOREVER INT64_C(-1)

struct committer;

/* Starts the thread. Only the turn's own thread may call these. */
struct committer *committer_create(struct turn *turn);

/* No commit may be on its way. */
void committer_destroy(struct committer *committer);

/* Has the thread call turn_store(). The store is that thread's until a wait returns true. */
void committer_begin(struct committer *committer);

/* Returns whether turn_store() has returned. */
bool committer_wait(struct committer *committer, int64_t microseconds);
