/*
 * A *taker* is a job that is short of devices and ranks ahead of a preemptible one, its *victim*.
 * A *sweep* goes once through the victims' holders, a window of them in each tick. preemption.c
 * finds the takers, sweep.c the holders, and taking.c moves devices. Only place/ includes this.
 */
#pragma once

#include "sched/core/place/cycles.h"

/* A device that runs in a victim's seat, or has lost one and may not know it yet. Leases end and
 * are freed between ticks, so this only names one. */
struct holder {
	struct device_id device;
	uint64_t serial;
	uint64_t runtimes;        /* a tombstone does not keep these */
	uint64_t constraint_hash; /* of the private constraint that it is known to meet, or 0 */
	int64_t notice; /* how long the device may take to come back once its seat is taken */
	uint32_t job;
	uint32_t gang;

	/* A window is in the order of these. */
	bool is_freed;
	uint32_t tier;   /* victims that rank alike share one; the last-ranked have 0 */
	bool is_overdue; /* it has missed a PING, so it may never come */
	int64_t loss;    /* the time that it has run, with the rest of its gang */

	uint32_t refused; /* the id of the taker that a policy last refused it to */
	bool is_kept;     /* for the next window, since it could be part of a taker's gang */
};

/* A victim's round, and how far the sweep has come through its seats. */
struct victim {
	uint32_t job;
	uint32_t round;
	uint32_t tier;
	uint32_t seats_left;
};

/* A job has a choice for all of its devices, and that is its last. */
static inline const struct choice *general_choice(const struct job *job)
{
	const struct choice *choice = job->choices;

	while (choice->next != NULL)
		choice = choice->next;
	return choice;
}

/* Whether the policies put `a` first. The order of registration alone takes no seat. */
static inline bool key_outranks(struct rank_key a, struct rank_key b)
{
	a.job = b.job;
	return key_ranks_before(&a, &b);
}

/* How many devices make the job's next start: one for a gap, or else the rest of a gang. */
static inline uint32_t round_next_start(const struct round *round)
{
	return round->gaps > round_binding(round)
	               ? 1
	               : round_spec(round)->gang_size - round_partial(round);
}

/* sweep.c */

/* `victims` is in order, last-ranked first. The sweep takes it over. */
void sweep_begin(struct preemption *preemption, GArray *victims);
void sweep_end(struct preemption *preemption);
bool sweep_has_seen_all(const struct preemption *preemption);

/* Adds the next holders that meet one of `boxes` to the window, and sorts it. It may pause. */
void sweep_fill_window(struct placer *placer, const _Atomic uint64_t *boxes);

/* Empties the window, but for so many of the holders that are kept. */
void sweep_close_window(struct preemption *preemption, uint32_t kept_max);

/* The holder's lease or tombstone, or NULL if its device cannot be had. */
struct lease *holder_lease(const struct model *model, const struct holder *holder);
struct waiting_device holder_device(const struct placer *placer, const struct holder *holder,
                                    const struct lease *lease);

/* Ends a running lease and the rest of its gang. The caller goes on to round_changed(). */
void sweep_free_device(struct placer *placer, struct lease *lease);

/* taking.c */

enum taking_outcome {
	TAKING_DONE,      /* every taker has had its turn at the window */
	TAKING_PUT_OFF,   /* the next tick goes on */
	TAKING_REORDERED, /* the victims' ranks have moved too far for the sweep's order to hold */
};

/* Gives the window's devices to the takers, which are best first. `boxes` has theirs. It may pause.
 */
enum taking_outcome take_from_window(struct placer *placer, const GPtrArray *takers,
                                     const _Atomic uint64_t *boxes);
