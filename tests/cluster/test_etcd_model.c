/*
 * Holds the model to the real etcd. Each request goes to both, which must give the same answer, and
 * the test then says what that is. Both begin empty, so even their revisions agree.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "tests/cluster/etcd_model.h"
#include "tests/sched/store/etcd/real_etcd.h"

#define PATIENCE_MS 60000
#define LONG_TTL 3600
#define QUOTA 900000

static struct real_etcd real_etcd;
static struct etcd_model *model;
static int64_t model_time;

static int start_both(void **state G_GNUC_UNUSED)
{
	real_etcd_start(&real_etcd, "--quota-backend-bytes " G_STRINGIFY(QUOTA));
	model = etcd_model_create(QUOTA);
	return 0;
}

static int stop_both(void **state G_GNUC_UNUSED)
{
	etcd_model_destroy(model);
	real_etcd_stop(&real_etcd);
	return 0;
}

/* Leaves of the headers only what the product reads, and both could agree on. */
static json_t *trim(json_t *response)
{
	json_t *header = json_object_get(json_object_get(response, "result") ?: response, "header");
	json_t *operation;
	size_t i;

	json_object_del(header, "cluster_id");
	json_object_del(header, "member_id");
	json_object_del(header, "raft_term");
	json_object_del(response, "error");
	json_array_foreach(json_object_get(response, "responses"), i, operation)
		json_object_del(json_object_iter_value(json_object_iter(operation)), "header");
	return response;
}

static json_t *ask_real(const char *path, json_t *request)
{
	g_autoptr(GError) error = NULL;
	json_t *response = etcd_call(real_etcd.client, path, request, PATIENCE_MS, &error);

	if (response != NULL)
		return trim(response);
	assert_int_equal(error->domain, ETCD_REFUSAL);
	return json_pack("{si ss}", "code", error->code, "message",
	                 strstr(error->message, "etcdserver: ") ?: error->message);
}

/* Takes over the request. */
static json_t *ask(const char *path, json_t *request)
{
	json_auto_t *modelled = trim(etcd_model_serve(model, path, request, model_time));
	json_t *real = ask_real(path, request);
	g_autofree char *of_model = json_dumps(modelled, JSON_SORT_KEYS);
	g_autofree char *of_real = json_dumps(real, JSON_SORT_KEYS);

	assert_string_equal(of_model, of_real);
	return real;
}

static int64_t number_in(json_t *response, const char *name)
{
	json_auto_t *owned = response;

	if (g_str_equal(name, "code"))
		return json_integer_value(json_object_get(owned, name));
	return etcd_read_integer(json_object_get(owned, "result") ?: owned, name);
}

static json_t *transact(json_t *operation)
{
	return ask("kv/txn", json_pack("{s[o]}", "success", operation));
}

/* Returns the revision after it. */
static int64_t perform(json_t *operation)
{
	json_auto_t *response = transact(operation);

	return etcd_revision(response);
}

static int64_t put(const char *key, int64_t lease)
{
	return perform(etcd_put(key, etcd_text(key), lease));
}

/* 0 if there is no such key. */
static int64_t read_of(const char *key, const char *name)
{
	json_auto_t *response = transact(etcd_get(key));

	return etcd_read_integer(etcd_got(response, 0), name);
}

static bool holds(json_t *comparison)
{
	json_auto_t *response = ask("kv/txn", json_pack("{s[o]}", "compare", comparison));

	return etcd_succeeded(response);
}

static json_t *range(const char *from, const char *until, int64_t revision)
{
	return ask("kv/range", json_pack("{so so so}", "key", etcd_text(from), "range_end",
	                                 etcd_text(until), "revision", etcd_integer(revision)));
}

static json_t *grant(int64_t id, int64_t ttl)
{
	return ask("lease/grant",
	           json_pack("{so so}", "ID", etcd_integer(id), "TTL", etcd_integer(ttl)));
}

static json_t *ask_of_lease(const char *path, int64_t id)
{
	return ask(path, json_pack("{so}", "ID", etcd_integer(id)));
}

static json_t *compact(int64_t revision)
{
	return ask("kv/compaction", json_pack("{so}", "revision", etcd_integer(revision)));
}

