/*
 * What the app of an emulated device does. libmuster decides each request that follows from it. An
 * unruly app drops a search that libmuster would go on with, and joins again when it likes.
 */
#include "tools/emulator/emulated_device.h"

#include <assert.h>

#include "tools/emulator/chance.h"

/* A device that vanished stays away this much longer than its lease, lest it be handed it back. */
#define ABSENCE_MARGIN_MS 1000

/* A liar claims these, or their opposites. */
#define ABSURD_VALUE 1e308
#define ABSURD_SPEED 1e30F

void emulated_device_start(struct emulated_device *device, const struct behaviour *behaviour,
                           uint64_t number, double work_scale, int64_t leaves_at)
{
	device->behaviour = behaviour;
	device->number = number;
	device->tasks = 0;
	device->conduct = habits_conduct(&behaviour->habits, behaviour->seed, number);
	device->hours = (struct hours){0};
	device->loops_at = -INFINITY;
	device->work_scale = work_scale;
	device->acts_at = INT64_MIN; /* before any `leaves_at`, so that it asks at least once */
	device->leaves_at = leaves_at;
	device->machine.stay_until = leaves_at;
}

static double own_chance(const struct emulated_device *device, enum purpose purpose)
{
	return chance(device->behaviour->seed, purpose, device->number);
}

/* Each request has another serial, and so another draw. */
static int64_t draw_timer(const struct emulated_device *device)
{
	const struct time_range *timer = &device->behaviour->habits.timer;
	double part = chance(device->behaviour->seed, FOR_TIMER,
	                     device->number << 32 | device->machine.serial);

	return timer->shortest + llround(part * (double)(timer->longest - timer->shortest));
}

void emulated_device_switch_on(struct emulated_device *device, int64_t time)
{
	const struct behaviour *behaviour = device->behaviour;

	assert(device->machine.state == MUSTER_IDLE && device->leaves_at == MUSTER_NEVER);
	device->hours = habits_hours(&behaviour->habits, behaviour->seed, device->number);
	device->acts_at = time;
	if (device->conduct == CONDUCT_TIMERS)
		device->acts_at +=
			llround(own_chance(device, FOR_TIMER_PHASE) * (double)draw_timer(device));
}

/* When the device's hours last began, at or before `time`. */
static int64_t hours_began(const struct emulated_device *device, int64_t time)
{
	int64_t day = device->behaviour->habits.day;
	int64_t since = (time - device->behaviour->day_start - device->hours.start) % day;

	return time - (since < 0 ? since + day : since);
}

/* The first time from `time` on that lies within the device's hours. */
static int64_t next_there(const struct emulated_device *device, int64_t time)
{
	int64_t began = hours_began(device, time);

	return time < began + device->hours.length ? time : began + device->behaviour->habits.day;
}

int64_t emulated_device_due(const struct emulated_device *device, int64_t now)
{
	enum muster_state state = device->machine.state;
	int64_t due = device->machine.due;

	if (state == MUSTER_IDLE || (state == MUSTER_RUNNING && device->acts_at < due))
		due = device->acts_at;

	/* What is due at once belongs to a search that is under way, such as an ACCEPT. */
	bool has_nothing_in_hand = state == MUSTER_IDLE || (state == MUSTER_SEEKING && due > now);

	if (!has_nothing_in_hand || due == MUSTER_NEVER)
		return due;
	if (device->hours.length > 0)
		return next_there(device, MAX(due, now));
	return due >= device->leaves_at ? MUSTER_NEVER : due;
}

/* Whether something of this probability happens to the device's latest task. */
static bool happens(const struct emulated_device *device, enum purpose purpose, double probability)
{
	return probability > 0 && chance(device->behaviour->seed + (device->tasks - 1), purpose,
	                                 device->number) < probability;
}

/* Whether a liar errs upward, in its values or in its speed. */
static bool boasts(const struct emulated_device *device, enum purpose about)
{
	return own_chance(device, about) < 0.5;
}

void emulated_device_claim(const struct emulated_device *device, struct wire_profile *profile,
                           double space[WIRE_VALUES_MAX])
{
	const struct attribute_list *list = &device->machine.session->attributes;

	if (device->conduct != CONDUCT_LIE)
		return;

	double lie = boasts(device, FOR_VALUE_LIE) ? ABSURD_VALUE : -ABSURD_VALUE;

	memmove(space, profile->values, profile->value_count * sizeof(*space));
	for (size_t i = 0; i < list->count; i++)
		if (list->types[i] == ATTRIBUTE_NUMBER && !isnan(space[i]))
			space[i] = lie;
	profile->values = space;
}

static void report(struct emulated_device *device, int64_t now)
{
	bool fails = device->conduct == CONDUCT_FAIL ||
	             happens(device, FOR_FAILURE, device->behaviour->failure);

	muster_device_report(&device->machine, now, fails ? MUSTER_FAILED : MUSTER_DONE);
	if (device->conduct == CONDUCT_LIE)
		device->machine.seat.took_ms = boasts(device, FOR_TIME_LIE) ? 1 : UINT32_MAX;
}

