/* The etcd store, on a real etcd that these tests start. Each has a prefix of its own. */
#include "tests/sched/store/store_contract.h"

#include <netinet/in.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "sched/store/etcd/etcd_store.h"

#define PATIENCE_MS 60000
#define FENCE "/leader"

static char *endpoints[3];
static const struct etcd_access access_to_etcd = {.endpoints = endpoints};
static struct etcd *client;
static char *folder;
static GPid server;

static char *free_url(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET,
	                              .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	int probe = socket(AF_INET, SOCK_STREAM, 0);

	assert_int_equal(bind(probe, (struct sockaddr *)&address, size), 0);
	assert_int_equal(getsockname(probe, (struct sockaddr *)&address, &size), 0);
	close(probe);
	return g_strdup_printf("http://127.0.0.1:%u", ntohs(address.sin_port));
}

static void die_with_parent(void *context G_GNUC_UNUSED)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* Nothing listens at the first endpoint, so every store has to pass over it. */
static int start_etcd(void **state G_GNUC_UNUSED)
{
	g_autofree char *peer = free_url();
	g_auto(GStrv) words = NULL;
	json_t *status = NULL;

	endpoints[0] = free_url();
	endpoints[1] = free_url();
	folder = g_dir_make_tmp("muster-etcd-XXXXXX", NULL);

	g_autofree char *command = g_strdup_printf(
		"etcd --data-dir %s --listen-client-urls %s --advertise-client-urls %s "
		"--listen-peer-urls %s --initial-advertise-peer-urls %s --initial-cluster "
		"default=%s",
		folder, endpoints[1], endpoints[1], peer, peer, peer);

	assert_true(g_shell_parse_argv(command, NULL, &words, NULL));
	assert_true(g_spawn_async(NULL, words, NULL,
	                          G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
	                                  G_SPAWN_STDERR_TO_DEV_NULL,
	                          die_with_parent, NULL, &server, NULL));
	client = etcd_open(&access_to_etcd);
	for (int waited = 0; status == NULL && waited < PATIENCE_MS; waited += 50) {
		g_usleep(50 * G_TIME_SPAN_MILLISECOND);
		status = etcd_ask(client, "kv/range", json_pack("{so}", "key", etcd_text("/")),
		                  1000, NULL);
	}
	assert_non_null(status);
	json_decref(status);
	return 0;
}

static int stop_etcd(void **state G_GNUC_UNUSED)
{
	kill(server, SIGKILL);
	waitpid(server, NULL, 0);
	etcd_close(client);
	return !g_spawn_sync(NULL, (char *[]){"rm", "-r", folder, NULL}, NULL, G_SPAWN_SEARCH_PATH,
	                     NULL, NULL, NULL, NULL, NULL, NULL);
}

static json_t *call(const char *path, json_t *request)
{
	json_t *response = etcd_ask(client, path, request, PATIENCE_MS, NULL);

	assert_non_null(response);
	return response;
}

/* Returns the revision after it. */
static int64_t perform(json_t *operation)
{
	json_auto_t *response = call("kv/txn", json_pack("{s[o]}", "success", operation));

	return etcd_revision(response);
}

static void put(const struct store_fixture *fixture, const char *name, json_t *value)
{
	g_autofree char *key = g_strconcat(fixture->place, name, NULL);

	perform(etcd_put(key, value, 0));
}

static struct store *open_fenced(const struct store_fixture *fixture, int64_t revision,
                                 GError **error)
{
	return etcd_store_open(&access_to_etcd, fixture->place,
	                       (struct etcd_fence){FENCE, revision}, true, error);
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

static void a_full_etcd_is_named(void **state)
{
	struct store *store = open_prefix(*state, NULL);

	raise_alarm(*state, true);
	assert_cannot_commit(store, "etcdctl alarm disarm");
	raise_alarm(*state, false);
	store_close(store);
}

static void assert_refused(const struct store_fixture *fixture, const char *why)
{
	g_autoptr(GError) error = NULL;

	assert_null(open_prefix(fixture, &error));
	assert_non_null(strstr(error->message, why));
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

static void format_1_still_opens(void **state)
{
	g_autofree char *chunk = NULL;

	assert_true(g_file_get_contents(STORE_FIXTURES "/etcd/etcd-format-1.base64", &chunk, NULL,
	                                NULL));
	put(*state, "log/0000000000000007", json_string(chunk));
	put(*state, "head", etcd_text("{\"format\": 1, \"first\": 7, \"next\": 8}"));
	assert_reopens_with_samples(*state, 0);
}

static json_t *read_log(const struct store_fixture *fixture, int64_t revision)
{
	g_autofree char *start = g_strconcat(fixture->place, "log/", NULL);
	g_autofree char *end = g_strconcat(fixture->place, "log0", NULL);

	return etcd_ask(client, "kv/range",
	                json_pack("{so so sb so}", "key", etcd_text(start), "range_end",
	                          etcd_text(end), "count_only", true, "revision",
	                          etcd_integer(revision)),
	                PATIENCE_MS, NULL);
}

/* The samples are written once, so they outlast their chunk only by being carried along. */
static void neither_the_log_nor_its_history_grows_for_ever(void **state)
{
	enum {
		LEASES = 8000,
		COMMITS = 100
	};
	struct store *store = open_prefix(*state, NULL);
	struct lease_record *leases = g_new0(struct lease_record, LEASES);
	struct change *changes = g_new(struct change, LEASES);

	commit_samples(store);

	int64_t start = perform(etcd_get("/"));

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

	json_auto_t *log = read_log(*state, 0);

	assert_in_range(etcd_read_integer(log, "count"), 1, 10);
	assert_null(read_log(*state, start));
	assert_reopens_with_samples(*state, 0);
}

#define WITH_A_PREFIX(test) cmocka_unit_test_setup_teardown(test, take_prefix, drop_prefix)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_CONTRACT(WITH_A_PREFIX),
		WITH_A_PREFIX(a_deposed_leader_writes_nothing),
		WITH_A_PREFIX(a_failed_commit_finds_out_what_is_stored),
		WITH_A_PREFIX(entries_past_the_head_do_not_count),
		WITH_A_PREFIX(a_full_etcd_is_named),
		WITH_A_PREFIX(a_newer_format_is_refused_untouched),
		WITH_A_PREFIX(damage_is_named),
		WITH_A_PREFIX(format_1_still_opens),
		WITH_A_PREFIX(neither_the_log_nor_its_history_grows_for_ever),
	};

	return cmocka_run_group_tests(tests, start_etcd, stop_etcd);
}
