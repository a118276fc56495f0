/*
 * Who is to blame when a lease is lost: its device, or its job. That sets the device's rest, which
 * lease_to_show() works out. None of it is stored: a restart reads it from the leases again.
 */
#include "sched/core/lifecycle/lifecycle.h"

static unsigned strikes_after(const struct lease *lease)
{
	return lease != NULL && lease_is_lost(lease) ? MIN(lease->strikes + 1, STRIKES_MAX) : 0;
}

void blame_begin(const struct model *model, struct lease *lease)
{
	const struct device_entry *device = shm_find_device(model->shm, &lease->shared.device);
	uint32_t job = lease->shared.round->job;
	const struct lease *last = device_last_outcome(device, 0, lease);

	lease->strikes = strikes_after(device_last_outcome(device, job, lease));
	lease->blame = BLAME_DEVICE_IN_JOB;
	if (last == NULL || !lease_is_lost(last) || last->blame == BLAME_JOB ||
	    (last->blame == BLAME_DEVICE_IN_JOB && last->shared.round->job == job))
		return;
	lease->strikes = MAX(lease->strikes, strikes_after(last));
	lease->blame = BLAME_DEVICE;
}

void blame_end(const struct model *model, struct lease *lease)
{
	struct job *job = lease_round(lease)->job;

	if (lease_is_lost(lease)) {
		uint64_t hash = hash_of_device(model, &lease->shared.device);

		job->has_several_losers |= job->last_loser != 0 && job->last_loser != hash;
		job->last_loser = hash;
		if (job->has_several_losers)
			lease->blame = BLAME_JOB;
	} else if (lease->state == LEASE_REPORTED) {
		job->last_loser = 0;
		job->has_several_losers = false;
	}
}
