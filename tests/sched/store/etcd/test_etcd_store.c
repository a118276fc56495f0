/* The etcd store, on a real etcd that these tests start. Each has a prefix of its own. */
#include "tests/sched/store/store_contract.h"

#include "sched/store/etcd/etcd_store.h"
#include "tests/sched/store/etcd/real_etcd.h"

#define FENCE "/leader"

static struct real_etcd server;

static int start_etcd(void **state G_GNUC_UNUSED)
{
	real_etcd_start(&server, "");
	return 0;
}

static int stop_etcd(void **state G_GNUC_UNUSED)
{
	real_etcd_stop(&server);
	return 0;
}

static json_t *call(const char *path, json_t *request)
{
	return real_etcd_call(&server, path, request);
}

static int64_t perform(json_t *operation)
{
	return real_etcd_perform(&server, operation);
}

static void put(const struct store_fixture *fixture, const char *name, json_t *value)
{
	g_autofree char *key = g_strconcat(fixture->place, name, NULL);

	perform(etcd_put(key, value, 0));
}

static struct store *open_fenced(const struct store_fixture *fixture, int64_t revision,
                                 GError **error)
{
	return etcd_store_open(&server.access, fixture->place, (struct etcd_fence){FENCE, revision},
	                       error);
}

static struct store *open_prefix(const struct store_fixture *fixture, GError **error)
{
	return open_fenced(fixture, 0, error);
}

/* What etcd does by itself at its quota. */
static void raise_alarm(const struct store_fixture *fixture G_GNUC_UNUSED, bool on)
{
	json_decref(call("maintenance/alarm",
	                 json_pack("{ss ss ss}", "action", on ? "ACTIVATE" : "DEACTIVATE",
	                           "memberID", "1", "alarm", "NOSPACE")));
}

static int take_prefix(void **state)
{
	static int prefixes;
	struct store_fixture *fixture = g_new(struct store_fixture, 1);

	*fixture = (struct store_fixture){open_prefix, raise_alarm,
	                                  g_strdup_printf("/test/%d/", prefixes++)};
	*state = fixture;
	return 0;
}

static int drop_prefix(void **state)
{
	g_autofree struct store_fixture *fixture = *state;

	perform(etcd_delete(FENCE, FENCE "!"));
	g_free(fixture->place);
	return 0;
}

static void assert_reopens_with_samples(const struct store_fixture *fixture, int64_t fence)
{
	struct store *store = open_fenced(fixture, fence, NULL);

	assert_non_null(store);
	assert_holds_samples(store);
	store_close(store);
}

static void assert_cannot_commit(struct store *store, const char *why)
{
	struct lease_record lease = {.token.serial = 1};
	g_autoptr(GError) error = NULL;

	assert_int_not_equal(
		store_commit(store, &(struct change){RECORD_LEASE, .lease = &lease}, 1, &error),
		COMMIT_STORED);
	assert_non_null(strstr(error->message, why));
}

static void a_deposed_leader_writes_nothing(void **state)
{
	int64_t first_term = perform(etcd_put(FENCE, etcd_text("a"), 0));
	struct store *store = open_fenced(*state, first_term, NULL);

	commit_samples(store);
	perform(etcd_delete(FENCE, FENCE "!"));

	int64_t second_term = perform(etcd_put(FENCE, etcd_text("b"), 0));

	assert_cannot_commit(store, "another node");
	assert_cannot_commit(store, "another node");
	store_close(store);
	assert_null(open_fenced(*state, first_term, NULL));
	assert_reopens_with_samples(*state, second_term);
}

/* The second store stands for an append that took effect though its answer was lost. */
static void a_failed_commit_finds_out_what_is_stored(void **state)
{
	struct store *store = open_prefix(*state, NULL);
	struct store *other = open_prefix(*state, NULL);

	commit_samples(other);
	store_close(other);
	assert_cannot_commit(store, "another node");
	assert_holds_samples(store);
	store_close(store);
}

