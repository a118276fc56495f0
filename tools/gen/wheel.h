/*
 * Timers for millions of devices, to the millisecond, at a constant cost each. A device has one
 * timer, in one of two lanes; what is due in the urgent lane always comes first.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum lane {
	LANE_URGENT,
	LANE_ORDINARY,
	LANE_COUNT,
};

struct wheel;

/* Times are milliseconds from 0. */
struct wheel *wheel_new(uint32_t devices);
void wheel_free(struct wheel *wheel);

/* Replaces the device's timer. A time in the past is due at once, and INT64_MAX never. */
void wheel_set(struct wheel *wheel, uint32_t device, int64_t due, enum lane lane);

/* Takes off a timer that is due, the oldest of its lane. False if there is none. */
bool wheel_take(struct wheel *wheel, int64_t now, uint32_t *device);
