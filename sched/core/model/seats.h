/*
 * A round's seats and the counts over them. Only this file changes a count, and each is a sum over
 * the leases, so a restart gets them back by counting the stored leases in again.
 */
#pragma once

#include "sched/core/model/objects.h"

/* NULL for a seat that no device has had. */
struct seat *round_seat(const struct round *round, uint32_t number);
struct gang *lease_gang(const struct lease *lease);

/* The seat for the next device: a gap in a running gang before any other. */
uint32_t round_next_seat(struct round *round);

/* Makes the lease the latest of the seat that its record names. */
void seat_give(struct lease *lease);

/* Around every change to a seated lease's state, reason or confirmation. */
void seat_count_out(struct core *core, struct lease *lease);
void seat_count_in(struct core *core, struct lease *lease);

/* Adds `count` seats on such a device to the job's usage, or with a negative one takes them off. */
void job_charge(struct job *job, const double *values, uint32_t value_count, double count);

uint32_t round_allocated(const struct round *round); /* held, running or reported */
uint32_t round_binding(const struct round *round);   /* with the seats that are promised */
uint32_t round_in_use(const struct round *round);    /* binding, held or running */
uint32_t round_free(const struct round *round);

/* How many of the bindings and held seats make up less than a gang. */
uint32_t round_partial(const struct round *round);

/* How many more leases the whole server can take. */
size_t core_lease_room(const struct core *core);

/* How many more seats the job may take now, by its round, its concurrency and every policy. */
uint32_t job_room(struct core *core, struct job *job);
