/* Jobs, rounds and seats as JSON. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <sodium.h>

#include "sched/spec/device_id.h"
#include "sched/view/common.h"

#define JOB_VIEW_WORK 20000
#define ROUND_VIEW_WORK 5000

/* A long stretch of a feed may name only a few seats, again and again. */
#define CHANGES_READ_MAX 65536

/* A shorter gap in a job's progress says nothing. The second is for a round that has had a lease.
 */
#define LEAST_GAP_MS 1000
#define LEAST_ROUND_MS 60000

static const char *const round_states[] = {
	[ROUND_OPEN] = "open",
	[ROUND_DONE] = "done",
	[ROUND_FAILED] = "failed",
	[ROUND_ENDED] = "ended",
};

static const char *const round_failures[] = {
	[FAILURE_NONE] = NULL,
	[FAILURE_SCHED_TIMEOUT] = "sched_timeout",
	[FAILURE_DEADLINE] = "deadline",
	[FAILURE_MAX_ATTEMPTS] = "max_attempts",
};

static const char *const seat_states[] = {
	[LEASE_BINDING] = "binding",
	[LEASE_HELD] = "held",
	[LEASE_RUNNING] = "running",
	[LEASE_REPORTED] = "reported",
};

/* Why a lease can lose its seat. */
static const char *const seat_losses[] = {
	[GONE_ROUND_CLOSED] = "round_closed",
	[GONE_EXPIRED] = "expired",
	[GONE_SILENT] = "silent",
	[GONE_LEFT] = "left",
	[GONE_FAILED] = "failed",
	[GONE_REVOKED] = "revoked",
	[GONE_GANG_RELEASED] = "gang_released",
	[GONE_PREEMPTED] = "preempted",
};

const char *lease_state_name(enum lease_state state)
{
	return state == LEASE_ENDED ? "ended" : seat_states[state];
}

const char *seat_loss_name(enum gone_reason reason)
{
	return reason < G_N_ELEMENTS(seat_losses) ? seat_losses[reason] : NULL;
}

const char *job_state(const struct job *job)
{
	if (job_is_finished(job))
		return "finished";
	return job->open != NULL ? "active" : "idle";
}

/* Whether no device works for it, and that is more than the usual gap in its progress. */
static bool gets_nothing(const struct model *model, struct job *job)
{
	const struct round *latest = job_latest_round(job);
	const struct job_record *record = &job->record;
	int64_t since = record->registered;
	int64_t least = LEAST_GAP_MS;

	if (job->open != NULL) {
		const struct round *former = job_find_round(job, latest->record.number - 1);

		if (job->open->running > 0)
			return false;
		if (job->open->lease_count > 0)
			least = LEAST_ROUND_MS;
		else if (record->rounds_done == 0 ||
		         (former != NULL && former->record.state == ROUND_FAILED))
			return true;
		since = latest->record.opened;
	} else if (latest != NULL) {
		since = latest->record.closed;
	}

	int64_t usual_round = (since - record->registered) / MAX(record->rounds_done, 1);

	return model->now - since > MAX(usual_round, least);
}

/* Policies are given a figure in any case. It goes by the job's age, so it grows while that waits.
 */
static double time_left(const struct model *model, struct job *job)
{
	if (job_is_finished(job))
		return 0;
	return job_is_paused(job) || gets_nothing(model, job) ? NAN : job->info.remaining_time;
}

static json_t *view_estimate(const struct model *model, struct job *job)
{
	const struct muster_job *info = &job->info;

	return json_pack("{so so so so}", "total_rounds", view_number(info->total_rounds),
	                 "total_demand", view_number(info->total_demand), "remaining_demand",
	                 view_number(info->remaining_demand), "remaining_time",
	                 view_seconds(time_left(model, job)));
}

json_t *view_scores(struct core *core, struct job *job)
{
	json_t *scores = json_object();
	struct job_rank rank = job->rank != NULL ? *job->rank : (struct job_rank){0};
	double first = NAN;

	/* Ticks pass over a job with no open round, so its scores are out of date. */
	if (job->rank != NULL && job->open == NULL)
		stack_score_job(core->ranker.stack, job_info(&core->model, job), rank.scores);
	for (unsigned i = 0; i < rank.policy_count; i++) {
		const struct muster_policy *hooks =
			&core->ranker.stack->policies[i].definition.hooks;

		if (hooks->score == NULL)
			continue;
		json_object_set_new(scores, hooks->name, view_number(rank.scores[i]));
		if (isnan(first))
			first = rank.scores[i];
	}
	return json_pack("{so so}", "score", view_number(first), "scores", scores);
}

