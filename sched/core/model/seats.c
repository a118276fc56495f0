/*
 * A round's seats and the counts over them. Only this file changes those counts, and each is a sum
 * over the leases, so a restart gets them back by counting the stored leases in again.
 */
#include "sched/core/model/model.h"

static uint32_t gang_size_of(const struct round *round)
{
	return round_spec(round)->gang_size;
}

struct lease *round_next_lease(const struct round *round, const struct lease *previous)
{
	uint32_t seat = previous != NULL ? previous->shared.seat + 1 : 0;

	if (previous != NULL && round_lease(round, seat - 1) != previous)
		return LIST_NEXT(previous, superseded);
	for (; seat < round->seats_made; seat++)
		if (round_lease(round, seat) != NULL)
			return round_lease(round, seat);
	return LIST_FIRST(&round->superseded);
}

struct gang *lease_gang(const struct lease *lease)
{
	const struct round *round = lease_round(lease);

	debug_assert(!lease_is_binding(lease) && lease->shared.seat < round->seats_made);
	if (gang_size_of(round) == 1)
		return NULL;
	return round->gangs->pdata[lease->shared.seat / gang_size_of(round)];
}

/* Makes the seats of one more gang. Their blocks come with their first leases. */
static void add_seats(struct round *round)
{
	round->seats_made += gang_size_of(round);
	while (round->blocks->len * BLOCK_SEATS < round->seats_made)
		g_ptr_array_add(round->blocks, NULL);
	if (gang_size_of(round) == 1)
		return;

	struct gang *gang = g_new(struct gang, 1);

	*gang = (struct gang){.round = round, .number = round->gangs->len, .node.data = gang};
	g_ptr_array_add(round->gangs, gang);
	g_queue_push_tail_link(&round->vacant, &gang->node);
}

uint32_t round_next_seat(struct round *round)
{
	const struct lease *lost = STAILQ_FIRST(&round->vacancies);
	struct gang *gang = g_queue_peek_head(&round->vacant);

	if (lost != NULL)
		return lost->shared.seat;
	if (gang == NULL) {
		while (round_lease(round, round->lowest_unused) != NULL)
			round->lowest_unused++;
		return round->lowest_unused;
	}
	assert(gang->taken < gang_size_of(round));
	while (lease_holds_seat(gang_member(gang, gang->lowest_vacancy)))
		gang->lowest_vacancy++;
	return gang->number * gang_size_of(round) + gang->lowest_vacancy;
}

const struct lease *round_seat_at_risk(const struct round *round)
{
	if (round_spec(round)->max_attempts == 0)
		return NULL;

	const struct lease *latest = STAILQ_FIRST(&round->vacancies);

	if (round->vacant.head != NULL) {
		const struct gang *gang = round->vacant.head->data;
		uint32_t rank = gang->lowest_vacancy;

		while (lease_holds_seat(latest = gang_member(gang, rank)))
			rank++;
	}
	return seat_attempts(latest) > 0 ? latest : NULL;
}

void seat_vacate(struct lease *lease)
{
	assert(!lease_holds_seat(lease));
	if (lease_gang(lease) == NULL)
		STAILQ_INSERT_TAIL(&lease_round(lease)->vacancies, lease, vacancy);
}

void seat_set_aside(struct lease *lease)
{
	struct round *round = lease_round(lease);
	struct gang *gang = lease_gang(lease);

	assert(!lease_holds_seat(lease) && !seat_has_failed(round, lease->shared.seat));
	round_block(round, lease->shared.seat)->set_aside |= 1U << lease->shared.seat % BLOCK_SEATS;
	round->failed += gang_size_of(round);
	if (gang == NULL)
		return;
	assert(gang->taken == 0);
	gang->has_failed = true;
	g_queue_unlink(&round->vacant, &gang->node);
}

bool seat_has_failed(const struct round *round, uint32_t seat)
{
	const struct seat_block *block = round->failed > 0 ? round_block(round, seat) : NULL;

	if (block == NULL || block->seats[seat % BLOCK_SEATS] == NULL)
		return false;
	if (gang_size_of(round) == 1)
		return (block->set_aside >> seat % BLOCK_SEATS & 1) != 0;
	return ((struct gang *)round->gangs->pdata[seat / gang_size_of(round)])->has_failed;
}

