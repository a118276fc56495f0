/* The guarantees, stated over stored records alone. */
#include "sched/spec/attributes.h"
#include "tests/system/ledger.h"

#define SEATS_MAX 16

static bool holds_seat(const struct stored_lease *lease)
{
	return (stored_is_live(lease) || lease->record.state == LEASE_REPORTED) &&
	       lease->record.reason == GONE_UNKNOWN;
}

static int64_t end_of(const struct stored_lease *lease)
{
	return record_is_live(&lease->record) ? lease->round->record.closed : lease->record.ended;
}

/* A device whose gang was released, or whose seat was taken, gets another chance. */
static bool has_served(const struct stored_lease *lease)
{
	return lease->record.started != 0 && lease->record.reason != GONE_GANG_RELEASED &&
	       lease->record.reason != GONE_PREEMPTED;
}

/* An owner may fail a report after its device has gone on to another seat. */
static bool was_lost(const struct stored_lease *lease)
{
	return lease->record.state == LEASE_ENDED && lease->record.reason != GONE_ROUND_CLOSED;
}

static struct seat_counts count_under(const struct stored_round *round, const struct job_spec *spec)
{
	struct seat_counts counts = {0};
	uint32_t finished[SEATS_MAX] = {0};

	for (guint i = 0; i < round->leases->len; i++) {
		const struct stored_lease *lease = round->leases->pdata[i];
		const struct lease_record *record = &lease->record;

		counts.failed += record->is_set_aside ? spec->gang_size : 0;
		if (!holds_seat(lease))
			continue;
		require(record->seat < SEATS_MAX);
		counts.held += record->state == LEASE_HELD;
		counts.running += record->state == LEASE_RUNNING;
		counts.reported += record->state == LEASE_REPORTED;
		if (record->state == LEASE_REPORTED &&
		    (record->confirmed || !spec->owner_confirms) &&
		    ++finished[record->seat / spec->gang_size] == spec->gang_size)
			counts.counted += spec->gang_size;
	}
	return counts;
}

struct seat_counts count_seats(const struct stored_round *round)
{
	return count_under(round, round->job->spec);
}

void check_job(const struct stored_job *job)
{
	const struct job_record *record = &job->record;
	uint32_t done = 0;

	require(!record->deleted || record->finished != 0);
	require(job->spec->max_failures == 0 || record->failures < job->spec->max_failures ||
	        record->paused != 0 || record->finished != 0);
	require(job->record.rounds_opened == job->rounds->len);
	for (guint i = 0; i < job->rounds->len; i++) {
		enum round_state state =
			((struct stored_round *)job->rounds->pdata[i])->record.state;

		require(state != ROUND_OPEN ||
		        (i + 1 == job->rounds->len && !job->record.finished));
		done += state == ROUND_DONE || state == ROUND_ENDED;
	}
	require(job->record.rounds_done == done && done <= job->spec->total_round);
	require(done < job->spec->total_round || job->record.finished != 0);
}

static bool has_no_seat_left(const struct stored_round *round, const struct job_spec *spec,
                             struct seat_counts counts)
{
	uint32_t demand = round->record.demand;

	return counts.counted == counts.running + counts.reported &&
	       counts.counted + counts.failed >=
	               (round->record.has_payloads ? demand : job_spec_seats(spec, demand));
}

static bool could_close(const struct stored_round *round, const struct job_spec *spec)
{
	const struct round_record *record = &round->record;
	struct seat_counts counts = count_under(round, spec);
	bool stood_still = round->job->was_paused && round->job->record.paused != 0;
	int64_t clock = stood_still ? 0 : record->closed - record->paused_for;
	bool past_deadline = spec->deadline > 0 && record->quorum_met != 0 &&
	                     clock >= record->quorum_met + spec->deadline;
	bool has_quorum = counts.counted >= job_spec_quorum(spec, record->demand);

	if (record->failure == FAILURE_MAX_ATTEMPTS)
		return !spec->skip_failed;
	if (record->state == ROUND_DONE)
		return counts.counted >= record->demand || has_no_seat_left(round, spec, counts) ||
		       (past_deadline && has_quorum);
	if (record->failure == FAILURE_DEADLINE)
		return past_deadline && !has_quorum;
	return record->failure != FAILURE_SCHED_TIMEOUT ||
	       (spec->sched_timeout > 0 && clock >= record->opened + spec->sched_timeout);
}

