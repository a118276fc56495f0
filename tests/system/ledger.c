/* Keeps the records, and checks how each may change. */
#include "tests/system/ledger.h"

static void round_free(void *round)
{
	g_ptr_array_unref(((struct stored_round *)round)->leases);
	round_input_unref(((struct stored_round *)round)->input);
	g_free(round);
}

static void job_free(void *data)
{
	struct stored_job *job = data;

	g_ptr_array_unref(job->rounds);
	g_ptr_array_unref(job->specs);
	g_free(job);
}

struct ledger *ledger_create(void)
{
	struct ledger *ledger = g_new0(struct ledger, 1);

	ledger->jobs = g_ptr_array_new_with_free_func(job_free);
	ledger->leases = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	ledger->attribute_lists = g_array_new(FALSE, FALSE, sizeof(struct attributes_record));
	for (int i = 0; i < PHONES; i++)
		ledger->leases_of[i] = g_ptr_array_new();
	return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
	for (int i = 0; i < PHONES; i++)
		g_ptr_array_unref(ledger->leases_of[i]);
	g_array_unref(ledger->attribute_lists);
	g_hash_table_unref(ledger->leases);
	g_ptr_array_unref(ledger->jobs);
	g_free(ledger);
}

struct stored_job *ledger_job(const struct ledger *ledger, uint32_t id)
{
	return id - 1 < ledger->jobs->len ? ledger->jobs->pdata[id - 1] : NULL;
}

struct stored_round *ledger_round(const struct ledger *ledger, uint32_t job, uint32_t number)
{
	const struct stored_job *owner = ledger_job(ledger, job);

	if (owner == NULL || number - 1 >= owner->rounds->len)
		return NULL;
	return owner->rounds->pdata[number - 1];
}

struct stored_lease *ledger_lease(const struct ledger *ledger, uint64_t serial)
{
	return g_hash_table_lookup(ledger->leases, GSIZE_TO_POINTER(serial));
}

const char *stored_payload(const struct stored_lease *lease)
{
	const struct round_input *input = lease->round->input;
	uint16_t size;

	if (input == NULL)
		return lease->spec->payload;
	if (input->payload != NULL)
		return input->payload;
	require(lease->record.seat < input->payloads.count);
	return seat_payload(&input->payloads, lease->record.seat, &size);
}

void ledger_hear_all(struct ledger *ledger, int64_t now)
{
	GHashTableIter each;
	void *lease;

	g_hash_table_iter_init(&each, ledger->leases);
	while (g_hash_table_iter_next(&each, NULL, &lease))
		if (stored_is_live(lease))
			((struct stored_lease *)lease)->heard = now;
}

static void enter_server(struct ledger *ledger, const struct server_record *record)
{
	require(record->clock >= ledger->server.clock);
	require(record->next_job >= ledger->server.next_job);
	require(record->next_lease >= ledger->server.next_lease);
	ledger->server = *record;
}

static void spec_free(void *spec)
{
	job_spec_free(spec);
}

static void enter_spec(struct stored_job *job, const struct job_spec *spec)
{
	json_auto_t *keys = job_spec_to_json(spec);

	job->spec = job_spec_from_json(keys, NULL, NULL);
	g_ptr_array_add(job->specs, job->spec);
}

static void enter_job(struct world *world, const struct job_record *record)
{
	struct ledger *ledger = world->ledger;
	struct stored_job *job = ledger_job(ledger, record->id);

	if (job == NULL) {
		require(record->id == ledger->jobs->len + 1);
		job = g_new(struct stored_job, 1);
		*job = (struct stored_job){.record = *record,
		                           .specs = g_ptr_array_new_with_free_func(spec_free),
		                           .rounds = g_ptr_array_new_with_free_func(round_free)};
		g_ptr_array_add(ledger->jobs, job);
		enter_spec(job, record->spec);
		job->former_spec = job->spec;
	}
	require(strcmp(record->spec->name, job->spec->name) == 0);
	if (!job_spec_equal(record->spec, job->spec)) {
		require(job->record.finished == 0 && !world->keeps_old_format);
		enter_spec(job, record->spec);
		world->sights[SAW_UPDATE]++;
	}
	world->sights[SAW_PAUSE] += record->paused != 0 && job->record.paused == 0;
	world->sights[SAW_DELETION] += record->deleted && !job->record.deleted;
	require(record->deleted || !job->record.deleted);
	require(memcmp(record->key, job->record.key, sizeof(record->key)) == 0);
	require(job->record.finished == 0 || record->finished == job->record.finished);
	job->record = *record;
}

