/*
 * Offline, a binding is its job's claim on a seat, and a device that is here need not wait for the
 * binder. It takes a free seat, or else stands in for a bound device. Each such ACCEPT is a cycle
 * over one device: no job ahead may want it, and no job behind may lose by it a device that it
 * needs.
 */
#include "sched/core/place/cycles.h"

/* An ACCEPT is weighed against at most this many of the best jobs for its device. */
#define RIVALS_MAX 64

/* So many of the round's oldest bindings are looked at, for one to displace. */
#define DISPLACEABLE_MAX 8

/* One ACCEPT for a job that its device is not bound to. */
struct bid {
	struct placer *placer;
	struct job *job;
	struct waiting_device device;
	bool can_wait;
	struct job *rival; /* that would have the device otherwise, or NULL */
	bool rival_is_ahead;
};

static bool wants_device(const struct planner *planner, struct job *job,
                         const struct waiting_device *device)
{
	uint64_t hash = hash_of_device(planner->model, &device->id);

	return job_seats_wanted(planner->ranker, job) > 0 &&
	       job_can_use(planner, job, device, hash,
	                   device_find(planner->model, &device->id, hash));
}

static void bind_if_wanted(struct placer *placer, struct job *job,
                           const struct waiting_device *device)
{
	const struct device_entry *known = shm_find_device(placer->model->shm, &device->id);

	assert(device_holding(known) == NULL);
	if (!shm_is_drained(placer->model->shm) && wants_device(placer->planner, job, device) &&
	    binding_make(placer->model, job->open, device, device_turn(known, job->open)))
		round_changed(placer->life, job->open);
}

/* The best of the other jobs that want the device, and of `bound_to` unless that is NULL. */
static void find_rival(struct bid *bid, struct job *bound_to)
{
	const struct planner *planner = bid->placer->planner;
	const struct device_profile *profile = &bid->device.profile;
	const struct plan *plan = planner->plan;

	if (!planner_fits_settings(planner) || bid->job->choices == NULL)
		return;

	const struct choice *own = planner_choice_for(planner, bid->job, profile);
	const struct choice *best = bound_to != NULL && bound_to->choices != NULL
	                                    ? planner_choice_for(planner, bound_to, profile)
	                                    : NULL;
	struct match_query query;
	uint32_t box = 0;

	match_prepare(plan->index, &bid->device.id, profile, &query);
	for (int i = 0; i < RIVALS_MAX && box < plan->box_count; i++) {
		box = match_next(plan->index, &query, planner->recruiting, box);
		if (box == MATCH_NONE)
			break;

		const struct choice *choice = planner_choice(planner, box);
		struct job *rival = choice->job;
		/* The device was most likely offered such a job, and fails its constraint. */
		bool was_passed_over = choice < own && rival->constraint_hash != 0;

		box = choice->end;
		if (rival != bid->job && rival->open != NULL && !was_passed_over &&
		    (best == NULL || choice_ranks_before(choice, best)) &&
		    wants_device(planner, rival, &bid->device))
			best = choice;
	}
	bid->rival = best != NULL ? best->job : NULL;
	bid->rival_is_ahead = best != NULL && choice_ranks_before(best, own);
}

static int64_t heard_at(const struct lease *binding)
{
	return atomic_load_explicit(&binding->shared.heard, memory_order_relaxed);
}

/* Whether its device has come back on time before, or has just been offered the seat. */
static bool will_come(const struct model *model, const struct lease *binding)
{
	int64_t heard = heard_at(binding);

	return heard != 0 ? model->now < heard + LATE_MS : lease_binding(binding)->is_punctual;
}

static bool comes_later(const struct model *model, const struct lease *a, const struct lease *b)
{
	if (will_come(model, a) != will_come(model, b))
		return will_come(model, b);
	if ((heard_at(a) != 0) != (heard_at(b) != 0))
		return (heard_at(a) != 0) != will_come(model, a);
	return lease_binding(a)->due > lease_binding(b)->due;
}

static struct waiting_device bound_device(const struct model *model, const struct lease *lease)
{
	const struct binding *binding = lease_binding(lease);
	struct waiting_device device = lease_device(model, lease);

	device.seen = binding->due;
	device.expires = binding->stays_until;
	device.appointment.punctuality =
		binding->is_punctual ? PUNCTUALITY_ON_TIME : PUNCTUALITY_UNPROVEN;
	return device;
}

