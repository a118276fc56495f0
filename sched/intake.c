#include "sched/intake.h"

#define BATCH 64

struct ring_intake {
	struct intake intake;
	const struct shm *shm;
	GArray *answers[WORKERS_MAX];
};

static size_t drain_sightings(struct ring *ring, struct core *core)
{
	struct sighting batch[BATCH];
	size_t total = ring_count(ring);

	for (size_t left = total, count; left > 0; left -= count) {
		count = ring_take(ring, batch, MIN(left, BATCH));
		for (size_t i = 0; i < count; i++)
			core_sight(core, &batch[i]);
	}
	return total;
}

static void take_events(struct ring *ring, size_t count, struct core *core, GArray *answers)
{
	struct event batch[BATCH];

	count = ring_take(ring, batch, count);
	for (size_t i = 0; i < count; i++) {
		struct answer decided;

		if (core_handle(core, &batch[i], &decided))
			g_array_append_val(answers, decided);
	}
}

/* A batch from each worker in turn, so that the last seats do not all go to the first worker. */
static size_t drain_events(struct ring_intake *intake, struct core *core)
{
	const struct shm *shm = intake->shm;
	size_t held[WORKERS_MAX];
	size_t most = 0;

	for (unsigned i = 0; i < shm->worker_count; i++) {
		held[i] = ring_count(shm->channels[i].events);
		most = MAX(most, held[i]);
	}
	for (size_t taken = 0; taken < most; taken += BATCH)
		for (unsigned i = 0; i < shm->worker_count; i++)
			if (held[i] > taken)
				take_events(shm->channels[i].events, MIN(held[i] - taken, BATCH),
				            core, intake->answers[i]);
	return most;
}

static bool drain(struct intake *self, struct core *core)
{
	struct ring_intake *intake = (struct ring_intake *)self;
	size_t sightings = 0;

	for (unsigned i = 0; i < intake->shm->worker_count; i++)
		sightings += drain_sightings(intake->shm->channels[i].sightings, core);

	/* Nobody waits on a sighting, so a trickle of them is no reason to poll faster. */
	return drain_events(intake, core) > 0 || sightings >= 4 * BATCH;
}

/* A worker sends no event unless its ring has room for the answer. */
static void answer(struct intake *self)
{
	struct ring_intake *intake = (struct ring_intake *)self;

	for (unsigned i = 0; i < intake->shm->worker_count; i++) {
		GArray *answers = intake->answers[i];

		if (answers->len > 0)
			ring_put(intake->shm->channels[i].answers, answers->data, answers->len);
		g_array_set_size(answers, 0);
	}
}

struct intake *ring_intake_create(const struct shm *shm)
{
	static const struct intake_operations operations = {drain, answer};
	struct ring_intake *intake = g_new0(struct ring_intake, 1);

	intake->intake.operations = &operations;
	intake->shm = shm;
	for (unsigned i = 0; i < shm->worker_count; i++)
		intake->answers[i] = g_array_new(FALSE, FALSE, sizeof(struct answer));
	return &intake->intake;
}

void ring_intake_destroy(struct intake *self)
{
	struct ring_intake *intake = (struct ring_intake *)self;

	for (unsigned i = 0; i < intake->shm->worker_count; i++)
		g_array_unref(intake->answers[i]);
	g_free(intake);
}
