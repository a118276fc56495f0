/* trace record: polls the server until the time is up or a signal comes, and saves what it saw. */
#include <math.h>
#include <signal.h>

#include "sched/spec/duration.h"
#include "sched/spec/number.h"
#include "tools/musterctl/commands.h"
#include "tools/musterctl/output.h"
#include "tools/musterctl/trace_folder.h"
#include "tools/musterctl/trace_jobs.h"

/* The server shows a visit for one `ttl` after it has ended. */
#define POLLS_PER_TTL 4
#define POLL_GAP_MIN_MS 50
#define POLL_GAP_MAX_MS 5000

/* Many jobs are listed less often, but still within the minute that a finished one is kept. */
#define JOB_GAP_PER_POLL_TIME 20
#define JOB_GAP_MAX_MS 30000
#define JOB_PAGE 200

/* Keeps the file well within what muster-sim reads. */
#define VISITS_MAX 1000000

/* `start` and `end` are seconds on the service clock. Other times are this machine's, in ms. */
struct recording {
	struct client *client;
	struct visits *visits;
	struct job_log *jobs;
	json_t *settings; /* as at the start */
	double start;
	double end;
	double ttl;
	bool has_gaps;
	int64_t jobs_due;
};

static int64_t now_ms(void)
{
	return g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;
}

static double time_of(const json_t *page)
{
	return json_number_value(json_object_get(page, "now"));
}

/* -1 after the last page. */
static json_int_t next_page(const json_t *page, json_int_t from)
{
	json_int_t next = json_integer_value(json_object_get(page, "next"));

	return next > from ? next : -1;
}

static bool begin(struct recording *recording, json_t *page, GError **error)
{
	recording->visits = visits_create(page, VISITS_MAX, error);
	recording->start = recording->end = time_of(page);
	recording->jobs = job_log_create(recording->start);
	recording->settings = json_incref(json_object_get(page, "settings"));
	return recording->visits != NULL;
}

static bool take_page(struct recording *recording, json_t *page, GError **error)
{
	if (recording->visits == NULL && !begin(recording, page, error))
		return false;
	if (!json_equal(output_find(page, "settings.attributes"),
	                json_object_get(recording->settings, "attributes")))
		return refuse(error, PROBLEM_CONFLICT, "the server's attributes changed");
	if (time_of(page) < recording->end)
		return refuse(error, PROBLEM_CONFLICT, "the server was restarted");
	recording->ttl = json_number_value(output_find(page, "settings.waiting_room.ttl"));
	recording->has_gaps |= time_of(page) - recording->end > recording->ttl;
	recording->end = time_of(page);
	visits_add(recording->visits, page);
	return true;
}

static bool poll_devices(struct recording *recording, GError **error)
{
	for (json_int_t from = 0; from >= 0;) {
		json_auto_t *page = client_call(recording->client, "GET", NULL, error,
		                                "/v1/trace?from=%" JSON_INTEGER_FORMAT, from);

		if (page == NULL || !take_page(recording, page, error))
			return false;
		from = next_page(page, from);
	}
	return true;
}

static bool poll_jobs(struct recording *recording, GError **error)
{
	int64_t began = now_ms();

	for (json_int_t from = job_log_first_unsettled(recording->jobs); from >= 0;) {
		json_auto_t *page =
			client_call(recording->client, "GET", NULL, error,
		                    "/v1/jobs?limit=%d&from=%" JSON_INTEGER_FORMAT, JOB_PAGE, from);
		size_t index;
		json_t *job;

		if (page == NULL)
			return false;
		json_array_foreach(json_object_get(page, "jobs"), index, job)
			job_log_add(recording->jobs, job);
		from = next_page(page, from);
	}

	int64_t took = now_ms() - began;

	recording->jobs_due = began + MIN(took * JOB_GAP_PER_POLL_TIME, JOB_GAP_MAX_MS);
	return true;
}