/* A device that will come gives way only if the rival can have it in exchange. */
static bool may_displace(const struct bid *bid, const struct lease *binding)
{
	const struct planner *planner = bid->placer->planner;

	/* Its device would go back to the job that it was taken from. */
	if (lease_binding(binding)->is_preempted)
		return false;
	if (bid->rival == NULL || !will_come(planner->model, binding))
		return true;

	struct waiting_device device = bound_device(planner->model, binding);

	return wants_device(planner, bid->rival, &device);
}

/* The binding whose device will come last, of those that may be displaced, or NULL. */
static struct lease *find_displaced(const struct bid *bid)
{
	const GList *node = bid->job->open->bindings.head;
	struct lease *last = NULL;

	for (int i = 0; i < DISPLACEABLE_MAX && node != NULL; i++, node = node->next)
		if ((last == NULL || comes_later(bid->placer->model, node->data, last)) &&
		    may_displace(bid, node->data))
			last = node->data;
	return last;
}

static bool has_seat(const struct bid *bid)
{
	return job_has_seat_for(bid->placer->planner->ranker, bid->job, &bid->device.profile,
	                        &bid->device.address);
}

/* Policies charge a job for its bindings, so they are asked as if this one were gone. */
static bool has_seat_without(const struct bid *bid, struct lease *binding)
{
	GList *place = binding_lift(bid->placer->life, binding);
	bool has = has_seat(bid);

	binding_put_back(bid->placer->life, binding, place);
	return has;
}

/* A loaded policy that judges turns was promised one for each seat that a waiting device gets. */
static bool waits_for_binder(const struct bid *bid)
{
	return bid->can_wait && bid->placer->planner->ranker->stack->has_loaded_verdicts;
}

/* `displaced` stays NULL if the job has a seat free. */
static bool wins(const struct bid *bid, struct lease **displaced)
{
	if (bid->rival_is_ahead)
		return false;
	if (!waits_for_binder(bid) && has_seat(bid))
		return true;
	*displaced = has_stand_ins(bid->placer->model) ? find_displaced(bid) : NULL;
	return *displaced != NULL && has_seat_without(bid, *displaced);
}

/* A refused device asks again in a moment, and may then sleep for long. Its binding counts as
 * heard, so that it is offered that and nothing else. */
static void hand_to_rival(const struct bid *bid)
{
	struct model *model = bid->placer->model;

	bind_if_wanted(bid->placer, bid->rival, &bid->device);

	struct lease *binding = device_holding(shm_find_device(model->shm, &bid->device.id));

	if (binding != NULL)
		atomic_store_explicit(&binding->shared.heard, model->now, memory_order_relaxed);
}

static void displace(const struct bid *bid, struct lease *binding)
{
	struct placer *placer = bid->placer;
	struct waiting_device device = bound_device(placer->model, binding);
	bool is_exchanged = bid->rival != NULL && will_come(placer->model, binding) &&
	                    !binding_is_void(placer->life, binding);

	binding_drop(placer->model, binding);
	if (is_exchanged)
		bind_if_wanted(placer, bid->rival, &device);
}

bool stand_in(struct placer *placer, struct job *job, struct lease *own, const struct event *accept)
{
	struct model *model = placer->model;
	struct bid bid = {.placer = placer,
	                  .job = job,
	                  .can_wait = accept->accept.can_wait,
	                  .device = {.id = accept->device,
	                             .address = accept->address,
	                             .seen = model->now,
	                             .expires = model->now + model->settings.offer_ttl,
	                             .profile = accept->accept.profile}};
	struct lease *displaced = NULL;

	assert(is_offline(model) && (own == NULL || lease_round(own) != job->open));
	/* One turn may seat most of a new fleet, which the first few devices must not rank. */
	if (fleet_has_grown(placer->fleet))
		charges_renew(placer->planner->ranker);

	GList *place = own != NULL ? binding_lift(placer->life, own) : NULL;

	/* A device that cannot wait would be lost to the rival too. */
	if (bid.can_wait)
		find_rival(&bid, own != NULL ? lease_round(own)->job : NULL);

	bool has_won = wins(&bid, &displaced);

	if (own != NULL)
		binding_put_back(placer->life, own, place);
	if (!has_won) {
		if (own == NULL && bid.rival != NULL && !waits_for_binder(&bid))
			hand_to_rival(&bid);
		return false;
	}
	if (own != NULL)
		lease_take_away(placer->life, own, GONE_OTHER_LEASE);
	if (displaced != NULL)
		displace(&bid, displaced);
	return true;
}
