#include "sched/core/model/seats.h"

#include "sched/core/state.h"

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

	return round->gangs->pdata[lease->record.seat / round_spec(round)->gang_size];
}

static void add_gang(struct round *round)
{
	uint32_t size = round_spec(round)->gang_size;
	struct gang *gang = g_malloc0(sizeof(*gang) + size * sizeof(struct seat));

	gang->round = round;
	gang->number = round->gangs->len;
	gang->link.data = gang;
	g_ptr_array_add(round->gangs, gang);
	g_queue_push_tail_link(&round->vacant, &gang->link);
}

uint32_t round_next_seat(struct round *round)
{
	if (g_queue_is_empty(&round->vacant))
		add_gang(round);

	struct gang *gang = g_queue_peek_head(&round->vacant);

	while (lease_holds_seat(gang->seats[gang->lowest_vacancy].lease))
		gang->lowest_vacancy++;
	return gang->number * round_spec(round)->gang_size + gang->lowest_vacancy;
}

void seat_give(struct lease *lease)
{
	struct seat *seat;

	while ((seat = round_seat(lease->round, lease->record.seat)) == NULL)
		add_gang(lease->round);
	seat->lease = lease;
}

static void enqueue_vacant(struct gang *gang)
{
	GQueue *vacant = &gang->round->vacant;
	GList *ahead = NULL;

	if (gang->taken == 0) {
		g_queue_push_tail_link(vacant, &gang->link);
		return;
	}
	for (GList *other = vacant->head; other != NULL && !gang->started; other = other->next) {
		if (!((struct gang *)other->data)->started)
			break;
		ahead = other;
	}
	g_queue_insert_after_link(vacant, ahead, &gang->link);
}

/* Takes the gang's part out of its round's counts, with `sign` -1, or puts it back. */
static void count_gang(struct gang *gang, int sign)
{
	struct round *round = gang->round;
	uint32_t size = round_spec(round)->gang_size;

	round->gaps += gang->started ? sign * (size - gang->taken) : 0;
	round->counted += gang->finished == size ? sign * size : 0;
	if (gang->taken < size && sign < 0)
		g_queue_unlink(&round->vacant, &gang->link);
	else if (gang->taken < size)
		enqueue_vacant(gang);
}

void job_charge(struct job *job, const double *values, uint32_t value_count, double count)
{
	for (uint32_t i = 0; i < value_count; i++)
		if (values[i] != VALUE_MISSING)
			job->usage[i] += values[i] * count;
}

static void count_lease(struct core *core, struct lease *lease, int sign)
{
	const struct lease_record *record = &lease->record;
	struct round *round = lease->round;
	struct gang *gang = lease_gang(lease);
	bool reported = record->state == LEASE_REPORTED;

	count_gang(gang, -1);
	gang->taken += sign;
	if (reported && (record->confirmed || !round_spec(round)->owner_confirms))
		gang->finished += sign;
	gang->started = gang->taken > 0 && (gang->started || record->state != LEASE_HELD);
	gang->lowest_vacancy =
		MIN(gang->lowest_vacancy, record->seat % round_spec(round)->gang_size);
	count_gang(gang, +1);

	round->held += record->state == LEASE_HELD ? sign : 0;
	round->running += record->state == LEASE_RUNNING ? sign : 0;
	round->reported += reported ? sign : 0;
	round->confirmed += record->confirmed ? sign : 0;
	if (!reported) {
		core->leases += sign;
		job_charge(round->job, record->values, record->value_count, sign);
	}
}

void seat_count_out(struct core *core, struct lease *lease)
{
	if (lease_holds_seat(lease))
		count_lease(core, lease, -1);
}

void seat_count_in(struct core *core, struct lease *lease)
{
	if (lease_holds_seat(lease))
		count_lease(core, lease, +1);
}

static uint32_t excess(uint32_t count, uint32_t limit)
{
	return count > limit ? count - limit : 0;
}

uint32_t round_allocated(const struct round *round)
{
	return round->held + round->running + round->reported;
}

uint32_t round_binding(const struct round *round)
{
	return round->bindings.length + round->job->promised;
}

uint32_t round_in_use(const struct round *round)
{
	return round_binding(round) + round->held + round->running;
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

/* A full device table could publish nothing, not even what would empty it. */
size_t core_lease_room(const struct core *core)
{
	size_t kept = core->leases + core->bindings + core->tombstones;

	return kept < core->leases_max ? core->leases_max - kept : 0;
}

uint32_t job_room(struct core *core, struct job *job)
{
	const struct round *round = job->open;
	const struct job_spec *spec = job->record.spec;

	if (round == NULL || round_free(round) == 0 ||
	    !stack_admits(core->stack, &job->view, NULL, 1))
		return 0;

	uint32_t cap = stack_cap(core->stack, &job->view);

	if (spec->concurrency > 0)
		cap = MIN(cap, spec->concurrency);

	uint32_t room = MIN(round_free(round), excess(cap, round_in_use(round)));
	uint32_t gaps = excess(round->gaps, round_binding(round));

	room = MIN(room, core_lease_room(core));
	/* Even a job that rests replaces the members of a gang that runs. */
	if (room <= gaps || timer_is_set(&job->rest))
		return MIN(room, gaps);

	/* Past those, only as many as make whole gangs. */
	uint32_t partial = round_partial(round);
	uint32_t whole = (room - gaps + partial) / spec->gang_size * spec->gang_size;

	return gaps + excess(whole, partial);
}
