/* The table of each kind of record, and access to a field through its column. */
#include "sched/store/columns.h"

#include <stddef.h>

#include "sched/spec/attributes.h"
#include "shm/base/invariant.h"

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
	{"last_audit", COLUMN_INTEGER, FIELD(server, last_audit), .is_late = true},
};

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
	{"series", COLUMN_INTEGER, FIELD(job, series), .is_late = true},
	{"paused", COLUMN_INTEGER, FIELD(job, paused), .is_late = true},
	{"failures", COLUMN_INTEGER, FIELD(job, failures), .is_late = true},
	{"deleted", COLUMN_INTEGER, FIELD(job, deleted), .most = true, .is_late = true},
	{"forgotten", COLUMN_INTEGER, FIELD(job, forgotten), .is_late = true},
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
	{"series_round", COLUMN_INTEGER, FIELD(round, series_round), .is_late = true},
	{"seats", COLUMN_INTEGER, FIELD(round, seats), .most = ROUND_SEATS_MAX, .is_late = true},
	{"paused_for", COLUMN_INTEGER, FIELD(round, paused_for), .is_late = true},
	{"owner_confirmed", COLUMN_INTEGER, FIELD(round, owner_confirmed), .most = true,
         .is_late = true},
	{"failed", COLUMN_INTEGER, FIELD(round, failed), .is_late = true},
	{"has_payloads", COLUMN_INTEGER, FIELD(round, has_payloads), .most = true, .is_late = true},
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
	{"result", COLUMN_BLOB, FIELD(lease, result), .is_late = true},
	{"set_aside", COLUMN_INTEGER, FIELD(lease, is_set_aside), .most = true, .is_late = true},
};

static const struct column revocation_columns[] = {
	{"device", COLUMN_BYTES, FIELD(revocation, device)},
};

static const struct column attributes_columns[] = {
	{"number", COLUMN_INTEGER, FIELD(attributes, number)},
	{"end_serial", COLUMN_INTEGER, FIELD(attributes, end_serial)},
	{"attributes", COLUMN_NAMES, FIELD(attributes, attributes)},
};

static const struct column series_columns[] = {
	{"id", COLUMN_INTEGER, FIELD(series, id)},
	{"tenant", COLUMN_NAME, FIELD(series, tenant)},
	{"name", COLUMN_NAME, FIELD(series, name)},
	{"rounds", COLUMN_INTEGER, FIELD(series, rounds)},
	{"deleted", COLUMN_INTEGER, FIELD(series, deleted), .most = true},
};

static const struct column participants_columns[] = {
	{"id", COLUMN_INTEGER, FIELD(participants, key)},
	{"devices", COLUMN_PARTICIPANTS, FIELD(participants, each)},
};

static const struct column briefing_columns[] = {
	{"job", COLUMN_INTEGER, FIELD(briefing, key.job)},
	{"round", COLUMN_INTEGER, FIELD(briefing, key.round)},
	{"number", COLUMN_INTEGER, FIELD(briefing, key.number)},
	{"end_serial", COLUMN_INTEGER, FIELD(briefing, end_serial)},
	{"exec_timeout", COLUMN_INTEGER, FIELD(briefing, exec_timeout)},
	{"heartbeat_timeout", COLUMN_INTEGER, FIELD(briefing, heartbeat_timeout)},
	{"endpoint", COLUMN_BLOB, FIELD(briefing, endpoint)},
	{"payload", COLUMN_BLOB, FIELD(briefing, payload)},
};

static const struct column input_columns[] = {
	{"job", COLUMN_INTEGER, FIELD(input, key.job)},
	{"round", COLUMN_INTEGER, FIELD(input, key.round)},
	{"number", COLUMN_INTEGER, FIELD(input, key.number)},
	{"bytes", COLUMN_BLOB, FIELD(input, bytes)},
};

