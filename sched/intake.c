#include "sched/intake.h"

#define BATCH 64

struct intake {
	const struct shm *shm;
	GArray *answers[WORKERS_MAX];
};

struct intake *intake_create(const struct shm *shm)
{
	struct intake *intake = g_new0(struct intake, 1);

	intake->shm = shm;
	for (unsigned i = 0; i < shm->worker_count; i++)
		intake->answers[i] = g_array_new(FALSE, FALSE, sizeof(struct answer));
	return intake;
}

void intake_destroy(struct intake *intake)
{
	for (unsigned i = 0; i < intake->shm->worker_count; i++)
		g_array_unref(intake->answers[i]);
	g_free(intake);
}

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
		struct answer answer;

		if (core_handle(core, &batch[i], &answer))
			g_array_append_val(answers, answer);
	}
}

/* A batch from each worker in turn, so that the last seats do not all go to the first worker. */
static size_t drain_events(struct intake *intake, struct core *core)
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

bool intake_drain(struct intake *intake, struct core *core)
{
	size_t sightings = 0;

	for (unsigned i = 0; i < intake->shm->worker_count; i++)
		sightings += drain_sightings(intake->shm->channels[i].sightings, core);

	/* Nobody waits on a sighting, so a trickle of them is no reason to poll faster. */
	return drain_events(intake, core) > 0 || sightings >= 4 * BATCH;
}

void intake_answer(struct intake *intake)
{
	for (unsigned i = 0; i < intake->shm->worker_count; i++) {
		GArray *answers = intake->answers[i];

		if (answers->len > 0)
			ring_put(intake->shm->channels[i].answers, answers->data, answers->len);
		g_array_set_size(answers, 0);
	}
}