static json_t *view_warning(const struct core *core, const struct job *job)
{
	if (job_is_finished(job))
		return json_null();

	const char *harm = job_spec_warning(job->record.spec);
	g_autofree char *size = quota_warning(core, job);

	if (harm != NULL && size != NULL)
		return json_sprintf("%s. Also, %s", harm, size);
	return json_pack("s?", harm ?: size);
}

json_t *view_job(struct core *core, struct job *job)
{
	const struct muster_job *info = job_info(&core->model, job);
	const struct round *latest = job_latest_round(job);
	json_t *object = json_pack("{sI ss}", "id", (json_int_t)info->id, "state", job_state(job));

	json_object_update_new(object, job_spec_to_json(job->record.spec));
	json_object_set_new(object, "paused", json_boolean(job_is_paused(job)));
	json_object_set_new(object, "failures",
	                    job->record.spec->max_failures > 0 ? json_integer(job->record.failures)
	                                                       : json_null());
	json_object_set_new(object, "warning", view_warning(core, job));
	json_object_update_new(object, view_scores(core, job));
	view_put_count(object, "rounds_done", info->rounds_done);
	view_put_count(object, "allocated_total", info->allocated_total);
	json_object_set_new(object, "registered", view_seconds(info->registered));
	json_object_set_new(object, "age", view_seconds(info->age));
	json_object_set_new(object, "waited", view_seconds(info->waited));
	json_object_set_new(object, "completion_time",
	                    view_seconds(job_is_finished(job) ? info->age : NAN));
	json_object_set_new(object, "task_time", view_seconds(job_task_time(job)));
	json_object_set_new(object, "estimate", view_estimate(&core->model, job));
	json_object_set_new(object, "round",
	                    latest != NULL ? view_round(core, latest) : json_null());
	return object;
}

bool job_belongs_to(const struct job *job, const char *tenant)
{
	return tenant == NULL || g_str_equal(job->record.spec->tenant, tenant);
}

json_t *view_jobs(struct view_progress *progress, struct core *core, struct job_filter filter,
                  struct page page)
{
	json_t *list = view_items(progress);

	progress->next = MAX(progress->next, page.from);
	for (struct job *job = walk_resume(progress, &core->model);
	     job != NULL && json_array_size(list) < page.limit;
	     job = walk_on(progress, job, WALK_KEPT)) {
		if (!job->record.deleted && job_belongs_to(job, filter.tenant) &&
		    (filter.state == NULL || g_str_equal(filter.state, job_state(job)))) {
			json_array_append_new(list, view_job(core, job));
			view_count_items(progress, 1, JOB_VIEW_WORK);
		}
	}
	if (progress->next != WALK_ENDED && json_array_size(list) < page.limit)
		return NULL;
	return json_pack("{so so}", "jobs", view_take_items(progress), "next",
	                 progress->next != WALK_ENDED ? json_integer((json_int_t)progress->next)
	                                              : json_null());
}

json_t *view_round(const struct core *core, const struct round *round)
{
	const struct round_record *record = &round->record;
	const struct round_input *input = round_input(round) ?: &(struct round_input){0};
	bool closed = round_is_closed(round);
	json_t *object =
		json_pack("{sI sI ss ss? sb}", "job", (json_int_t)record->job, "number",
	                  (json_int_t)record->number, "state", round_states[record->state],
	                  "failure", round_failures[record->failure], "sealed", record->sealed);

	json_object_set_new(object, "filled", json_boolean(round_is_filled(round)));
	view_put_count(object, "demand", record->demand);
	view_put_count(object, "seats", round->seats);
	view_put_count(object, "allocated", closed ? record->allocated : round_allocated(round));
	view_put_count(object, "free", closed ? 0 : round_free(round));
	view_put_count(object, "binding", closed ? 0 : round->bindings.length);
	view_put_count(object, "held", round->held);
	view_put_count(object, "running", round->running);
	view_put_count(object, "reported", closed ? record->reported : round->reported);
	view_put_count(object, "confirmed", closed ? record->confirmed : round->confirmed);
	view_put_count(object, "failed", closed ? record->failed : round->failed);
	json_object_set_new(object, "endpoint", json_string(input->endpoint) ?: json_null());
	json_object_set_new(object, "payload", json_string(input->payload) ?: json_null());
	json_object_set_new(object, "has_payloads", json_boolean(record->has_payloads));
	json_object_set_new(object, "opened", duration_to_json(record->opened));
	json_object_set_new(
		object, "age",
		duration_to_json((closed ? record->closed : core->model.now) - record->opened));
	json_object_set_new(object, "waited",
	                    duration_to_json(round_waited(round, core->model.now)));
	return object;
}