static void a_writer_whose_commits_are_lost_writes_no_more(void **state)
{
	const struct store_fixture *fixture = *state;
	g_autofree char *head = g_strconcat(fixture->place, "head", NULL);
	g_autofree char *after = g_strconcat(head, "!", NULL);
	struct store *store = open_prefix(fixture, NULL);

	commit_samples(store);
	perform(etcd_delete(head, after));
	assert_cannot_commit(store, "");
	assert_cannot_commit(store, "lacks commits");
	put(fixture, "head", etcd_text("{\"format\": 2}"));
	assert_cannot_commit(store, "lacks commits");
	store_close(store);
}

static int64_t grant_lease(void)
{
	json_auto_t *lease = call("lease/grant", json_pack("{so}", "TTL", etcd_integer(600)));

	return etcd_read_integer(lease, "ID");
}

/* After a restore, another node's term can have the number of a lost one. */
static void a_term_of_the_same_number_is_another(void **state)
{
	struct store *store =
		open_fenced(*state, perform(etcd_put(FENCE, etcd_text("a"), grant_lease())), NULL);

	commit_samples(store);
	perform(etcd_put(FENCE, etcd_text("b"), grant_lease()));
	assert_cannot_commit(store, "another node");
	assert_cannot_commit(store, "another node");
	store_close(store);
}

static bool count_bytes(void *total, int64_t number G_GNUC_UNUSED, GBytes *chunk,
                        GError **error G_GNUC_UNUSED)
{
	*(size_t *)total += g_bytes_get_size(chunk);
	return true;
}

/* An etcd before 3.4.17 refuses the first page. */
static void a_log_of_over_4_mib_is_read(void **state)
{
	const struct store_fixture *fixture = *state;
	g_autoptr(GBytes) chunk = g_bytes_new_take(g_malloc0(LOG_CHUNK_BYTES), LOG_CHUNK_BYTES);
	g_autoptr(GPtrArray) chunks = g_ptr_array_new();
	struct etcd_log log;
	size_t total = 0;

	while (chunks->len < 9)
		g_ptr_array_add(chunks, chunk);
	etcd_log_init(&log, &server.access, fixture->place, (struct etcd_fence){FENCE, 0});
	assert_true(etcd_log_claim(&log, NULL) && etcd_log_append(&log, chunks, 0, NULL));
	assert_true(etcd_log_read(&log, 0, count_bytes, &total, NULL));
	assert_int_equal(total, 9 * LOG_CHUNK_BYTES);
	etcd_log_free(&log);
}

static void entries_past_the_head_do_not_count(void **state)
{
	struct store *store = open_prefix(*state, NULL);

	commit_samples(store);
	store_close(store);
	put(*state, "log/0000000000000001", etcd_text("half a commit"));
	put(*state, "log/0000000000000002", etcd_text("and more of it"));
	store = open_prefix(*state, NULL);
	assert_holds_samples(store);
	commit_samples(store);
	store_close(store);
	assert_reopens_with_samples(*state, 0);
}

static void assert_refused(const struct store_fixture *fixture, const char *why)
{
	g_autoptr(GError) error = NULL;

	assert_null(open_prefix(fixture, &error));
	assert_non_null(strstr(error->message, why));
}

static void a_full_etcd_is_named(void **state)
{
	struct store *store = open_prefix(*state, NULL);

	raise_alarm(*state, true);
	assert_cannot_commit(store, "etcdctl alarm disarm");
	assert_refused(*state, "etcdctl alarm disarm");
	raise_alarm(*state, false);
	store_close(store);
}

