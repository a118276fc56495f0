#include "sched/core/model/feed.h"

#include "sched/core/model/seats.h"

/* More than a seat sees unless it is lost again and again. */
#define CHANGES_PER_SEAT 8
#define SPARE_CHANGES 1024

/* A reader that is left before the new start reads every seat again, and so misses nothing. */
static void start_afresh(struct round *round, uint32_t seats)
{
	struct feed *feed = &round->feed;

	feed->start = feed_end(feed);
	g_array_set_size(feed->seats, 0);
	for (uint32_t number = 0; number < seats; number++)
		if (round_seat(round, number)->lease != NULL)
			g_array_append_val(feed->seats, number);
}

void feed_note(struct round *round, uint32_t seat)
{
	struct feed *feed = &round->feed;
	uint32_t seats = round->gangs->len * round_spec(round)->gang_size;

	if (feed->seats == NULL)
		feed->seats = g_array_new(FALSE, FALSE, sizeof(seat));
	if (feed->seats->len >= (uint64_t)CHANGES_PER_SEAT * seats + SPARE_CHANGES)
		start_afresh(round, seats);
	g_array_append_val(feed->seats, seat);
}

void feed_clear(struct feed *feed)
{
	feed->start = feed_end(feed);
	g_clear_pointer(&feed->seats, g_array_unref);
}
