/* What the app of an emulated device does. libmuster decides each request that follows from it. */
#include "tools/emulator/emulated_device.h"

#include "tools/emulator/chance.h"

/* A device that vanished stays away this much longer than its lease, lest it be handed it back. */
#define ABSENCE_MARGIN_MS 1000

void emulated_device_start(struct emulated_device *device, const struct behaviour *behaviour,
                           uint64_t number, double work_scale, int64_t leaves_at)
{
	device->behaviour = behaviour;
	device->number = number;
	device->tasks = 0;
	device->work_scale = work_scale;
	device->acts_at = INT64_MIN; /* before any `leaves_at`, so that it asks at least once */
	device->leaves_at = leaves_at;
	device->machine.stay_until = leaves_at;
}

int64_t emulated_device_due(const struct emulated_device *device, int64_t now)
{
	enum muster_state state = device->machine.state;
	int64_t due = device->machine.due;

	if (state == MUSTER_IDLE || (state == MUSTER_RUNNING && device->acts_at < due))
		due = device->acts_at;

	/* What is due at once belongs to a search that is under way, such as an ACCEPT. */
	bool has_nothing_in_hand = state == MUSTER_IDLE || (state == MUSTER_SEEKING && due > now);

	return has_nothing_in_hand && due >= device->leaves_at ? MUSTER_NEVER : due;
}

/* Whether something of this probability happens to the device's latest task. */
static bool happens(const struct emulated_device *device, enum purpose purpose, double probability)
{
	return probability > 0 && chance(device->behaviour->seed + (device->tasks - 1), purpose,
	                                 device->number) < probability;
}

static void act(struct emulated_device *device, int64_t now)
{
	struct muster_device *machine = &device->machine;

	if (now < device->acts_at)
		return;
	if (machine->state == MUSTER_IDLE)
		muster_device_join(machine, now);
	else if (machine->state == MUSTER_RUNNING)
		muster_device_report(machine, now,
		                     happens(device, FOR_FAILURE, device->behaviour->failure)
		                             ? MUSTER_FAILED
		                             : MUSTER_DONE);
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
	if (happens(device, FOR_DROPOUT, behaviour->dropout))
		vanish(device, now);
}

static enum muster_event follow(struct emulated_device *device, int64_t now,
                                enum muster_event event)
{
	if (event == MUSTER_EVENT_ASSIGNED)
		start_task(device, now);
	else if (device->machine.state == MUSTER_IDLE && event != MUSTER_EVENT_IGNORED)
		device->acts_at = now + device->behaviour->rest_ms;
	return event;
}

size_t emulated_device_send(struct emulated_device *device, int64_t now,
                            uint8_t datagram[MUSTER_DATAGRAM_MAX])
{
	act(device, now);
	return muster_device_send(&device->machine, now, datagram);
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