json_t *view_rounds(struct view_progress *progress, const struct core *core, const struct job *job,
                    struct page page)
{
	struct page part = view_next_part(progress, page, ROUND_VIEW_WORK);
	const struct round *round =
		round_at(g_tree_lower_bound(job->rounds, GUINT_TO_POINTER(part.from)));
	json_t *list = json_array();

	for (; round != NULL && json_array_size(list) < part.limit; round = round_after(round))
		json_array_append_new(list, view_round(core, round));
	return view_join_part(
		progress, page, ROUND_VIEW_WORK, "rounds",
		json_pack("{so so}", "rounds", list, "next",
	                  round != NULL ? json_integer(round->record.number) : json_null()));
}

json_t *view_device(const struct device_id *id)
{
	char text[DEVICE_ID_TEXT_SIZE];

	return json_string(device_id_format(id, text));
}

json_t *view_address(const struct device_address *address)
{
	struct in6_addr ip;
	char text[INET6_ADDRSTRLEN];

	memcpy(&ip, address->bytes, sizeof(ip));
	return json_string(IN6_IS_ADDR_V4MAPPED(&ip)
	                           ? inet_ntop(AF_INET, &ip.s6_addr[12], text, sizeof(text))
	                           : inet_ntop(AF_INET6, &ip, text, sizeof(text)));
}

static const struct lease *holder_of(const struct round *round, uint32_t number)
{
	const struct lease *latest = round_lease(round, number);

	return lease_holds_seat(latest) ? latest : NULL;
}

static json_t *view_payload(const struct round *round, uint32_t seat)
{
	uint16_t size;

	if (seat >= round_input_seats(round_input(round)))
		return json_null();
	return json_string(seat_payload(&round_input(round)->payloads, seat, &size)) ?: json_null();
}

/* A result may be any bytes. JSON holds only UTF-8, and many of its readers no NUL. */
static void put_result(json_t *seat, struct blob result)
{
	bool is_text = result.size == 0 || g_utf8_validate_len(result.bytes, result.size, NULL);
	g_autofree char *text =
		result.size > 0 ? g_utf8_make_valid(result.bytes, (gssize)result.size) : NULL;
	g_autofree char *exact = is_text ? NULL : g_base64_encode(result.bytes, result.size);

	json_object_set_new(seat, "result", json_string_nocheck(text) ?: json_null());
	json_object_set_new(seat, "result_base64", json_string_nocheck(exact) ?: json_null());
}

/* What came of the seat's latest attempt. */
static void put_outcome(json_t *seat, const struct lease *latest)
{
	enum gone_reason reason = latest == NULL             ? GONE_UNKNOWN
	                          : lease_is_cut_off(latest) ? GONE_ROUND_CLOSED
	                                                     : latest->reason;

	json_object_set_new(seat, "reason", json_pack("s?", seat_loss_name(reason)));
	put_result(seat, latest != NULL ? lease_result(latest) : (struct blob){0});
}

/* If `lease` is NULL the seat is free or has failed, and its attempt is the last that was made. */
static json_t *view_seat_with(const struct round *round, uint32_t number, const struct lease *lease)
{
	const struct lease *latest = round_lease(round, number);
	bool has_failed = seat_has_failed(round, number);
	const struct lease *named = has_failed ? latest : lease;
	const char *vacant = has_failed ? "failed" : "free";
	uint32_t attempts = seat_attempts(latest);
	uint32_t gang_size = round_spec(round)->gang_size;
	json_t *object = json_object();

	view_put_count(object, "seat", number);
	view_put_count(object, "attempt", attempts + (lease != NULL && lease->started == 0));
	json_object_set_new(object, "device",
	                    named != NULL ? view_device(&named->shared.device) : json_null());
	json_object_set_new(object, "state",
	                    json_string(lease != NULL ? seat_states[lease->state] : vacant));
	view_put_count(object, "gang", number / gang_size);
	view_put_count(object, "rank", number % gang_size);
	json_object_set_new(object, "confirmed", json_boolean(lease != NULL && lease->confirmed));
	json_object_set_new(object, "took",
	                    view_seconds(lease != NULL && lease->state == LEASE_REPORTED
	                                         ? in_seconds(lease->took_ms)
	                                         : NAN));
	json_object_set_new(object, "payload", view_payload(round, number));
	put_outcome(object, lease != NULL && lease_is_binding(lease) ? NULL : latest);
	return object;
}

