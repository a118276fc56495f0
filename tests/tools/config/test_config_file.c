#include "tests/sched/spec/json_text.h"
#include "tests/tools/formats/saved_file.h"
#include "tools/config/config_file.h"
#include "tools/formats/address.h"

static struct config accept_file(const char *path, const char *title)
{
	struct config config;
	GError *error = NULL;

	config_load(&config, path, &error);
	assert_accepted(error, title);
	return config;
}

static void assert_address(const struct sockaddr_storage *address, const char *expected)
{
	char text[ADDRESS_TEXT_SIZE];

	assert_string_equal(address_format(address, text), expected);
}

static void assert_in_scratch_folder(const char *path, const char *name)
{
	g_autofree char *expected = g_canonicalize_filename(name, NULL);

	assert_string_equal(path, expected);
}

static void test_defaults(G_GNUC_UNUSED void **state)
{
	const char *const paths[] = {NULL, save("empty", "# nothing\n"),
	                             save("nulls", "tick:\npolicies:\ndataplane:\n")};

	FOR_EACH(path, paths)
	{
		struct config config = accept_file(*path, "defaults");

		assert_address(&config.dataplane.listen[0], "127.0.0.1:7420");
		assert_address(&config.api, "127.0.0.1:7421");
		assert_in_scratch_folder(config.state, "muster-state");
		assert_json(config.settings.policies, "[{'name': 'priority'}, {'name': 'gang'}]");
		assert_int_equal(config.settings.attributes.count, 4);
		assert_int_equal(config.settings.mode, MODE_ONLINE);
		assert_int_equal(config.settings.tick, 100);
		assert_int_equal(config.dataplane.driver, DRIVER_SOCKET);
		assert_int_equal(config.dataplane.workers, 1);
		config_clear(&config);
	}
}

static const char every_key[] =
	"listen: [0.0.0.0:1, '[::1]:2']\n"
	"API: 127.0.0.1:3\n"
	"auth: none\n"
	"state: data/../kept\n"
	"attributes: [RAM, battery]\n"
	"Mode: Offline\n"
	"policies: [SRSF, {Name: irs, Fairness: 0.5}, {load: /p.so, Tag: '1'}]\n"
	"tick: 20ms\n"
	"offer_ttl: \"3\"\n"
	"offer_budget: off\n"
	"hold_timeout: 1m\n"
	"waiting_room: {capacity: 1e7, ttl: 5s}\n"
	"pacing: {wanted: 1s, idle: 2s, rate: 9}\n"
	"keep: {seats: 0, jobs: 1h}\n"
	"series: {max_memory: 1.5 gib}\n"
	"tenants: {Lab: {Max_Jobs: 1e2, max_priority: -1, max_leases: none}, DEFAULT: {max_leases: "
	"0},\n"
	"          ops: none}\n"
	"dataplane:\n"
	"  driver: DPDK\n"
	"  cpus: [2, 3]\n"
	"  eal: -a 0000:3b:00.0\n";

static void assert_every_setting(const struct settings *settings)
{
	assert_int_equal(settings->attributes.count, 2);
	assert_string_equal(settings->attributes.names[0], "ram");
	assert_int_equal(settings->mode, MODE_OFFLINE);
	assert_json(settings->policies, "[{'name': 'srsf'}, {'name': 'irs', 'fairness': 0.5}, "
	                                "{'load': '/p.so', 'Tag': '1'}]");
	assert_int_equal(settings->tick, 20);
	assert_int_equal(settings->offer_ttl, 3000);
	assert_false(settings->offer_budget);
	assert_int_equal(settings->hold_timeout, 60000);
	assert_int_equal(settings->waiting_room.capacity, 10000000);
	assert_int_equal(settings->waiting_room.ttl, 5000);
	assert_int_equal(settings->pacing.wanted, 1000);
	assert_int_equal(settings->pacing.idle, 2000);
	assert_int_equal(settings->pacing.rate, 9);
	assert_int_equal(settings->keep.seats, 0);
	assert_int_equal(settings->keep.jobs, 3600000);
	assert_int_equal(settings->series.max_memory, 3 << 29);
	assert_json(settings->tenants, "{'Lab': {'max_jobs': 100, 'max_priority': -1}, "
	                               "'default': {'max_leases': 0}, 'ops': {}}");
}