static void enter_round(struct world *world, const struct round_record *record)
{
	struct stored_round *round = ledger_round(world->ledger, record->job, record->number);

	tell(world, "stored: round %u.%u, state %d, failure %d, demand %u", record->job,
	     record->number, record->state, record->failure, record->demand);
	if (round == NULL) {
		struct stored_job *job = ledger_job(world->ledger, record->job);

		require(job != NULL && record->number == job->rounds->len + 1);
		round = g_new(struct stored_round, 1);
		*round = (struct stored_round){
			.record = *record, .job = job, .leases = g_ptr_array_new()};
		g_ptr_array_add(job->rounds, round);
	}
	require(round->record.state == ROUND_OPEN || record->state == round->record.state);
	require(record->sealed || !round->record.sealed);
	round->record = *record;
	round->most_seats =
		MAX(round->most_seats, job_spec_seats(round->job->spec, record->demand));
	world->sights[SAW_DONE_ROUND] += record->state == ROUND_DONE;
}

static struct stored_lease *add_lease(struct ledger *ledger, const struct lease_record *record)
{
	struct stored_round *round = ledger_round(ledger, record->job, record->round);
	struct stored_lease *lease = g_new(struct stored_lease, 1);

	*lease = (struct stored_lease){.record = *record, .round = round};
	g_hash_table_insert(ledger->leases, GSIZE_TO_POINTER(record->token.serial), lease);
	require(round != NULL && !round->was_closed && !round->job->was_paused);
	lease->spec = round->job->former_spec;
	lease->is_new = true;
	g_ptr_array_add(round->leases, lease);
	g_ptr_array_add(ledger->leases_of[record->device.bytes[0]], lease);
	return lease;
}

static void check_succession(const struct lease_record *was, const struct lease_record *is)
{
	require(is->token.secret == was->token.secret &&
	        device_id_equal(&is->device, &was->device));
	require(is->job == was->job && is->round == was->round);
	require(is->seat == was->seat && is->attempt == was->attempt);
	require(is->state >= was->state && is->state != LEASE_BINDING);
	require(was->state != LEASE_REPORTED || is->state == LEASE_REPORTED);
	require(was->started == 0 || is->started == was->started);
	require(was->ended == 0 || is->ended == was->ended);
	require(!was->is_set_aside || is->is_set_aside);
	require(was->reason == GONE_UNKNOWN || is->reason == was->reason);
}

static void enter_lease(struct world *world, const struct lease_record *record)
{
	struct stored_lease *lease = ledger_lease(world->ledger, record->token.serial);

	tell(world,
	     "stored: lease %" PRIu64 " of phone %u, seat %u.%u.%u, attempt %u, state %d, %s",
	     record->token.serial, record->device.bytes[0], record->job, record->round,
	     record->seat, record->attempt, record->state,
	     record->reason != GONE_UNKNOWN ? wire_gone_name(record->reason) : "seated");
	if (lease == NULL)
		lease = add_lease(world->ledger, record);
	check_succession(&lease->record, record);
	require(!lease->round->was_closed || record->state == lease->record.state ||
	        record->reason == GONE_ROUND_CLOSED);
	lease->is_just_preempted |=
		record->reason == GONE_PREEMPTED && lease->record.reason != GONE_PREEMPTED;
	lease->record = *record;
	lease->record.values =
		memcpy(lease->values, record->values, record->value_count * sizeof(double));
	if (record->result.size > 0)
		lease->record.result.bytes =
			memcpy(lease->result, record->result.bytes, record->result.size);
	world->sights[SAW_RESULT] += record->result.size > 0;
	world->sights[SAW_SEAT_SET_ASIDE] += record->is_set_aside;
	world->sights[SAW_REFILLED_SEAT] += record->attempt > 1;
	world->sights[SAW_EXPIRY] += record->reason == GONE_EXPIRED;
	world->sights[SAW_SILENCE] += record->reason == GONE_SILENT;
	world->sights[SAW_PREEMPTION] += lease->is_just_preempted;
}

/* Only what is over may be pruned, and nothing before its parts. A lease may also come and go
 * within one commit. */
static void enter_erasure(const struct ledger *ledger, const struct change *change)
{
	struct stored_job *job = ledger_job(ledger, change->key.job);
	struct stored_round *round = ledger_round(ledger, change->key.job, change->key.number);
	struct stored_lease *lease = ledger_lease(ledger, change->key.serial);

	if (change->kind == RECORD_JOB) {
		require(job != NULL && job->record.finished != 0);
		for (guint i = 0; i < job->rounds->len; i++)
			require(((struct stored_round *)job->rounds->pdata[i])->is_erased);
	} else if (change->kind == RECORD_ROUND) {
		require(round != NULL && round->record.state != ROUND_OPEN);
		for (guint i = 0; i < round->leases->len; i++)
			require(((struct stored_lease *)round->leases->pdata[i])->is_erased);
		round->is_erased = true;
	} else if (change->kind == RECORD_LEASE && lease != NULL) {
		require(!stored_is_live(lease));
		lease->is_erased = true;
	}
}

