/* What a device holds, what its tombstones keep it from, and whether it is revoked. */
#include "sched/core/model/model.h"

/* A device's last outcome is sought among so many of its leases. */
#define OUTCOME_DEPTH 8

static_assert(offsetof(struct lease, shared) == 0, "so NULL stays NULL");

struct lease *device_holding(const struct device_entry *device)
{
	struct lease *lease = device != NULL ? (struct lease *)entry_newest(device) : NULL;

	return lease != NULL && lease_is_live(lease) ? lease : NULL;
}

struct lease *device_lease_by_serial(const struct device_entry *device, uint64_t serial)
{
	return (struct lease *)entry_by_serial(device, serial);
}

uint16_t device_turn(const struct device_entry *device, const struct round *round)
{
	EACH_DEVICE_LEASE(lease, device, round->record.job)
		if (lease->round == &round->listing && !lease_is_live((struct lease *)lease))
			return lease->turn + 1;
	return 0;
}

const struct lease *device_last_outcome(const struct device_entry *device, uint32_t job,
                                        const struct lease *except)
{
	unsigned passed = 0;

	EACH_DEVICE_LEASE(each, device, job) {
		const struct lease *lease = (struct lease *)each;

		if (lease != except && (lease->state == LEASE_REPORTED || lease_is_lost(lease)))
			return lease;
		if (++passed == OUTCOME_DEPTH)
			return NULL;
	}
	return NULL;
}

bool device_is_loser(const struct device_entry *device, uint32_t job)
{
	const struct lease *last = device_last_outcome(device, job, NULL);

	return last != NULL && lease_is_lost(last);
}

/* When the device's cooldown in a job ends, which holds for that job's whole series. */
static int64_t cooled_at(const struct device_entry *device, uint32_t job)
{
	int64_t until = 0;

	EACH_DEVICE_LEASE(lease, device, job)
		until = MAX(until, lease_cooled_at((struct lease *)lease));
	return until;
}

/* It gets no lease while it rests from every job, so only its newest can say so. */
static int64_t rests_from_all_until(const struct device_entry *device)
{
	const struct lease *newest = (struct lease *)entry_newest(device);

	if (newest == NULL || !lease_is_lost(newest))
		return 0;

	struct lease_status status = lease_to_show(newest);

	return status.loss == LOSS_RESTS_FROM_ALL ? status.until : 0;
}

static enum device_bar tombstones_bar(const struct device_entry *device, const struct round *round,
                                      int64_t now)
{
	enum device_bar bar = rests_from_all_until(device) > now ? BARRED_AFTER_LOSS : BARRED_NOT;

	EACH_DEVICE_LEASE(lease, device, round->record.job) {
		struct lease_status status = lease_to_show((struct lease *)lease);

		if (status.state < LEASE_REPORTED)
			continue;
		if (lease->round == &round->listing && status.bars_round)
			return BARRED_SERVED;
		if (status.until > now)
			bar = status.loss >= LOSS_RESTS_FROM_JOB ? BARRED_AFTER_LOSS
			                                         : BARRED_RESTING;
	}
	if (bar == BARRED_NOT && !round->lacks_others && round_seat_at_risk(round) != NULL &&
	    device_is_loser(device, round->record.job))
		return BARRED_SEAT_KEPT;
	return bar;
}

static enum device_bar history_bar(const struct model *model, const struct round *round,
                                   const struct device_id *id, const struct device_entry *device)
{
	static const enum device_bar bars[] = {[BAR_PARTICIPATION] = BARRED_PARTICIPATION,
	                                       [BAR_SEPARATION] = BARRED_SEPARATION,
	                                       [BAR_EXCLUDED] = BARRED_EXCLUDED};
	uint32_t last_job;
	enum series_bar bar = series_table_bars(model->shm->series, &round->job->limits,
	                                        round->record.series_round, id,
	                                        hash_of_device(model, id), &last_job);

	if (bar != BAR_NONE)
		return bars[bar];
	/* Any earlier job's cooldown was over before the last job could have the device. */
	return last_job != 0 && cooled_at(device, last_job) > model->now ? BARRED_RESTING
	                                                                 : BARRED_NOT;
}

enum device_bar device_bar(const struct model *model, const struct round *round,
                           const struct device_id *id, const struct device_entry *device)
{
	enum device_bar bar = series_limits_apply(&round->job->limits)
	                              ? history_bar(model, round, id, device)
	                              : BARRED_NOT;

	if (bar != BARRED_NOT || device == NULL)
		return bar;
	return entry_is_revoked(device) ? BARRED_REVOKED
	                                : tombstones_bar(device, round, model->now);
}

static int64_t rests_until(const struct device_entry *device, uint32_t job)
{
	int64_t until = 0;

	EACH_DEVICE_LEASE(lease, device, job) {
		struct lease_status status = lease_to_show((struct lease *)lease);

		if (status.state >= LEASE_REPORTED && status.until > until)
			until = status.until;
	}
	return until;
}

int64_t device_rest_left(const struct model *model, const struct round *round,
                         const struct device_id *id, const struct device_entry *device)
{
	uint32_t last_job = 0;

	if (series_limits_apply(&round->job->limits))
		series_table_bars(model->shm->series, &round->job->limits,
		                  round->record.series_round, id, hash_of_device(model, id),
		                  &last_job);

	int64_t own = MAX(rests_until(device, round->record.job), rests_from_all_until(device));
	int64_t shared = last_job != 0 ? cooled_at(device, last_job) : 0;

	return MAX(own, shared) - model->now;
}

static int by_device(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	const struct revocation *first = a;
	const struct revocation *second = b;

	return memcmp(&first->record.device, &second->record.device, sizeof(struct device_id));
}

GSequenceIter *revocation_find(const struct model *model, const struct device_id *id)
{
	struct revocation key = {.record.device = *id};

	return g_sequence_lookup(model->revocations, &key, by_device, NULL);
}

struct revocation *revocation_add(struct model *model, const struct device_id *id)
{
	if (!device_table_revoke(model->shm->devices, id, true))
		return NULL;

	struct revocation *revocation = g_new0(struct revocation, 1);

	revocation->record.device = *id;
	g_sequence_insert_sorted(model->revocations, revocation, by_device, NULL);
	return revocation;
}

void revocation_remove(struct model *model, GSequenceIter *position)
{
	const struct revocation *revocation = g_sequence_get(position);

	device_table_revoke(model->shm->devices, &revocation->record.device, false);
	g_sequence_remove(position);
}
