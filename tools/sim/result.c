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

	if (result->cut_short != NULL || count == 0)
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

void result_clear(struct result *result, const struct scenario *scenario)
{
	for (guint i = 0; i < scenario->jobs->len; i++)
		g_free(result->jobs[i].reasons);
	g_free(result->jobs);
	g_array_unref(result->timeline);
	g_clear_error(&result->error);
}

void results_print_json(const struct scenario *scenario, const struct result *results, size_t count)
{
	json_auto_t *list = json_array();

	for (size_t i = 0; i < count; i++)
		json_array_append_new(list, result_json(scenario, &results[i]));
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