/* It may have closed before an update of the same commit, or after. */
static void check_closing(const struct stored_round *round, struct seat_counts counts)
{
	require(round->record.reported == counts.reported && round->record.failed == counts.failed);
	require(round->was_closed || could_close(round, round->job->former_spec) ||
	        could_close(round, round->job->spec));
}

void check_round(const struct stored_round *round)
{
	const struct job_spec *spec = round->job->spec;
	struct seat_counts counts = count_seats(round);

	check_job(round->job);
	if (round->record.state != ROUND_OPEN) {
		check_closing(round, counts);
		return;
	}
	require(counts.counted < round->record.demand && !has_no_seat_left(round, spec, counts));
	require(counts.held + counts.running + counts.reported + counts.failed <=
	        round->most_seats);
	require(counts.held < spec->gang_size);
	require(spec->concurrency == 0 || counts.held + counts.running <= spec->concurrency);
}

/* No seat has two holders, no attempt two devices unless it was preempted, and a gang starts whole.
 */
static void check_seat(const struct stored_lease *lease)
{
	const struct lease_record *record = &lease->record;
	const GPtrArray *leases = lease->round->leases;
	uint32_t gang_size = lease->round->job->spec->gang_size;
	uint32_t ranks_started = 0;

	for (guint i = 0; i < leases->len; i++) {
		const struct stored_lease *other = leases->pdata[i];

		if (other->record.seat / gang_size == record->seat / gang_size &&
		    other->record.started != 0)
			ranks_started |= 1U << other->record.seat % gang_size;
		require(!other->record.is_set_aside || !holds_seat(lease) ||
		        other->record.seat / gang_size != record->seat / gang_size);
		if (other == lease || other->record.seat != record->seat)
			continue;
		require(!holds_seat(lease) || !holds_seat(other));
		require(record->started == 0 || other->record.started == 0 ||
		        (record->token.serial < other->record.token.serial ? lease : other)
		                        ->record.reason == GONE_PREEMPTED ||
		        record->attempt != other->record.attempt);
	}
	require(record->started == 0 || ranks_started == (1U << gang_size) - 1);
}

/* One lease at a time, one turn in a round, and rest in between. */
static void check_device(const struct ledger *ledger, const struct stored_lease *lease)
{
	const GPtrArray *leases = ledger->leases_of[lease->record.device.bytes[0]];
	const struct job_spec *spec = lease->spec;

	for (guint i = 0; i < leases->len; i++) {
		const struct stored_lease *earlier = leases->pdata[i];

		if (earlier->record.token.serial >= lease->record.token.serial)
			continue;
		require(!stored_is_live(earlier));

		const struct job_spec *served = earlier->round->job->former_spec;

		if (!lease->is_new || (served != spec && !share_a_series(served, spec)) ||
		    !has_served(earlier))
			continue;
		require(spec->reuse || earlier->round != lease->round);
		require(lease->record.accepted >= end_of(earlier) + served->cooldown);
		require(!was_lost(earlier) || earlier->round->job != lease->round->job ||
		        lease->record.accepted >= end_of(earlier) + SECOND);
	}
}

static bool meets(unsigned phone, const struct condition *condition)
{
	static const char *const names[] = {"cpu_f", "ram", "dataset_size"};
	struct attribute_list list;
	struct device_profile profile = {0};

	attribute_list_init(&list);
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		attribute_list_add(&list, names[i], NULL);
		profile.values[i] = phone_value(phone, names[i]);
	}
	return condition_holds(condition, &list, &profile);
}

