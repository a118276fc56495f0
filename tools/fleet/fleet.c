#include "tools/fleet/fleet.h"

#include <stdlib.h>

#include "sched/spec/attributes.h"
#include "sched/spec/wording.h"
#include "shm/base/invariant.h"
#include "tools/formats/csv_table.h"
#include "tools/formats/text_file.h"

#define SYNTHETIC_ROWS 1000
#define SYNTHETIC_SEED 1

enum synthetic_column {
	CPU,
	RAM,
	FP16_MEMORY,
	ANDROID,
	SAMPLE_MS,
	DATASET_SIZE,
	COLUMNS
};

/* From 0 to 1, near `grade`: a phone that is good in one way tends to be so in the others. */
static double near(GRand *random, double grade)
{
	double drawn = grade + g_rand_double_range(random, -0.2, 0.2);

	return CLAMP(drawn, 0, 1);
}

/* The order of the draws is fixed: simulations repeat only while this fleet stays the same. */
static void draw_row(GRand *random, double *row)
{
	static const double ram_sizes[] = {2, 3, 4, 4, 6, 6, 8, 8, 12, 16};
	double grade = g_rand_double(random);

	row[CPU] = round(10 + 200 * pow(near(random, grade), 1.7)) / 10;
	row[RAM] = ram_sizes[lround(near(random, grade) * (G_N_ELEMENTS(ram_sizes) - 1))];
	row[FP16_MEMORY] = 100 * round(2 + 20 * near(random, grade));
	row[ANDROID] = round(6 + 8 * near(random, grade));
	row[SAMPLE_MS] = round(g_rand_double_range(random, 400, 600) / row[CPU]);
	row[DATASET_SIZE] = g_rand_int_range(random, 20, 450);
}

/* Made-up phones, from old and slow to new and fast. */
static struct fleet_file *synthetic_fleet(void)
{
	static const char *const names[COLUMNS + 1] = {
		"cpu_f", "ram", "fp16_mem", "android_os", FLEET_SAMPLE_MS, "dataset_size", NULL,
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(SYNTHETIC_SEED);
	struct fleet_file *fleet = g_new(struct fleet_file, 1);

	*fleet = (struct fleet_file){
		.row_count = SYNTHETIC_ROWS,
		.column_count = COLUMNS,
		.columns = g_strdupv((char **)names),
		.values = g_new(double, (size_t)SYNTHETIC_ROWS *COLUMNS),
	};
	for (size_t row = 0; row < SYNTHETIC_ROWS; row++)
		draw_row(random, fleet->values + row * COLUMNS);
	return fleet;
}

static bool check_sample_times(const struct csv_table *table, const struct csv_column *column,
                               GError **error)
{
	for (size_t row = 0; row < table->row_count; row++) {
		if (column->numbers == NULL || column->numbers[row] <= 0) {
			refuse_text(error, csv_table_text(table, row, column),
			            "is not a number of milliseconds above 0");
			return csv_table_blame(table, row, column, error);
		}
	}
	return true;
}

static bool check_columns(const struct csv_table *table, GError **error)
{
	bool any_numbers = false;

	for (size_t i = 0; i < table->column_count; i++) {
		const struct csv_column *column = &table->columns[i];

		if (strcmp(column->name, FLEET_SAMPLE_MS) == 0 &&
		    !check_sample_times(table, column, error))
			return false;
		if (column->numbers != NULL && !attribute_name_check(column->name, error))
			return text_file_blame(table->path, table->header_line, error);
		any_numbers |= column->numbers != NULL;
	}
	if (any_numbers)
		return true;
	refuse(error, PROBLEM_INVALID,
	       "no column holds numbers, so these devices have no attributes; part the cells with "
	       "commas, semicolons or tabs");
	return text_file_blame(table->path, table->header_line, error);
}

static struct fleet_file *fleet_from_table(const struct csv_table *table)
{
	struct fleet_file *fleet = g_new0(struct fleet_file, 1);

	fleet->row_count = table->row_count;
	fleet->columns = g_new0(char *, table->column_count + 1);
	for (size_t i = 0; i < table->column_count; i++)
		if (table->columns[i].numbers != NULL)
			fleet->columns[fleet->column_count++] = g_strdup(table->columns[i].name);

	double *value = fleet->values = g_new(double, fleet->row_count * fleet->column_count);

	for (size_t row = 0; row < table->row_count; row++) {
		for (size_t i = 0; i < table->column_count; i++) {
			const double *numbers = table->columns[i].numbers;

			if (numbers != NULL)
				*value++ = isnan(numbers[row]) ? VALUE_MISSING : numbers[row];
		}
	}
	return fleet;
}

static struct fleet_file *read_fleet(const char *path, GError **error)
{
	struct csv_table *table = csv_table_read(path, error);
	struct fleet_file *fleet =
		table != NULL && check_columns(table, error) ? fleet_from_table(table) : NULL;

	csv_table_free(table);
	return fleet;
}

static int compare_doubles(const void *left, const void *right)
{
	double a = *(const double *)left;
	double b = *(const double *)right;

	return (a > b) - (a < b);
}

/* Of the cells that are not empty; 1 if all are. */
static double median_of(const struct fleet_file *fleet, int column)
{
	double *sorted = g_new(double, fleet->row_count);
	size_t count = 0;

	for (size_t row = 0; row < fleet->row_count; row++)
		if (fleet_row_values(fleet, row)[column] != VALUE_MISSING)
			sorted[count++] = fleet_row_values(fleet, row)[column];
	qsort(sorted, count, sizeof(*sorted), compare_doubles);

	double median = count == 0 ? 1 : sorted[(count - 1) / 2] / 2 + sorted[count / 2] / 2;

	g_free(sorted);
	return median;
}

static void scale_work(struct fleet_file *fleet)
{
	int column = fleet_find_column(fleet, FLEET_SAMPLE_MS);
	double median = column < 0 ? 1 : median_of(fleet, column);

	fleet->work_scales = g_new(double, fleet->row_count);
	for (size_t row = 0; row < fleet->row_count; row++) {
		double sample_ms =
			column < 0 ? VALUE_MISSING : fleet_row_values(fleet, row)[column];

		fleet->work_scales[row] = sample_ms == VALUE_MISSING ? 1 : sample_ms / median;
	}
}

struct fleet_file *fleet_file_load(const char *path, GError **error)
{
	struct fleet_file *fleet = path == NULL ? synthetic_fleet() : read_fleet(path, error);

	if (fleet != NULL)
		scale_work(fleet);
	return fleet;
}

void fleet_file_free(struct fleet_file *fleet)
{
	if (fleet == NULL)
		return;
	g_strfreev(fleet->columns);
	g_free(fleet->values);
	g_free(fleet->work_scales);
	g_free(fleet);
}

int fleet_find_column(const struct fleet_file *fleet, const char *name)
{
	for (size_t i = 0; i < fleet->column_count; i++)
		if (g_ascii_strcasecmp(fleet->columns[i], name) == 0)
			return (int)i;
	return -1;
}

void fleet_profile(const struct fleet_file *fleet, size_t row,
                   const struct attribute_list *attributes, struct device_profile *profile)
{
	assert(row < fleet->row_count);
	profile->runtimes = 0;
	for (uint32_t i = 0; i < DEVICE_VALUES; i++) {
		int column =
			i < attributes->count ? fleet_find_column(fleet, attributes->names[i]) : -1;

		profile->values[i] =
			column < 0 ? VALUE_MISSING : fleet_row_values(fleet, row)[column];
	}
}
