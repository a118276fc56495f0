#include "tests/sched/store/store_contract.h"

#include "sched/spec/attributes.h"

/* sqlite/format-1.sql holds these same samples, so they never change. */
static const char sample_spec[] =
	"{\"name\": \"keyboard\", \"demand\": 100, \"over_selection\": 1.3, \"auto\": true,"
	" \"public_constraint\": \"@ram:[4 +inf]\", \"payload\": \"it's\\n\\u00e9\"}";

static const double sample_values[] = {8.1, VALUE_MISSING, -0.25};

static const struct round_record sample_round = {
	.job = UINT32_MAX,
	.number = 21,
	.state = ROUND_FAILED,
	.failure = FAILURE_MAX_ATTEMPTS,
	.demand = 22,
	.sealed = true,
	.opened = 23,
	.quorum_met = 24,
	.filled = 25,
	.closed = 26,
	.allocated = 27,
	.reported = 28,
	.confirmed = 29,
};

static const struct lease_record sample_lease = {
	.token = {.serial = UINT64_C(1) << 40, .secret = UINT64_MAX - 1},
	.device = {{0, 1, [15] = 2}},
	.address = {{[10] = 0xff, 0xff, 127, 0, 0, 1}},
	.job = UINT32_MAX,
	.round = 21,
	.seat = 31,
	.attempt = 32,
	.turn = UINT16_MAX,
	.state = LEASE_ENDED,
	.reason = GONE_REVOKED,
	.confirmed = true,
	.accepted = 33,
	.started = 34,
	.ended = 35,
	.took_ms = 36,
	.speed = 0.1,
	.value_count = G_N_ELEMENTS(sample_values),
	.values = (double *)sample_values,
};

static struct server_record sample_server(void)
{
	struct server_record server = {
		.clock = INT64_C(1) << 41,
		.next_job = 2,
		.next_lease = UINT64_C(1) << 42,
		.lease_key = {3, [15] = 4},
		.ticket_key_number = 5,
		.ticket_key_since = 6,
		.ticket_keys = {{7, [15] = 8}, {9, [15] = 10}},
	};

	attribute_list_init(&server.attributes);
	assert_true(attribute_list_add(&server.attributes, "ram", NULL));
	assert_true(attribute_list_add(&server.attributes, "cpu_f", NULL));
	assert_true(attribute_list_add(&server.attributes, "battery", NULL));
	return server;
}

static struct job_record sample_job(void)
{
	json_auto_t *document = json_loads(sample_spec, 0, NULL);

	return (struct job_record){
		.id = UINT32_MAX,
		.spec = job_spec_from_json(document, NULL, NULL),
		.key = {11, [31] = 12},
		.registered = 13,
		.finished = 14,
		.rounds_opened = 15,
		.rounds_done = 16,
		.allocated_total = UINT64_C(1) << 43,
		.waited = 17,
	};
}

#define assert_same(a, b, field) assert_memory_equal(&(a)->field, &(b)->field, sizeof((a)->field))

static void assert_is_sample_server(const struct server_record *found)
{
	struct server_record sample = sample_server();

	assert_same(found, &sample, clock);
	assert_same(found, &sample, next_job);
	assert_same(found, &sample, next_lease);
	assert_same(found, &sample, lease_key);
	assert_same(found, &sample, ticket_key_number);
	assert_same(found, &sample, ticket_key_since);
	assert_same(found, &sample, ticket_keys);
	assert_same(found, &sample, attributes);
}

static void assert_is_sample_job(const struct job_record *found)
{
	struct job_record sample = sample_job();

	assert_same(found, &sample, id);
	assert_true(job_spec_equal(found->spec, sample.spec));
	assert_same(found, &sample, key);
	assert_same(found, &sample, registered);
	assert_same(found, &sample, finished);
	assert_same(found, &sample, rounds_opened);
	assert_same(found, &sample, rounds_done);
	assert_same(found, &sample, allocated_total);
	assert_same(found, &sample, waited);
	job_spec_free(sample.spec);
}

