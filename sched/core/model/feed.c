/* A round's feed. It is kept in pages, so that growing never copies much. */
#include "sched/core/model/model.h"

#define PAGE_CHANGES 65536

/* A feed is cut short past this length, which it reaches only if seats are lost again and again. */
#define CHANGES_PER_SEAT 8
#define SPARE_CHANGES 1024

void feed_restart(struct feed *feed, uint32_t seats)
{
	g_clear_pointer(&feed->pages, g_ptr_array_unref);
	*feed = (struct feed){.start = feed_end(feed), .in_order = seats};
}

void feed_add(struct round *round, uint32_t seat)
{
	struct feed *feed = &round->feed;

	/* A reader left before the new start reads every seat again, and so misses nothing. */
	if (feed->listed >= (uint64_t)CHANGES_PER_SEAT * round->seats_made + SPARE_CHANGES)
		feed_restart(feed, round->seats_made);
	if (feed->listed == 0 && seat == feed->in_order) {
		feed->in_order++;
		return;
	}
	if (feed->pages == NULL)
		feed->pages = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
	if (feed->listed % PAGE_CHANGES == 0)
		g_ptr_array_add(feed->pages, g_array_new(FALSE, FALSE, sizeof(seat)));
	g_array_append_val(feed->pages->pdata[feed->listed++ / PAGE_CHANGES], seat);
}

uint32_t feed_seat(const struct feed *feed, uint64_t position)
{
	assert(feed->start <= position && position < feed_end(feed));
	if (position - feed->start < feed->in_order)
		return (uint32_t)(position - feed->start);

	uint64_t index = position - feed->start - feed->in_order;
	const GArray *page = feed->pages->pdata[index / PAGE_CHANGES];

	return g_array_index(page, uint32_t, index % PAGE_CHANGES);
}