json_t *view_seat(const struct round *round, uint32_t seat)
{
	return view_seat_with(round, seat, holder_of(round, seat));
}

static bool is_taken(const struct round *round, uint32_t seat)
{
	return holder_of(round, seat) != NULL || seat_has_failed(round, seat);
}

/* Of the block that begins with this seat. These spare a page from reading every lease before it.
 */
static uint32_t taken_in_block(const struct round *round, uint32_t first)
{
	const struct seat_block *block = round_block(round, first);

	if (block == NULL)
		return 0;

	uint32_t count = block->reported + (round_is_closed(round) ? 0 : block->live);

	if (round->failed == 0 || round->gangs->len == 0)
		return count + __builtin_popcount(block->set_aside);
	for (uint32_t seat = first; seat < first + BLOCK_SEATS; seat++)
		count += seat_has_failed(round, seat);
	return count;
}

/* A round that has shrunk keeps the seats that were taken beyond its new size. */
static uint32_t seats_to_show(const struct round *round)
{
	uint32_t end = round->seats_made;

	if (round_is_closed(round) && (round->lease_count == 0 || round->stage >= STAGE_PRUNING))
		return 0;
	while (end > round->seats && !is_taken(round, end - 1)) {
		uint32_t first = (end - 1) / BLOCK_SEATS * BLOCK_SEATS;

		end = taken_in_block(round, first) == 0 ? first : end - 1;
	}
	return MAX(end, round->seats);
}

/* A binding has no seat until its device accepts, so bindings are shown in the first free ones. */
static const GList *first_binding_from(const struct round *round, uint32_t from)
{
	uint32_t end = MIN(from, round->seats_made);
	uint32_t taken = 0;
	uint32_t seat = 0;

	if (round_is_closed(round) || round->bindings.length == 0)
		return NULL;
	for (; seat + BLOCK_SEATS <= end; seat += BLOCK_SEATS)
		taken += taken_in_block(round, seat);
	for (; seat < end; seat++)
		taken += is_taken(round, seat);
	return g_queue_peek_nth_link((GQueue *)&round->bindings, from - taken);
}

json_t *view_seats(const struct round *round, uint32_t from, uint32_t limit)
{
	const GList *binding = first_binding_from(round, from);
	uint32_t end = seats_to_show(round);
	uint32_t number;
	json_t *list = json_array();

	for (number = from; number < end && number - from < limit; number++) {
		const struct lease *lease = holder_of(round, number);

		if (binding != NULL && !is_taken(round, number)) {
			lease = binding->data;
			binding = binding->next;
		}
		json_array_append_new(list, view_seat_with(round, number, lease));
	}
	return json_pack("{so so}", "seats", list, "next",
	                 number < end ? json_integer(number) : json_null());
}

static uint64_t feed_position(const struct core *core, const struct feed *feed, struct cursor after)
{
	bool is_ours =
		after.epoch == keys_feed_epoch(&core->model) && after.position <= feed_end(feed);

	return is_ours ? MAX(after.position, feed->start) : feed->start;
}

bool round_has_changes(const struct core *core, const struct round *round, struct cursor after)
{
	return feed_position(core, &round->feed, after) < feed_end(&round->feed);
}

json_t *view_changes(const struct core *core, const struct round *round, struct cursor after,
                     uint32_t limit)
{
	const struct feed *feed = &round->feed;
	uint64_t position = feed_position(core, feed, after);
	g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
	uint64_t end = MIN(feed_end(feed), position + CHANGES_READ_MAX);
	json_t *list = json_array();

	for (; position < end; position++) {
		uint32_t seat = feed_seat(feed, position);

		if (round_lease(round, seat) == NULL ||
		    !g_hash_table_add(listed, GUINT_TO_POINTER(seat)))
			continue;
		if (json_array_size(list) == limit)
			break;
		json_array_append_new(list, view_seat(round, seat));
	}
	return json_pack(
		"{so so sb so}", "seats", list, "cursor",
		json_sprintf("%" PRIx64 "-%" PRIx64, keys_feed_epoch(&core->model), position),
		"more", position < feed_end(feed), "round", view_round(core, round));
}

json_t *view_job_key(const struct job *job)
{
	char hex[2 * JOB_KEY_SIZE + 1];

	return json_pack("{ss}", "key",
	                 sodium_bin2hex(hex, sizeof(hex), job->record.key, JOB_KEY_SIZE));
}
