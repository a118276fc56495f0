/* Nothing is said that is not stored: each reply, the core and the device table against the ledger.
 */
#include "sched/core/state.h"
#include "tests/system/ledger.h"

static struct stored_lease *promised(struct world *world, const struct packet *packet,
                                     struct lease_token token)
{
	struct stored_lease *lease = ledger_lease(world->ledger, token.serial);

	require(lease != NULL && lease->record.token.secret == token.secret);
	require(lease->record.device.bytes[0] == packet->phone);
	require(workers_may_lag(world) || stored_is_live(lease));
	return lease;
}

static void audit_assign(const struct stored_lease *lease, const struct wire_assign *assign)
{
	const struct lease_record *record = &lease->record;

	require(record->started != 0);
	require(assign->job == record->job && assign->round == record->round);
	require(assign->seat == record->seat && assign->attempt == record->attempt);
	require(assign->gang_size == lease->round->job->spec->gang_size);
	require(assign->gang * assign->gang_size + assign->rank == assign->seat);
}

static void audit_offer(const struct world *world, struct wire_bytes items)
{
	struct wire_offer_item item;

	while (wire_offer_item_next(&items, &item))
		require(ledger_round(world->ledger, item.job, item.round) != NULL);
}

/* Workers learn of a change of `confirm` a slice at a time. */
static bool ever_took_devices_word(const struct stored_job *job)
{
	for (guint i = 0; i < job->specs->len; i++)
		if (!((struct job_spec *)job->specs->pdata[i])->owner_confirms)
			return true;
	return false;
}

void audit_reply(struct world *world, const struct packet *packet, uint8_t request_type,
                 uint64_t named_lease)
{
	struct stored_lease *named = ledger_lease(world->ledger, named_lease);
	const struct device_key *key = &world->phones[packet->phone].key;
	uint8_t plain[WIRE_PAYLOAD_MAX];
	struct wire_reply reply;

	require(wire_reply_open(packet->bytes, packet->size, key, plain, &reply) == WIRE_VALID);
	require(reply.header.key == key->number);
	require(reply.header.device.bytes[0] == packet->phone);
	if (world->has_two_histories)
		return;
	require(named_lease < MAX(world->lost_serial, 1) || named != NULL);

	uint8_t type = reply.header.type;

	tell(world, "phone %u: request %#x about lease %" PRIu64 " gets %#x %s", packet->phone,
	     request_type, named_lease, type,
	     type == WIRE_GONE ? wire_gone_name(reply.gone.reason) : "");
	if (type == WIRE_ASSIGN)
		audit_assign(promised(world, packet, reply.assign.lease), &reply.assign);
	if (type == WIRE_OFFER)
		audit_offer(world, reply.items);
	if (type == WIRE_HOLD)
		promised(world, packet, reply.hold.lease);
	if (type == WIRE_REFUSED)
		require(workers_may_lag(world) || world->ledger->revoked[packet->phone]);
	world->sights[SAW_REFUSAL] += type == WIRE_REFUSED;
	world->sights[SAW_SEALED_REPLY] += key->number != 0;
	world->sights[SAW_HOLD] += type == WIRE_HOLD;
	if (named == NULL)
		return;
	if (type == WIRE_GONE || type == WIRE_OK)
		require(!stored_is_live(named));
	if (type == WIRE_GONE && reply.report_state == REPORT_COUNTED)
		require(named->record.confirmed || ever_took_devices_word(named->round->job));
	if (type == WIRE_GONE && reply.report_state == REPORT_DISCARDED)
		require(named->record.reason != GONE_UNKNOWN ||
		        (!named->record.confirmed && named->round->record.state != ROUND_OPEN));
	if (type == WIRE_OK && request_type == WIRE_REPORT) {
		require(named->record.state == LEASE_REPORTED ||
		        named->record.reason == GONE_FAILED);
		world->sights[SAW_REPORT]++;
	}
	if (request_type != WIRE_PING || (type != WIRE_ASSIGN && type != WIRE_HOLD))
		return;
	/* A node has yet to relay it, and a commit that is on its way may already end the lease. */
	if (world->is_cluster)
		world->phones[packet->phone].pinged = named_lease;
	else if (!world->disk.behind && world->server.commit_stage == COMMIT_NONE)
		named->heard = server_now(world);
}

static void audit_entry(const struct world *world, const struct shm *shm, uint8_t phone)
{
	const struct device_id id = {{phone}};
	const struct device_entry *entry = shm_find_device(shm, &id);
	const struct device_lease *shown = shown_live_lease(entry);
	const GPtrArray *leases = world->ledger->leases_of[phone];
	const struct stored_lease *live = NULL;

	for (guint i = 0; i < leases->len; i++)
		if (stored_is_live(leases->pdata[i]))
			live = leases->pdata[i];
	require(shown_as_revoked(entry) == world->ledger->revoked[phone]);
	if (live == NULL) {
		require(shown == NULL || lease_status(shown).state == LEASE_BINDING);
		return;
	}
	require(shown != NULL && shown->token.serial == live->record.token.serial);
	require(lease_status(shown).state == live->record.state && !shown_as_revoked(entry));
}

void audit_table(const struct world *world, const struct shm *shm)
{
	for (uint8_t phone = 0; phone < PHONES; phone++)
		audit_entry(world, shm, phone);
}

/* Workers see what is stored and nothing later, however far the core has gone on. */
void audit_shown(struct world *world)
{
	audit_table(world, world->server.shm);
	require(core_unused_serial(world->server.core) <= MAX(world->ledger->server.next_lease, 1));
}

#define SAME(field) (kept->field == stored->field)

