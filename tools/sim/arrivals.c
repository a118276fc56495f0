/* Reads a trace, and draws the next arrival from that or from the model. */
#include "tools/sim/arrivals.h"

#include "sched/spec/duration.h"
#include "tools/emulator/chance.h"

#define DAY_MS (24.0 * 3600 * 1000)

/* The rate is from 1 - SWING to 1 + SWING times its mean: fourfold. */
#define SWING 0.6

/* Enough to fill the server's sample of the supply. */
#define EARLY_ARRIVALS_MAX 20000

/* Far more than the rounding error of a height. */
#define HEIGHT_MARGIN 1e-6

#define COPIES_MAX 1e9

/* A row of the trace, with whole copies that come evenly over `spread`. */
struct trace_line {
	int64_t time;
	int64_t stay;
	size_t row;
	uint64_t copies;
	int64_t spread;
};

static int earlier_first(const void *a, const void *b)
{
	int64_t first = ((const struct trace_line *)a)->time;
	int64_t second = ((const struct trace_line *)b)->time;

	return (first > second) - (first < second);
}

static bool read_cell(const struct fleet_file *fleet, const char *path, size_t row,
                      const char *name, double least, double most, double *value, GError **error)
{
	int column = fleet_find_column(fleet, name);

	if (column < 0)
		return refuse(error, PROBLEM_INVALID,
		              "%s: a trace needs a column of numbers named %s", path, name);
	*value = fleet_row_values(fleet, row)[column];
	if (*value >= least && *value <= most)
		return true;
	return refuse(error, PROBLEM_INVALID,
	              "%s: row %zu below the header: %s must be a number from %g to %g", path,
	              row + 1, name, least, most);
}

static bool read_trace(struct population *population, const char *path, GError **error)
{
	const struct fleet_file *fleet = population->fleet;
	const double most = (double)DURATION_MAX / 1000;
	double total = 0;

	for (size_t row = 0; row < fleet->row_count; row++) {
		double time = 0;
		double stay = 0;
		double copies = 1;

		if (!read_cell(fleet, path, row, "time", -most, most, &time, error) ||
		    !read_cell(fleet, path, row, "stay", 0, most, &stay, error) ||
		    (fleet_find_column(fleet, "copies") >= 0 &&
		     !read_cell(fleet, path, row, "copies", 0, COPIES_MAX, &copies, error)))
			return false;

		struct trace_line line = {llround(time * 1000), llround(stay * 1000), row,
		                          llround(total + copies) - llround(total), 0};

		total += copies;
		population->stays |= line.stay > 0;
		g_array_append_val(population->trace, line);
	}
	g_array_sort(population->trace, earlier_first);
	return true;
}

/* A trace with no past gets its own beginning as one: other devices like those, that are gone from
 * the live fleet by the start. */
static void give_past(GArray *trace, int64_t ttl)
{
	const struct trace_line *lines = (const void *)trace->data;
	uint64_t copies = 0;
	guint count = 0;

	while (count < trace->len && copies < EARLY_ARRIVALS_MAX &&
	       (double)(lines[count].time - lines[0].time) < DAY_MS)
		copies += lines[count++].copies;

	g_autofree struct trace_line *past = g_memdup2(lines, count * sizeof(*lines));
	int64_t shift = lines[count - 1].time + ttl + 1;

	for (guint i = 0; i < count; i++) {
		past[i].time -= shift;
		past[i].stay = 0;
	}
	g_array_prepend_vals(trace, past, count);
}

static void settle_trace(struct population *population, int64_t ttl)
{
	GArray *trace = population->trace;

	if (g_array_index(trace, struct trace_line, 0).time >= 0)
		give_past(trace, ttl);

	struct trace_line *lines = (void *)trace->data;

	/* No later than the next row, and no longer after than the last was before. */
	for (guint i = 1; i + 1 < trace->len; i++)
		lines[i].spread =
			MIN(lines[i + 1].time - lines[i].time, lines[i].time - lines[i - 1].time);
	population->start = lines[0].time;
}

bool population_load(struct population *population, const struct options *options, GError **error)
{
	*population = (struct population){
		.fleet = fleet_file_load(options->trace != NULL ? options->trace : options->devices,
	                                 error),
		.stays = options->stay > 0,
	};
	if (population->fleet == NULL)
		return false;
	if (options->trace == NULL) {
		population->start = -llround(
			fmin(DAY_MS * options->scale, EARLY_ARRIVALS_MAX / options->rate * 1000));
		return true;
	}
	population->trace = g_array_new(FALSE, FALSE, sizeof(struct trace_line));
	if (!read_trace(population, options->trace, error))
		return false;
	settle_trace(population, options->config.settings.waiting_room.ttl);
	return true;
}

void population_clear(struct population *population)
{
	g_clear_pointer(&population->fleet, fleet_file_free);
	g_clear_pointer(&population->trace, g_array_unref);
}

void arrivals_start(struct arrivals *arrivals, const struct population *population,
                    const struct options *options)
{
	*arrivals = (struct arrivals){population, options, .time = (double)population->start,
	                              .height = 1};
}

static bool next_of_trace(struct arrivals *arrivals, struct arrival *arrival)
{
	const GArray *trace = arrivals->population->trace;

	for (; arrivals->line < trace->len; arrivals->line++, arrivals->copies_made = 0) {
		const struct trace_line *line =
			&g_array_index(trace, struct trace_line, arrivals->line);

		if (arrivals->copies_made == line->copies)
			continue;
		arrival->time = line->time +
		                (int64_t)((double)line->spread * (double)arrivals->copies_made++ /
		                          (double)line->copies);
		arrival->stay = line->stay;
		arrival->row = line->row;
		return true;
	}
	return false;
}

/* Whether `level` is above the day's curve now. The curve moves slowly, so its last height
 * settles nearly every call without a sine. */
static bool above_curve(struct arrivals *arrivals, double level)
{
	double time = arrivals->time;
	double day = DAY_MS * arrivals->options->scale;
	double moved_at_most = SWING * 2 * G_PI * fabs(time - arrivals->height_time) / day;

	if (fabs(level - arrivals->height) <= moved_at_most + HEIGHT_MARGIN) {
		arrivals->height = 1 + SWING * sin(2 * G_PI * time / day);
		arrivals->height_time = time;
	}
	return level > arrivals->height;
}

/* Draws at the peak rate, and keeps each with the chance that the hour gives it. */
static void next_of_model(struct arrivals *arrivals, struct arrival *arrival)
{
	const struct options *options = arrivals->options;
	double peak_gap = 1000 / (options->rate * (1 + SWING));
	uint64_t seed = options->seed;

	do
		arrivals->time += chance_gap(seed, FOR_ARRIVAL_GAP, ++arrivals->draws, peak_gap);
	while (above_curve(arrivals,
	                   chance(seed, FOR_ARRIVAL_HOUR, arrivals->draws) * (1 + SWING)));
	arrival->time = (int64_t)floor(arrivals->time);
	arrival->stay = options->stay;
	arrival->row = (size_t)(chance(seed, FOR_DEVICE_ROW, arrival->number) *
	                        (double)arrivals->population->fleet->row_count);
}

bool arrivals_next(struct arrivals *arrivals, struct arrival *arrival)
{
	arrival->number = arrivals->made++;
	if (arrivals->population->trace != NULL)
		return next_of_trace(arrivals, arrival);
	next_of_model(arrivals, arrival);
	return true;
}
