/*
 * How the devices of a fleet depart from the ideal: which of them are unruly, and the hours that
 * each keeps. muster-gen and muster-sim read these from the same flags. Times are milliseconds.
 */
#pragma once

#include <stdint.h>

#include "tools/formats/flags.h"

enum conduct {
	CONDUCT_TIMERS, /* checks in on a timer of its own, whatever WAIT says */
	CONDUCT_LOOP,   /* checks in without pause, and never accepts */
	CONDUCT_GREEDY, /* checks in without pause, and accepts */
	CONDUCT_LIE,    /* claims absurd values, speeds and task times */
	CONDUCT_FAIL,   /* fails every task at once */
	CONDUCT_VANISH, /* goes away for a while at each offer */
	CONDUCT_GOOD,
};

#define UNRULY_KINDS CONDUCT_GOOD

/* How many devices are of one kind. */
struct portion {
	double amount;
	bool is_share; /* from 0 to 1, and not a count */
};

struct time_range {
	int64_t shortest;
	int64_t longest;
};

/* All zero, it is a fleet of good devices that are always there. */
struct habits {
	struct portion unruly[UNRULY_KINDS];
	struct time_range timer;
	double loop_rate; /* check-ins a second */
	int64_t absence;  /* of a device that vanishes */

	uint64_t fleet;  /* its devices; 0 unless they come and go by the time of day */
	double presence; /* the mean share of the day for which one is there */
	int64_t day;

	/* From habits_settle(). Each of `places` numbers has a place, and each kind a run of them.
	 */
	uint64_t places;
	uint64_t stride;
	uint64_t ends[UNRULY_KINDS];
};

/* Sets the defaults, and fills a table of flags that read into `habits`. */
#define HABIT_FLAGS 8
void habits_init(struct habits *habits, struct flag flags[HABIT_FLAGS]);

/* Checks the flags together. Without --fleet there are `devices`, or with 0 an endless stream. */
bool habits_settle(struct habits *habits, struct flag *flags, uint64_t devices, GError **error);

/* Of a finite fleet, exactly the number that was asked for are of each kind. */
enum conduct habits_conduct(const struct habits *habits, uint64_t seed, uint64_t device);

/* The part of every day for which a device is there. A `length` of 0 stands for all of it. */
struct hours {
	int64_t start; /* from the beginning of the day */
	int64_t length;
};

struct hours habits_hours(const struct habits *habits, uint64_t seed, uint64_t device);
