/* The simulator's devices against a plain libmuster device. The test listens in on server_ask(). */
#include <glib/gstdio.h>

#include "tests/tools/libmuster/script.h"
#include "tools/sim/run.h"
#include "tools/sim/server.h"

#define WORK_MS 500000
#define HEARTBEAT_MS 2000

/* The silences of a device that works: each ends in a PING. */
struct silences {
	unsigned count;
	int64_t shortest;
	int64_t longest;
};

static struct silences simulated;
static int64_t last_request;

static void add_silence(struct silences *silences, int64_t ms)
{
	silences->shortest = silences->count == 0 ? ms : MIN(silences->shortest, ms);
	silences->longest = MAX(silences->longest, ms);
	silences->count++;
}

__typeof__(server_ask) __real_server_ask, __wrap_server_ask;

void __wrap_server_ask(struct server *server, const struct wire_request *request,
                       struct wire_reply *reply)
{
	if (request->header.type == WIRE_PING)
		add_silence(&simulated, core_now(server->turn.core) - last_request);
	last_request = core_now(server->turn.core);
	__real_server_ask(server, request, reply);
}

static char *save(const char *folder, const char *name, const char *text)
{
	char *path = g_build_filename(folder, name, NULL);

	assert_true(g_file_set_contents(path, text, -1, NULL));
	return path;
}

/* One device does the one task of one job. */
static struct silences simulate(const char *heartbeat)
{
	g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
	g_autofree char *job = g_strdup_printf("{demand: 1, work: %dms, %s}", WORK_MS, heartbeat);
	g_autofree char *jobs = save(folder, "job.yaml", job);
	g_autofree char *trace = save(folder, "trace.csv", "time,stay\n1,0\n");
	struct options options;
	struct scenario scenario;

	assert_true(options_parse(&options,
	                          (char *[]){"sim", "--jobs", jobs, "--trace", trace, NULL}, NULL));
	assert_true(scenario_load(&scenario, &options, NULL));

	struct result result = {.stack = options.stacks->pdata[0]};

	simulated = (struct silences){0};
	run_stack(&scenario, &result);
	assert_true(result.jobs[0].finished);
	assert_int_equal(result.jobs[0].seats_taken, 1);

	result_clear(&result, &scenario);
	scenario_clear(&scenario);
	options_clear(&options);
	assert_int_equal(g_remove(jobs) + g_remove(trace) + g_remove(folder), 0);
	return simulated;
}

static void assert_near(double value, double expected)
{
	assert_in_range(llround(value), llround(0.95 * expected), llround(1.05 * expected));
}

static void a_simulated_device_pings_as_libmuster_does(void **state)
{
	struct script *script = *state;
	struct silences real = {0};

	reach_task(script, HEARTBEAT_MS);
	for (int64_t done = script->now + WORK_MS; script->now < done;) {
		expect_request(script, WIRE_PING);
		add_silence(&real, script->pause);
		reply_assign(script, 600000, HEARTBEAT_MS);
	}

	struct silences seen = simulate("heartbeat_timeout: " G_STRINGIFY(HEARTBEAT_MS) "ms");

	assert_near(seen.count, real.count);
	assert_near((double)seen.shortest, (double)real.shortest);
	assert_near((double)seen.longest, (double)real.longest);
}

static void without_a_heartbeat_it_works_in_silence(G_GNUC_UNUSED void **state)
{
	assert_int_equal(simulate("").count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		script_test(a_simulated_device_pings_as_libmuster_does),
		cmocka_unit_test(without_a_heartbeat_it_works_in_silence),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