static void a_key_keeps_its_first_revision_until_it_is_deleted(void **state G_GNUC_UNUSED)
{
	int64_t created = put("a", 0);
	int64_t changed = put("a", 0);

	assert_int_equal(changed, created + 1);
	assert_true(holds(etcd_if_created_at("a", created)));
	assert_true(holds(etcd_if_changed_at("a", changed)));
	assert_false(holds(etcd_if_changed_at("a", created)));
	assert_false(holds(etcd_if_created_at("a", 0)));
	perform(etcd_delete("a", "b"));
	assert_true(holds(etcd_if_created_at("a", 0)));
	assert_true(holds(etcd_if_changed_at("a", 0)));
	assert_false(holds(etcd_if_created_at("a", created)));
	assert_int_equal(put("a", 0), changed + 2);
	assert_int_equal(read_of("a", "create_revision"), changed + 2);
}

static void a_transaction_takes_one_branch_in_one_revision(void **state G_GNUC_UNUSED)
{
	int64_t before = put("b0", 0);

	for (int round = 0; round < 2; round++) {
		json_auto_t *response =
			ask("kv/txn",
		            json_pack("{s[oo] s[ooo] s[o]}", "compare",
		                      etcd_if_created_at("b0", before), etcd_if_created_at("b1", 0),
		                      "success", etcd_put("b1", etcd_text(""), 0),
		                      etcd_put("b2", etcd_text("x"), 0), etcd_get("b1"), "failure",
		                      etcd_get("b2")));

		assert_int_equal(etcd_succeeded(response), round == 0);
		assert_int_equal(etcd_revision(response), before + 1);
		assert_non_null(etcd_got(response, round == 0 ? 2 : 0));
	}
	assert_int_equal(perform(etcd_delete("b3", "c")), before + 1);
}

static void the_past_can_be_read_until_it_is_compacted(void **state G_GNUC_UNUSED)
{
	int64_t first = put("c1", 0);
	int64_t second = put("c2", 0);
	int64_t third = perform(etcd_delete("c1", "c2"));

	assert_int_equal(number_in(range("c", "d", second), "count"), 2);
	assert_int_equal(number_in(range("c", "d", 0), "count"), 1);
	assert_int_equal(number_in(range("c", "d", third + 1), "code"), 11);
	assert_int_equal(number_in(compact(second), "code"), 0);
	assert_int_equal(number_in(compact(second), "code"), 11);
	assert_int_equal(number_in(compact(third + 1), "code"), 11);
	assert_int_equal(number_in(range("c", "d", first), "code"), 11);
	assert_int_equal(number_in(range("c", "d", second), "count"), 2);
}

static void a_revoked_lease_takes_its_keys_and_allows_no_more(void **state G_GNUC_UNUSED)
{
	assert_int_equal(number_in(grant(1, LONG_TTL), "TTL"), LONG_TTL);
	put("d1", 1);
	put("d2", 1);
	put("d3", 1);

	int64_t before = put("d3", 0);

	assert_true(holds(etcd_if_leased_to("d1", 1)));
	assert_false(holds(etcd_if_leased_to("d3", 1)));
	assert_int_equal(number_in(ask_of_lease("lease/keepalive", 1), "TTL"), LONG_TTL);
	json_decref(ask_of_lease("lease/revoke", 1));
	assert_false(holds(etcd_if_leased_to("d1", 1)));
	assert_int_equal(number_in(range("d", "e", 0), "count"), 1);
	assert_int_equal(number_in(ask_of_lease("lease/keepalive", 1), "TTL"), 0);
	assert_int_equal(number_in(ask_of_lease("lease/revoke", 1), "code"), 5);

	json_t *request = json_pack("{s[oo]}", "success", etcd_put("d4", etcd_text(""), 0),
	                            etcd_put("d1", etcd_text(""), 1));

	assert_int_equal(number_in(ask("kv/txn", request), "code"), 5);
	assert_int_equal(perform(etcd_get("d4")), before + 1);
}

static bool real_has(const char *key)
{
	json_auto_t *response = ask_real("kv/txn", json_pack("{s[o]}", "success", etcd_get(key)));

	return etcd_got(response, 0) != NULL;
}

/* On a loaded machine, a brief lease may lapse first. */
static bool put_in_time(const char *key, int64_t lease)
{
	json_auto_t *request = json_pack("{s[o]}", "success", etcd_put(key, etcd_text(key), lease));

	if (number_in(ask_real("kv/txn", json_incref(request)), "code") != 0)
		return false;
	json_decref(etcd_model_serve(model, "kv/txn", request, model_time));
	return true;
}

