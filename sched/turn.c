#include "sched/turn.h"

/* The most events that are taken from one source before the next has its turn. */
#define BURST 64

/* Nobody waits on a sighting, so fewer than this many are no reason to poll faster. */
#define SIGHTINGS_BUSY 256

/* The intake of a single server: its workers' rings. */
struct rings {
	struct intake intake;
	const struct channel *channels;
	GArray *answers[WORKERS_MAX];
};

static size_t take_sightings(struct ring *ring, struct core *core)
{
	struct sighting burst[BURST];
	size_t total = ring_count(ring);

	for (size_t left = total, count; left > 0; left -= count) {
		count = ring_take(ring, burst, MIN(left, BURST));
		for (size_t i = 0; i < count; i++)
			core_sight(core, &burst[i]);
	}
	return total;
}

static bool rings_collect(struct intake *intake, struct core *core)
{
	const struct channel *channels = ((struct rings *)intake)->channels;
	size_t sightings = 0;

	for (unsigned i = 0; i < intake->sources; i++)
		sightings += take_sightings(channels[i].sightings, core);
	for (unsigned i = 0; i < intake->sources; i++)
		intake->waiting[i] = ring_count(channels[i].events);
	return sightings >= SIGHTINGS_BUSY;
}

static void rings_take(struct intake *intake, unsigned source, struct event *events, size_t count)
{
	size_t taken = ring_take(((struct rings *)intake)->channels[source].events, events, count);

	/* No other thread takes from the ring. */
	assert(taken == count);
}

static void rings_keep(struct intake *intake, unsigned source, struct answer *answer)
{
	g_array_append_vals(((struct rings *)intake)->answers[source], answer, 1);
}

static void rings_send(struct intake *intake)
{
	struct rings *rings = (struct rings *)intake;

	for (unsigned i = 0; i < intake->sources; i++) {
		GArray *answers = rings->answers[i];

		if (answers->len == 0)
			continue;

		size_t sent = ring_put(rings->channels[i].answers, answers->data, answers->len);

		/* A worker sends no event unless its ring has space for the answer. */
		assert(sent == answers->len);
		g_array_set_size(answers, 0);
	}
}

bool turn_init(struct turn *turn, struct shm *shm, const struct settings *settings,
               const uint8_t seed[CORE_SEED_SIZE], GError **error)
{
	static const struct intake_operations operations = {rings_collect, rings_take, rings_keep,
	                                                    rings_send};
	struct rings *rings = g_new0(struct rings, 1);

	rings->intake = (struct intake){.operations = &operations, .sources = shm->worker_count};
	rings->channels = shm->channels;
	for (unsigned i = 0; i < shm->worker_count; i++)
		rings->answers[i] = g_array_new(FALSE, FALSE, sizeof(struct answer));
	turn->intake = turn->rings = &rings->intake;
	turn->core = core_create(shm, settings, seed, error);
	return turn->core != NULL;
}

void turn_free(struct turn *turn)
{
	struct rings *rings = (struct rings *)g_steal_pointer(&turn->rings);

	g_clear_pointer(&turn->core, core_destroy);
	for (unsigned i = 0; rings != NULL && i < rings->intake.sources; i++)
		g_array_unref(rings->answers[i]);
	g_free(rings);
}

static void handle_burst(struct turn *turn, unsigned source, size_t from)
{
	struct intake *intake = turn->intake;
	size_t count = MIN(intake->waiting[source] - from, BURST);
	struct event events[BURST];

	intake->operations->take(intake, source, events, count);
	for (size_t i = 0; i < count; i++) {
		struct answer answer;

		if (core_handle(turn->core, &events[i], &answer))
			intake->operations->keep(intake, source, &answer);
	}
}

/* Takes a burst from each source in turn, so that the last seats do not all go to the first. */
bool turn_drain(struct turn *turn)
{
	struct intake *intake = turn->intake;
	bool is_busy = intake->operations->collect(intake, turn->core);
	size_t most = 0;

	for (unsigned source = 0; source < intake->sources; source++)
		most = MAX(most, intake->waiting[source]);
	for (size_t from = 0; from < most; from += BURST)
		for (unsigned source = 0; source < intake->sources; source++)
			if (intake->waiting[source] > from)
				handle_burst(turn, source, from);
	return is_busy || most > 0;
}

bool turn_decide(struct turn *turn)
{
	bool is_busy = turn_drain(turn);

	if (turn->run_commands != NULL)
		turn->run_commands(turn->owner);
	core_step(turn->core);
	return is_busy;
}

/*
 * An unknown outcome is retried like a known failure. That is sound because nobody else writes the
 * store, the core stands still meanwhile, and each change replaces or erases a whole record: the
 * retry leaves the same state whether or not the first try took effect. In a cluster, a leader that
 * has been replaced can only fail, until its term is ended.
 */
bool turn_commit(struct turn *turn, GError **error)
{
	struct commit_counts *counts = turn->commits;
	size_t count;
	const struct change *changes = core_changes(turn->core, &count);

	if (count == 0)
		return true;

	int64_t began = counts != NULL ? g_get_monotonic_time() : 0;

	if (turn->store != NULL &&
	    store_commit(turn->store, changes, count, error) != COMMIT_STORED) {
		if (counts != NULL)
			counts->failed++;
		g_prefix_error(error, "cannot commit: ");
		return false;
	}
	core_committed(turn->core);
	if (counts != NULL) {
		counts->stored++;
		histogram_add(&counts->times, COMMIT_TIME_PARTS,
		              (double)(g_get_monotonic_time() - began) / G_TIME_SPAN_SECOND);
	}
	return true;
}

bool turn_settle(struct turn *turn, GError **error)
{
	if (!turn_commit(turn, error))
		return false;
	if (!core_publish(turn->core))
		return refuse(error, PROBLEM_LIMIT,
		              "cannot publish: the device table has no space");
	turn->intake->operations->send(turn->intake);
	return true;
}

void turn_take(struct turn *turn)
{
	GError *error = NULL;

	turn_decide(turn);
	if (!turn_settle(turn, &error))
		g_error("%s", error->message);
}

static bool restore_record(void *core, const struct change *record, GError **error)
{
	return core_restore(core, record, error);
}

bool turn_start(struct turn *turn, GError **error)
{
	if ((turn->store != NULL && !store_load(turn->store, restore_record, turn->core, error)) ||
	    !core_start(turn->core, error))
		return false;
	core_step(turn->core);
	return turn_settle(turn, error);
}
