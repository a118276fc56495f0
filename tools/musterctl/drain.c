/* The commands `drain` and `undrain`. */
#include <math.h>

#include "sched/spec/duration.h"
#include "tools/musterctl/commands.h"

#define POLL_US (100 * G_TIME_SPAN_MILLISECOND)

static bool says(const json_t *drain, const char *key)
{
	return json_is_true(json_object_get(drain, key));
}

static void print_drain(json_t *drain)
{
	if (!says(drain, "drained")) {
		puts("Not drained: offers are made here.");
		return;
	}
	puts("Drained: no new offers are made here, and /healthz says 503.");
	if (says(drain, "done"))
		puts("No offer is out and no holder is left, so it can be stopped.");
	if (number_at(drain, "offers_lapse") > 0)
		printf("Earlier offers can be accepted for another %.0f s.\n",
		       ceil(number_at(drain, "offers_lapse")));
	if (count_at(drain, "holders") > 0)
		output_sentence(drain, "Holders that are still served here: {holders}.\n");
}

bool server_drain(const struct invocation *call, GError **error)
{
	bool waits = call->options[OPTION_WAIT] != NULL;
	int64_t began = g_get_monotonic_time();
	int64_t timeout = DURATION_MAX;

	if (!waits && call->options[OPTION_TIMEOUT] != NULL)
		return refuse(error, PROBLEM_INVALID, "--timeout needs --wait");
	if (!option_time(call, OPTION_TIMEOUT, &timeout, error))
		return false;

	json_auto_t *drain = client_call(call->client, "PUT", NULL, error, "/v1/drain");

	while (waits && says(drain, "drained") && !says(drain, "done") &&
	       (g_get_monotonic_time() - began) / G_TIME_SPAN_MILLISECOND < timeout) {
		g_usleep(POLL_US);

		json_t *latest = client_call(call->client, "GET", NULL, error, "/v1/drain");

		if (latest == NULL && client_waits_out(call->client, error))
			continue;
		json_decref(drain);
		drain = latest;
	}
	if (!show_answer(call, json_incref(drain), print_drain))
		return false;
	if (!waits || says(drain, "done"))
		return true;
	return refuse(error, PROBLEM_FAILED, "%s",
	              says(drain, "drained")
	                      ? "timed out: devices still rely on it; it stays drained"
	                      : "the drain was ended meanwhile, by undrain or a restart");
}

bool server_undrain(const struct invocation *call, GError **error)
{
	return show_answer(call, client_call(call->client, "DELETE", NULL, error, "/v1/drain"),
	                   print_drain);
}
