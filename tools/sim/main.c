/* muster-sim: runs each policy stack through one scenario, on a pool of threads, and compares. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "tools/sim/run.h"

#define EXIT_USAGE 2
#define BAR_WIDTH 30
#define PROGRESS_PERIOD_US 20000
#define REDRAW_PERIOD_US 200000

static void run_in_pool(void *result, void *scenario)
{
	run_stack(scenario, result);
}

/* From 0 to 1, and 1 only when every run is over. */
static double progress(const struct scenario *scenario, const struct result *results, size_t count)
{
	double needed = 0;
	double done = 0;

	for (size_t i = 0; i < scenario->jobs->len; i++)
		needed += (double)scenario_job(scenario, i)->rounds *
		          scenario_job(scenario, i)->spec->demand;
	for (size_t i = 0; i < count; i++)
		done += results[i].is_over
		                ? 1
		                : fmin((double)results[i].reports_counted / needed, 0.999);
	return done / (double)count;
}

static void draw_bar(double done, double seconds)
{
	fputs("\r[", stderr);
	for (int i = 0; i < BAR_WIDTH; i++)
		fputc(i < (int)(done * BAR_WIDTH) ? '#' : '-', stderr);
	fprintf(stderr, "] %3.0f%%", floor(100 * done));
	if (done > 0.02)
		fprintf(stderr, "  about %.0f s left", ceil(seconds / done - seconds));
	fputs("\033[K", stderr);
}

static void show_progress(const struct scenario *scenario, const struct result *results,
                          size_t count)
{
	int64_t began = g_get_monotonic_time();
	int64_t drawn = began;
	double done;

	while ((done = progress(scenario, results, count)) < 1) {
		if (g_get_monotonic_time() - drawn >= REDRAW_PERIOD_US) {
			drawn = g_get_monotonic_time();
			draw_bar(done, (double)(drawn - began) / G_USEC_PER_SEC);
		}
		g_usleep(PROGRESS_PERIOD_US);
	}
	fputs("\r\033[K", stderr);
}

static void run_all(const struct scenario *scenario, struct result *results, size_t count)
{
	GThreadPool *pool =
		g_thread_pool_new(run_in_pool, (void *)scenario,
	                          (int)MIN(scenario->options->threads, count), TRUE, NULL);

	for (size_t i = 0; i < count; i++) {
		results[i].stack = scenario->options->stacks->pdata[i];
		g_thread_pool_push(pool, &results[i], NULL);
	}
	if (isatty(STDERR_FILENO))
		show_progress(scenario, results, count);
	g_thread_pool_free(pool, FALSE, TRUE);
}

static bool check_finished(const struct scenario *scenario, const struct result *result,
                           GError **error)
{
	g_autoptr(GString) story = g_string_new(NULL);
	size_t untold = 0;

	if (result->cut_short == NULL)
		return true;
	for (size_t i = 0; i < scenario->jobs->len; i++) {
		const struct job_result *job = &result->jobs[i];

		if (job->reasons != NULL) {
			g_string_append_printf(story, "%s%s did %u of its %u rounds before %s.%s",
			                       story->len > 0 ? "\n" : "",
			                       scenario_job(scenario, i)->spec->name,
			                       job->rounds_done, scenario_job(scenario, i)->rounds,
			                       result->cut_short, job->reasons);
		} else {
			untold += !job->finished;
		}
	}
	if (untold > 0)
		g_string_append_printf(story, "\nUnfinished jobs besides these: %zu", untold);
	return refuse(error, PROBLEM_FAILED, "under \"%s\", %s", result->stack->text, story->str);
}

static bool show(const struct scenario *scenario, struct result *results, size_t count,
                 GError **error)
{
	for (size_t i = 0; i < count; i++) {
		if (results[i].error != NULL) {
			g_propagate_prefixed_error(error, g_steal_pointer(&results[i].error),
			                           "--policies %s: ", results[i].stack->text);
			return false;
		}
	}
	if (scenario->options->json)
		results_print_json(scenario, results, count);
	else
		results_print_table(scenario, results, count);
	if (fflush(stdout) != 0)
		return refuse(error, PROBLEM_FAILED, "cannot write the results: %s",
		              g_strerror(errno));
	for (size_t i = 0; i < count; i++)
		if (!check_finished(scenario, &results[i], error))
			return false;
	return true;
}

static bool compare(const struct scenario *scenario, GError **error)
{
	const GPtrArray *stacks = scenario->options->stacks;

	for (guint i = 0; i < stacks->len; i++) {
		const struct stack_choice *stack = stacks->pdata[i];

		if (!run_check(scenario, stack, error)) {
			g_prefix_error(error, "--policies %s: ", stack->text);
			return false;
		}
	}

	struct result *results = g_new0(struct result, stacks->len);

	run_all(scenario, results, stacks->len);

	bool good = show(scenario, results, stacks->len, error);

	for (guint i = 0; i < stacks->len; i++)
		result_clear(&results[i], scenario);
	g_free(results);
	return good;
}

static void log_plainly(const char *domain, GLogLevelFlags level, const char *message, void *unused)
{
	(void)domain;
	(void)level;
	(void)unused;
	fprintf(stderr, "muster-sim: %s\n", message);
}

int main(int count, char **words)
{
	g_autoptr(GError) error = NULL;
	struct scenario scenario = {0};
	struct options options;

	(void)count;
	g_set_prgname("muster-sim");
	g_log_set_default_handler(log_plainly, NULL);

	bool succeeded = options_parse(&options, words, &error) &&
	                 scenario_load(&scenario, &options, &error) && compare(&scenario, &error);

	scenario_clear(&scenario);
	options_clear(&options);
	if (succeeded)
		return EXIT_SUCCESS;
	fprintf(stderr, "muster-sim: %s\n", error->message);
	return error->code == PROBLEM_FAILED ? EXIT_FAILURE : EXIT_USAGE;
}
