#include "sched/turn.h"

/* The most events that are taken from one source before the next has its turn. */
#define BURST 64

/* The most that are taken at a time, from all workers together. */
#define SIGHTINGS_MAX CHANNEL_SIGHTINGS

/* Nobody waits on a sighting, so fewer than this many are no reason to poll faster. */
#define SIGHTINGS_BUSY 256

/* The intake of a single server: its workers' rings. */
struct rings {
	struct intake intake;
	const struct shm *shm;
	const struct channel *channels;
	GArray *answers[WORKERS_MAX];
	guint sealed[WORKERS_MAX]; /* so many of those belong to the commit */
};

static size_t take_sightings(struct ring *ring, size_t most, struct core *core)
{
	struct sighting burst[BURST];
	size_t waiting = ring_count(ring);
	size_t total = MIN(waiting, most);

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
	size_t share = SIGHTINGS_MAX / intake->sources;
	size_t sightings = 0;

	for (unsigned i = 0; i < intake->sources; i++)
		sightings += take_sightings(channels[i].sightings, share, core);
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

static void rings_seal(struct intake *intake)
{
	struct rings *rings = (struct rings *)intake;

	for (unsigned i = 0; i < intake->sources; i++)
		rings->sealed[i] = rings->answers[i]->len;
}

static void rings_send(struct intake *intake)
{
	struct rings *rings = (struct rings *)intake;

	for (unsigned i = 0; i < intake->sources; i++) {
		GArray *answers = rings->answers[i];

		if (rings->sealed[i] == 0)
			continue;

		size_t sent = ring_put(rings->channels[i].answers, answers->data, rings->sealed[i]);

		/* A worker sends no event unless its ring has space for the answer. */
		assert(sent == rings->sealed[i]);
		if (sent == answers->len)
			answers->len = 0;
		else
			g_array_remove_range(answers, 0, sent);
	}
}

static struct reach rings_reach(const struct intake *intake)
{
	const struct shm *shm = ((const struct rings *)intake)->shm;

	/* Reading the workers' counters takes their cache lines from them. */
	if (!shm->port.is_down)
		return (struct reach){.ports_up = 1};
	return (struct reach){.ports_down = 1, .checkins = shm_count(shm, COUNT_CHECKINS)};
}

bool turn_init(struct turn *turn, struct shm *shm, const struct settings *settings,
               const uint8_t seed[CORE_SEED_SIZE], GError **error)
{
	static const struct intake_operations operations = {rings_collect, rings_take, rings_keep,
	                                                    rings_seal,    rings_send, rings_reach};
	struct rings *rings = g_new0(struct rings, 1);

	rings->intake = (struct intake){.operations = &operations, .sources = shm->worker_count};
	rings->shm = shm;
	rings->channels = shm->channels;
	for (unsigned i = 0; i < shm->worker_count; i++)
		rings->answers[i] = g_array_new(FALSE, FALSE, sizeof(struct answer));
	turn->intake = turn->rings = &rings->intake;
	turn->events_max = COMMIT_EVENTS_MAX;
	turn->commit = (struct commit){0};
	turn->events = turn->next_source = 0;
	turn->is_behind = false;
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
	g_clear_error(&turn->commit.failure);
}

/* Returns how many events it has handled. */
static size_t handle_burst(struct turn *turn, unsigned source)
{
	struct intake *intake = turn->intake;
	size_t count = MIN(MIN(intake->waiting[source], BURST), turn->events_max - turn->events);
	struct event events[BURST];

	if (count == 0)
		return 0;
	intake->operations->take(intake, source, events, count);
	intake->waiting[source] -= count;
	turn->events += count;
	for (size_t i = 0; i < count; i++) {
		struct answer answer;

		if (core_handle(turn->core, &events[i], &answer))
			intake->operations->keep(intake, source, &answer);
	}
	return count;
}

static size_t count_waiting(const struct intake *intake)
{
	size_t total = 0;

	for (unsigned source = 0; source < intake->sources; source++)
		total += intake->waiting[source];
	return total;
}

/* Takes a burst from each source in turn, so that the last seats do not all go to the first. */
bool turn_drain(struct turn *turn)
{
	struct intake *intake = turn->intake;
	bool is_busy = turn->is_behind;

	if (!turn->is_behind) {
		is_busy = intake->operations->collect(intake, turn->core);
		turn->next_source = 0;
	}

	size_t left = count_waiting(intake);

	is_busy |= left > 0;
	while (left > 0 && turn->events < turn->events_max) {
		left -= handle_burst(turn, turn->next_source);
		turn->next_source = (turn->next_source + 1) % intake->sources;
	}
	turn->is_behind |= left > 0;
	return is_busy;
}

bool turn_decide(struct turn *turn)
{
	assert(!turn->commit.is_sealed);

	bool is_busy = turn_drain(turn) || turn->events > 0;

	if (count_waiting(turn->intake) > 0)
		return true;
	turn->is_behind = false;
	if (turn->run_commands != NULL)
		turn->run_commands(turn->owner);
	core_step(turn->core);
	return is_busy;
}

bool turn_seal(struct turn *turn)
{
	struct commit *commit = &turn->commit;

	if (!commit->is_sealed) {
		commit->is_sealed = true;
		commit->changes = core_changes(turn->core, &commit->count);
		turn->intake->operations->seal(turn->intake);
		turn->events = 0;
	}
	return commit->count > 0;
}

/*
 * An unknown outcome is retried like a known failure. That is sound because nobody else writes the
 * store, the sealed changes stay the same, and each replaces or erases a whole record: the retry
 * leaves the same state whether or not the first try took effect. In a cluster, a leader that has
 * been replaced can only fail, until its term is ended.
 */
void turn_store(struct turn *turn)
{
	struct commit *commit = &turn->commit;

	assert(commit->is_sealed && commit->failure == NULL);
	if (commit->count == 0 || turn->store == NULL)
		return;

	int64_t began = turn->commits != NULL ? g_get_monotonic_time() : 0;
	enum commit_outcome outcome =
		store_commit(turn->store, commit->changes, commit->count, &commit->failure);

	assert((outcome == COMMIT_STORED) == (commit->failure == NULL));
	if (turn->commits != NULL)
		commit->took = g_get_monotonic_time() - began;
}

static void count_commit(struct commit_counts *counts, const struct commit *commit)
{
	if (commit->failure != NULL) {
		counts->failed++;
		return;
	}
	counts->stored++;
	histogram_add(&counts->times, COMMIT_TIME_PARTS, (double)commit->took / G_TIME_SPAN_SECOND);
}

bool turn_publish(struct turn *turn, GError **error)
{
	struct commit *commit = &turn->commit;

	assert(commit->is_sealed);
	if (commit->count > 0 && turn->commits != NULL)
		count_commit(turn->commits, commit);
	if (commit->failure != NULL) {
		g_propagate_prefixed_error(error, g_steal_pointer(&commit->failure),
		                           "cannot commit: ");
		return false;
	}
	if (commit->count > 0)
		core_committed(turn->core);
	commit->count = 0;
	core_publish(turn->core);
	turn->intake->operations->send(turn->intake);
	commit->is_sealed = false;
	return true;
}

bool turn_settle(struct turn *turn, GError **error)
{
	turn_seal(turn);
	turn_store(turn);
	return turn_publish(turn, error);
}

void turn_refuse_events(struct turn *turn)
{
	struct intake *rings = turn->rings;

	assert(!turn->commit.is_sealed && !turn->is_behind && turn->events == 0);
	for (unsigned source = 0; source < rings->sources; source++) {
		struct ring *ring = ((struct rings *)rings)->channels[source].events;

		for (size_t left = ring_count(ring); left > 0; left--) {
			struct event event;

			rings_take(rings, source, &event, 1);
			if (event.kind != EVENT_DECLINE)
				rings_keep(rings, source,
				           &(struct answer){.outcome = OUTCOME_BUSY,
				                            .origin = event.origin});
		}
	}
	rings_seal(rings);
	rings_send(rings);
}

void turn_take(struct turn *turn)
{
	GError *error = NULL;

	do {
		turn_decide(turn);
		if (!turn_settle(turn, &error))
			g_error("%s", error->message);
	} while (turn->is_behind);
}

static bool restore_record(void *core, const struct change *record, GError **error)
{
	return core_restore(core, record, error);
}

bool turn_restore(struct turn *turn, struct store *store, GError **error)
{
	if ((store != NULL && !store_load(store, restore_record, turn->core, error)) ||
	    !core_start(turn->core, error))
		return false;
	if (store != NULL)
		core_disown_lost(turn->core, store->first_serial);
	return true;
}

bool turn_start(struct turn *turn, GError **error)
{
	if (!turn_restore(turn, turn->store, error))
		return false;
	core_step(turn->core);
	return turn_settle(turn, error);
}