static const struct column audit_columns[] = {
	{"id", COLUMN_INTEGER, FIELD(audit, id)},
	{"clock", COLUMN_INTEGER, FIELD(audit, clock)},
	{"time", COLUMN_INTEGER, FIELD(audit, time)},
	{"actor", COLUMN_INTEGER, FIELD(audit, actor), .most = AUDIT_BY_SERVER},
	{"subject_kind", COLUMN_INTEGER, FIELD(audit, subject_kind), .most = AUDIT_SUBJECTS - 1},
	{"routine", COLUMN_INTEGER, FIELD(audit, is_routine), .most = true},
	{"token", COLUMN_BLOB, FIELD(audit, token)},
	{"action", COLUMN_BLOB, FIELD(audit, action)},
	{"tenant", COLUMN_BLOB, FIELD(audit, tenant)},
	{"subject", COLUMN_BLOB, FIELD(audit, subject)},
	{"details", COLUMN_BLOB, FIELD(audit, details)},
};

#define COLUMNS(array) .columns = (array), .column_count = G_N_ELEMENTS(array)

const struct table record_tables[RECORD_KINDS] = {
	[RECORD_SERVER] = {"server", "only_row", "1", COLUMNS(server_columns)},
	[RECORD_JOB] = {"jobs", "id", "?", COLUMNS(job_columns)},
	[RECORD_ROUND] = {"rounds", "job, number", "?, ?", COLUMNS(round_columns)},
	[RECORD_LEASE] = {"leases", "serial", "?", COLUMNS(lease_columns), .is_packed = true},
	[RECORD_REVOCATION] = {"revocations", "device", "?", COLUMNS(revocation_columns)},
	[RECORD_ATTRIBUTES] = {"attribute_lists", "number", "?", COLUMNS(attributes_columns)},
	[RECORD_SERIES] = {"series", "id", "?", COLUMNS(series_columns)},
	[RECORD_PARTICIPANTS] = {"participants", "id", "?", COLUMNS(participants_columns),
                                 .is_packed = true},
	[RECORD_BRIEFING] = {"briefings", "job, round, number", "?, ?, ?",
                             COLUMNS(briefing_columns)},
	[RECORD_INPUT] = {"inputs", "job, round, number", "?, ?, ?", COLUMNS(input_columns)},
	[RECORD_AUDIT] = {"audit", "id", "?", COLUMNS(audit_columns)},
};

/* Copies an integer of 1, 2, 4 or 8 bytes to or from the low bytes of one of 64 bits. Each size is
 * a constant here, so that each copy is one instruction. */
static inline void copy_integer(void *to, const void *from, size_t size)
{
	if (size == 8)
		memcpy(to, from, 8);
	else if (size == 4)
		memcpy(to, from, 4);
	else if (size == 2)
		memcpy(to, from, 2);
	else
		memcpy(to, from, 1);
}

/* Where an integer of `size` bytes lies within one of 64 bits. */
static void *low_bytes(uint64_t *wide, size_t size)
{
	return (uint8_t *)wide + (G_BYTE_ORDER == G_BIG_ENDIAN ? sizeof(*wide) - size : 0);
}

uint64_t column_integer(const struct column *column, const void *record)
{
	uint64_t value = 0;

	copy_integer(low_bytes(&value, column->size), (const uint8_t *)record + column->offset,
	             column->size);
	return value;
}

inline bool column_set_integer(const struct column *column, struct row *row, uint64_t value,
                               GError **error)
{
	uint64_t most = column->most != 0 ? column->most : UINT64_MAX >> (64 - 8 * column->size);

	if (value > most)
		return refuse(error, PROBLEM_FAILED, "%" G_GINT64_FORMAT " is out of range",
		              (int64_t)value);
	copy_integer((uint8_t *)row + column->offset, low_bytes(&value, column->size),
	             column->size);
	return true;
}

static bool is_text(const struct column *column)
{
	return column->type == COLUMN_NAMES || column->type == COLUMN_NAME ||
	       column->type == COLUMN_SPEC;
}