/* NULL unless the lease is the latest of its seat. */
static struct seat_block *block_of(const struct lease *lease)
{
	struct seat_block *block = round_block(lease_round(lease), lease->shared.seat);

	return block != NULL && block->seats[lease->shared.seat % BLOCK_SEATS] == lease ? block
	                                                                                : NULL;
}

bool lease_is_set_aside(const struct lease *lease)
{
	const struct seat_block *block = block_of(lease);

	return block != NULL && (block->set_aside >> lease->shared.seat % BLOCK_SEATS & 1) != 0;
}

struct blob lease_result(const struct lease *lease)
{
	const struct seat_block *block = block_of(lease);
	const struct seat_result *result =
		block != NULL && block->results != NULL
			? block->results[lease->shared.seat % BLOCK_SEATS]
			: NULL;

	return result != NULL ? (struct blob){result->bytes, result->size} : (struct blob){0};
}

void lease_set_result(struct lease *lease, struct blob result)
{
	struct seat_block *block = block_of(lease);

	assert(block != NULL && result.size <= REPORT_RESULT_MAX);
	if (block->results == NULL && result.size == 0)
		return;
	if (block->results == NULL)
		block->results = g_new0(struct seat_result *, BLOCK_SEATS);

	struct seat_result **kept = &block->results[lease->shared.seat % BLOCK_SEATS];

	g_clear_pointer(kept, g_free);
	if (result.size == 0)
		return;
	*kept = g_malloc(sizeof(**kept) + result.size);
	(*kept)->size = result.size;
	memcpy((*kept)->bytes, result.bytes, result.size);
}

void seat_block_free(void *block)
{
	struct seat_result **results = block != NULL ? ((struct seat_block *)block)->results : NULL;

	if (results != NULL) {
		for (unsigned i = 0; i < BLOCK_SEATS; i++)
			g_free(results[i]);
		g_free(results);
	}
	g_free(block);
}

void seat_give(struct model *model, struct lease *lease)
{
	struct round *round = lease_round(lease);
	uint32_t seat = lease->shared.seat;
	struct lease *former = round_lease(round, seat);

	/* No seat is given twice. */
	assert(!lease_holds_seat(former) && (former == NULL || !lease_is_set_aside(former)));
	while (seat >= round->seats_made)
		add_seats(round);
	if (round_block(round, seat) == NULL)
		round->blocks->pdata[seat / BLOCK_SEATS] =
			g_memdup2(&(struct seat_block){.round = round}, sizeof(struct seat_block));
	if (!STAILQ_EMPTY(&round->vacancies)) {
		assert(former == STAILQ_FIRST(&round->vacancies));
		STAILQ_REMOVE_HEAD(&round->vacancies, vacancy);
	}
	if (former != NULL) {
		lease_set_result(former, (struct blob){0});
		LIST_INSERT_HEAD(&round->superseded, former, superseded);
	}
	round_block(round, seat)->seats[seat % BLOCK_SEATS] = lease;
	round->lease_count++;
	seat_count_in(model, lease);
}

void seat_forget(struct lease *lease)
{
	struct round *round = lease_round(lease);
	uint32_t seat = lease->shared.seat;

	assert(round->lease_count > 0);
	round->lease_count--;
	if (round_lease(round, seat) != lease) {
		if (round->job->reshowing.superseded == lease)
			round->job->reshowing.superseded = LIST_NEXT(lease, superseded);
		LIST_REMOVE(lease, superseded);
		return;
	}
	assert(round->stage == STAGE_PRUNING);
	round_block(round, seat)->seats[seat % BLOCK_SEATS] = NULL;
}