static void a_refusal_is_not_hidden_by_a_broken_endpoint(void **state G_GNUC_UNUSED)
{
	g_autofree char *broken = g_strconcat(server.endpoints[1], "/elsewhere", NULL);
	char *endpoints[] = {server.endpoints[1], broken, NULL};
	struct etcd_access access = {.endpoints = endpoints};
	struct etcd *client = etcd_open(&access);
	json_t *range =
		json_pack("{so so}", "key", etcd_text("/"), "revision", etcd_integer(INT32_MAX));
	g_autoptr(GError) error = NULL;

	assert_null(etcd_ask(client, "kv/range", range, 60000, &error));
	assert_true(g_error_matches(error, ETCD_REFUSAL, ETCD_OUT_OF_RANGE));
	etcd_close(client);
}

static void a_new_client_starts_at_the_endpoint_that_last_answered(void **state G_GNUC_UNUSED)
{
	g_autofree char *broken = g_strconcat(server.endpoints[1], "/elsewhere", NULL);
	char *endpoints[] = {broken, server.endpoints[1], NULL};
	struct etcd_access access = {.endpoints = endpoints, .shared = etcd_shared_create(NULL)};
	struct etcd *first = etcd_open(&access);
	json_auto_t *asked = etcd_ask_key(first, "/", 60000, NULL);
	struct etcd *second = etcd_open(&access);
	json_auto_t *called = etcd_call(second, "kv/txn", json_object(), 60000, NULL);

	assert_true(asked != NULL && called != NULL);
	etcd_close(first);
	etcd_close(second);
	etcd_shared_destroy(access.shared);
}

static void a_newer_format_is_refused_untouched(void **state)
{
	put(*state, "head", etcd_text("{\"format\": 1000}"));

	int64_t before = perform(etcd_get("/"));

	assert_refused(*state, "format 1000");
	assert_int_equal(perform(etcd_get("/")), before);
}

static void damage_is_named(void **state)
{
	put(*state, "head", etcd_text("{\"format\": 1, \"first\": 0, \"next\": 1}"));
	assert_refused(*state, "are missing");
	put(*state, "log/0000000000000000", etcd_text("\x7f"));
	assert_refused(*state, "is damaged");
	put(*state, "head", etcd_text("Dear diary"));
	assert_refused(*state, "is not muster's");
}

static void put_fixture(const struct store_fixture *fixture, const char *name, const char *file)
{
	g_autofree char *path = g_strconcat(STORE_FIXTURES "/etcd/", file, NULL);
	g_autofree char *chunk = NULL;

	assert_true(g_file_get_contents(path, &chunk, NULL, NULL));
	put(fixture, name, json_string(chunk));
}

/* Each format's fixture is a chunk, with what that format adds to the one before. */
static void write_format(const struct store_fixture *fixture, int format)
{
	g_autofree char *head =
		g_strdup_printf("{\"format\": %d, \"first\": 7, \"next\": %d}", format, 7 + format);

	for (int step = 1; step <= format; step++) {
		g_autofree char *file = g_strdup_printf("etcd-format-%d.base64", step);
		g_autofree char *name = g_strdup_printf("log/%016x", 6 + step);

		put_fixture(fixture, name, file);
	}
	put(fixture, "head", etcd_text(head));
}

static void format_1_still_opens(void **state)
{
	write_format(*state, 1);
	assert_reopens_with_samples(*state, 0);
}

/* It adds a running lease of the closed round, and an earlier list of attributes. */
static void assert_has_format_2(const struct store_fixture *fixture)
{
	struct store *store = open_prefix(fixture, NULL);

	assert_int_equal(etcd_store_format(store), 2);
	assert_keys(store, "server job:4294967295 round:4294967295.21=22 lease:1099511627776 "
	                   "lease:1099511627777 attributes:1<1099511627777=ram");
	store_close(store);
}

static void format_2_still_opens(void **state)
{
	write_format(*state, 2);
	assert_has_format_2(*state);
	put_fixture(*state, "log/0000000000000008", "etcd-format-2-zstd.base64");
	assert_has_format_2(*state);
}