static void enter_attributes(struct ledger *ledger, const struct change *change)
{
	GArray *lists = ledger->attribute_lists;
	uint32_t number = change->erase ? change->key.number : change->attributes->number;

	for (guint i = 0; i < lists->len; i++)
		if (g_array_index(lists, struct attributes_record, i).number == number)
			g_array_remove_index(lists, i);
	if (!change->erase)
		g_array_append_vals(lists, change->attributes, 1);
}

/* Each is small enough for one record. */
static void enter_input(const struct ledger *ledger, const struct input_record *record)
{
	struct stored_round *round = ledger_round(ledger, record->key.job, record->key.round);

	require(round != NULL && record->key.number == 0);
	round_input_unref(round->input);
	round->input = round_input_unpack(g_memdup2(record->bytes.bytes, record->bytes.size),
	                                  record->bytes.size);
	require(round->input != NULL);
}

static void enter_revocation(struct ledger *ledger, const struct change *change)
{
	struct device_id device = change->erase ? change->key.device : change->revocation->device;

	ledger->revoked[device.bytes[0]] = !change->erase;
}

static void enter(struct world *world, const struct change *change)
{
	if (change->kind == RECORD_REVOCATION)
		enter_revocation(world->ledger, change);
	else if (change->kind == RECORD_ATTRIBUTES)
		enter_attributes(world->ledger, change);
	else if (change->erase)
		return;
	else if (change->kind == RECORD_SERVER)
		enter_server(world->ledger, change->server);
	else if (change->kind == RECORD_JOB)
		enter_job(world, change->job);
	else if (change->kind == RECORD_ROUND)
		enter_round(world, change->round);
	else if (change->kind == RECORD_LEASE)
		enter_lease(world, change->lease);
	else if (change->kind == RECORD_INPUT)
		enter_input(world->ledger, change->input);
}

static void check(struct world *world, const struct change *change)
{
	const struct ledger *ledger = world->ledger;

	if (change->kind == RECORD_JOB) {
		check_job(ledger_job(ledger, change->job->id));
	} else if (change->kind == RECORD_ROUND) {
		struct stored_round *round =
			ledger_round(ledger, change->round->job, change->round->number);

		check_round(round);
		check_series_round(ledger, round);
		round->was_closed = round->record.state != ROUND_OPEN;
	} else if (change->kind == RECORD_LEASE) {
		struct stored_lease *lease = ledger_lease(ledger, change->lease->token.serial);

		check_lease(ledger, lease);
		check_series(world, lease);
		check_round(lease->round);
		lease->is_new = lease->is_just_preempted = false;
	}
}

/* The release knows neither former attribute lists, nor a closed round with live leases. */
static void check_old_format(const struct ledger *ledger, const struct change *change)
{
	require(change->kind < RECORD_ATTRIBUTES);
	require(change->kind != RECORD_LEASE || change->erase || change->lease->result.size == 0);
	if (change->kind != RECORD_ROUND || change->erase || change->round->state == ROUND_OPEN)
		return;

	const GPtrArray *leases =
		ledger_round(ledger, change->round->job, change->round->number)->leases;

	for (guint i = 0; i < leases->len; i++)
		require(!record_is_live(&((struct stored_lease *)leases->pdata[i])->record));
}

static void check_every_fit(const struct ledger *ledger)
{
	GHashTableIter each;
	void *lease;

	g_hash_table_iter_init(&each, ledger->leases);
	while (g_hash_table_iter_next(&each, NULL, &lease))
		if (!((struct stored_lease *)lease)->is_erased)
			check_fit(ledger, lease);
}

void ledger_enter(struct world *world, const struct change *changes, size_t count)
{
	struct ledger *ledger = world->ledger;
	struct attribute_list list = ledger->server.attributes;
	bool changes_lists = false;

	for (enum record_kind kind = RECORD_SERVER; kind < RECORD_KINDS; kind++)
		for (size_t i = 0; i < count; i++)
			if (changes[i].kind == kind)
				enter(world, &changes[i]);
	for (enum record_kind kind = RECORD_LEASE; kind >= RECORD_JOB; kind--)
		for (size_t i = 0; i < count; i++)
			if (changes[i].kind == kind && changes[i].erase)
				enter_erasure(ledger, &changes[i]);
	for (size_t i = 0; i < count; i++) {
		if (!changes[i].erase)
			check(world, &changes[i]);
		if (world->keeps_old_format)
			check_old_format(ledger, &changes[i]);
		changes_lists |= changes[i].kind == RECORD_ATTRIBUTES;
	}
	for (size_t i = 0; i < count; i++) {
		if (changes[i].kind != RECORD_JOB || changes[i].erase)
			continue;

		struct stored_job *job = ledger_job(ledger, changes[i].job->id);

		job->former_spec = job->spec;
		job->was_paused = job->record.paused != 0;
	}
	if (changes_lists || memcmp(&list, &ledger->server.attributes, sizeof(list)) != 0)
		check_every_fit(ledger);
}
