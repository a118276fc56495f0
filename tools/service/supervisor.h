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

/* Whether a signal to stop has come. It is left for supervisor_attend(). */
bool supervisor_will_stop(void);

/* Makes its descriptor readable whenever that one is. Fails, with errno as it was, for -1. */
bool supervisor_watch(const struct supervisor *supervisor, int descriptor);
void supervisor_unwatch(const struct supervisor *supervisor, int descriptor);

/* Where systemd listens, or NULL; and its watchdog's timeout, or 0. */
const char *supervisor_address(void);
uint64_t supervisor_watchdog_us(const struct supervisor *supervisor);

/* systemd gives those two only to the process that it starts as the main one, which must pass them
 * on. No other thread may be reading the environment. */
void supervisor_join(struct supervisor *supervisor, const char *address, uint64_t watchdog_us);

/* Makes another process of the service its main one. This one speaks for the service no more. */
void supervisor_pass_to(struct supervisor *supervisor, pid_t successor);

void supervisor_tell_ready(const char *status);
void supervisor_tell_reloading(void);