static void test_every_key_however_it_was_saved(G_GNUC_UNUSED void **state)
{
	FOR_EACH(saving, savings)
	{
		struct config config = accept_file(save_as("f", every_key, saving), saving->name);

		assert_every_setting(&config.settings);
		assert_int_equal(config.dataplane.listen_count, 2);
		assert_address(&config.dataplane.listen[1], "[::1]:2");
		assert_address(&config.api, "127.0.0.1:3");
		assert_in_scratch_folder(config.state, "kept");
		assert_int_equal(config.dataplane.driver, DRIVER_DPDK);
		assert_int_equal(config.dataplane.workers, 2);
		assert_int_equal(config.dataplane.cpus[1], 3);
		assert_string_equal(config.dataplane.eal, "-a 0000:3b:00.0");
		config_clear(&config);
	}
}

static void test_an_empty_stack_and_a_lone_policy(G_GNUC_UNUSED void **state)
{
	static const char *const rows[][2] = {{"policies: []", "[]"},
	                                      {"policies: drf", "[{'name': 'drf'}]"}};

	FOR_EACH(row, rows)
	{
		struct config config = accept_file(save("f", (*row)[0]), (*row)[0]);

		assert_json(config.settings.policies, (*row)[1]);
		config_clear(&config);
	}
}

