#include "tools/formats/csv_faults.h"

#include "sched/spec/wording.h"
#include "tools/formats/text_file.h"

/* A line of the message. */
struct fault {
	size_t line;
	char *text;
	size_t repeats; /* later cells that it stands for too */
};

/* The cells of one column that have one complaint. */
struct fault_kind {
	GHashTable *shown;   /* struct fault, by the cell's text */
	struct fault *other; /* it stands for all that are not shown */
};

struct csv_faults {
	const struct csv_table *table;
	GPtrArray *lines;  /* struct fault */
	GHashTable *kinds; /* struct fault_kind, by column and complaint */
};

static void fault_free(void *fault)
{
	g_free(((struct fault *)fault)->text);
	g_free(fault);
}

static void kind_free(void *kind)
{
	g_hash_table_unref(((struct fault_kind *)kind)->shown);
	g_free(kind);
}

struct csv_faults *csv_faults_new(const struct csv_table *table)
{
	struct csv_faults faults = {
		table, g_ptr_array_new_with_free_func(fault_free),
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, kind_free)};

	return g_memdup2(&faults, sizeof(faults));
}

const struct csv_table *csv_faults_table(const struct csv_faults *faults)
{
	return faults->table;
}

bool csv_faults_finish(struct csv_faults *faults, GError **error)
{
	const char *path = text_file_name(faults->table->path);
	g_autoptr(GString) message = g_string_new(NULL);
	guint count = faults->lines->len;

	if (count > 1)
		g_string_printf(message, "%s has faults in the columns that are used:", path);
	for (guint i = 0; i < count; i++) {
		const struct fault *fault = faults->lines->pdata[i];

		g_string_append_printf(message, "%s%s:%zu: %s", count > 1 ? "\n" : "", path,
		                       fault->line, fault->text);
		if (fault->repeats > 0)
			g_string_append_printf(message, " (and in %zu more %s)", fault->repeats,
			                       fault->repeats == 1 ? "row" : "rows");
	}
	g_hash_table_unref(faults->kinds);
	g_ptr_array_unref(faults->lines);
	g_free(faults);
	return count == 0 || refuse(error, PROBLEM_INVALID, "%s", message->str);
}

/* Takes `text`. */
static struct fault *add_line(struct csv_faults *faults, size_t line, char *text)
{
	struct fault *fault = g_new0(struct fault, 1);

	fault->line = line;
	fault->text = text;
	g_ptr_array_add(faults->lines, fault);
	return fault;
}

static struct fault_kind *find_kind(struct csv_faults *faults, const struct csv_column *column,
                                    const char *complaint)
{
	g_autofree char *key = g_strconcat(column->name, "\n", complaint, NULL);
	struct fault_kind *kind = g_hash_table_lookup(faults->kinds, key);

	if (kind == NULL) {
		kind = g_new0(struct fault_kind, 1);
		kind->shown = g_hash_table_new(g_str_hash, g_str_equal);
		g_hash_table_insert(faults->kinds, g_steal_pointer(&key), kind);
	}
	return kind;
}

void csv_fault(struct csv_faults *faults, size_t row, const struct csv_column *column,
               const char *complaint, const char *fix, ...)
{
	const char *cell = csv_table_text(faults->table, row, column);
	struct fault_kind *kind = find_kind(faults, column, complaint);
	struct fault *fault = g_hash_table_lookup(kind->shown, cell);

	if (fault == NULL)
		fault = kind->other;
	if (fault != NULL) {
		fault->repeats++;
		return;
	}

	va_list arguments;

	va_start(arguments, fix);

	g_autofree char *advice = g_strdup_vprintf(fix, arguments);
	g_autofree char *quoted = wording_quote(cell);
	bool is_last = g_hash_table_size(kind->shown) == CSV_FAULTS_SHOWN;

	va_end(arguments);
	fault = add_line(faults, csv_table_line(faults->table, row),
	                 g_strdup_printf("%s: %s %s; %s%s", column->name, quoted, complaint, advice,
	                                 is_last ? ". Do likewise from here on" : ""));
	if (is_last)
		kind->other = fault;
	else
		g_hash_table_insert(kind->shown, (void *)cell, fault);
}

void csv_header_fault(struct csv_faults *faults, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	add_line(faults, faults->table->header_line, g_strdup_vprintf(format, arguments));
	va_end(arguments);
}

const struct csv_column *csv_require_column(struct csv_faults *faults, const char *name)
{
	const struct csv_table *table = faults->table;
	const struct csv_column *column = csv_table_column(table, name);

	if (column != NULL)
		return column;

	g_autofree char *names = csv_table_names(table);

	csv_header_fault(faults, "there is no column named %s; add it, or rename one of %s", name,
	                 names);
	return NULL;
}
