/* A binding sets a seat aside for a waiting or preempted device. A new lease replaces it on ACCEPT.
 */
#include "sched/core/lifecycle/lifecycle.h"

bool binding_make(struct model *model, struct round *round, const struct waiting_device *device,
                  uint16_t turn)
{
	double values[LEASE_VALUES_MAX];
	struct lease_record record =
		lease_new_record(model, round, &device->id, &device->profile, turn, values);

	assert(round_free(round) > 0);
	record.address = device->address;
	record.state = LEASE_BINDING;

	struct lease *lease = lease_create(model, round, &record, true);

	if (lease == NULL)
		return false;

	struct binding *binding = lease_binding(lease);

	lease->runtimes = device->profile.runtimes;
	binding->stays_until = device_expected_until(model, device);
	binding->due = waiting_device_due(device);
	binding->is_punctual = device->appointment.punctuality == PUNCTUALITY_ON_TIME;
	binding->node.data = lease;
	g_queue_push_tail_link(&round->bindings, &binding->node);
	timer_set(model, &binding->timer, TIMER_BINDING,
	          MIN(binding->stays_until, model->now + model->settings.offer_ttl));
	attributes_count(model, lease, +1);
	lease_charge(model, lease, +1);
	model->bindings++;
	journal_lease(model, lease);
	return true;
}

void binding_drop(struct model *model, struct lease *binding)
{
	struct round *round = lease_round(binding);

	if (!round_is_closed(round)) {
		assert(model->bindings > 0);
		lease_charge(model, binding, -1);
		model->bindings--;
	}
	g_queue_unlink(&round->bindings, &lease_binding(binding)->node);
	round->awaited_holders -= lease_binding(binding)->is_preempted;
	timer_cancel(model, &lease_binding(binding)->timer);
	attributes_count(model, binding, -1);
	lease_detach(model, binding);
	journal_erase_lease(model, binding);
}

static void recount(struct lifecycle *life, const struct lease *binding, int sign)
{
	assert(lease_is_live(binding));
	life->model->bindings += sign;
	lease_charge(life->model, binding, sign);
	job_reassess(life->ranker, lease_round(binding)->job);
}

GList *binding_lift(struct lifecycle *life, struct lease *binding)
{
	GList *node = &lease_binding(binding)->node;
	GList *place = node->next;

	g_queue_unlink(&lease_round(binding)->bindings, node);
	recount(life, binding, -1);
	return place;
}

void binding_put_back(struct lifecycle *life, struct lease *binding, GList *place)
{
	g_queue_insert_before_link(&lease_round(binding)->bindings, place,
	                           &lease_binding(binding)->node);
	recount(life, binding, +1);
}

bool binding_is_void(const struct lifecycle *life, const struct lease *binding)
{
	const struct round *round = lease_round(binding);

	return binding->shared.token.serial <
	               MAX(life->oldest_binding, round->job->oldest_binding) ||
	       round_allocated(round) >= round_seat_limit(round);
}

static struct lease *surplus_binding(const struct lifecycle *life, const struct round *round)
{
	if (round->bindings.length == 0)
		return NULL;
	if (round_allocated(round) + round->bindings.length > round_seat_limit(round))
		return round->bindings.tail->data;
	return binding_is_void(life, round->bindings.head->data) ? round->bindings.head->data
	                                                         : NULL;
}

bool round_drop_surplus(struct lifecycle *life, struct round *round)
{
	for (struct lease *binding; (binding = surplus_binding(life, round)) != NULL;) {
		if (!slice_take(life->model) && !closes_at_once(life))
			return false;
		binding_drop(life->model, binding);
	}
	return true;
}

void round_release_partial(struct lifecycle *life, struct round *round, bool held)
{
	struct model *model = life->model;
	const struct gang *gang = held && round->held > 0 ? round_forming_gang(round) : NULL;

	for (uint32_t rank = 0; gang != NULL && rank < round_spec(round)->gang_size; rank++) {
		struct lease *lease = gang_member(gang, rank);

		if (lease_holds_seat(lease)) {
			lease_end(life, lease, GONE_GANG_RELEASED);
			/* The device has been asking after its gang, so it will be back soon. */
			presence_note_idle(life->fleet, lease,
			                   model->now + model->settings.offer_ttl);
		}
	}
	for (uint32_t left = round_partial_bindings(round); left > 0; left--) {
		struct lease *binding = g_queue_peek_tail(&round->bindings);

		presence_note_idle(life->fleet, binding, lease_binding(binding)->stays_until);
		binding_drop(model, binding);
	}
}
