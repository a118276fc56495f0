/* trace record: polls the server until the time is up or a signal comes, and saves what it saw. */
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sched/spec/duration.h"
#include "sched/spec/number.h"
#include "tools/libmuster/muster.h"
#include "tools/musterctl/commands.h"
#include "tools/musterctl/trace/jobs.h"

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

/* A restart takes the service clock back to its last commit, which is recent if there are jobs. */
#define CLOCK_SETBACK_MAX_SECONDS 60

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
	bool has_met_outage;
	int64_t jobs_due;
};

enum trace_file {
	TRACE_DEVICES,
	TRACE_JOBS,
	TRACE_SETTINGS,
	TRACE_FILES,
};

/* The folder that holds a trace. No file that exists is ever written to. */
struct trace_folder {
	const char *path;
	bool is_new;
	bool is_saved;
	char *paths[TRACE_FILES];
	FILE *files[TRACE_FILES];
};

static const struct {
	const char *name;
	const char *flag; /* muster-sim's */
} kinds[TRACE_FILES] = {
	[TRACE_DEVICES] = {"devices.csv", "--trace"},
	[TRACE_JOBS] = {"jobs.yaml", "--jobs"},
	[TRACE_SETTINGS] = {"musterd.yaml", "--config"},
};

/* Makes the files at once, so that a long recording does not end with nowhere to go. */
static bool folder_open(struct trace_folder *folder, const char *path, GError **error)
{
	*folder = (struct trace_folder){.path = path};
	for (int i = 0; i < TRACE_FILES; i++)
		folder->paths[i] = g_build_filename(path, kinds[i].name, NULL);
	if (!g_utf8_validate(path, -1, NULL))
		return refuse(error, PROBLEM_INVALID, "the folder's name is not UTF-8");
	folder->is_new = mkdir(path, 0777) == 0;
	if (!folder->is_new && errno != EEXIST)
		return refuse(error, PROBLEM_INVALID, "cannot make the folder \"%s\": %s", path,
		              g_strerror(errno));
	for (int i = 0; i < TRACE_FILES; i++) {
		folder->files[i] = fopen(folder->paths[i], "wxe");
		if (folder->files[i] == NULL && errno == EEXIST)
			return refuse(error, PROBLEM_INVALID,
			              "%s exists already; remove it, or name another folder",
			              folder->paths[i]);
		if (folder->files[i] == NULL)
			return refuse(error, PROBLEM_INVALID, "cannot make %s: %s",
			              folder->paths[i], g_strerror(errno));
	}
	return true;
}

/* YAML with a line for each key, since people edit these files. The values are JSON. */
static void write_keys(FILE *file, json_t *object, const char *first_indent, const char *indent)
{
	const char *before = first_indent;
	const char *key;
	json_t *value;

	json_object_foreach(object, key, value) {
		fprintf(file, "%s%s: ", before, key);
		json_dumpf(value, file, JSON_ENCODE_ANY | number_dump_flag(value));
		fputc('\n', file);
		before = indent;
	}
}

static bool folder_save(struct trace_folder *folder, const struct visits *visits, json_t *jobs,
                        json_t *settings, GError **error)
{
	size_t index;
	json_t *job;

	folder->is_saved = true;
	visits_write(visits, folder->files[TRACE_DEVICES]);
	json_array_foreach(jobs, index, job)
		write_keys(folder->files[TRACE_JOBS], job, "- ", "  ");
	write_keys(folder->files[TRACE_SETTINGS], settings, "", "");
	for (int i = 0; i < TRACE_FILES; i++)
		if (fflush(folder->files[i]) != 0 || ferror(folder->files[i]))
			return refuse(error, PROBLEM_FAILED, "cannot write all of %s: %s",
			              folder->paths[i], g_strerror(errno));
	return true;
}

/* Unless there was a save, takes back what opening made. Call it after an error too. */
static void folder_close(struct trace_folder *folder)
{
	for (int i = 0; i < TRACE_FILES; i++) {
		if (folder->files[i] != NULL) {
			fclose(folder->files[i]);
			if (!folder->is_saved)
				unlink(folder->paths[i]);
		}
		g_free(folder->paths[i]);
	}
	if (folder->is_new && !folder->is_saved)
		rmdir(folder->path);
}

/* The muster-sim command, for a shell. The caller frees it. */
static char *folder_command(const struct trace_folder *folder)
{
	static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-+";
	GString *command = g_string_new("muster-sim");

	for (int i = 0; i < TRACE_FILES; i++) {
		const char *path = folder->paths[i];
		g_autofree char *quoted = g_shell_quote(path);

		g_string_append_printf(command, " %s %s", kinds[i].flag,
		                       path[strspn(path, plain)] == '\0' ? path : quoted);
	}
	return g_string_free(command, FALSE);
}