static void assert_is_sample_round(const struct round_record *found)
{
	assert_same(found, &sample_round, job);
	assert_same(found, &sample_round, number);
	assert_same(found, &sample_round, state);
	assert_same(found, &sample_round, failure);
	assert_same(found, &sample_round, demand);
	assert_same(found, &sample_round, sealed);
	assert_same(found, &sample_round, opened);
	assert_same(found, &sample_round, quorum_met);
	assert_same(found, &sample_round, filled);
	assert_same(found, &sample_round, closed);
	assert_same(found, &sample_round, allocated);
	assert_same(found, &sample_round, reported);
	assert_same(found, &sample_round, confirmed);
}

static void assert_is_sample_lease(const struct lease_record *found)
{
	assert_same(found, &sample_lease, token);
	assert_same(found, &sample_lease, device);
	assert_same(found, &sample_lease, address);
	assert_same(found, &sample_lease, job);
	assert_same(found, &sample_lease, round);
	assert_same(found, &sample_lease, seat);
	assert_same(found, &sample_lease, attempt);
	assert_same(found, &sample_lease, turn);
	assert_same(found, &sample_lease, state);
	assert_same(found, &sample_lease, reason);
	assert_same(found, &sample_lease, confirmed);
	assert_same(found, &sample_lease, accepted);
	assert_same(found, &sample_lease, started);
	assert_same(found, &sample_lease, ended);
	assert_same(found, &sample_lease, took_ms);
	assert_true(found->speed == sample_lease.speed);
	assert_same(found, &sample_lease, value_count);
	assert_memory_equal(found->values, sample_values, sizeof(sample_values));
}

static bool check_sample(void *visited, const struct change *record, GError **error G_GNUC_UNUSED)
{
	assert_int_equal(record->kind, (*(int *)visited)++);
	assert_false(record->erase);
	if (record->kind == RECORD_SERVER)
		assert_is_sample_server(record->server);
	if (record->kind == RECORD_JOB) {
		assert_is_sample_job(record->job);
		job_spec_free(record->job->spec);
	}
	if (record->kind == RECORD_ROUND)
		assert_is_sample_round(record->round);
	if (record->kind == RECORD_LEASE)
		assert_is_sample_lease(record->lease);
	return true;
}

void assert_holds_samples(struct store *store)
{
	int visited = 0;

	assert_true(store_load(store, check_sample, &visited, NULL));
	assert_int_equal(visited, 4);
}

#define assert_stored(store, changes) \
	assert_int_equal(store_commit(store, changes, G_N_ELEMENTS(changes), NULL), COMMIT_STORED)

void commit_samples(struct store *store)
{
	struct server_record server = sample_server();
	struct job_record job = sample_job();
	struct change changes[] = {
		{RECORD_LEASE, .lease = &sample_lease},
		{RECORD_ROUND, .round = &sample_round},
		{RECORD_JOB, .job = &job},
		{RECORD_SERVER, .server = &server},
	};

	assert_stored(store, changes);
	job_spec_free(job.spec);
}

static bool list_key(void *keys, const struct change *record, GError **error G_GNUC_UNUSED)
{
	if (record->kind == RECORD_SERVER)
		g_string_append(keys, "server ");
	if (record->kind == RECORD_JOB) {
		g_string_append_printf(keys, "job:%u ", record->job->id);
		job_spec_free(record->job->spec);
	}
	if (record->kind == RECORD_ROUND)
		g_string_append_printf(keys, "round:%u.%u=%u ", record->round->job,
		                       record->round->number, record->round->demand);
	if (record->kind == RECORD_LEASE)
		g_string_append_printf(keys, "lease:%" G_GUINT64_FORMAT " ",
		                       record->lease->token.serial);
	if (record->kind == RECORD_LEASE && record->lease->result.size > 0)
		g_string_append_printf(keys, "%zu=%.2s,%d ", record->lease->result.size,
		                       (const char *)record->lease->result.bytes,
		                       record->lease->is_set_aside);
	if (record->kind == RECORD_INPUT)
		g_string_append_printf(keys, "input:%u.%u.%u=%zu ", record->part->job,
		                       record->part->round, record->part->number,
		                       record->input->bytes.size);
	if (record->kind == RECORD_BRIEFING)
		g_string_append_printf(
			keys, "briefing:%u=%d,%d,%d,%zu,%.1s ", record->part->number,
			(int)record->briefing->end_serial, (int)record->briefing->exec_timeout,
			(int)record->briefing->heartbeat_timeout, record->briefing->endpoint.size,
			(const char *)record->briefing->payload.bytes);
	if (record->kind == RECORD_AUDIT)
		g_string_append_printf(keys, "audit:%" G_GUINT64_FORMAT "=%.*s,%zu ",
		                       record->audit->id, (int)record->audit->action.size,
		                       (const char *)record->audit->action.bytes,
		                       record->audit->token.size);
	if (record->kind == RECORD_ATTRIBUTES)
		g_string_append_printf(keys, "attributes:%u<%" G_GUINT64_FORMAT "=%s ",
		                       record->attributes->number, record->attributes->end_serial,
		                       record->attributes->attributes.names[1]);
	return true;
}

