/* One lease in each of its forms: packed in memory, as a record, and as workers see it. */
#include "sched/core/model/model.h"
#include "sched/spec/attributes.h"

struct lease *lease_create(struct model *model, struct round *round,
                           const struct lease_record *record, bool in_table)
{
	size_t before = record->state == LEASE_BINDING ? offsetof(struct binding, lease) : 0;
	size_t values_size = record->value_count * sizeof(double);
	char *memory =
		region_alloc(model->shm->region, ARENA_DEVICES,
	                     before + sizeof(struct lease) + values_size, alignof(struct lease));

	if (memory == NULL)
		return NULL;

	struct lease *lease = (struct lease *)(memory + before);

	/* The memory is zeroed already, and doing that again would be a tenth of a restart. */
	lease->shared.device = record->device;
	lease->shared.round = &round->listing;
	lease->shared.token = record->token;
	lease->shared.address = record->address;
	lease->shared.seat = record->seat;
	lease->shared.attempt = record->attempt;
	lease->shared.speed = (float)record->speed;
	lease->shared.turn = record->turn;
	lease->shared.value_count = record->value_count;
	lease->accepted = record->accepted;
	lease->started = record->started;
	lease->ended = record->ended;
	lease->took_ms = record->took_ms;
	lease->state = record->state;
	lease->reason = record->reason;
	lease->confirmed = record->confirmed;
	lease->is_in_table = in_table;
	if (values_size > 0)
		memcpy(lease->values, record->values, values_size);
	if (!in_table || device_table_add(model->shm->devices, &lease->shared))
		return lease;
	region_free(model->shm->region, ARENA_DEVICES, memory);
	return NULL;
}

void lease_detach(struct model *model, struct lease *lease)
{
	assert(lease->is_in_table && (lease_is_binding(lease) || !lease_is_live(lease)));
	device_table_remove(model->shm->devices, &lease->shared);
	lease->is_in_table = false;
}

void *lease_memory(struct lease *lease)
{
	return lease_is_binding(lease) ? (void *)lease_binding(lease) : lease;
}

static int64_t ended_at(const struct lease *lease)
{
	return lease_is_cut_off(lease) ? lease_round(lease)->record.closed : lease->ended;
}

struct lease_record lease_record(const struct lease *lease)
{
	const struct device_lease *shared = &lease->shared;
	bool is_cut_off = lease_is_cut_off(lease);

	return (struct lease_record){
		.token = shared->token,
		.device = shared->device,
		.address = shared->address,
		.job = shared->round->job,
		.round = shared->round->number,
		.seat = shared->seat,
		.attempt = shared->attempt,
		.state = is_cut_off ? LEASE_ENDED : lease->state,
		.reason = is_cut_off ? GONE_ROUND_CLOSED : lease->reason,
		.turn = shared->turn,
		.confirmed = lease->confirmed,
		.is_set_aside = lease_is_set_aside(lease),
		.took_ms = lease->took_ms,
		.accepted = lease->accepted,
		.started = lease->started,
		.ended = ended_at(lease),
		.speed = shared->speed,
		.value_count = shared->value_count,
		.values = (double *)lease->values,
		.result = lease_result(lease),
	};
}

/* A device that never ran has not served, nor has one that the server itself stopped. */
static bool has_served(const struct lease *lease)
{
	return !lease_is_live(lease) && lease->started != 0 && !reason_is_blameless(lease->reason);
}

static enum report_state report_state(const struct lease *lease)
{
	if (lease->state != LEASE_REPORTED)
		return REPORT_UNKNOWN;
	if (lease->reason != GONE_UNKNOWN)
		return REPORT_DISCARDED;

	const struct round *round = lease_round(lease);

	if (lease->confirmed)
		return REPORT_COUNTED;
	if (!round_is_closed(round))
		return round_spec(round)->owner_confirms ? REPORT_PENDING : REPORT_COUNTED;
	/* The old format does not say what `confirm` was, and an update may have changed it. */
	if (round->record.seats == 0)
		return REPORT_UNKNOWN;
	return round->record.owner_confirmed ? REPORT_PENDING : REPORT_COUNTED;
}

int64_t lease_cooled_at(const struct lease *lease)
{
	int64_t cooldown = round_spec(lease_round(lease))->cooldown;

	return has_served(lease) && cooldown > 0 ? ended_at(lease) + cooldown : 0;
}

struct lease_status lease_to_show(const struct lease *lease)
{
	const struct job_spec *spec = round_spec(lease_round(lease));
	bool is_cut_off = lease_is_cut_off(lease);
	int64_t until = lease_cooled_at(lease);
	int64_t rested_at = lease->ended + (FIRST_REST_MS << lease->strikes);
	enum lease_loss loss = LOSS_NONE;
	enum gone_reason reason = is_cut_off ? GONE_ROUND_CLOSED : lease->reason;