/* -1 after the last page. */
static json_int_t next_page(const json_t *page, json_int_t from)
{
	json_int_t next = count_at(page, "next");

	return next > from ? next : -1;
}

static bool begin(struct recording *recording, json_t *page, GError **error)
{
	recording->visits = visits_create(page, VISITS_MAX, error);
	recording->start = recording->end = number_at(page, "now");
	recording->jobs = job_log_create(recording->start);
	recording->settings = json_copy(json_object_get(page, "settings"));
	if (recording->visits != NULL)
		json_object_set_new(recording->settings, "attributes",
		                    visits_attributes(recording->visits));
	return recording->visits != NULL;
}

static bool take_page(struct recording *recording, json_t *page, GError **error)
{
	if (recording->visits == NULL && !begin(recording, page, error))
		return false;
	if (!visits_share_attributes(recording->visits, page))
		return refuse(error, PROBLEM_CONFLICT, "the server's attributes changed");
	if (number_at(page, "now") < recording->end)
		return recording->end - number_at(page, "now") < CLOCK_SETBACK_MAX_SECONDS ||
		       refuse(error, PROBLEM_CONFLICT,
		              "the server was restarted, and its clock went back");
	recording->ttl = number_at(page, "settings.waiting_room.ttl");
	recording->has_gaps |= number_at(page, "now") - recording->end > recording->ttl;
	recording->end = number_at(page, "now");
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
	int64_t began = muster_now();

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

	int64_t took = muster_now() - began;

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
	int64_t left = MAX(deadline - muster_now(), 0);
	int64_t pause = MIN(CLAMP(gap, POLL_GAP_MIN_MS, POLL_GAP_MAX_MS), left);
	struct timespec timeout = {pause / 1000, pause % 1000 * 1000000};

	return sigtimedwait(stops, NULL, &timeout) > 0 || pause == left;
}

static bool follow(struct recording *recording, const sigset_t *stops, int64_t deadline,
                   GError **error)
{
	for (bool last = false; !last;) {
		last = await_poll(recording, stops, deadline);

		bool polls_jobs = last || muster_now() >= recording->jobs_due;

		if (poll_devices(recording, error) && (!polls_jobs || poll_jobs(recording, error)))
			continue;
		if (last || !client_waits_out(recording->client, error))
			return false;
		recording->has_met_outage = true;
	}
	return true;
}

static void print_summary(json_t *summary)
{
	output_sentence(summary, number_at(summary, "arrivals") == 1 ? "Saved 1 arrival"
	                                                             : "Saved {arrivals} arrivals");
	if (number_at(summary, "copies") != 1)
		output_sentence(summary, ", each for {copies} devices,");
	output_sentence(summary,
	                number_at(summary, "jobs") == 1 ? " and 1 job" : " and {jobs} jobs");
	output_sentence(summary, " from {elapsed}. To replay them:\n  {command}\n");
}

static json_t *summarise(const struct recording *recording, const struct trace_folder *folder,
                         size_t jobs, json_t *warnings)
{
	g_autofree char *command = folder_command(folder);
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
	if (visits_have_unknown_texts(recording->visits))
		json_array_append_new(warnings,
		                      json_string("texts and tags that no saved job names are left "
		                                  "out, since the server has only their hashes"));
	if (recording->has_gaps)
		json_array_append_new(warnings,
		                      json_string("some polls were more than waiting_room.ttl "
		                                  "apart, so arrivals may be missing"));
	if (recording->has_met_outage)
		json_array_append_new(warnings,
		                      json_string("the server was out of reach for a time; if it "
		                                  "restarted, devices that stayed count twice"));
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
	    !folder_save(folder, recording->visits, jobs, recording->settings, error))
		return false;
	complete_warnings(recording, json_array_size(jobs), warnings);
	return show_answer(call, summarise(recording, folder, json_array_size(jobs), warnings),
	                   print_summary);
}

static bool record(const struct invocation *call, struct recording *recording,
                   struct trace_folder *folder, const sigset_t *stops, int64_t duration,
                   GError **error)
{
	int64_t deadline = muster_now() + duration;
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
	int64_t duration = DURATION_MAX;

	if (!option_time(call, OPTION_DURATION, &duration, error))
		return false;
	if (duration == 0)
		return refuse(error, PROBLEM_INVALID,
		              "--duration must be above 0; leave it out to record until Ctrl-C");

	sigset_t stops = hold_stop_signals();
	struct recording recording = {.client = call->client};
	struct trace_folder folder;
	bool recorded = folder_open(&folder, call->arguments[0], error) &&
	                record(call, &recording, &folder, &stops, duration, error);

	folder_close(&folder);
	visits_destroy(recording.visits);
	job_log_destroy(recording.jobs);
	json_decref(recording.settings);
	return recorded;
}