static const struct attribute_list *list_of(const struct ledger *ledger, uint64_t serial)
{
	const struct attributes_record *found = NULL;

	for (guint i = 0; i < ledger->attribute_lists->len; i++) {
		const struct attributes_record *record =
			&g_array_index(ledger->attribute_lists, struct attributes_record, i);

		if (serial < record->end_serial &&
		    (found == NULL || record->end_serial < found->end_serial))
			found = record;
	}
	return found != NULL ? &found->attributes : &ledger->server.attributes;
}

/* However the attribute list has changed, no value is misread. */
void check_fit(const struct ledger *ledger, const struct stored_lease *lease)
{
	const struct attribute_list *list = list_of(ledger, lease->record.token.serial);
	const GPtrArray *specs = lease->round->job->specs;
	unsigned phone = lease->record.device.bytes[0];
	bool was_willing = false;

	/* Only the device checks a private constraint, and its offer may be older than an update.
	 */
	for (guint i = 0; i < specs->len; i++)
		was_willing |=
			meets(phone, ((struct job_spec *)specs->pdata[i])->private_constraint);
	require(meets(phone, lease->spec->public_constraint) && was_willing);
	require(lease->record.value_count == list->count);
	for (uint32_t i = 0; i < list->count; i++)
		require(lease->values[i] == phone_value(phone, list->names[i]));
}

static void check_not_early(const struct stored_lease *lease)
{
	const struct lease_record *record = &lease->record;
	const struct job_spec *spec = lease->spec;

	if (record->reason == GONE_EXPIRED)
		require(record->started != 0 &&
		        record->ended >= record->started + spec->exec_timeout);
	if (record->reason == GONE_SILENT)
		require(spec->heartbeat_timeout > 0 &&
		        record->ended >=
		                MAX(lease->heard, record->accepted) + spec->heartbeat_timeout);
}

/* Only a preemptible job loses a seat, with all of its gang, and the seat keeps its attempt. */
static void check_preemption(const struct stored_lease *lease)
{
	const struct lease_record *record = &lease->record;
	const struct stored_job *job = lease->round->job;
	const GPtrArray *leases = lease->round->leases;
	const struct stored_lease *former = NULL;

	for (guint i = 0; i < leases->len; i++) {
		const struct stored_lease *other = leases->pdata[i];
		bool is_in_gang = other->record.seat / job->spec->gang_size ==
		                  record->seat / job->spec->gang_size;

		if (record->reason == GONE_PREEMPTED && is_in_gang && holds_seat(other))
			require(other->record.accepted >= record->ended);
		if (other->record.seat == record->seat &&
		    other->record.token.serial < record->token.serial &&
		    (former == NULL || other->record.token.serial > former->record.token.serial))
			former = other;
	}
	require(!lease->is_just_preempted ||
	        (record->started != 0 && !record->is_set_aside &&
	         (job->spec->preemptible || job->former_spec->preemptible)));
	require(former == NULL || former->record.reason != GONE_PREEMPTED ||
	        record->attempt == former->record.attempt);
}

static void check_outcome(const struct stored_lease *lease)
{
	const struct lease_record *record = &lease->record;
	const struct job_spec *spec = lease->round->job->spec;
	struct blob sent = result_of(&record->token.serial);

	require(!record->is_set_aside ||
	        (spec->skip_failed && record->attempt >= spec->max_attempts));
	require(record->result.size == 0 ||
	        (record->result.size == sent.size &&
	         memcmp(record->result.bytes, sent.bytes, sent.size) == 0));
}

void check_lease(const struct ledger *ledger, const struct stored_lease *lease)
{
	require(lease->record.token.serial < ledger->server.next_lease);
	check_seat(lease);
	check_device(ledger, lease);
	check_fit(ledger, lease);
	check_not_early(lease);
	check_preemption(lease);
	check_outcome(lease);
}
