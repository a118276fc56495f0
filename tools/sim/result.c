/* Prints the results of a comparison, as a table or as JSON. */
#include "tools/sim/result.h"

#include <stdio.h>

#include "sched/spec/number.h"

/* Each job's row is shown for up to this many. */
#define JOB_ROWS_MAX 20

/* In seconds. All are NaN if a job did not finish. */
struct summary {
	double mean;
	double p95;
	double makespan;
};

static double seconds_of(const struct job_result *job)
{
	return job->finished ? (double)job->completion_time / 1000 : NAN;
}

static int shorter_first(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static struct summary summarise(const struct scenario *scenario, const struct result *result)
{
	size_t count = scenario->jobs->len;
	struct summary summary = {0};
	bool all_finished = count > 0;

	for (size_t i = 0; i < count; i++)
		all_finished &= result->jobs[i].finished;
	if (!all_finished)
		return (struct summary){NAN, NAN, NAN};

	double *times = g_new(double, count);

	for (size_t i = 0; i < count; i++) {
		double since_first = (double)(scenario_job(scenario, i)->arrival -
		                              scenario_job(scenario, 0)->arrival) /
		                     1000;

		times[i] = seconds_of(&result->jobs[i]);
		summary.mean += times[i];
		summary.makespan = fmax(summary.makespan, since_first + times[i]);
	}
	qsort(times, count, sizeof(*times), shorter_first);
	summary.mean /= (double)count;
	summary.p95 = times[(count * 95 + 99) / 100 - 1];
	g_free(times);
	return summary;
}

static json_t *seconds_json(double seconds)
{
	return isnan(seconds) ? json_null() : number_to_json(round(seconds * 1000) / 1000);
}

static json_t *job_json(const struct scenario *scenario, const struct result *result, size_t index)
{
	const struct planned_job *planned = scenario_job(scenario, index);
	const struct job_result *job = &result->jobs[index];

	return json_pack("{ss so so so sI sI sI sf}", "name", planned->spec->name, "arrival",
	                 seconds_json((double)planned->arrival / 1000), "jct",
	                 seconds_json(seconds_of(job)), "waited",
	                 seconds_json((double)job->waited / 1000), "rounds",
	                 (json_int_t)planned->rounds, "demand", (json_int_t)planned->spec->demand,
	                 "seats_taken", (json_int_t)job->seats_taken, "share",
	                 round(scenario->shares[index] * 1e6) / 1e6);
}

static json_t *moment_json(const struct moment *moment)
{
	return json_pack("{so sI sI sI sI}", "time", seconds_json((double)moment->time / 1000),
	                 "arrivals", (json_int_t)moment->arrivals, "assigned",
	                 (json_int_t)moment->assigned, "free_seats", (json_int_t)moment->free_seats,
	                 "jobs", (json_int_t)moment->jobs);
}

static json_t *time_json(int64_t time)
{
	return seconds_json(time != NEVER ? (double)time / 1000 : NAN);
}

static guint rounds_opened(const struct job_result *job)
{
	return job->rounds != NULL ? job->rounds->len : 0;
}

/* In seconds, over the rounds that filled. NaN if none did. */
static double mean_fill(const struct job_result *job)
{
	double sum = 0;
	guint count = 0;

	for (guint i = 0; i < rounds_opened(job); i++) {
		const struct round_times *times =
			&g_array_index(job->rounds, struct round_times, i);

		if (times->filled != NEVER) {
			sum += (double)(times->filled - times->opened) / 1000;
			count++;
		}
	}
	return count > 0 ? sum / count : NAN;
}

static json_t *job_detail_json(const struct planned_job *planned, const struct job_result *job)
{
	json_t *rounds = json_array();

	for (guint i = 0; i < rounds_opened(job); i++) {
		const struct round_times *times =
			&g_array_index(job->rounds, struct round_times, i);

		json_array_append_new(rounds,
		                      json_pack("{so so so sb}", "opened", time_json(times->opened),
		                                "filled", time_json(times->filled), "closed",
		                                time_json(times->closed), "failed", times->failed));
	}
	return json_pack("{ss so so so}", "tenant", planned->spec->tenant, "mean_fill",
	                 seconds_json(mean_fill(job)), "seat_time", time_json(job->seat_time),
	                 "round_times", rounds);
}

static json_t *moment_detail_json(const struct scenario *scenario, const struct moment *moment)
{
	const struct attribute_list *list = &scenario->options->config.settings.attributes;
	json_t *seat_times = json_object();
	json_t *resources = json_object();

	for (size_t tenant = 0; tenant < scenario->tenants->len; tenant++) {
		const char *name = scenario->tenants->pdata[tenant];
		json_t *sums = json_object();

		for (size_t i = 0; i < list->count; i++) {
			double sum = moment->resources[tenant * list->count + i];

			if (list->types[i] == ATTRIBUTE_NUMBER)
				json_object_set_new(sums, list->names[i],
				                    isfinite(sum) ? number_to_json(sum)
				                                  : json_null());
		}
		json_object_set_new(seat_times, name, time_json(moment->seat_times[tenant]));
		json_object_set_new(resources, name, sums);
	}
	return json_pack("{so so}", "seat_time", seat_times, "resources", resources);
}

static void add_detail(const struct scenario *scenario, const struct result *result, json_t *object)
{
	const json_t *jobs = json_object_get(object, "jobs");
	const json_t *timeline = json_object_get(object, "timeline");

	json_object_set_new(object, "checkins", json_integer((json_int_t)result->checkins));
	for (guint i = 0; i < scenario->jobs->len; i++)
		json_object_update_new(
			json_array_get(jobs, i),
			job_detail_json(scenario_job(scenario, i), &result->jobs[i]));
	for (guint i = 0; i < result->timeline->len; i++)
		json_object_update_new(
			json_array_get(timeline, i),
			moment_detail_json(scenario,
		                           &g_array_index(result->timeline, struct moment, i)));
}

static json_t *result_json(const struct scenario *scenario, const struct result *result)
{
	struct summary summary = summarise(scenario, result);
	json_t *jobs = json_array();
	json_t *timeline = json_array();

	for (size_t i = 0; i < scenario->jobs->len; i++)
		json_array_append_new(jobs, job_json(scenario, result, i));
	for (guint i = 0; i < result->timeline->len; i++)
		json_array_append_new(
			timeline, moment_json(&g_array_index(result->timeline, struct moment, i)));
	return json_pack("{ss so so so sI so so}", "policies", result->stack->text, "mean_jct",
	                 seconds_json(summary.mean), "p95_jct", seconds_json(summary.p95),
	                 "makespan", seconds_json(summary.makespan), "arrivals",
	                 (json_int_t)result->arrivals, "jobs", jobs, "timeline", timeline);
}

void moment_clear(struct moment *moment)
{
	g_free(moment->seat_times);
	g_free(moment->resources);
}

void result_clear(struct result *result, const struct scenario *scenario)
{
	for (guint i = 0; i < scenario->jobs->len; i++) {
		g_free(result->jobs[i].reasons);
		g_clear_pointer(&result->jobs[i].rounds, g_array_unref);
	}
	for (guint i = 0; i < result->timeline->len; i++)
		moment_clear(&g_array_index(result->timeline, struct moment, i));
	g_free(result->jobs);
	g_array_unref(result->timeline);
	g_clear_error(&result->error);
}

void results_print_json(const struct scenario *scenario, const struct result *results, size_t count)
{
	json_auto_t *list = json_array();

	for (size_t i = 0; i < count; i++) {
		json_array_append_new(list, result_json(scenario, &results[i]));
		if (scenario->options->detail)
			add_detail(scenario, &results[i], json_array_get(list, i));
	}
	json_dumpf(list, stdout, JSON_REAL_PRECISION(15));
	putchar('\n');
}

#define TIME_WIDTH 10

static void print_time(double seconds, int width)
{
	if (isnan(seconds))
		printf("  %*s", width, "-");
	else if (seconds < 600)
		printf("  %*.2f s", width - 2, seconds);
	else if (seconds < 10 * 3600)
		printf("  %*.1f m", width - 2, seconds / 60);
	else
		printf("  %*.1f h", width - 2, seconds / 3600);
}

static const char *stack_name(const struct result *result)
{
	return result->stack->text[0] != '\0' ? result->stack->text : "(none)";
}

static void print_jobs(const struct scenario *scenario, const struct result *results, size_t count)
{
	int width = (int)strlen("JOB");

	for (size_t job = 0; job < scenario->jobs->len; job++)
		width = MAX(width, (int)strlen(scenario_job(scenario, job)->spec->name));
	printf("%-*s", width, "JOB");
	for (size_t i = 0; i < count; i++)
		printf("  %*s", TIME_WIDTH, stack_name(&results[i]));
	for (size_t job = 0; job < scenario->jobs->len; job++) {
		printf("\n%-*s", width, scenario_job(scenario, job)->spec->name);
		for (size_t i = 0; i < count; i++)
			print_time(seconds_of(&results[i].jobs[job]),
			           MAX(TIME_WIDTH, (int)strlen(stack_name(&results[i]))));
	}
	printf("\n\n");
}

static void print_detail(const struct scenario *scenario, const struct result *result)
{
	int width = (int)strlen("TENANT");
	double total = 0;

	for (size_t i = 0; i < scenario->jobs->len; i++) {
		const struct job_spec *spec = scenario_job(scenario, i)->spec;

		width = MAX(width, (int)strlen(spec->name));
		width = MAX(width, (int)strlen(spec->tenant));
		total += (double)result->jobs[i].seat_time;
	}
	printf("Under %s:\n%-*s  %-*s  ROUNDS DONE  %*s  SEAT TIME\n", stack_name(result), width,
	       "JOB", width, "TENANT", TIME_WIDTH, "MEAN FILL");
	for (size_t i = 0; i < scenario->jobs->len; i++) {
		const struct job_spec *spec = scenario_job(scenario, i)->spec;
		const struct job_result *job = &result->jobs[i];

		printf("%-*s  %-*s  %11u", width, spec->name, width, spec->tenant,
		       job->rounds_done);
		print_time(mean_fill(job), TIME_WIDTH);
		printf("  %8.1f%%\n", total > 0 ? 100 * (double)job->seat_time / total : 0);
	}
	putchar('\n');
}

/* The most by which any job is slower than in the other run. */
static double worst_slowdown(const struct scenario *scenario, const struct result *result,
                             const struct result *base)
{
	double worst = 0;

	for (size_t i = 0; i < scenario->jobs->len; i++)
		worst = fmax(worst, fmax(seconds_of(&result->jobs[i]), 0.001) /
		                            fmax(seconds_of(&base->jobs[i]), 0.001));
	return worst;
}

void results_print_table(const struct scenario *scenario, const struct result *results,
                         size_t count)
{
	double base = summarise(scenario, &results[0]).mean;
	int width = (int)strlen("POLICIES");

	for (size_t i = 0; scenario->options->detail && i < count; i++)
		print_detail(scenario, &results[i]);
	if (scenario->jobs->len <= JOB_ROWS_MAX)
		print_jobs(scenario, results, count);
	for (size_t i = 0; i < count; i++)
		width = MAX(width, (int)strlen(stack_name(&results[i])));
	printf("%-*s  %*s  %*s  %*s%s\n", width, "POLICIES", TIME_WIDTH, "MEAN JCT", TIME_WIDTH,
	       "P95 JCT", TIME_WIDTH, "MAKESPAN", count > 1 ? "  SPEED-UP  WORST SLOWDOWN" : "");
	for (size_t i = 0; i < count; i++) {
		struct summary summary = summarise(scenario, &results[i]);

		printf("%-*s", width, stack_name(&results[i]));
		print_time(summary.mean, TIME_WIDTH);
		print_time(summary.p95, TIME_WIDTH);
		print_time(summary.makespan, TIME_WIDTH);
		if (count > 1 && summary.mean > 0 && base > 0)
			printf("  %8.2f  %14.2f", base / summary.mean,
			       worst_slowdown(scenario, &results[i], &results[0]));
		putchar('\n');
	}
}