static void audit_lease(const struct world *world, const struct lease *lease)
{
	const struct lease_record record = lease_record(lease);
	const struct lease_record *kept = &record;
	const struct stored_lease *entry = ledger_lease(world->ledger, kept->token.serial);

	require(entry != NULL);

	const struct lease_record *stored = &entry->record;
	const struct model *model = &world->server.core->model;
	const struct attribute_list *list = &model->settings.attributes;
	double space[DEVICE_ATTRIBUTES_MAX];
	const double *values = lease_values(model, lease, space);

	if (stored->state < LEASE_REPORTED && entry->round->record.state != ROUND_OPEN)
		require(kept->state == LEASE_ENDED && kept->reason == GONE_ROUND_CLOSED &&
		        kept->ended == entry->round->record.closed);
	else
		require(SAME(state) && SAME(reason) && SAME(ended));
	require(SAME(confirmed) && SAME(started) && SAME(is_set_aside));
	require(SAME(result.size) || round_lease(lease_round(lease), kept->seat) != lease);
	require(SAME(turn) && SAME(took_ms) && SAME(speed));
	for (uint32_t i = 0; i < list->count; i++)
		require(values[i] == phone_value(kept->device.bytes[0], list->names[i]));

	/* Workers keep a device from just what the core would, once they have been shown an update.
	 */
	if (lease->is_in_table && !lease_is_live(lease) &&
	    !timer_is_set(&lease_round(lease)->job->reshowing.timer)) {
		struct lease_status shown = lease_status(&lease->shared);
		struct lease_status decided = lease_to_show(lease);

		require(MAX(shown.until, model->now) == MAX(decided.until, model->now));
		require(round_is_closed(lease_round(lease)) ||
		        shown.bars_round == decided.bars_round);
		require(shown.loss == decided.loss);
	}

	if (!lease_is_live(lease))
		return;

	/* No lease outlives its time, unless the step had more timers due than a slice takes. A
	 * node that is cut off from its holders spares them. */
	int64_t due = MAX(lease_deadline(lease), world->server.core->life.spared_until);

	if (due <= world->server.stepped_at)
		require(model->slice < SLICE_ITEMS && timer_first(model)->due <= due);
}

static void audit_round(const struct world *world, const struct round *round)
{
	const struct round_record *kept = &round->record;
	const struct stored_round *entry = ledger_round(world->ledger, kept->job, kept->number);

	require(entry != NULL);

	const struct round_record *stored = &entry->record;

	require(SAME(state) && SAME(failure) && SAME(demand) && SAME(sealed));
	require(SAME(quorum_met) && SAME(filled) && SAME(closed) && SAME(paused_for));
	EACH_LEASE(lease, round)
		audit_lease(world, lease);
	if (kept->state != ROUND_OPEN)
		return;

	struct seat_counts counts = count_seats(entry);

	require(round->held == counts.held && round->running == counts.running);
	require(round->reported == counts.reported && round->counted == counts.counted);
	require(round->failed == counts.failed);
}

/* However seats, ceilings and the attributes have changed, a job is charged for what it holds. */
static void audit_charges(const struct model *model, const struct job *job)
{
	const struct attribute_list *list = &model->settings.attributes;
	double charged[DEVICE_ATTRIBUTES_MAX] = {0};

	tally_sum(job->claims, model->ceilings, charged);
	for (uint32_t i = 0; i < list->count; i++) {
		double held = 0;

		for (uint8_t phone = 0; phone < PHONES; phone++) {
			const struct lease *lease = device_holding(
				shm_find_device(model->shm, &(struct device_id){{phone}}));
			double space[DEVICE_ATTRIBUTES_MAX];

			if (lease != NULL && lease_round(lease)->job == job)
				held += claim_within(lease_values(model, lease, space)[i],
				                     model->ceilings[i]);
		}
		/* Beside a claim at CLAIM_MAX, the order of a sum decides its last bit. */
		require(fabs(charged[i] - held) <= held * 1e-14);
	}
}

static void audit_job(const struct world *world, const struct job *job)
{
	const struct job_record *kept = &job->record;
	const struct stored_job *entry = ledger_job(world->ledger, kept->id);

	require(entry != NULL);

	const struct job_record *stored = &entry->record;

	require(SAME(finished) && SAME(rounds_opened) && SAME(rounds_done));
	require(SAME(allocated_total) && SAME(waited));
	require(SAME(paused) && SAME(failures) && SAME(deleted) && SAME(forgotten));
	require((job_by_name(&world->server.core->model, entry->spec->name) == job) ==
	        !kept->deleted);
	require(g_str_equal(kept->spec->payload, entry->spec->payload));
	require(kept->finished != 0 || (guint)g_tree_nnodes(job->rounds) == entry->rounds->len);
	audit_charges(&world->server.core->model, job);
	EACH_ROUND(round, job)
		audit_round(world, round);
}

/* No other phone seems to loop, whatever is repeated, delayed or stalled. */
static void audit_loopers(const struct world *world)
{
	g_autoptr(GArray) listed =
		offenders_list(world->server.core->fleet.offenders, OFFENCE_LOOPING);

	for (guint i = 0; i < listed->len; i++) {
		enum conduct conduct =
			phone_conduct(world, g_array_index(listed, struct offender, i).id.bytes[0]);

		require(conduct == CONDUCT_LOOP || conduct == CONDUCT_GREEDY);
	}
}

void audit_server(struct world *world)
{
	const struct ledger *ledger = world->ledger;
	struct core *core = world->server.core;

	require(!world->disk.behind);
	require(core->model.server.next_job == ledger->server.next_job);
	audit_loopers(world);
	EACH_JOB(job, &core->model, kept)
		audit_job(world, job);
	for (uint32_t id = 1; id <= ledger->jobs->len; id++)
		require(ledger_job(ledger, id)->record.finished != 0 ||
		        job_by_id(&core->model, id) != NULL);
}