/* Release 0.1.0 could not read a compressed chunk. */
static void a_large_chunk_is_compressed_from_format_2_on(void **state)
{
	const struct store_fixture *fixture = *state;
	static const uint8_t bytes[100000];
	struct input_record input = {{1, 1, 0}, {bytes, sizeof(bytes)}};
	g_autofree char *key = g_strconcat(fixture->place, "log/0000000000000000", NULL);

	for (int format = 1; format <= 2; format++) {
		g_autofree char *head = g_strdup_printf("{\"format\": %d}", format);

		put(fixture, "head", etcd_text(head));

		struct store *store = open_prefix(fixture, NULL);

		assert_int_equal(store_commit(store,
		                              &(struct change){RECORD_INPUT, .input = &input}, 1,
		                              NULL),
		                 COMMIT_STORED);
		store_close(store);

		json_auto_t *got = call("kv/txn", json_pack("{s[o]}", "success", etcd_get(key)));
		g_autoptr(GBytes) value = etcd_read_bytes(etcd_got(got, 0), "value");
		size_t size = g_bytes_get_size(value);

		assert_true(format == 1 ? size > sizeof(bytes) : size < sizeof(bytes) / 100);
		store_close(open_prefix(fixture, NULL));
		put(fixture, "log/0000000000000000",
		    etcd_bytes(g_bytes_get_data(value, NULL), size - 1));
		assert_refused(fixture, "is damaged");
	}
}

/* Returns the format that the store then opens in. */
static unsigned format_after(const struct store_fixture *fixture, unsigned raised, bool commits)
{
	struct store *store = open_prefix(fixture, NULL);

	if (raised != 0)
		etcd_store_raise_format(store, raised);
	if (commits)
		commit_samples(store);
	store_close(store);
	store = open_prefix(fixture, NULL);

	unsigned format = etcd_store_format(store);

	store_close(store);
	return format;
}

static void the_format_rises_only_with_a_commit_and_never_falls(void **state)
{
	assert_int_equal(format_after(*state, 0, false), LOG_FORMAT);
	write_format(*state, 1);
	assert_int_equal(format_after(*state, 0, true), 1);
	assert_int_equal(format_after(*state, 2, false), 1);
	assert_int_equal(format_after(*state, 2, true), 2);
	assert_int_equal(format_after(*state, 0, true), 2);
}

static json_t *read_log(const struct store_fixture *fixture)
{
	g_autofree char *start = g_strconcat(fixture->place, "log/", NULL);
	g_autofree char *end = g_strconcat(fixture->place, "log0", NULL);

	return call("kv/range", json_pack("{so so sb}", "key", etcd_text(start), "range_end",
	                                  etcd_text(end), "count_only", true));
}

/* The samples are written once, so they outlast their chunk only by being carried along. */
static void the_log_does_not_grow_for_ever(void **state)
{
	enum {
		LEASES = 8000,
		COMMITS = 100
	};
	struct store *store = open_prefix(*state, NULL);
	struct lease_record *leases = g_new0(struct lease_record, LEASES);
	struct change *changes = g_new(struct change, LEASES);

	commit_samples(store);

	for (int commit = 0; commit <= COMMITS; commit++) {
		for (size_t i = 0; i < LEASES; i++) {
			leases[i].token.serial = i + 1;
			changes[i] =
				commit < COMMITS
					? (struct change){RECORD_LEASE, .lease = &leases[i]}
					: (struct change){RECORD_LEASE, true, .key.serial = i + 1};
		}
		assert_int_equal(store_commit(store, changes, LEASES, NULL), COMMIT_STORED);
	}
	store_close(store);
	g_free(changes);
	g_free(leases);

	json_auto_t *log = read_log(*state);

	assert_in_range(etcd_read_integer(log, "count"), 1, 10);
	assert_reopens_with_samples(*state, 0);
}