/* The real one has no virtual time, so the model's is moved on once the lease has lapsed there. */
static void a_lease_lapses_with_its_keys(void **state G_GNUC_UNUSED)
{
	int64_t brief = 2;

	json_decref(grant(2, LONG_TTL));
	put("e2", 2);
	do
		assert_int_equal(number_in(grant(++brief, 1), "TTL"), 2);
	while (!put_in_time("e3", brief));
	for (int waited = 0; real_has("e3") && waited < PATIENCE_MS; waited += 50)
		g_usleep(50 * G_TIME_SPAN_MILLISECOND);
	model_time += 2 * G_TIME_SPAN_SECOND;
	assert_int_equal(read_of("e3", "lease"), 0);
	assert_int_equal(read_of("e2", "lease"), 2);
	assert_int_equal(number_in(ask_of_lease("lease/keepalive", brief), "TTL"), 0);
}

static json_t *ask_model(const char *path, json_t *request)
{
	json_auto_t *owned = request;

	return etcd_model_serve(model, path, owned, model_time);
}

static int64_t spare_entries(json_t *(*ask_one)(const char *path, json_t *request))
{
	json_auto_t *status = ask_one("maintenance/status", json_object());

	assert_true(etcd_read_integer(status, "dbSizeInUse") > 0);
	return etcd_read_integer(status, "raftIndex") - etcd_revision(status);
}

/* Their indexes differ, as those of two real ones would. */
static void a_write_takes_a_raft_entry_and_so_does_a_lease(void **state G_GNUC_UNUSED)
{
	int64_t of_real = spare_entries(ask_real);
	int64_t of_model = spare_entries(ask_model);

	put("g", 0);
	json_decref(grant(99, LONG_TTL));
	assert_true(spare_entries(ask_real) > of_real);
	assert_true(spare_entries(ask_model) > of_model);
}

static void the_metrics_have_the_quota(void **state G_GNUC_UNUSED)
{
	g_autofree char *of_real = etcd_fetch_page(real_etcd.client, "/metrics", PATIENCE_MS);
	g_autofree char *of_model = etcd_model_page(model, "/metrics");

	assert_non_null(strstr(of_real, of_model));
}

static char *draw_key(GRand *random)
{
	return g_strdup_printf("f%d", g_rand_int_range(random, 0, 6));
}

static json_t *draw_comparison(GRand *random)
{
	g_autofree char *key = draw_key(random);
	bool by_creation = g_rand_boolean(random);
	int64_t revision = read_of(key, by_creation ? "create_revision" : "mod_revision") +
	                   (g_rand_int_range(random, 0, 4) == 0);

	return (by_creation ? etcd_if_created_at : etcd_if_changed_at)(key, revision);
}

/* etcd refuses a transaction that writes a key twice, so each of these writes once. */
static json_t *draw_operations(GRand *random, int64_t lease)
{
	g_autofree char *read = draw_key(random);
	g_autofree char *written = draw_key(random);
	json_t *write =
		g_rand_int_range(random, 0, 4) == 0
			? etcd_delete(written, "f5")
			: etcd_put(written, etcd_text(read), g_rand_boolean(random) * lease);

	return json_pack("[ooo]", etcd_get(read), write, etcd_get(read));
}

static void both_agree_on_random_requests(void **state G_GNUC_UNUSED)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	int64_t lease = 100;

	for (int i = 0; i < 200; i++) {
		int choice = g_rand_int_range(random, 0, 12);
		int64_t revision = perform(etcd_get("f")) - g_rand_int_range(random, -1, 8);

		if (choice == 0) {
			json_decref(grant(++lease, LONG_TTL));
		} else if (choice == 1) {
			json_decref(ask_of_lease("lease/revoke", lease));
		} else if (choice == 2) {
			json_decref(compact(revision));
		} else if (choice < 6) {
			json_decref(range("f1", "g", revision));
		} else {
			json_t *request = json_pack("{s[o]}", "compare", draw_comparison(random));

			json_object_set_new(request, "success", draw_operations(random, lease));
			json_object_set_new(request, "failure", draw_operations(random, lease));
			json_decref(ask("kv/txn", request));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_key_keeps_its_first_revision_until_it_is_deleted),
		cmocka_unit_test(a_transaction_takes_one_branch_in_one_revision),
		cmocka_unit_test(the_past_can_be_read_until_it_is_compacted),
		cmocka_unit_test(a_revoked_lease_takes_its_keys_and_allows_no_more),
		cmocka_unit_test(a_lease_lapses_with_its_keys),
		cmocka_unit_test(a_write_takes_a_raft_entry_and_so_does_a_lease),
		cmocka_unit_test(the_metrics_have_the_quota),
		cmocka_unit_test(both_agree_on_random_requests),
	};

	return cmocka_run_group_tests(tests, start_both, stop_both);
}
