/*
 * A round's seats and the counts over them. Only this file changes those counts, and each is a sum
 * over the leases, so a restart gets them back by counting the stored leases in again.
 */
#include "sched/core/model/model.h"

/* A feed is cut short past this length, which it reaches only if seats are lost again and again. */
#define FEED_CHANGES_PER_SEAT 8
#define FEED_SPARE_CHANGES 1024

struct seat *round_seat(const struct round *round, uint32_t number)
{
	uint32_t size = round_spec(round)->gang_size;

	if (number / size >= round->gangs->len)
		return NULL;

	struct gang *gang = round->gangs->pdata[number / size];

	return &gang->seats[number % size];
}

struct gang *lease_gang(const struct lease *lease)
{
	const struct round *round = lease->round;
	uint32_t number = lease->record.seat / round_spec(round)->gang_size;

	debug_assert(!lease_is_binding(lease) && number < round->gangs->len);
	return round->gangs->pdata[number];
}

static void add_gang(struct round *round)
{
	uint32_t size = round_spec(round)->gang_size;
	struct gang *gang = g_malloc0(sizeof(*gang) + size * sizeof(struct seat));

	gang->round = round;
	gang->number = round->gangs->len;
	gang->node.data = gang;
	g_ptr_array_add(round->gangs, gang);
	g_queue_push_tail_link(&round->vacant, &gang->node);
}

uint32_t round_next_seat(struct round *round)
{
	if (g_queue_is_empty(&round->vacant))
		add_gang(round);

	struct gang *gang = g_queue_peek_head(&round->vacant);
	uint32_t size = round_spec(round)->gang_size;

	assert(gang->taken < size);
	while (lease_holds_seat(gang->seats[gang->lowest_vacancy].lease))
		gang->lowest_vacancy++;
	return gang->number * size + gang->lowest_vacancy;
}

void seat_give(struct model *model, struct lease *lease)
{
	struct seat *seat;

	while ((seat = round_seat(lease->round, lease->record.seat)) == NULL)
		add_gang(lease->round);
	/* No seat is given twice. */
	assert(!lease_holds_seat(seat->lease));
	seat->lease = lease;
	seat_count_in(model, lease);
}

/* Puts the gang where the order of `round->vacant` wants it. */
static void enqueue_vacant(struct gang *gang)
{
	GQueue *vacant = &gang->round->vacant;
	GList *ahead = NULL;

	if (gang->taken == 0) {
		g_queue_push_tail_link(vacant, &gang->node);
		return;
	}
	for (GList *other = vacant->head; other != NULL && !gang->started; other = other->next) {
		if (!((struct gang *)other->data)->started)
			break;
		ahead = other;
	}
	g_queue_insert_after_link(vacant, ahead, &gang->node);
}

/* Takes the gang's part out of its round's counts, with `sign` -1, or puts it back. */
static void count_gang(struct gang *gang, int sign)
{
	struct round *round = gang->round;
	uint32_t size = round_spec(round)->gang_size;

	assert(gang->finished <= gang->taken && gang->taken <= size);
	round->gaps += gang->started ? sign * (size - gang->taken) : 0;
	round->counted += gang->finished == size ? sign * size : 0;
	if (gang->taken < size && sign < 0)
		g_queue_unlink(&round->vacant, &gang->node);
	else if (gang->taken < size)
		enqueue_vacant(gang);
}

void job_charge(struct job *job, const double *values, uint32_t value_count, double count)
{
	for (uint32_t i = 0; i < value_count; i++)
		if (values[i] != VALUE_MISSING)
			job->usage[i] += values[i] * count;
}