static char *write_names(const struct attribute_list *list)
{
	GString *text = g_string_new(NULL);

	assert(list->count <= DEVICE_ATTRIBUTES_MAX);
	for (uint32_t i = 0; i < list->count; i++) {
		g_string_append_printf(text, "%s%s", i > 0 ? "," : "", list->names[i]);
		if (list->types[i] != ATTRIBUTE_NUMBER)
			g_string_append_printf(text, ":%s", attribute_type_names[list->types[i]]);
	}
	return g_string_free(text, FALSE);
}

static char *write_spec(const struct job_spec *spec)
{
	json_auto_t *document = job_spec_to_portable_json(spec);

	return json_dumps(document, JSON_COMPACT);
}

char *column_text(const struct column *column, const void *record)
{
	const void *field = (const uint8_t *)record + column->offset;

	assert(is_text(column));
	if (column->type == COLUMN_NAME)
		return g_strdup(field);
	return column->type == COLUMN_NAMES ? write_names(field)
	                                    : write_spec(*(struct job_spec *const *)field);
}

static bool read_names(const char *text, struct attribute_list *list, GError **error)
{
	g_auto(GStrv) names = g_strsplit(text, ",", -1);

	attribute_list_init(list);
	for (char **name = names; *name != NULL; name++) {
		enum attribute_type type = ATTRIBUTE_NUMBER;
		char *colon = strchr(*name, ':');

		if (colon != NULL)
			*colon = '\0';
		if ((colon != NULL && !attribute_type_parse(colon + 1, &type, error)) ||
		    !attribute_list_add_typed(list, *name, type, error))
			return false;
	}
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

bool column_set_text(const struct column *column, struct row *row, const char *text, GError **error)
{
	void *field = (uint8_t *)row + column->offset;

	assert(is_text(column));
	if (column->type == COLUMN_NAME)
		return (text[0] == '\0' || job_name_check(text, error)) &&
		       strncpy(field, text, column->size) != NULL;
	return column->type == COLUMN_NAMES ? read_names(text, field, error)
	                                    : read_spec(text, field, error);
}

void code_participant(struct codec *codec, struct participant *participant)
{
	CODE_BYTES(codec, participant->device);
	CODE(codec, participant->count);
	CODE(codec, participant->round);
	CODE(codec, participant->job);
	CODE(codec, participant->time);
}

static void code_participants(struct codec *codec, struct participants_record *record)
{
	CODE_UP_TO(codec, record->count, RECORD_PARTICIPANTS_MAX);
	for (uint32_t i = 0; i < record->count; i++)
		code_participant(codec, &record->each[i]);
}

/* For a column that put_column() does not take. */
static void pack_column(const struct column *column, const void *record, struct codec *codec)
{
	if (column->type == COLUMN_PARTICIPANTS) {
		struct participants_record copy = *(const struct participants_record *)record;

		code_participants(codec, &copy);
	} else if (column->type == COLUMN_BLOB) {
		const struct blob *blob = column_blob(column, record);

		code_span(codec, (struct span){blob->bytes, blob->size});
	} else {
		g_autofree char *text = column_text(column, record);

		code_span(codec, TEXT_SPAN(text));
	}
}

/* Takes at most twice the space that the field has in a row. */
static uint8_t *put_column(uint8_t *at, const struct column *column, const void *record)
{
	const void *field = (const uint8_t *)record + column->offset;
	const struct lease_record *lease = record;

	if (column->type == COLUMN_INTEGER)
		return codec_put_number(at, column_integer(column, record));
	if (column->type == COLUMN_REAL)
		return codec_put_real(at, *(const double *)field);
	if (column->type == COLUMN_BYTES)
		return mempcpy(at, field, column->size);
	assert(column->type == COLUMN_VALUES && lease->value_count <= LEASE_VALUES_MAX);
	at = codec_put_number(at, lease->value_count);
	for (uint32_t i = 0; i < lease->value_count; i++)
		at = codec_put_real(at, lease->values[i]);
	return at;
}

static bool is_zero(const struct column *column, const void *record)
{
	const uint8_t *field = (const uint8_t *)record + column->offset;

	if (column->type == COLUMN_BLOB)
		return column_blob(column, record)->size == 0;
	for (size_t i = 0; i < column->size; i++)
		if (field[i] != 0)
			return false;
	return true;
}

/* Appending each field by itself would cost as much as SQLite's whole insertion. */
void columns_pack(const struct table *table, int first, const void *record, struct codec *codec)
{
	const struct column *column = &table->columns[first];
	const struct column *end = &table->columns[table->column_count];
	uint8_t bytes[2 * sizeof(struct row)];
	uint8_t *at = bytes;

	while (end[-1].is_late && is_zero(&end[-1], record))
		end--;
	for (; column < end; column++) {
		if (!is_text(column) && column->type != COLUMN_PARTICIPANTS &&
		    column->type != COLUMN_BLOB) {
			at = put_column(at, column, record);
			continue;
		}
		code_bytes(codec, bytes, at - bytes);
		pack_column(column, record, codec);
		at = bytes;
	}
	code_bytes(codec, bytes, at - bytes);
}

static bool unpack_text(const struct column *column, struct row *row, struct codec *codec,
                        GError **error)
{
	struct span span = code_span(codec, (struct span){0});
	g_autofree char *text = g_strndup((const char *)span.bytes, span.size);

	return codec->failed || column_set_text(column, row, text, error);
}

static bool unpack_column(const struct column *column, struct row *row, struct codec *codec,
                          GError **error)
{
	void *field = (uint8_t *)row + column->offset;

	switch (column->type) {
	case COLUMN_INTEGER:
		if (!column_set_integer(column, row, code_number(codec, 0, UINT64_MAX), error))
			return false;
		break;
	case COLUMN_REAL:
		CODE_REAL(codec, *(double *)field);
		break;
	case COLUMN_BYTES:
		code_bytes(codec, field, column->size);
		break;
	case COLUMN_PARTICIPANTS:
		code_participants(codec, &row->participants);
		break;
	case COLUMN_BLOB: {
		struct span span = code_span(codec, (struct span){0});

		*(struct blob *)field = (struct blob){span.bytes, span.size};
		break;
	}
	case COLUMN_NAMES:
	case COLUMN_NAME:
	case COLUMN_SPEC:
		if (!unpack_text(column, row, codec, error))
			return false;
		break;
	case COLUMN_VALUES:
		row->lease.values = row->values;
		row->lease.value_count = code_number(codec, 0, LEASE_VALUES_MAX);
		for (uint32_t i = 0; i < row->lease.value_count; i++)
			CODE_REAL(codec, row->values[i]);
		break;
	}
	return !codec->failed || refuse(error, PROBLEM_FAILED, "it is cut short");
}

void row_discard(enum record_kind kind, struct row *row)
{
	if (kind == RECORD_JOB)
		job_spec_free(row->job.spec);
}

static bool unpack_unless_absent(const struct column *column, struct row *row, struct codec *codec,
                                 GError **error)
{
	if (!column->is_late || codec_has_more(codec))
		return unpack_column(column, row, codec, error);
	memset((uint8_t *)row + column->offset, 0, column->size);
	return true;
}

/* A start is mostly this. Unrolled over the constant table, each column is a few instructions. */
static __attribute__((flatten)) const struct column *
unpack_lease(int first, struct row *row, struct codec *codec, GError **error)
{
	/* A copy stays in registers, since no write to the row can reach it. */
	struct codec own = {.at = codec->at, .end = codec->end, .failed = codec->failed};

#pragma GCC unroll 32
	for (int i = 0; i < (int)G_N_ELEMENTS(lease_columns); i++)
		if (i >= first && !unpack_unless_absent(&lease_columns[i], row, &own, error))
			return &lease_columns[i];
	*codec = own;
	return NULL;
}

const struct column *columns_unpack(const struct table *table, int first, struct row *row,
                                    struct codec *codec, GError **error)
{
	if (table->columns == lease_columns)
		return unpack_lease(first, row, codec, error);
	for (int i = first; i < table->column_count; i++)
		if (!unpack_unless_absent(&table->columns[i], row, codec, error))
			return &table->columns[i];
	return NULL;
}