static json_t *read_head(const struct store_fixture *fixture)
{
	g_autofree char *key = g_strconcat(fixture->place, "head", NULL);
	json_auto_t *response = call("kv/txn", json_pack("{s[o]}", "success", etcd_get(key)));
	g_autoptr(GBytes) value = etcd_read_bytes(etcd_got(response, 0), "value");

	return json_loadb(g_bytes_get_data(value, NULL), g_bytes_get_size(value), 0, NULL);
}

static bool count_record(void *count, const struct change *record, GError **error G_GNUC_UNUSED)
{
	assert_int_equal(record->lease->state, LEASE_ENDED);
	++*(size_t *)count;
	return true;
}

/* One lease of each slice is left, so that no chunk goes unless that lease is carried along. */
static void a_large_round_is_ended_and_erased_in_small_commits(void **state)
{
	enum {
		SLICE = 2000,
		SLICES = 50
	};
	struct store *store = open_prefix(*state, NULL);
	g_autofree struct lease_record *leases = g_new0(struct lease_record, SLICE);
	g_autofree struct change *changes = g_new(struct change, SLICE);
	json_int_t first = 0;
	json_int_t next = 0;
	size_t left = 0;

	for (int commit = 0; commit < 3 * SLICES; commit++) {
		json_int_t before = next;

		for (int i = 0; i < SLICE; i++) {
			uint64_t serial = 1 + commit % SLICES * SLICE + i;

			leases[i].token.serial = serial;
			leases[i].state = commit < SLICES ? LEASE_RUNNING : LEASE_ENDED;
			changes[i] =
				commit < 2 * SLICES
					? (struct change){RECORD_LEASE, .lease = &leases[i]}
					: (struct change){RECORD_LEASE, true, .key.serial = serial};
		}
		assert_int_equal(store_commit(store, changes, SLICE - (commit >= 2 * SLICES), NULL),
		                 COMMIT_STORED);

		json_auto_t *head = read_head(*state);

		assert_int_equal(json_unpack(head, "{sI sI}", "first", &first, "next", &next), 0);
		assert_in_range(next - before, 1, 2);
	}
	store_close(store);

	/* The erasures' own chunks are small enough to stay. */
	assert_in_range(next - first, 1, SLICES + 10);
	store = open_prefix(*state, NULL);
	assert_true(store_load(store, count_record, &left, NULL));
	assert_int_equal(left, SLICES);
	store_close(store);
}

#define WITH_A_PREFIX(test) cmocka_unit_test_setup_teardown(test, take_prefix, drop_prefix)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_CONTRACT(WITH_A_PREFIX),
		WITH_A_PREFIX(a_deposed_leader_writes_nothing),
		WITH_A_PREFIX(a_failed_commit_finds_out_what_is_stored),
		WITH_A_PREFIX(a_writer_whose_commits_are_lost_writes_no_more),
		WITH_A_PREFIX(a_term_of_the_same_number_is_another),
		WITH_A_PREFIX(a_log_of_over_4_mib_is_read),
		WITH_A_PREFIX(entries_past_the_head_do_not_count),
		WITH_A_PREFIX(a_full_etcd_is_named),
		cmocka_unit_test(a_refusal_is_not_hidden_by_a_broken_endpoint),
		cmocka_unit_test(a_new_client_starts_at_the_endpoint_that_last_answered),
		WITH_A_PREFIX(a_newer_format_is_refused_untouched),
		WITH_A_PREFIX(damage_is_named),
		WITH_A_PREFIX(format_1_still_opens),
		WITH_A_PREFIX(format_2_still_opens),
		WITH_A_PREFIX(a_large_chunk_is_compressed_from_format_2_on),
		WITH_A_PREFIX(the_format_rises_only_with_a_commit_and_never_falls),
		WITH_A_PREFIX(a_large_round_is_ended_and_erased_in_small_commits),
		WITH_A_PREFIX(the_log_does_not_grow_for_ever),
	};

	return cmocka_run_group_tests(tests, start_etcd, stop_etcd);
}