static void test_errors_name_the_file_line_and_key(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"- mode", "f:1: expected keys with values, but found a list"},
		{"tick: 1\n---\ntick: 2", "f:3: a configuration is one document"},
		{"tick: 1\nTick: 2", "f:2: \"Tick\" is given twice"},
		{"\npolicy: [drf]", "f:2: unknown key \"policy\"; did you mean \"policies\"?"},
		{"dataplane:\n  worker: 2", "f:2: dataplane: unknown key \"worker\"; did you mean"},
		{"series: {max_memory: 4G}",
	         "f:1: series: max_memory: \"4G\" is not a size such as"},
		{"series: {max_memory: 1e9TB}", "f:1: series: max_memory: \"1e9TB\" is too large"},
		{"tenants: [a]", "f:1: tenants: expected tenants' names with their quotas"},
		{"tenants:\n  max_jobs: 1",
	         "f:2: tenants: \"max_jobs\" belongs under a tenant's name"},
		{"tenants:\n  a:\n  b: {}", "f:2: tenants: \"a\" has no quota"},
		{"tenants: {a: 5}", "tenants: a: expected a quota"},
		{"tenants: {\"a\\\"\\nb\": {}}", "cannot be a name"},
		{"tenants: {default: {}, Default: {}}", "\"Default\" is given twice"},
		{"tenants:\n  a:\n    max_job: 1",
	         "f:3: tenants: a: unknown key \"max_job\"; did you mean"},
		{"tenants: {a: {max_leases: -1}}", "tenants: a: max_leases: "},
		{"keep.jobs: 1", "f:1: unknown key \"keep.jobs\""},
		{"workers: 2", "f:1: \"workers\" belongs under \"dataplane\""},
		{"mode: batch", "f:1: mode: expected online or offline, but found \"batch\""},
		{"tick: 0", "tick: \"0\" is too short: the least is 1ms"},
		{"offer_ttl: 2d", "offer_ttl: 2d is too long: the most is 1d"},
		{"waiting_room: {capacity: 1,000}", "f:1: waiting_room: "},
		{"waiting_room: 5", "waiting_room: expected keys with values"},
		{"listen: 7420", "listen: \"7420\" is not HOST:PORT"},
		{"listen: 127.0.0.1:0", "f:1: listen: devices need a port"},
		{"listen: []", "give at least one address"},
		{"listen:\n- 127.0.0.1:1\n- localhost:1",
	         "f:3: listen: \"localhost:1\" is listed twice"},
		{"tick: 1\nlisten: 0.0.0.0:1", "f:2: listen: 0.0.0.0:1 is not a loopback address"},
		{"api: '[::]:1'", "\"auth: none\""},
		{"state: ''", "state: expected a folder"},
		{"attributes:\n- ram\n- RAM", "f:3: attributes: \"RAM\" is listed twice"},
		{"policies:\n- drf\n- {irs: {scope: round}}",
	         "f:3: policies: this has no \"name\""},
		{"policies: [{name: drf, load: p.so}]", "not both"},
		{"dataplane: {workers: 0}", "dataplane: workers: \"0\" is not a whole number"},
		{"dataplane:\n  workers: 3\n  cpus: [1, 2]",
	         "f:3: dataplane: cpus: it lists 2, but workers is 3"},
		{"dataplane: {eal: --no-pci}", "only DPDK takes these"},
		{"dataplane:\n  interface: eth0", "f:2: dataplane: interface: `listen` has only"},
		{"dataplane: {driver: dpdk, interface: eth0}", "DPDK takes a whole port"},
		{"dataplane: {interface: [a, b]}", "an interface's name"},
		{"dataplane: {driver: dpdk, eal: \"-a 'x\"}", "check its quotes"},
		{"auth: yes", "auth: give \"none\", or"},
		{"auth: {fleet_key: []}", "auth: fleet_key: give at least one file"},
		{"auth: {encrypt: required}", "auth: encrypt: devices encrypt with their keys"},
		{"auth: {fleet_key: none, encrypt: required}", "this needs \"fleet_key: FILE"},
		{"auth: {fleet_key: a, encrypt: true}", "required"},
		{"auth: {fleet_key: [a, none]}", "cannot stand in a list"},
		{"auth: {fleet_key: [a, b, c, d, e]}", "4 keys at most"},
		{"auth: {api_tokens: t}\nlisten: 0.0.0.0:1", "add \"auth: {fleet_key: FILE}"},
		{"auth: {fleet_key: none}\napi: 0.0.0.0:1", "f:2: api: 0.0.0.0:1 is not a"},
		{"api_tls: {key: k}", "api_tls: give both"},
		{"listen_http: 0.0.0.0:443", "f:1: listen_http: 0.0.0.0:443 is not a loopback"},
		{"listen_http: 127.0.0.1:0", "a port that they know"},
		{"listen_http_tls: {certificate: a, key: b}", "needs listen_http"},
		{"listen_http: 127.0.0.1:443\ndataplane: {workers: 64}", "one of the 64"},
		{"cluster: {name: prod}", "f:1: cluster: give etcd"},
		{"cluster: {etcd: 'a:2379'}", "\"a:2379\" is no URL such as"},
		{"cluster: {etcd: 'http://a:1,http://b:1'}", "is no URL such as"},
		{"cluster: {etcd: 'http://me:secret@a'}", "etcd: a URL may have no user"},
		{"cluster: {etcd: 'http://a', name: a/b}", "name: a name is up to 63"},
		{"cluster: {etcd: 'http://a', election_ttl: 1s}", "election_ttl: "},
		{"cluster: {etcd: 'http://a', etcd_user: me}", "both etcd_user and"},
		{"cluster: {etcd: 'http://a', etcd_tls: {ca: c}}", "make that https"},
		{"cluster: {etcd: 'https://a', etcd_tls: {key: k}}", "both certificate and key"},
	};
	struct config config;
	GError *error = NULL;

	FOR_EACH(row, rows)
	{
		assert_false(config_load(&config, save("f", row->input), &error));
		assert_refused(&error, row);
	}
}

