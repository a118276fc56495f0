/*
 * What musterd hears from whoever runs it, and tells systemd in return. Without systemd it tells
 * nobody. For the main thread.
 */
#pragma once

#include <stdbool.h>

#include "sched/spec/problem.h"
#include "shm/shm.h"

enum order {
	ORDER_CARRY_ON,
	ORDER_RELOAD,
	ORDER_STOP,
};

struct supervisor;

/* Call it before any other thread starts, so that all inherit the signal mask. */
struct supervisor *supervisor_create(GError **error);
void supervisor_destroy(struct supervisor *supervisor);

/* Readable while supervisor_attend() has something to do. */
int supervisor_descriptor(const struct supervisor *supervisor);

/* Takes a signal, or feeds the watchdog unless a worker has stopped. */
enum order supervisor_attend(struct supervisor *supervisor, const struct shm *shm);

void supervisor_tell_ready(const char *status);
void supervisor_tell_reloading(void);
