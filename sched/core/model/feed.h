/*
 * Which seats of a round have changed, in order, so that its owner can follow it without reading
 * every seat again. It is not stored: after a restart it begins with every seat that was ever
 * taken.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A position counts the changes before it. All zeros is an empty feed. */
struct feed {
	GArray *seats;  /* their numbers */
	uint64_t start; /* the position of the first */
};

struct round;

void feed_note(struct round *round, uint32_t seat);
void feed_clear(struct feed *feed);

static inline uint64_t feed_end(const struct feed *feed)
{
	return feed->start + (feed->seats != NULL ? feed->seats->len : 0);
}