/* Held back from now on, and taken only between polls. Under nohup, a hang-up is not one. */
static sigset_t hold_stop_signals(void)
{
	struct sigaction on_hang_up;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	if (sigaction(SIGHUP, NULL, &on_hang_up) == 0 && on_hang_up.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signals;
}

/* Returns whether the next poll is the last. */
static bool await_poll(const struct recording *recording, const sigset_t *stops, int64_t deadline)
{
	int64_t gap = llround(recording->ttl * 1000 / POLLS_PER_TTL);
	int64_t left = MAX(deadline - now_ms(), 0);
	int64_t pause = MIN(CLAMP(gap, POLL_GAP_MIN_MS, POLL_GAP_MAX_MS), left);
	struct timespec timeout = {pause / 1000, pause % 1000 * 1000000};

	return sigtimedwait(stops, NULL, &timeout) > 0 || pause == left;
}

static bool follow(struct recording *recording, const sigset_t *stops, int64_t deadline,
                   GError **error)
{
	for (bool last = false; !last;) {
		last = await_poll(recording, stops, deadline);
		if (!poll_devices(recording, error))
			return false;
		if ((last || now_ms() >= recording->jobs_due) && !poll_jobs(recording, error))
			return false;
	}
	return true;
}

static bool is_one(json_t *summary, const char *key)
{
	return json_number_value(json_object_get(summary, key)) == 1;
}

static void print_summary(json_t *summary)
{
	output_value("Saved ", summary, "arrivals",
	             is_one(summary, "arrivals") ? " arrival" : " arrivals");
	if (!is_one(summary, "copies"))
		output_value(", each for ", summary, "copies", " devices,");
	output_value(" and ", summary, "jobs", is_one(summary, "jobs") ? " job" : " jobs");
	output_value(" from ", summary, "elapsed", ". To replay them:\n");
	output_value("  ", summary, "command", "\n");
}

static json_t *summarise(const struct recording *recording, const struct trace_folder *folder,
                         size_t jobs, json_t *warnings)
{
	g_autofree char *command = trace_folder_command(folder);
	double copies = round(visits_copies(recording->visits) * 1000) / 1000;

	return json_pack("{sI so sI so sO ss}", "arrivals",
	                 (json_int_t)visits_count(recording->visits), "copies",
	                 number_to_json(copies), "jobs", (json_int_t)jobs, "elapsed",
	                 duration_to_json(llround((recording->end - recording->start) * 1000)),
	                 "warnings", warnings, "command", command);
}

static void complete_warnings(const struct recording *recording, size_t jobs, json_t *warnings)
{
	size_t index;
	json_t *warning;

	if (jobs == 0)
		json_array_append_new(warnings, json_string("there is no job to replay; add "
		                                            "your own to jobs.yaml"));
	if (recording->has_gaps)
		json_array_append_new(warnings,
		                      json_string("some polls were more than waiting_room.ttl "
		                                  "apart, so arrivals may be missing"));
	json_array_foreach(warnings, index, warning)
		output_complaint("warning: ", json_string_value(warning));
}

static bool save(const struct invocation *call, const struct recording *recording,
                 struct trace_folder *folder, GError **error)
{
	visits_close(recording->visits);
	if (visits_count(recording->visits) == 0)
		return refuse(error, PROBLEM_FAILED, "no device checked in, so nothing is saved");

	json_auto_t *warnings = json_array();
	json_auto_t *jobs = job_log_replay(recording->jobs, recording->visits, warnings, error);

	if (jobs == NULL ||
	    !trace_folder_save(folder, recording->visits, jobs, recording->settings, error))
		return false;
	complete_warnings(recording, json_array_size(jobs), warnings);
	return show_answer(call, summarise(recording, folder, json_array_size(jobs), warnings),
	                   print_summary);
}

static bool record(const struct invocation *call, struct recording *recording,
                   struct trace_folder *folder, const sigset_t *stops, int64_t duration,
                   GError **error)
{
	int64_t deadline = now_ms() + duration;
	g_autoptr(GError) mishap = NULL;

	if (!poll_devices(recording, error) || !poll_jobs(recording, error))
		return false;
	fputs("Recording. Ctrl-C stops it, and keeps what it has.\n", stderr);
	if (follow(recording, stops, deadline, &mishap))
		return save(call, recording, folder, error);
	if (!save(call, recording, folder, error)) {
		g_prefix_error(error, "the recording ended early: %s; ", mishap->message);
		return false;
	}
	return refuse(error, PROBLEM_FAILED, "the recording ended early: %s", mishap->message);
}

bool trace_record(const struct invocation *call, GError **error)
{
	const char *typed = call->options[OPTION_DURATION];
	int64_t duration = DURATION_MAX;

	if (typed != NULL && !duration_parse(typed, &duration, error)) {
		g_prefix_error(error, "--duration: ");
		return false;
	}
	if (duration == 0)
		return refuse(error, PROBLEM_INVALID,
		              "--duration must be above 0; leave it out to record until Ctrl-C");

	sigset_t stops = hold_stop_signals();
	struct recording recording = {.client = call->client};
	struct trace_folder folder;
	bool recorded = trace_folder_open(&folder, call->arguments[0], error) &&
	                record(call, &recording, &folder, &stops, duration, error);

	trace_folder_close(&folder);
	visits_destroy(recording.visits);
	job_log_destroy(recording.jobs);
	json_decref(recording.settings);
	return recorded;
}
