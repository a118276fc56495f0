#include "sched/store/sqlite_rows.h"

#include <stddef.h>

#include "sched/spec/attributes.h"

enum column_type {
	COLUMN_INTEGER, /* unsigned if narrower than 64 bits; else its bits are kept as they are */
	COLUMN_REAL,
	COLUMN_BYTES,
	COLUMN_NAMES,  /* an attribute list, with commas between the names */
	COLUMN_SPEC,   /* JSON */
	COLUMN_VALUES, /* a lease's attributes, as little-endian binary64 */
};

struct column {
	const char *name;
	enum column_type type;
	size_t offset;
	size_t size;
	uint64_t most; /* of an enum or a bool; 0: whatever fits */
};

struct table {
	const char *name;
	const char *key;
	const char *key_parameters;
	const struct column *columns;
	int column_count;
};

#define FIELD(kind, member)                               \
	.offset = offsetof(struct kind##_record, member), \
	.size = sizeof(((struct kind##_record *)NULL)->member)

static const struct column server_columns[] = {
	{"clock", COLUMN_INTEGER, FIELD(server, clock)},
	{"next_job", COLUMN_INTEGER, FIELD(server, next_job)},
	{"next_lease", COLUMN_INTEGER, FIELD(server, next_lease)},
	{"lease_key", COLUMN_BYTES, FIELD(server, lease_key)},
	{"ticket_key_number", COLUMN_INTEGER, FIELD(server, ticket_key_number)},
	{"ticket_key_since", COLUMN_INTEGER, FIELD(server, ticket_key_since)},
	{"ticket_keys", COLUMN_BYTES, FIELD(server, ticket_keys)},
	{"attributes", COLUMN_NAMES, FIELD(server, attributes)},
};

/* The spec is last, so that a damaged row is refused before anything is allocated for it. */
static const struct column job_columns[] = {
	{"id", COLUMN_INTEGER, FIELD(job, id)},
	{"proof_key", COLUMN_BYTES, FIELD(job, key)},
	{"registered", COLUMN_INTEGER, FIELD(job, registered)},
	{"finished", COLUMN_INTEGER, FIELD(job, finished)},
	{"rounds_opened", COLUMN_INTEGER, FIELD(job, rounds_opened)},
	{"rounds_done", COLUMN_INTEGER, FIELD(job, rounds_done)},
	{"allocated_total", COLUMN_INTEGER, FIELD(job, allocated_total)},
	{"waited", COLUMN_INTEGER, FIELD(job, waited)},
	{"spec", COLUMN_SPEC, FIELD(job, spec)},
};

static const struct column round_columns[] = {
	{"job", COLUMN_INTEGER, FIELD(round, job)},
	{"number", COLUMN_INTEGER, FIELD(round, number)},
	{"state", COLUMN_INTEGER, FIELD(round, state), .most = ROUND_ENDED},
	{"failure", COLUMN_INTEGER, FIELD(round, failure), .most = FAILURE_MAX_ATTEMPTS},
	{"demand", COLUMN_INTEGER, FIELD(round, demand), .most = ROUND_SEATS_MAX},
	{"sealed", COLUMN_INTEGER, FIELD(round, sealed), .most = true},
	{"opened", COLUMN_INTEGER, FIELD(round, opened)},
	{"quorum_met", COLUMN_INTEGER, FIELD(round, quorum_met)},
	{"filled", COLUMN_INTEGER, FIELD(round, filled)},
	{"closed", COLUMN_INTEGER, FIELD(round, closed)},
	{"allocated", COLUMN_INTEGER, FIELD(round, allocated)},
	{"reported", COLUMN_INTEGER, FIELD(round, reported)},
	{"confirmed", COLUMN_INTEGER, FIELD(round, confirmed)},
};

static const struct column lease_columns[] = {
	{"serial", COLUMN_INTEGER, FIELD(lease, token.serial)},
	{"secret", COLUMN_INTEGER, FIELD(lease, token.secret)},
	{"device", COLUMN_BYTES, FIELD(lease, device)},
	{"address", COLUMN_BYTES, FIELD(lease, address)},
	{"job", COLUMN_INTEGER, FIELD(lease, job)},
	{"round", COLUMN_INTEGER, FIELD(lease, round)},
	{"seat", COLUMN_INTEGER, FIELD(lease, seat), .most = ROUND_SEATS_MAX},
	{"attempt", COLUMN_INTEGER, FIELD(lease, attempt)},
	{"turn", COLUMN_INTEGER, FIELD(lease, turn)},
	{"state", COLUMN_INTEGER, FIELD(lease, state), .most = LEASE_ENDED},
	{"reason", COLUMN_INTEGER, FIELD(lease, reason), .most = UINT8_MAX},
	{"confirmed", COLUMN_INTEGER, FIELD(lease, confirmed), .most = true},
	{"accepted", COLUMN_INTEGER, FIELD(lease, accepted)},
	{"started", COLUMN_INTEGER, FIELD(lease, started)},
	{"ended", COLUMN_INTEGER, FIELD(lease, ended)},
	{"took_ms", COLUMN_INTEGER, FIELD(lease, took_ms)},
	{"speed", COLUMN_REAL, FIELD(lease, speed)},
	{"attributes", COLUMN_VALUES, FIELD(lease, values)},
};

static const struct column revocation_columns[] = {
	{"device", COLUMN_BYTES, FIELD(revocation, device)},
};

#define COLUMNS(array) array, G_N_ELEMENTS(array)

static const struct table tables[RECORD_KINDS] = {
	[RECORD_SERVER] = {"server", "only_row", "1", COLUMNS(server_columns)},
	[RECORD_JOB] = {"jobs", "id", "?", COLUMNS(job_columns)},
	[RECORD_ROUND] = {"rounds", "job, number", "?, ?", COLUMNS(round_columns)},
	[RECORD_LEASE] = {"leases", "serial", "?", COLUMNS(lease_columns)},
	[RECORD_REVOCATION] = {"revocations", "device", "?", COLUMNS(revocation_columns)},
};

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
	const struct table *table = &tables[kind];
	g_autofree char *names = list_columns(table, "");

	return g_strdup_printf("SELECT %s FROM %s ORDER BY %s", names, table->name, table->key);
}

char *row_write_sql(enum record_kind kind)
{
	const struct table *table = &tables[kind];
	g_autofree char *names = list_columns(table, "");
	g_autofree char *parameters = list_columns(table, ":");

	if (kind == RECORD_SERVER)
		return g_strdup_printf("REPLACE INTO server (only_row, %s) VALUES (1, %s)", names,
		                       parameters);
	return g_strdup_printf("REPLACE INTO %s (%s) VALUES (%s)", table->name, names, parameters);
}

char *row_erase_sql(enum record_kind kind)
{
	const struct table *table = &tables[kind];

	return g_strdup_printf("DELETE FROM %s WHERE (%s) = (%s)", table->name, table->key,
	                       table->key_parameters);
}

/* Where an integer of `size` bytes lies within one of 64 bits. */
static void *low_bytes(uint64_t *wide, size_t size)
{
	return (uint8_t *)wide + (G_BYTE_ORDER == G_BIG_ENDIAN ? sizeof(*wide) - size : 0);
}

static int bind_integer(sqlite3_stmt *statement, int place, const void *field, size_t size)
{
	uint64_t value = 0;

	memcpy(low_bytes(&value, size), field, size);
	return sqlite3_bind_int64(statement, place, (int64_t)value);
}

/* SQLite reads NaN as NULL, and a row that can never be written would stop all commits. */
static int bind_real(sqlite3_stmt *statement, int place, double value)
{
	return sqlite3_bind_double(statement, place, isnan(value) ? 0 : value);
}

static int bind_names(sqlite3_stmt *statement, int place, const struct attribute_list *list)
{
	const char *names[DEVICE_ATTRIBUTES_MAX + 1] = {NULL};

	for (uint32_t i = 0; i < list->count; i++)
		names[i] = list->names[i];
	return sqlite3_bind_text(statement, place, g_strjoinv(",", (char **)names), -1, g_free);
}

static int bind_spec(sqlite3_stmt *statement, int place, const struct job_spec *spec)
{
	json_auto_t *document = job_spec_to_json(spec);

	return sqlite3_bind_text(statement, place, json_dumps(document, JSON_COMPACT), -1, free);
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
		return bind_integer(statement, place, field, column->size);
	case COLUMN_REAL:
		return bind_real(statement, place, *(const double *)field);
	case COLUMN_BYTES:
		return sqlite3_bind_blob(statement, place, field, column->size, SQLITE_STATIC);
	case COLUMN_NAMES:
		return bind_names(statement, place, field);
	case COLUMN_SPEC:
		return bind_spec(statement, place, *(struct job_spec *const *)field);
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
	const struct table *table = &tables[change->kind];
	const void *record = change->server; /* the union's pointers are all the same one */

	if (change->erase)
		return bind_key(statement, change);
	for (int i = 0; i < table->column_count; i++)
		if (bind_column(statement, i + 1, &table->columns[i], record) != SQLITE_OK)
			return false;
	return true;
}

static bool read_integer(uint64_t value, const struct column *column, void *field, GError **error)
{
	uint64_t most = column->most != 0 ? column->most : UINT64_MAX >> (64 - 8 * column->size);

	if (value > most)
		return refuse(error, PROBLEM_FAILED, "%" G_GINT64_FORMAT " is out of range",
		              (int64_t)value);
	memcpy(field, low_bytes(&value, column->size), column->size);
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

static bool read_names(const char *text, struct attribute_list *list, GError **error)
{
	g_auto(GStrv) names = g_strsplit(text, ",", -1);

	attribute_list_init(list);
	for (char **name = names; *name != NULL; name++)
		if (!attribute_list_add(list, *name, error))
			return false;
	return true;
}

static bool read_spec(const char *text, struct job_spec **spec, GError **error)
{
	json_error_t syntax;
	json_auto_t *document = json_loads(text, 0, &syntax);

	if (document == NULL)
		return refuse(error, PROBLEM_FAILED, "%s", syntax.text);
	*spec = job_spec_from_json(document, NULL, error);
	return *spec != NULL;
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
		return read_integer(sqlite3_column_int64(select, place), column, field, error);
	case COLUMN_REAL:
		*(double *)field = sqlite3_column_double(select, place);
		return true;
	case COLUMN_BYTES:
		return read_bytes(select, place, field, column->size, error);
	case COLUMN_NAMES:
		return read_names((const char *)sqlite3_column_text(select, place), field, error);
	case COLUMN_SPEC:
		return read_spec((const char *)sqlite3_column_text(select, place), field, error);
	case COLUMN_VALUES:
		return read_values(select, place, row, error);
	}
	return false;
}

bool row_read(sqlite3_stmt *select, enum record_kind kind, struct row *row, struct change *record,
              GError **error)
{
	const struct table *table = &tables[kind];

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