/* What the app does before each request. */
static void act(struct emulated_device *device, int64_t now)
{
	struct muster_device *machine = &device->machine;

	if (device->hours.length > 0)
		machine->stay_until = hours_began(device, now) + device->hours.length;
	if (device->conduct == CONDUCT_LIE)
		machine->speed = boasts(device, FOR_TIME_LIE) ? ABSURD_SPEED : 1 / ABSURD_SPEED;
	if (now < device->acts_at)
		return;
	if (machine->state == MUSTER_IDLE)
		muster_device_join(machine, now);
	else if (machine->state == MUSTER_RUNNING)
		report(device, now);
}

/* The app is killed: it tells the server nothing, and forgets its speed. */
static void vanish(struct emulated_device *device, int64_t now)
{
	const struct muster_task *task = device->machine.task;
	int64_t lapses = task->deadline;

	if (task->heartbeat_timeout != 0 && now + task->heartbeat_timeout < lapses)
		lapses = now + task->heartbeat_timeout;
	device->acts_at = device->behaviour->comes_back ? lapses + ABSENCE_MARGIN_MS : MUSTER_NEVER;
	device->machine.state = MUSTER_IDLE;
	device->machine.speed = 0;
}

static void start_task(struct emulated_device *device, int64_t now)
{
	const struct behaviour *behaviour = device->behaviour;
	double work_ms = (double)behaviour->work_ms(behaviour->context, device->machine.task);

	device->tasks++;
	device->acts_at = now + llround(work_ms * device->work_scale);
	if (device->conduct == CONDUCT_FAIL)
		device->acts_at = now;
	else if (happens(device, FOR_DROPOUT, behaviour->dropout))
		vanish(device, now);
}

static void join_at(struct emulated_device *device, int64_t time)
{
	device->machine.state = MUSTER_IDLE;
	device->acts_at = time;
}

/* Has an app that keeps its own time join again by that. Any other is left as it is. */
static void keep_own_time(struct emulated_device *device, int64_t now)
{
	if (device->conduct == CONDUCT_TIMERS) {
		join_at(device, now + draw_timer(device));
	} else if (device->conduct == CONDUCT_LOOP || device->conduct == CONDUCT_GREEDY) {
		device->loops_at = fmax(device->loops_at, (double)now) +
		                   1000 / device->behaviour->habits.loop_rate;
		join_at(device, (int64_t)floor(device->loops_at));
	}
}

/* A reply has left the device still seeking. A RETRY, or a page of offers with more to come, is
 * followed as libmuster would. So is a missed seat on a timer, since the app is awake then. */
static void override_search(struct emulated_device *device, int64_t now, enum muster_event event)
{
	const struct muster_device *machine = &device->machine;
	bool has_offer = machine->type == WIRE_ACCEPT && !machine->offer.sent;
	bool found_nothing =
		machine->type == WIRE_CHECKIN && machine->cursor == 0 && machine->retries == 0;

	if (event == MUSTER_EVENT_MISSED && device->conduct == CONDUCT_TIMERS)
		return;
	if (has_offer && device->conduct == CONDUCT_VANISH)
		join_at(device, now + device->behaviour->habits.absence);
	else if (found_nothing || (has_offer && device->conduct == CONDUCT_LOOP))
		keep_own_time(device, now);
}

static enum muster_event follow(struct emulated_device *device, int64_t now,
                                enum muster_event event)
{
	if (event == MUSTER_EVENT_IGNORED)
		return event;
	if (event == MUSTER_EVENT_ASSIGNED) {
		start_task(device, now);
	} else if (event == MUSTER_EVENT_LOST && strcmp(device->machine.reason, "preempted") == 0) {
		/* It is awake, and would have stayed for the rest of its task. */
		int64_t stays_until = device->acts_at > now ? device->acts_at : now + 1;

		device->leaves_at =
			stays_until > device->leaves_at ? stays_until : device->leaves_at;
		device->acts_at = now;
	} else if (device->machine.state == MUSTER_IDLE) {
		device->acts_at = now + device->behaviour->rest_ms;
		keep_own_time(device, now);
	} else if (device->machine.state == MUSTER_SEEKING && device->conduct != CONDUCT_GOOD) {
		override_search(device, now, event);
	}
	return event;
}

size_t emulated_device_send(struct emulated_device *device, int64_t now,
                            uint8_t datagram[MUSTER_DATAGRAM_MAX])
{
	struct muster_device *machine = &device->machine;
	double values[WIRE_VALUES_MAX];

	act(device, now);
	if (device->conduct != CONDUCT_LIE || now < muster_device_due(machine))
		return muster_device_send(machine, now, datagram);

	struct wire_profile profile =
		profile_for_list(machine->profile, &machine->session->attributes, values);

	emulated_device_claim(device, &profile, values);
	return device_write_request(machine, now, &profile, datagram);
}

enum muster_event emulated_device_receive(struct emulated_device *device, int64_t now,
                                          const uint8_t *datagram, size_t size)
{
	return follow(device, now, muster_device_receive(&device->machine, now, datagram, size));
}

void emulated_device_next_request(struct emulated_device *device, int64_t now,
                                  const struct wire_profile *profile, struct wire_request *request)
{
	act(device, now);
	device_next_request(&device->machine, now, profile, request);
}

enum muster_event emulated_device_take_reply(struct emulated_device *device, int64_t now,
                                             const struct wire_reply *reply)
{
	return follow(device, now, device_take_reply(&device->machine, now, reply));
}
