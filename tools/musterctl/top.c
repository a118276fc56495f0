/* `top`: rates from two readings of the counters, and the open rounds. */
#include <sys/ioctl.h>
#include <unistd.h>

#include "sched/spec/duration.h"
#include "sched/spec/wording.h"
#include "tools/musterctl/commands.h"
#include "tools/musterctl/keyboard.h"

#define INTERVAL_DEFAULT_MS 1000
#define INTERVAL_MIN_MS 100
#define INTERVAL_MAX_MS 3600000
#define JOBS_MAX 100

/* Drawing over the last frame, and not on a cleared screen, does not flicker. */
#define HOME "\033[H"
#define CLEAR_LINE "\033[K"
#define CLEAR_BELOW "\033[J"

/* Two readings, or the same part of each. */
struct span {
	json_t *before;
	json_t *after;
	double seconds;
};

static double growth(struct span span, const char *key)
{
	return number_at(span.after, key) - number_at(span.before, key);
}

static void put_rate(json_t *rates, struct span span, const char *key)
{
	json_object_set_new(rates, key, json_real(growth(span, key) / span.seconds));
}

static json_t *rates_within(struct span whole, const char *group)
{
	struct span span = {json_object_get(whole.before, group),
	                    json_object_get(whole.after, group), whole.seconds};
	json_t *rates = json_object();
	const char *key;
	json_t *count;

	json_object_foreach(span.after, key, count)
		put_rate(rates, span, key);
	return rates;
}

static json_t *worker_rates(struct span whole)
{
	json_t *workers = json_array();
	struct span span = whole;
	size_t index;

	json_array_foreach(json_object_get(whole.after, "workers"), index, span.after) {
		json_t *worker = json_object();

		span.before = json_array_get(json_object_get(whole.before, "workers"), index);
		put_rate(worker, span, "received");
		put_rate(worker, span, "sent");

		double busy = 1 - growth(span, "idle_ns") / 1e9 / span.seconds;

		json_object_set_new(worker, "busy", json_real(CLAMP(busy, 0, 1)));
		json_array_append_new(workers, worker);
	}
	return workers;
}

static json_t *measure_rates(json_t *before, json_t *after)
{
	static const char *const counts[] = {"checkins", "accepts",   "pings",
	                                     "reports",  "ring_full", "commits"};
	struct span span = {before, after, 0};
	json_t *rates = json_object();

	/* After a restart, the counts began at 0. */
	if (growth(span, "uptime") <= 0 || growth(span, "polls") < 0)
		span.before = NULL;
	span.seconds = MAX(growth(span, "uptime"), 0.001);
	for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
		put_rate(rates, span, counts[i]);
	json_object_set_new(rates, "replies", rates_within(span, "replies"));
	json_object_set_new(rates, "dropped", rates_within(span, "dropped"));
	json_object_set_new(rates, "port_dropped", rates_within(span, "port_dropped"));
	json_object_set_new(rates, "workers", worker_rates(span));
	return rates;
}

/* Those of the object's own numbers that are above 0. */
static void draw_rates(GString *screen, const char *title, json_t *rates)
{
	const char *separator = "";
	const char *key;
	json_t *value;

	g_string_append_printf(screen, "%-11s", title);
	json_object_foreach(rates, key, value) {
		double rate = json_number_value(value);

		if (rate > 0) {
			g_string_append_printf(screen, "%s%.*f %s", separator, rate < 10, rate,
			                       key);
			separator = ", ";
		}
	}
	g_string_append(screen, *separator == '\0' ? "none\n" : "\n");
}

/* A server of release 0.1.0 says nothing of its port. */
static void draw_port(GString *screen, json_t *stats, json_t *rates)
{
	if (json_object_get(stats, "port") == NULL)
		return;

	bool is_down = json_is_string(member_at(stats, "port.cause"));
	g_autofree char *state = output_text(stats, is_down ? "port.cause" : "port.state");
	const char *key;
	json_t *count;

	g_string_append_printf(screen, "Port       %s", state);
	if (number_at(stats, "port.speed_mbps") > 0)
		g_string_append_printf(screen, ", %.0f Mbit/s",
		                       number_at(stats, "port.speed_mbps"));
	json_object_foreach(json_object_get(stats, "port_events"), key, count)
		if (json_number_value(count) > 0)
			g_string_append_printf(screen, ", %.0f %s", json_number_value(count), key);
	g_string_append_c(screen, '\n');
	draw_rates(screen, "  drops/s", json_object_get(rates, "port_dropped"));
}

static void draw_summary(GString *screen, json_t *stats, json_t *rates)
{
	g_autofree char *version = output_text(stats, "version");
	g_autofree char *mode = output_text(stats, "mode");
	g_autofree char *uptime = duration_format(1000 * (int64_t)number_at(stats, "uptime"));

	g_string_append_printf(screen, "musterd %s, %s, up %s\n", version, mode, uptime);
	g_string_append_printf(screen, "Devices    %.0f live, %.0f waiting, %.0f with a lease\n",
	                       number_at(stats, "live_devices"), number_at(stats, "waiting"),
	                       number_at(stats, "leases"));
	g_string_append_printf(screen, "Jobs       %.0f active, %.0f idle, %.0f finished\n",
	                       number_at(stats, "jobs.active"), number_at(stats, "jobs.idle"),
	                       number_at(stats, "jobs.finished"));
	draw_rates(screen, "A second", rates);
	draw_rates(screen, "  replies", json_object_get(rates, "replies"));
	draw_rates(screen, "  drops", json_object_get(rates, "dropped"));
	draw_port(screen, stats, rates);
}

