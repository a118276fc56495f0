#include "tools/fleet/fleet.h"

#include <stdlib.h>

#include "sched/spec/attributes.h"
#include "sched/spec/wording.h"
#include "tools/fleet/synthetic.h"
#include "tools/formats/csv_table.h"
#include "tools/formats/text_file.h"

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
	size_t header_line = csv_row_at(&table->rows, table->header)->line;
	bool any_numbers = false;

	for (size_t i = 0; i < table->column_count; i++) {
		const struct csv_column *column = &table->columns[i];

		if (strcmp(column->name, FLEET_SAMPLE_MS) == 0 &&
		    !check_sample_times(table, column, error))
			return false;
		if (column->numbers != NULL && !attribute_name_check(column->name, error))
			return text_file_blame(table->path, header_line, error);
		any_numbers |= column->numbers != NULL;
	}
	if (any_numbers)
		return true;
	refuse(error, PROBLEM_INVALID,
	       "no column holds numbers, so these devices have no attributes; part the cells with "
	       "commas, semicolons or tabs");
	return text_file_blame(table->path, header_line, error);
}

static char *join_labels(const struct csv_table *table, size_t row)
{
	GString *label = g_string_new(NULL);

	for (size_t i = 0; i < table->column_count; i++) {
		const char *cell = csv_table_text(table, row, &table->columns[i]);

		if (table->columns[i].numbers == NULL && *cell != '\0')
			g_string_append_printf(label, "%s%s", label->len > 0 ? ", " : "", cell);
	}
	return g_string_free(label, FALSE);
}

static struct fleet *fleet_from_table(const struct csv_table *table)
{
	struct fleet *fleet = g_new0(struct fleet, 1);

	fleet->row_count = table->row_count;
	fleet->columns = g_new0(char *, table->column_count + 1);
	fleet->labels = g_new0(char *, table->row_count + 1);
	for (size_t i = 0; i < table->column_count; i++)
		if (table->columns[i].numbers != NULL)
			fleet->columns[fleet->column_count++] = g_strdup(table->columns[i].name);

	double *value = fleet->values = g_new(double, fleet->row_count * fleet->column_count);

	for (size_t row = 0; row < table->row_count; row++) {
		fleet->labels[row] = join_labels(table, row);
		for (size_t i = 0; i < table->column_count; i++) {
			const double *numbers = table->columns[i].numbers;

			if (numbers != NULL)
				*value++ = isnan(numbers[row]) ? VALUE_MISSING : numbers[row];
		}
	}
	return fleet;
}

static struct fleet *read_fleet(const char *path, GError **error)
{
	struct csv_table *table = csv_table_read(path, error);
	struct fleet *fleet =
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
static double median_of(const struct fleet *fleet, int column)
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

static void scale_work(struct fleet *fleet)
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

struct fleet *fleet_load(const char *path, GError **error)
{
	struct fleet *fleet = path == NULL ? synthetic_fleet() : read_fleet(path, error);

	if (fleet != NULL)
		scale_work(fleet);
	return fleet;
}

void fleet_free(struct fleet *fleet)
{
	if (fleet == NULL)
		return;
	g_strfreev(fleet->columns);
	g_strfreev(fleet->labels);
	g_free(fleet->values);
	g_free(fleet->work_scales);
	g_free(fleet);
}

int fleet_find_column(const struct fleet *fleet, const char *name)
{
	for (size_t i = 0; i < fleet->column_count; i++)
		if (g_ascii_strcasecmp(fleet->columns[i], name) == 0)
			return (int)i;
	return -1;
}

void fleet_profile(const struct fleet *fleet, size_t row, const struct attribute_list *attributes,
                   struct device_profile *profile)
{
	profile->runtimes = 0;
	for (uint32_t i = 0; i < DEVICE_VALUES; i++) {
		int column =
			i < attributes->count ? fleet_find_column(fleet, attributes->names[i]) : -1;

		profile->values[i] =
			column < 0 ? VALUE_MISSING : fleet_row_values(fleet, row)[column];
	}
}
