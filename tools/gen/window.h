/* Caps the requests that are on their way, so that the generator overruns no queue. */
#pragma once

#include <glib.h>

#include "shm/base/clock.h"

/* After so long without a reply, what is still out is taken as lost. */
#define WINDOW_PATIENCE_NS (100 * NS_PER_MS)

struct window {
	size_t size;
	size_t out;
	int64_t heard_at;
};

static inline size_t window_space(struct window *window, int64_t now)
{
	if (window->out == 0 || now - window->heard_at > WINDOW_PATIENCE_NS) {
		window->out = 0;
		window->heard_at = now;
	}
	return window->size - MIN(window->out, window->size);
}

static inline void window_note_replies(struct window *window, size_t count, int64_t now)
{
	if (count > 0) {
		window->out -= MIN(count, window->out);
		window->heard_at = now;
	}
}