static void count_lease(struct model *model, struct lease *lease, int sign)
{
	const struct lease_record *record = &lease->record;
	struct round *round = lease->round;
	struct gang *gang = lease_gang(lease);
	uint32_t rank = record->seat % round_spec(round)->gang_size;
	bool reported = record->state == LEASE_REPORTED;

	assert(gang->seats[rank].lease == lease);
	count_gang(gang, -1);
	gang->taken += sign;
	if (reported && (record->confirmed || !round_spec(round)->owner_confirms))
		gang->finished += sign;
	gang->started = gang->taken > 0 && (gang->started || record->state != LEASE_HELD);
	gang->lowest_vacancy = MIN(gang->lowest_vacancy, rank);
	count_gang(gang, +1);

	round->held += record->state == LEASE_HELD ? sign : 0;
	round->running += record->state == LEASE_RUNNING ? sign : 0;
	round->reported += reported ? sign : 0;
	round->confirmed += record->confirmed ? sign : 0;
	if (!reported) {
		assert(sign > 0 || model->leases > 0);
		model->leases += sign;
		job_charge(round->job, record->values, record->value_count, sign);
	}
}

void seat_count_out(struct model *model, struct lease *lease)
{
	if (lease_holds_seat(lease))
		count_lease(model, lease, -1);
}

void seat_count_in(struct model *model, struct lease *lease)
{
	if (lease_holds_seat(lease))
		count_lease(model, lease, +1);
}

bool round_counts_add_up(const struct round *round)
{
	uint32_t by_state[LEASE_ENDED + 1] = {0};
	uint32_t confirmed = 0;

	for (const GList *node = round->leases.head; node != NULL; node = node->next) {
		const struct lease *lease = node->data;

		by_state[lease->record.state] += lease_holds_seat(lease);
		confirmed += lease_holds_seat(lease) && lease->record.confirmed;
	}
	return by_state[LEASE_HELD] == round->held && by_state[LEASE_RUNNING] == round->running &&
	       by_state[LEASE_REPORTED] == round->reported && confirmed == round->confirmed;
}

void feed_add(struct round *round, uint32_t seat)
{
	struct feed *feed = &round->feed;
	uint32_t seats = round->gangs->len * round_spec(round)->gang_size;

	if (feed->seats == NULL)
		feed->seats = g_array_new(FALSE, FALSE, sizeof(seat));
	/* A reader left before the new start reads every seat again, and so misses nothing. */
	if (feed->seats->len >= (uint64_t)FEED_CHANGES_PER_SEAT * seats + FEED_SPARE_CHANGES) {
		feed->start = feed_end(feed);
		g_array_set_size(feed->seats, 0);
		for (uint32_t number = 0; number < seats; number++)
			if (round_seat(round, number)->lease != NULL)
				g_array_append_val(feed->seats, number);
	}
	g_array_append_val(feed->seats, seat);
}

void round_clear_seats(struct round *round)
{
	assert(round->leases.length == 0);
	round->feed.start = feed_end(&round->feed);
	g_clear_pointer(&round->feed.seats, g_array_unref);
	g_queue_init(&round->vacant);
	/* A new array, since an emptied one keeps its memory. */
	g_ptr_array_unref(round->gangs);
	round->gangs = g_ptr_array_new_with_free_func(g_free);
}

uint32_t round_free(const struct round *round)
{
	if (round->record.sealed)
		return 0;
	return excess(round->seats, round_allocated(round) + round_binding(round));
}

uint32_t round_partial(const struct round *round)
{
	/* The first devices to accept will fill the gaps. */
	return (excess(round_binding(round), round->gaps) + round->held) %
	       round_spec(round)->gang_size;
}

uint32_t round_partial_bindings(const struct round *round)
{
	return MIN(round_partial(round), excess(round->bindings.length, round->gaps));
}

struct gang *round_forming_gang(const struct round *round)
{
	const GList *node = round->vacant.head;

	assert(round->held > 0);
	while (((struct gang *)node->data)->started)
		node = node->next;
	return node->data;
}

/* A full device table could publish nothing, not even what would empty it. */
size_t lease_capacity(const struct model *model)
{
	size_t kept = model->leases + model->bindings + model->tombstones;

	return kept < model->leases_max ? model->leases_max - kept : 0;
}