static void draw_workers(GString *screen, json_t *workers)
{
	size_t index;
	json_t *worker;

	g_string_append(screen, "\nWORKER  RECEIVED/S      SENT/S  BUSY\n");
	json_array_foreach(workers, index, worker)
		g_string_append_printf(screen, "%6zu  %10.0f  %10.0f  %3.0f%%\n", index,
		                       number_at(worker, "received"), number_at(worker, "sent"),
		                       100 * number_at(worker, "busy"));
}

static void draw_jobs(GString *screen, json_t *jobs)
{
	size_t width = strlen("JOB");
	size_t index;
	json_t *job;

	json_array_foreach(jobs, index, job)
		width = MAX(width, json_string_length(json_object_get(job, "name")));
	if (json_array_size(jobs) > 0)
		g_string_append_printf(screen, "\n%-*s    ROUND     AGE  PROGRESS\n", (int)width,
		                       "JOB");
	json_array_foreach(jobs, index, job) {
		g_autofree char *name = output_text(job, "name");
		g_autofree char *total = output_text(job, "total_round");
		g_autofree char *round =
			g_strdup_printf("%.0f/%s", number_at(job, "round.number"), total);
		g_autofree char *age = duration_format(1000 * (int64_t)number_at(job, "round.age"));
		g_autofree char *progress = output_progress(json_object_get(job, "round"));

		g_string_append_printf(screen, "%-*s  %7s  %6s  %s%s\n", (int)width, name, round,
		                       age, progress, is_paused(job) ? ", paused" : "");
	}
}

/* As much as fits, with the last row left for the cursor. */
static void paint(const char *screen)
{
	g_auto(GStrv) lines = g_strsplit(screen, "\n", -1);
	struct winsize window = {0};

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_row == 0)
		window = (struct winsize){.ws_row = 24, .ws_col = 80};
	flockfile(stdout);
	fputs(HOME, stdout);
	for (int row = 0; row + 1 < window.ws_row && lines[row] != NULL; row++)
		printf("%.*s" CLEAR_LINE "\n", window.ws_col - 1, lines[row]);
	fputs(CLEAR_BELOW, stdout);
	fflush(stdout);
	funlockfile(stdout);
}

static void show_frame(json_t *frame, bool live)
{
	g_autoptr(GString) screen = g_string_new(NULL);

	draw_summary(screen, json_object_get(frame, "stats"), json_object_get(frame, "rates"));
	draw_workers(screen, member_at(frame, "rates.workers"));
	draw_jobs(screen, json_object_get(frame, "jobs"));
	if (live)
		paint(screen->str);
	else
		fputs(screen->str, stdout);
}

/* Replaces `stats` with a new reading. */
static json_t *fetch_frame(struct client *client, json_t **stats, GError **error)
{
	json_auto_t *after = client_call(client, "GET", NULL, error, "/v1/stats");
	json_auto_t *page = after == NULL ? NULL
	                                  : client_call(client, "GET", NULL, error,
	                                                "/v1/jobs?state=active&limit=%d", JOBS_MAX);

	if (page == NULL)
		return NULL;

	json_auto_t *before = *stats;

	*stats = json_incref(after);
	return json_pack("{sO so sO?}", "stats", after, "rates", measure_rates(before, after),
	                 "jobs", json_object_get(page, "jobs"));
}

/* Until the key q or a signal ends it. It outlasts a restart of the server. */
static void watch(struct client *client, json_t **stats, int64_t interval)
{
	keyboard_exit_on_q();
	for (;; g_usleep(interval * G_TIME_SPAN_MILLISECOND)) {
		g_autoptr(GError) error = NULL;
		json_auto_t *frame = fetch_frame(client, stats, &error);
		g_autofree char *trouble = frame == NULL ? wording_escape(error->message) : NULL;

		if (frame != NULL)
			show_frame(frame, true);
		else
			paint(trouble);
	}
}

bool server_top(const struct invocation *call, GError **error)
{
	int64_t interval = INTERVAL_DEFAULT_MS;

	if (!option_time(call, OPTION_INTERVAL, &interval, NULL) || interval < INTERVAL_MIN_MS ||
	    interval > INTERVAL_MAX_MS)
		return refuse(error, PROBLEM_INVALID, "--interval: give a time from 100ms to 1h");

	json_auto_t *stats = client_call(call->client, "GET", NULL, error, "/v1/stats");
	bool live = isatty(STDOUT_FILENO) && !call->json && call->options[OPTION_ONCE] == NULL;

	if (stats == NULL)
		return false;
	g_usleep((live ? INTERVAL_MIN_MS : interval) * G_TIME_SPAN_MILLISECOND);
	if (live)
		watch(call->client, &stats, interval);

	json_auto_t *frame = fetch_frame(call->client, &stats, error);

	if (frame != NULL && call->json)
		output_json(frame, false);
	else if (frame != NULL)
		show_frame(frame, false);
	return frame != NULL;
}
