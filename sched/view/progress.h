/*
 * A view that grows with jobs, rounds or seats is made a slice at a time, so that it holds up no
 * decision. Its function takes a progress, and returns NULL when the slice is spent. The caller
 * then repeats the call with a new slice, until it gets the view. The core may change in between,
 * so a progress keeps ids, and no pointer into the core.
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

/* A unit of work is about a nanosecond. */
#define VIEW_SLICE_WORK 3000000

/* It starts zeroed. */
struct view_progress {
	int64_t work_left;   /* of this slice; the caller sets it before each call */
	uint64_t items_work; /* what went into lists, and so a measure of the view's size */
	json_t *items;       /* the list so far */
	uint64_t next;       /* the id, number or position to go on from */
	void *state;         /* whatever else one view keeps */
	GDestroyNotify free_state;
};

/* Up to `limit` items of a list, from an earlier page's "next" on. */
struct page {
	uint32_t from;
	uint32_t limit;
};

#define WHOLE_LIST ((struct page){0, UINT32_MAX})

/* Any thread may call it. */
void view_progress_clear(struct view_progress *progress);

/* Counts the work of items that the view lists. */
static inline void view_count_items(struct view_progress *progress, size_t count, int64_t work)
{
	progress->work_left -= (int64_t)count * work;
	progress->items_work += count * work;
}

/* Makes one page out of smaller ones, each {KEY: [...], "next"}. The first function says which to
 * make in this slice. The second takes that over, and returns the whole page after the last. */
struct page view_next_part(const struct view_progress *progress, struct page page,
                           int64_t item_work);
json_t *view_join_part(struct view_progress *progress, struct page page, int64_t item_work,
                       const char *key, json_t *part);