static void assert_restart_key(const struct config *running, const char *text, const char *expected)
{
	struct config wanted = accept_file(save("f", text), text);
	const char *key = config_restart_key(running, &wanted);

	assert_string_equal(key == NULL ? "none" : key, expected);
	config_clear(&wanted);
}

static void test_which_keys_need_a_restart(G_GNUC_UNUSED void **state)
{
	static const char *const rows[][2] = {
		{"{mode: offline, policies: drf, attributes: a, tick: 1, state: ./muster-state}",
	         "none"},
		{"listen: [127.0.0.1:7420, 127.0.0.1:1]", "listen"},
		{"api: 127.0.0.1:1", "api"},
		{"state: other", "state"},
		{"cluster: {etcd: 'http://a'}", "cluster"},
		{"dataplane: {driver: dpdk}", "dataplane.driver"},
		{"dataplane: {workers: 2}", "dataplane.workers"},
		{"dataplane: {cpus: 0}", "dataplane.cpus"},
		{"user: nobody", "user"},
		{"listen_http: 127.0.0.1:1", "listen_http"},
		{"api_tls: {certificate: c, key: k}", "api_tls"},
		{"{auth: {fleet_key: k, api_tokens: t}, log_format: json}", "none"},
	};
	struct config running = accept_file(NULL, "defaults");

	FOR_EACH(row, rows)
	assert_restart_key(&running, (*row)[0], (*row)[1]);
	config_clear(&running);
}

static void test_a_reload_may_change_tls_files_but_nothing_of_a_cluster(G_GNUC_UNUSED void **state)
{
	static const char *const rows[][2] = {
		{"{api_tls: {certificate: d, key: l}, cluster: {etcd: ['http://a/']}}", "none"},
		{"cluster: {etcd: 'http://a'}", "api_tls"},
		{"{api_tls: {certificate: c, key: k}, cluster: {etcd: 'http://b'}}", "cluster"},
		{"{api_tls: {certificate: c, key: k}, cluster: {etcd: 'http://a', compact: no}}",
	         "cluster"},
		{"api_tls: {certificate: c, key: k}", "cluster"},
	};
	struct config running = accept_file(
		save("f", "{api_tls: {certificate: c, key: k}, cluster: {etcd: 'http://a'}}"), "");

	FOR_EACH(row, rows)
	assert_restart_key(&running, (*row)[0], (*row)[1]);
	config_clear(&running);
}

static void test_each_address_has_a_guard_of_its_own(G_GNUC_UNUSED void **state)
{
	struct config config = accept_file(save("f", "listen: 0.0.0.0:1\napi: 0.0.0.0:2\n"
	                                             "auth: {fleet_key: [a, b], api_tokens: None}"),
	                                   "keys");

	assert_int_equal(config.auth.fleet_key_count, 2);
	assert_in_scratch_folder(config.auth.fleet_keys[1], "b");
	assert_null(config.auth.api_tokens);
	config_clear(&config);

	config = accept_file(save("f", "listen: 0.0.0.0:1\napi: 0.0.0.0:2\n"
	                               "auth: {fleet_key: none, api_tokens: t}"),
	                     "tokens");
	assert_int_equal(config.auth.fleet_key_count, 0);
	assert_in_scratch_folder(config.auth.api_tokens, "t");
	config_clear(&config);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_defaults),
		cmocka_unit_test(test_every_key_however_it_was_saved),
		cmocka_unit_test(test_an_empty_stack_and_a_lone_policy),
		cmocka_unit_test(test_errors_name_the_file_line_and_key),
		cmocka_unit_test(test_each_address_has_a_guard_of_its_own),
		cmocka_unit_test(test_which_keys_need_a_restart),
		cmocka_unit_test(test_a_reload_may_change_tls_files_but_nothing_of_a_cluster),
	};

	return cmocka_run_group_tests(tests, enter_scratch_folder, remove_scratch_folder);
}
