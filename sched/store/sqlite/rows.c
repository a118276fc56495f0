#include "sched/store/sqlite/rows.h"

static char *list_columns(const struct table *table, const char *prefix)
{
	GString *list = g_string_new(NULL);

	for (int i = 0; i < table->column_count; i++)
		g_string_append_printf(list, "%s%s%s", i > 0 ? ", " : "", prefix,
		                       table->columns[i].name);
	return g_string_free(list, FALSE);
}

char *row_select_sql(enum record_kind kind)
{
	const struct table *table = &record_tables[kind];
	g_autofree char *names = list_columns(table, "");

	return g_strdup_printf("SELECT %s FROM %s ORDER BY %s", names, table->name, table->key);
}

char *row_write_sql(enum record_kind kind)
{
	const struct table *table = &record_tables[kind];
	g_autofree char *names = list_columns(table, "");
	g_autofree char *parameters = list_columns(table, ":");

	if (kind == RECORD_SERVER)
		return g_strdup_printf("REPLACE INTO server (only_row, %s) VALUES (1, %s)", names,
		                       parameters);
	return g_strdup_printf("REPLACE INTO %s (%s) VALUES (%s)", table->name, names, parameters);
}

char *row_erase_sql(enum record_kind kind)
{
	const struct table *table = &record_tables[kind];

	return g_strdup_printf("DELETE FROM %s WHERE (%s) = (%s)", table->name, table->key,
	                       table->key_parameters);
}

/* SQLite reads NaN as NULL, and a row that can never be written would stop all commits. */
static int bind_real(sqlite3_stmt *statement, int place, double value)
{
	return sqlite3_bind_double(statement, place, isnan(value) ? 0 : value);
}

/* To or from little-endian, which is the same operation. */
static void copy_values(void *to, const void *from, size_t count)
{
	for (size_t at = 0; at < count * sizeof(double); at += sizeof(double)) {
		uint64_t bits;

		memcpy(&bits, (const uint8_t *)from + at, sizeof(bits));
		bits = GUINT64_TO_LE(bits);
		memcpy((uint8_t *)to + at, &bits, sizeof(bits));
	}
}

static int bind_values(sqlite3_stmt *statement, int place, const struct lease_record *lease)
{
	double values[DEVICE_VALUES];

	g_assert(lease->value_count <= DEVICE_VALUES);
	copy_values(values, lease->values, lease->value_count);
	return sqlite3_bind_blob(statement, place, values, lease->value_count * sizeof(double),
	                         SQLITE_TRANSIENT);
}

static int bind_column(sqlite3_stmt *statement, int place, const struct column *column,
                       const void *record)
{
	const void *field = (const uint8_t *)record + column->offset;

	switch (column->type) {
	case COLUMN_INTEGER:
		return sqlite3_bind_int64(statement, place,
		                          (int64_t)column_integer(column, record));
	case COLUMN_REAL:
		return bind_real(statement, place, *(const double *)field);
	case COLUMN_BYTES:
		return sqlite3_bind_blob(statement, place, field, column->size, SQLITE_STATIC);
	case COLUMN_NAMES:
	case COLUMN_SPEC:
		return sqlite3_bind_text(statement, place, column_text(column, record), -1, g_free);
	case COLUMN_VALUES:
		return bind_values(statement, place, record);
	}
	return SQLITE_MISUSE;
}

static bool bind_key(sqlite3_stmt *statement, const struct change *change)
{
	switch (change->kind) {
	case RECORD_SERVER:
		return true;
	case RECORD_JOB:
		return sqlite3_bind_int64(statement, 1, change->key.job) == SQLITE_OK;
	case RECORD_ROUND:
		return sqlite3_bind_int64(statement, 1, change->key.job) == SQLITE_OK &&
		       sqlite3_bind_int64(statement, 2, change->key.number) == SQLITE_OK;
	case RECORD_LEASE:
		return sqlite3_bind_int64(statement, 1, (int64_t)change->key.serial) == SQLITE_OK;
	case RECORD_REVOCATION:
		return sqlite3_bind_blob(statement, 1, &change->key.device,
		                         sizeof(change->key.device), SQLITE_STATIC) == SQLITE_OK;
	}
	return false;
}

bool row_bind(sqlite3_stmt *statement, const struct change *change)
{
	const struct table *table = &record_tables[change->kind];
	const void *record = change->server; /* the union's pointers are all the same one */

	if (change->erase)
		return bind_key(statement, change);
	for (int i = 0; i < table->column_count; i++)
		if (bind_column(statement, i + 1, &table->columns[i], record) != SQLITE_OK)
			return false;
	return true;
}

static bool read_bytes(sqlite3_stmt *select, int place, void *field, size_t size, GError **error)
{
	const void *bytes = sqlite3_column_blob(select, place);

	if ((size_t)sqlite3_column_bytes(select, place) != size)
		return refuse(error, PROBLEM_FAILED, "it must be %zu bytes long", size);
	memcpy(field, bytes, size);
	return true;
}

static bool read_values(sqlite3_stmt *select, int place, struct row *row, GError **error)
{
	const void *bytes = sqlite3_column_blob(select, place);
	size_t size = sqlite3_column_bytes(select, place);

	if (size > sizeof(row->values) || size % sizeof(double) != 0)
		return refuse(error, PROBLEM_FAILED, "%zu bytes are not a list of attributes",
		              size);
	row->lease.values = row->values;
	row->lease.value_count = size / sizeof(double);
	copy_values(row->values, bytes, row->lease.value_count);
	return true;
}

static bool read_column(sqlite3_stmt *select, int place, const struct column *column,
                        struct row *row, GError **error)
{
	void *field = (uint8_t *)row + column->offset;

	switch (column->type) {
	case COLUMN_INTEGER:
		return column_set_integer(column, row, sqlite3_column_int64(select, place), error);
	case COLUMN_REAL:
		*(double *)field = sqlite3_column_double(select, place);
		return true;
	case COLUMN_BYTES:
		return read_bytes(select, place, field, column->size, error);
	case COLUMN_NAMES:
	case COLUMN_SPEC:
		return column_set_text(column, row,
		                       (const char *)sqlite3_column_text(select, place), error);
	case COLUMN_VALUES:
		return read_values(select, place, row, error);
	}
	return false;
}

bool row_read(sqlite3_stmt *select, enum record_kind kind, struct row *row, struct change *record,
              GError **error)
{
	const struct table *table = &record_tables[kind];

	memset(row, 0, sizeof(*row));
	for (int i = 0; i < table->column_count; i++) {
		if (!read_column(select, i, &table->columns[i], row, error)) {
			g_prefix_error(error, "%s.%s is damaged where %s is %lld: ", table->name,
			               table->columns[i].name, table->columns[0].name,
			               sqlite3_column_int64(select, 0));
			return false;
		}
	}
	*record = (struct change){.kind = kind, .server = &row->server};
	return true;
}
