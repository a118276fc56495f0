/* A hashed timing wheel, with a slot for each millisecond. */
#include "tools/gen/wheel.h"

#include <glib.h>

/* A timer further ahead than this many milliseconds goes round again. */
#define SLOTS 65536

/* A member of a circular list. One that is in no list points at itself. */
struct node {
	size_t next;
	size_t previous;
	int64_t due;
};

struct wheel {
	struct node *nodes; /* the devices, and then the head of each slot of each lane */
	size_t devices;
	int64_t hands[LANE_COUNT]; /* every slot before this time is empty of what is due */
};

static size_t head_of(const struct wheel *wheel, enum lane lane, int64_t time)
{
	return wheel->devices + (size_t)lane * SLOTS + time % SLOTS;
}

static void unlink_node(struct wheel *wheel, size_t index)
{
	struct node *node = &wheel->nodes[index];

	wheel->nodes[node->previous].next = node->next;
	wheel->nodes[node->next].previous = node->previous;
	node->next = node->previous = index;
}

struct wheel *wheel_new(uint32_t devices)
{
	struct wheel *wheel = g_new0(struct wheel, 1);
	size_t count = devices + (size_t)LANE_COUNT * SLOTS;

	wheel->devices = devices;
	wheel->nodes = g_new(struct node, count);
	for (size_t i = 0; i < count; i++)
		wheel->nodes[i] = (struct node){.next = i, .previous = i};
	return wheel;
}

void wheel_free(struct wheel *wheel)
{
	g_free(wheel->nodes);
	g_free(wheel);
}

void wheel_set(struct wheel *wheel, uint32_t device, int64_t due, enum lane lane)
{
	unlink_node(wheel, device);
	if (due == INT64_MAX)
		return;

	int64_t hand = wheel->hands[lane];
	size_t head = head_of(wheel, lane, CLAMP(due, hand, hand + SLOTS - 1));
	size_t last = wheel->nodes[head].previous;

	wheel->nodes[device] = (struct node){.next = head, .previous = last, .due = due};
	wheel->nodes[last].next = device;
	wheel->nodes[head].previous = device;
}

static bool take_from(struct wheel *wheel, enum lane lane, int64_t now, uint32_t *device)
{
	for (;;) {
		size_t head = head_of(wheel, lane, wheel->hands[lane]);
		size_t first = wheel->nodes[head].next;

		if (first == head) {
			if (wheel->hands[lane] >= now)
				return false;
			wheel->hands[lane]++;
		} else if (wheel->nodes[first].due > now) {
			wheel_set(wheel, first, wheel->nodes[first].due, lane);
		} else {
			unlink_node(wheel, first);
			*device = first;
			return true;
		}
	}
}

bool wheel_take(struct wheel *wheel, int64_t now, uint32_t *device)
{
	return take_from(wheel, LANE_URGENT, now, device) ||
	       take_from(wheel, LANE_ORDINARY, now, device);
}
