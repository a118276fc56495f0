/* Draws jobs as in the experiment of Venn (arXiv 2312.08298). */
#include "sched/spec/wording.h"
#include "tools/emulator/chance.h"
#include "tools/formats/csv_rule.h"
#include "tools/formats/text_file.h"
#include "tools/sim/workload.h"

#define MEAN_GAP_MS (30.0 * 60 * 1000)

/* A round is done when this many in a hundred of its seats have reported. */
#define REPORTS_PERCENT 80

static const struct {
	const char *name;
	int cpu_f;
	int fp16_mem;
} classes[] = {{"general", 1, 10}, {"compute", 7, 10}, {"memory", 1, 1000}, {"high", 7, 1000}};

enum {
	SEATS,
	ROUNDS,
	DEADLINE,
	WORK,
	WORKLOADS,
	COLUMNS
};

static const char *const column_names[COLUMNS] = {"demand", "rounds", "deadline_s", "work_s",
                                                  "workloads"};

struct shapes {
	struct csv_table *table;
	const struct csv_column *columns[COLUMNS];
	GArray *rows; /* of the workload */
};

static bool find_columns(struct shapes *shapes, GError **error)
{
	static const struct csv_rule count = {
		.least = 1,
		.most = ROUND_SEATS_MAX,
		.is_whole = true,
		.is_required = true,
		.complaint = "is no whole number from 1 to " G_STRINGIFY(ROUND_SEATS_MAX),
	};
	static const struct csv_rule seconds = {
		.least = DBL_MIN,
		.most = ROUND_SEATS_MAX,
		.unit = "s",
		.is_required = true,
		.complaint = "is no number above 0 and up to " G_STRINGIFY(ROUND_SEATS_MAX),
	};
	struct csv_faults *faults = csv_faults_new(shapes->table);

	for (int which = 0; which < COLUMNS; which++) {
		shapes->columns[which] = csv_require_column(faults, column_names[which]);
		if (shapes->columns[which] != NULL && which != WORKLOADS)
			csv_check_numbers(faults, shapes->columns[which],
			                  which == SEATS || which == ROUNDS ? &count : &seconds);
	}
	return csv_faults_finish(faults, error);
}

static bool find_rows(struct shapes *shapes, const char *workload, GError **error)
{
	g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);

	for (size_t row = 0; row < shapes->table->row_count; row++) {
		/* Any space parts them, a spreadsheet's no-break one too. */
		g_auto(GStrv) names = g_regex_split_simple(
			"[\\s\\p{Z},;]+",
			csv_table_text(shapes->table, row, shapes->columns[WORKLOADS]), 0, 0);

		for (char **name = names; *name != NULL; name++) {
			if (g_ascii_strcasecmp(*name, workload) == 0)
				g_array_append_val(shapes->rows, row);
			if (**name != '\0' &&
			    !g_ptr_array_find_with_equal_func(known, *name, g_str_equal, NULL))
				g_ptr_array_add(known, g_strdup(*name));
		}
	}
	g_ptr_array_add(known, NULL);
	return shapes->rows->len > 0 ||
	       refuse_unknown(error, "workload", workload, (const char *const *)known->pdata);
}

static bool draw_job(const struct shapes *shapes, const struct options *options, uint32_t number,
                     struct planned_job *job, GError **error)
{
	size_t row = g_array_index(
		shapes->rows, size_t,
		(size_t)(chance(options->seed, FOR_JOB_SHAPE, number) * shapes->rows->len));
	double seats = shapes->columns[SEATS]->numbers[row];
	double demand = ceil(seats * REPORTS_PERCENT / 100);
	size_t class = number % G_N_ELEMENTS(classes);
	g_autofree char *name = g_strdup_printf("%s-%u", classes[class].name, number);

	job->work = llround(shapes->columns[WORK]->numbers[row] * 1000);
	job->rounds =
		(uint32_t)fmax(round(shapes->columns[ROUNDS]->numbers[row] * options->scale), 1);

	/* Rounded down, so that the product rounds up to just these seats. */
	json_auto_t *object = json_pack(
		"{ss sI sf sf s{si si si}}", "name", name, "demand", (json_int_t)demand,
		"over_selection", floor(seats / demand * 1e8) / 1e8, "exec_timeout",
		shapes->columns[DEADLINE]->numbers[row], "public_constraint", "cpu_f",
		classes[class].cpu_f, "fp16_mem", classes[class].fp16_mem, "android_os", 6);

	if (chance(options->seed, FOR_JOB_SECRECY, number) >= options->untold)
		json_object_set_new(object, "total_round", json_integer(job->rounds));
	job->spec = job_spec_from_json(object, NULL, error);
	return job->spec != NULL ||
	       text_file_blame(shapes->table->path, csv_table_line(shapes->table, row), error);
}

bool workload_draw(GArray *jobs, const struct options *options, GError **error)
{
	g_autoptr(GArray) rows = g_array_new(FALSE, FALSE, sizeof(size_t));
	struct shapes shapes = {.table = csv_table_read(options->shapes, error), .rows = rows};
	bool good = shapes.table != NULL && find_columns(&shapes, error) &&
	            find_rows(&shapes, options->workload, error);
	double time = 0;

	for (uint32_t number = 0; good && number < options->count; number++) {
		struct planned_job job = {.arrival = llround(time)};

		good = draw_job(&shapes, options, number, &job, error);
		g_array_append_val(jobs, job);
		time += chance_gap(options->seed, FOR_JOB_GAP, number,
		                   MEAN_GAP_MS * options->scale);
	}
	g_clear_pointer(&shapes.table, csv_table_free);
	return good;
}
