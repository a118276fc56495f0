/* Stands in for link.c: one link between a node and its leader, with no socket and no TLS. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum side {
	LEADER,
	NODE,
	SIDES,
};

/* Fails the present link at both ends, and has a new one wait at the leader's listener. */
void memory_link_renew(void);

/* The side's next link_read() brings these bytes, as one frame. */
void memory_link_deliver(enum side to, GBytes *frame);

/* All that the side has sent since the last call. Frames are runs of messages, so this is one. */
GBytes *memory_link_take(enum side from);

bool memory_link_is_open(enum side side);