void seat_free_memory(struct round *round, uint32_t seat)
{
	uint32_t size = gang_size_of(round);
	bool is_last = seat + 1 == round->seats_made;

	if (is_last || (seat + 1) % BLOCK_SEATS == 0)
		seat_block_free(g_steal_pointer(&round->blocks->pdata[seat / BLOCK_SEATS]));
	if (size > 1 && (seat + 1) % size == 0)
		g_free(g_steal_pointer(&round->gangs->pdata[seat / size]));
	if (!is_last)
		return;
	/* New arrays, since an emptied one keeps its memory. */
	g_ptr_array_unref(round->blocks);
	g_ptr_array_unref(round->gangs);
	round->blocks = g_ptr_array_new();
	round->gangs = g_ptr_array_new();
	round->seats_made = 0;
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

/* Both counts are kept, so that a change of the job's `confirm` only exchanges them. */
static void count_results(struct round *round, uint32_t reported, uint32_t confirmed)
{
	bool owner_confirms = round_spec(round)->owner_confirms;

	round->counted += owner_confirms ? confirmed : reported;
	round->counted_otherwise += owner_confirms ? reported : confirmed;
}

/* Takes the gang's part out of its round's counts, with `sign` -1, or puts it back. */
static void count_gang(struct gang *gang, int sign)
{
	struct round *round = gang->round;
	uint32_t size = gang_size_of(round);

	assert(gang->reported <= gang->taken && gang->taken <= size);
	round->gaps += gang->started ? sign * (size - gang->taken) : 0;
	count_results(round, gang->reported == size ? sign * size : 0,
	              gang->confirmed == size ? sign * size : 0);
	if (gang->taken < size && sign < 0)
		g_queue_unlink(&round->vacant, &gang->node);
	else if (gang->taken < size)
		enqueue_vacant(gang);
}

static void count_member(struct gang *gang, const struct lease *lease, int sign)
{
	count_gang(gang, -1);
	gang->taken += sign;
	gang->reported += lease->state == LEASE_REPORTED ? sign : 0;
	gang->confirmed += lease->confirmed ? sign : 0;
	gang->started = gang->taken > 0 && (gang->started || lease->state != LEASE_HELD);
	gang->lowest_vacancy =
		MIN(gang->lowest_vacancy, lease->shared.seat % gang_size_of(gang->round));
	count_gang(gang, +1);
}

static void count_lease(struct model *model, struct lease *lease, int sign)
{
	struct round *round = lease_round(lease);
	struct gang *gang = lease_gang(lease);
	bool reported = lease->state == LEASE_REPORTED;

	assert(round_lease(round, lease->shared.seat) == lease);
	if (gang != NULL)
		count_member(gang, lease, sign);
	else
		count_results(round, reported ? sign : 0, lease->confirmed ? sign : 0);
	round->held += lease->state == LEASE_HELD ? sign : 0;
	round->running += lease->state == LEASE_RUNNING ? sign : 0;
	round->reported += reported ? sign : 0;
	round->confirmed += lease->confirmed ? sign : 0;
	if (reported) {
		round_block(round, lease->shared.seat)->reported += sign;
		return;
	}
	assert(sign > 0 || model->leases > 0);
	model->leases += sign;
	round_block(round, lease->shared.seat)->live += sign;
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

void round_count_closed(struct model *model, struct round *round)
{
	uint32_t live = round->held + round->running;

	assert(round_is_closed(round));
	assert(model->leases >= live && model->bindings >= round->bindings.length);
	model->leases -= live;
	model->tombstones += live;
	model->bindings -= round->bindings.length;
	round->held = round->running = 0;
	job_drop_charges(model, round->job);
}

bool round_counts_add_up(const struct round *round)
{
	uint32_t by_state[LEASE_ENDED + 1] = {0};
	uint32_t confirmed = 0;

	for (uint32_t seat = 0; seat < round->seats_made; seat++) {
		const struct lease *lease = round_lease(round, seat);

		if (lease_holds_seat(lease)) {
			by_state[lease->state]++;
			confirmed += lease->confirmed;
		}
	}
	return by_state[LEASE_HELD] == round->held && by_state[LEASE_RUNNING] == round->running &&
	       by_state[LEASE_REPORTED] == round->reported && confirmed == round->confirmed;
}

uint32_t round_free(const struct round *round)
{
	return excess(round_seat_limit(round), round_allocated(round) + round_binding(round));
}

uint32_t round_partial(const struct round *round)
{
	/* The first devices to accept will fill the gaps. */
	return (excess(round_binding(round), round->gaps) + round->held) % gang_size_of(round);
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

size_t lease_capacity(const struct model *model)
{
	size_t kept = model->leases + model->bindings + model->tombstones;

	return kept < model->leases_max ? model->leases_max - kept : 0;
}
