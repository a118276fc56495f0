/*
 * An emulated device: libmuster's state machine, and the app on top of it. The app works on a task
 * for a time, reports or fails or vanishes, and joins again until its stay is up. An unruly app
 * also overrides the state machine. muster-gen, muster-sim, the benchmarks and the system test all
 * play this one. It has no I/O and no clock.
 */
#pragma once

#include "tools/emulator/habits.h"
#include "tools/libmuster/device.h"

/* How the apps of a fleet behave. It must outlive its devices. Times are milliseconds. */
struct behaviour {
	uint64_t seed;
	double dropout;  /* the chance that a device vanishes with its task */
	double failure;  /* the chance that it reports its task as failed */
	bool comes_back; /* after it has vanished, once its lease has lapsed */
	int64_t rest_ms; /* from the end of a task until it joins again */
	struct habits habits;
	int64_t day_start; /* when one of the days begins */

	/* How long a median device works on a task. It is asked once for each. */
	int64_t (*work_ms)(void *context, const struct muster_task *task);
	void *context;
};

struct emulated_device {
	struct muster_device machine;
	const struct behaviour *behaviour;
	uint64_t number; /* with the seed and `tasks`, it decides each chance */
	uint32_t tasks;  /* that it has been assigned */
	enum conduct conduct;
	double work_scale; /* 1 for a median device */
	int64_t acts_at;   /* when the app joins, if it is idle, or reports, if it is running */
	int64_t leaves_at;
	struct hours hours;
	double loops_at; /* finer than the clock, for over 1,000 check-ins a second */
};

/*
 * Puts an app on `device->machine`, which device_init() has set up and device_clear() will free.
 * It joins when it first sends. It tells the server of `leaves_at`, which may be MUSTER_NEVER, and
 * then goes without a word, though it first sees through a seat that it has.
 */
void emulated_device_start(struct emulated_device *device, const struct behaviour *behaviour,
                           uint64_t number, double work_scale, int64_t leaves_at);

/* For a started device of a finite fleet, which never leaves for good: it first joins from `time`
 * on, as soon as its hours and its timer allow. */
void emulated_device_switch_on(struct emulated_device *device, int64_t time);

/* When it next has a request, which may be in the past, or MUSTER_NEVER if it has gone for good. */
int64_t emulated_device_due(const struct emulated_device *device, int64_t now);

/* As muster_device_send() and muster_device_receive(). A device that is idle after
 * MUSTER_EVENT_ASSIGNED has vanished. Its task can be read until it next sends. */
size_t emulated_device_send(struct emulated_device *device, int64_t now,
                            uint8_t datagram[MUSTER_DATAGRAM_MAX]);
enum muster_event emulated_device_receive(struct emulated_device *device, int64_t now,
                                          const uint8_t *datagram, size_t size);

/* Makes `profile` what the device says of itself. A liar's then points into `space`. */
void emulated_device_claim(const struct emulated_device *device, struct wire_profile *profile,
                           double space[WIRE_VALUES_MAX]);

/* Sending and receiving without the datagrams, as device_next_request() and device_take_reply().
 * `profile` has been through emulated_device_claim(). */
void emulated_device_next_request(struct emulated_device *device, int64_t now,
                                  const struct wire_profile *profile, struct wire_request *request);
enum muster_event emulated_device_take_reply(struct emulated_device *device, int64_t now,
                                             const struct wire_reply *reply);