void assert_keys(struct store *store, const char *expected)
{
	g_autoptr(GString) keys = g_string_new(NULL);

	assert_true(store_load(store, list_key, keys, NULL));
	assert_string_equal(g_strchomp(keys->str), expected);
}

static struct store *open_store(void **state)
{
	const struct store_fixture *fixture = *state;
	struct store *store = fixture->open(fixture, NULL);

	assert_non_null(store);
	return store;
}

static struct store *reopen(void **state, struct store *store)
{
	store_close(store);
	return open_store(state);
}

#define ROUND(id, n, wanted)                                            \
	((struct change){RECORD_ROUND, .round = &(struct round_record){ \
					       .job = (id), .number = (n), .demand = (wanted)}})
#define LEASE(n) \
	((struct change){RECORD_LEASE, .lease = &(struct lease_record){.token.serial = (n)}})

void new_store_is_empty(void **state)
{
	struct store *store = reopen(state, open_store(state));

	assert_keys(store, "");
	store_close(store);
}

void every_field_survives_reopening(void **state)
{
	struct store *store = open_store(state);

	commit_samples(store);
	store = reopen(state, store);
	assert_holds_samples(store);
	store_close(store);
}

void records_load_in_order(void **state)
{
	struct store *store = open_store(state);
	struct job_record job = sample_job();
	struct change changes[] = {
		LEASE(256),      LEASE(9),       ROUND(10, 1, 1),
		ROUND(9, 10, 1), ROUND(9, 2, 1), {RECORD_JOB, .job = &job},
	};

	job.id = 9;
	commit_samples(store);
	assert_stored(store, changes);
	assert_keys(store, "server job:9 job:4294967295 round:9.2=1 round:9.10=1 round:10.1=1 "
	                   "round:4294967295.21=22 lease:9 lease:256 lease:1099511627776");
	job_spec_free(job.spec);
	store_close(store);
}

void bytes_of_any_kind_survive_reopening(void **state)
{
	static const char piece[256 << 10];
	struct store *store = open_store(state);
	struct change changes[] = {
		{RECORD_LEASE, .lease = &(struct lease_record){.token.serial = 1,
	                                                       .result = {"ok\0\xff", 4},
	                                                       .is_set_aside = true}},
		LEASE(2),
		{RECORD_INPUT, .input = &(struct input_record){{1, 2, 256}, {piece, 1}}},
		{RECORD_INPUT, .input = &(struct input_record){{1, 2, 3}, {piece, sizeof(piece)}}},
		{RECORD_INPUT, .input = &(struct input_record){{1, 3, 3}, {piece, 1}}},
		{RECORD_BRIEFING,
	         .briefing = &(struct briefing_record){{1, 2, 3}, 4, 5, 6, {"", 0}, {"p", 1}}},
		{RECORD_INPUT, true, .key.part = {1, 3, 3}},
		{RECORD_AUDIT,
	         .audit = &(struct audit_record){UINT64_C(1) << 40, .action = {"a", 1}}},
		{RECORD_AUDIT,
	         .audit = &(struct audit_record){2, .token = {"ci", 2}, .action = {"b", 1}}},
		{RECORD_AUDIT, .audit = &(struct audit_record){1, .action = {"c", 1}}},
		{RECORD_AUDIT, true, .key.serial = 1},
	};

	assert_stored(store, changes);
	store = reopen(state, store);
	assert_keys(store, "lease:1 4=ok,1 lease:2 briefing:3=4,5,6,0,p input:1.2.3=262144 "
	                   "input:1.2.256=1 audit:2=b,2 audit:1099511627776=a,0");
	store_close(store);
}

