/* The control loop in virtual time, with no store, socket or thread. Any failure ends the program.
 */
#pragma once

#include "sched/turn.h"

struct driver {
	struct shm *shm;
	struct turn turn;
	int64_t now;
};

/* `policies` are names with commas between them. */
struct driver driver_start(struct settings *settings, const char *policies);
void driver_stop(struct driver *driver);

/* Takes over `keys`, those of a job file. */
struct job *driver_submit(struct driver *driver, json_t *keys);

/* The CPU time that this thread has used. */
double thread_ms(void);

/* Takes turns until nothing is due. Returns the milliseconds of CPU time that took. */
double driver_settle(struct driver *driver);

/* One of the counts that /v1/stats has at its top, or under "seats". */
uint64_t driver_count(const struct driver *driver, const char *name);

/* A command-line argument, from 1 to a billion. */
uint32_t parse_count(const char *text);