	if (lease_is_binding(lease) && lease_binding(lease)->is_preempted)
		reason = GONE_PREEMPTED;
	if (lease_is_lost(lease) && until > rested_at) {
		loss = LOSS_IN_COOLDOWN;
	} else if (lease_is_lost(lease)) {
		loss = lease->blame == BLAME_DEVICE ? LOSS_RESTS_FROM_ALL : LOSS_RESTS_FROM_JOB;
		until = rested_at;
	} else if (lease->state == LEASE_RUNNING && !is_cut_off) {
		until = lease_deadline(lease);
	}
	return (struct lease_status){.until = MIN(until, LEASE_TIME_MAX),
	                             .reason = reason,
	                             .state = is_cut_off ? LEASE_ENDED : lease->state,
	                             .report = report_state(lease),
	                             .loss = loss,
	                             .bars_round = has_served(lease) && !spec->reuse};
}

void round_show_closed(struct model *model, struct round *round)
{
	int64_t cooldown = round_spec(round)->cooldown;

	/* After a change of `confirm`, its reports may not all have been shown again yet. */
	round->listing.counts_pending = round->record.seats > 0 && !round->record.owner_confirmed;
	/* The clock is never below 1, so that is no rest at all. */
	device_table_close_round(model->shm->devices, &round->listing,
	                         cooldown > 0 ? round->record.closed + cooldown : 1);
}

struct former_attributes *lease_former_attributes(const struct model *model,
                                                  const struct lease *lease)
{
	struct former_attributes *found = NULL;

	for (guint i = model->former_attributes->len; i-- > 0;) {
		struct former_attributes *former = model->former_attributes->pdata[i];

		if (lease->shared.token.serial >= former->record.end_serial)
			break;
		found = former;
	}
	return found;
}

void values_reorder(double *to, const double *from, const int *sources, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		to[i] = sources[i] >= 0 ? from[sources[i]] : VALUE_MISSING;
}

const double *lease_values(const struct model *model, const struct lease *lease,
                           double space[DEVICE_ATTRIBUTES_MAX])
{
	const struct former_attributes *former = lease_former_attributes(model, lease);

	if (former == NULL)
		return lease->values;
	values_reorder(space, lease->values, former->present, model->server.attributes.count);
	return space;
}

void lease_charge(struct model *model, const struct lease *lease, int sign)
{
	if (model->omits_charges)
		return;

	const struct attribute_list *attributes = &model->server.attributes;
	double values[DEVICE_ATTRIBUTES_MAX];
	double space[DEVICE_ATTRIBUTES_MAX];
	const double *numbers =
		values_numbers(attributes, lease_values(model, lease, values), space);

	for (uint32_t i = 0; i < attributes->number_count; i++) {
		tally_add(&lease_round(lease)->job->claims, i, numbers[i], sign);
		claims_add(&model->held_claims[i], numbers[i], sign);
	}
}

/* From so many seats on, an array of all the bins is quicker than a search for each claim. */
#define MANY_SEATS 64

void job_restore_charges(struct model *model, struct job *job)
{
	const struct attribute_list *attributes = &model->server.attributes;
	const struct round *round = job->open;
	g_autofree struct claims *all = round->seats_made >= MANY_SEATS && !model->omits_charges
	                                        ? g_new0(struct claims, attributes->number_count)
	                                        : NULL;

	assert(job->claims == NULL);
	for (uint32_t seat = 0; seat < round->seats_made; seat++) {
		const struct lease *lease = round_lease(round, seat);
		double values[DEVICE_ATTRIBUTES_MAX];
		double space[DEVICE_ATTRIBUTES_MAX];

		if (lease == NULL || !lease_is_live(lease))
			continue;
		if (all == NULL) {
			lease_charge(model, lease, +1);
			continue;
		}

		const double *numbers =
			values_numbers(attributes, lease_values(model, lease, values), space);

		for (uint32_t i = 0; i < attributes->number_count; i++)
			claims_add(&all[i], numbers[i], +1);
	}
	if (all == NULL)
		return;
	job->claims = tally_of(all, attributes->number_count);
	tally_add_to(job->claims, model->held_claims, +1);
}

size_t lease_copy_tags(const struct model *model, const struct lease *lease, double *tags)
{
	const struct former_attributes *former = lease_former_attributes(model, lease);
	size_t first = former != NULL ? former->value_count : model->server.attributes.count;
	size_t count = lease->shared.value_count - first;

	assert(count <= DEVICE_TAGS_MAX);
	memcpy(tags, lease->values + first, count * sizeof(double));
	return count;
}

struct waiting_device lease_device(const struct model *model, const struct lease *lease)
{
	struct waiting_device device = {.id = lease->shared.device,
	                                .address = lease->shared.address,
	                                .profile.runtimes = lease->runtimes};
	double *values = device.profile.values;
	const double *own = lease_values(model, lease, values);

	for (uint32_t i = 0; i < DEVICE_ATTRIBUTES_MAX; i++)
		values[i] = i < model->server.attributes.count ? own[i] : VALUE_MISSING;
	values[DEVICE_SPEED] = lease->shared.speed > 0 ? lease->shared.speed : VALUE_MISSING;
	device.profile.tag_count = lease_copy_tags(model, lease, device.profile.tags);
	return device;
}