void changes_apply_in_order(void **state)
{
	struct store *store = open_store(state);
	struct change changes[] = {
		ROUND(1, 1, 5),
		ROUND(1, 2, 5),
		ROUND(2, 2, 5),
		ROUND(1, 1, 6),
		{RECORD_ROUND, true, .key = {.job = 1, .number = 2}},
		{RECORD_LEASE, true, .key.serial = 7},
		LEASE(7),
		{RECORD_LEASE, true, .key.serial = sample_lease.token.serial},
		{RECORD_JOB, true, .key.job = UINT32_MAX},
	};

	commit_samples(store);
	assert_stored(store, changes);
	assert_keys(store, "server round:1.1=6 round:2.2=5 round:4294967295.21=22 lease:7");
	store_close(store);
}

void earlier_attribute_lists_load_last_and_can_be_erased(void **state)
{
	struct store *store = open_store(state);
	struct attribute_list list = sample_server().attributes;
	struct change changes[] = {
		{RECORD_ATTRIBUTES,
	         .attributes = &(struct attributes_record){256, UINT64_C(1) << 40, list}},
		{RECORD_ATTRIBUTES, .attributes = &(struct attributes_record){1, 5, list}},
		{RECORD_ATTRIBUTES, .attributes = &(struct attributes_record){2, 6, list}},
		{RECORD_ATTRIBUTES, true, .key = {.number = 1}},
		LEASE(7),
	};

	assert_stored(store, changes);
	store = reopen(state, store);
	assert_keys(store, "lease:7 attributes:2<6=cpu_f attributes:256<1099511627776=cpu_f");
	store_close(store);
}

void commit_can_be_repeated(void **state)
{
	struct store *store = open_store(state);
	struct change changes[] = {LEASE(1), {RECORD_LEASE, true, .key.serial = 1}};

	for (int i = 0; i < 2; i++) {
		commit_samples(store);
		assert_stored(store, changes);
	}
	assert_holds_samples(store);
	store_close(store);
}

static bool count_leases(void *count, const struct change *record, GError **error G_GNUC_UNUSED)
{
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	*(size_t *)count += record->kind == RECORD_LEASE;
	return true;
}

static void fail_then_retry(void **state, struct store *store, size_t count)
{
	const struct store_fixture *fixture = *state;
	g_autofree struct lease_record *leases = g_new(struct lease_record, count);
	g_autofree struct change *changes = g_new(struct change, count);
	g_autoptr(GError) error = NULL;
	size_t found = 0;

	for (size_t i = 0; i < count; i++) {
		leases[i] = sample_lease;
		leases[i].token.serial = i + 1;
		changes[i] = (struct change){RECORD_LEASE, .lease = &leases[i]};
	}
	fixture->starve(fixture, true);

	enum commit_outcome outcome = store_commit(store, changes, count, &error);

	fixture->starve(fixture, false);
	assert_int_not_equal(outcome, COMMIT_STORED);
	assert_non_null(error);
	assert_holds_samples(store);

	assert_int_equal(store_commit(store, changes, count, NULL), COMMIT_STORED);
	assert_true(store_load(store, count_leases, &found, NULL));
	assert_int_equal(found, count + 1);

	for (size_t i = 0; i < count; i++)
		changes[i] = (struct change){RECORD_LEASE, true, .key.serial = i + 1};
	assert_int_equal(store_commit(store, changes, count, NULL), COMMIT_STORED);
}

/* The smaller fails as it ends; the larger outgrows any cache, and fails on the way. */
void failed_commit_stores_nothing_and_can_be_retried(void **state)
{
	struct store *store = open_store(state);

	commit_samples(store);
	fail_then_retry(state, store, 20000);
	fail_then_retry(state, store, 400000);
	store_close(store);
}

static bool refuse_record(void *visited, const struct change *record G_GNUC_UNUSED, GError **error)
{
	(*(int *)visited)++;
	return refuse(error, PROBLEM_CONFLICT, "no thanks");
}

void visitor_can_stop_the_load(void **state)
{
	struct store *store = open_store(state);
	g_autoptr(GError) error = NULL;
	int visited = 0;

	commit_samples(store);
	assert_false(store_load(store, refuse_record, &visited, &error));
	assert_int_equal(visited, 1);
	assert_true(g_error_matches(error, PROBLEM, PROBLEM_CONFLICT));
	store_close(store);
}
