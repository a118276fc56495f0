/* A key is the record's kind and then its id, big-endian. A value is its columns in order. */
#include "sched/store/etcd/packed_record.h"

#include "sched/store/columns.h"
#include "shm/base/invariant.h"

#define KEY_MAX (1 + sizeof(struct device_id))

static size_t append_big_endian(uint8_t *key, size_t at, uint64_t value, size_t size)
{
	assert(at + size <= KEY_MAX);
	for (size_t i = 0; i < size; i++)
		key[at + i] = value >> 8 * (size - 1 - i);
	return at + size;
}

static size_t pack_key(const struct change *change, uint8_t key[KEY_MAX])
{
	bool erase = change->erase;

	key[0] = change->kind;
	switch (change->kind) {
	case RECORD_SERVER:
		break;
	case RECORD_JOB:
		return append_big_endian(key, 1, erase ? change->key.job : change->job->id, 4);
	case RECORD_ROUND:
		append_big_endian(key, 1, erase ? change->key.job : change->round->job, 4);
		return append_big_endian(key, 5, erase ? change->key.number : change->round->number,
		                         4);
	case RECORD_LEASE:
		return append_big_endian(
			key, 1, erase ? change->key.serial : change->lease->token.serial, 8);
	case RECORD_REVOCATION:
		memcpy(key + 1, erase ? &change->key.device : &change->revocation->device,
		       sizeof(struct device_id));
		return KEY_MAX;
	case RECORD_ATTRIBUTES:
		return append_big_endian(
			key, 1, erase ? change->key.number : change->attributes->number, 4);
	}
	return 1;
}

static void pack_column(struct codec *codec, const struct column *column, const void *record)
{
	void *field = (uint8_t *)record + column->offset;
	const struct lease_record *lease = record;
	g_autofree char *text = NULL;

	switch (column->type) {
	case COLUMN_INTEGER:
		code_number(codec, column_integer(column, record), UINT64_MAX);
		break;
	case COLUMN_REAL:
		code_real(codec, *(double *)field);
		break;
	case COLUMN_BYTES:
		code_bytes(codec, field, column->size);
		break;
	case COLUMN_NAMES:
	case COLUMN_SPEC:
		text = column_text(column, record);
		code_span(codec, TEXT_SPAN(text));
		break;
	case COLUMN_VALUES:
		assert(lease->value_count <= DEVICE_VALUES);
		code_number(codec, lease->value_count, DEVICE_VALUES);
		for (uint32_t i = 0; i < lease->value_count; i++)
			code_real(codec, lease->values[i]);
		break;
	}
}

void pack_change(GByteArray *out, const struct change *change)
{
	const struct table *table = &record_tables[change->kind];
	g_autoptr(GByteArray) value = g_byte_array_sized_new(256);
	struct codec codec = codec_writer(value);
	uint8_t key[KEY_MAX];

	/* The union's pointers are all the same one. */
	for (int i = 0; !change->erase && i < table->column_count; i++)
		pack_column(&codec, &table->columns[i], change->server);
	codec = codec_writer(out);
	code_item(&codec, (struct item){{key, pack_key(change, key)}, {value->data, value->len}});
}

static bool unpack_text(struct codec *codec, const struct column *column, struct row *row,
                        GError **error)
{
	struct span span = code_span(codec, (struct span){0});
	g_autofree char *text = g_strndup((const char *)span.bytes, span.size);

	return codec->failed || column_set_text(column, row, text, error);
}

static bool unpack_column(struct codec *codec, const struct column *column, struct row *row,
                          GError **error)
{
	void *field = (uint8_t *)row + column->offset;

	switch (column->type) {
	case COLUMN_INTEGER:
		return column_set_integer(column, row, code_number(codec, 0, UINT64_MAX), error);
	case COLUMN_REAL:
		CODE_REAL(codec, *(double *)field);
		break;
	case COLUMN_BYTES:
		code_bytes(codec, field, column->size);
		break;
	case COLUMN_NAMES:
	case COLUMN_SPEC:
		return unpack_text(codec, column, row, error);
	case COLUMN_VALUES:
		row->lease.values = row->values;
		CODE_UP_TO(codec, row->lease.value_count, DEVICE_VALUES);
		for (uint32_t i = 0; i < row->lease.value_count; i++)
			CODE_REAL(codec, row->values[i]);
		break;
	}
	return true;
}

bool visit_item(struct item item, store_visitor *visit, void *context, GError **error)
{
	if (item.key.size == 0 || item.key.bytes[0] >= RECORD_KINDS)
		return refuse(error, PROBLEM_FAILED, "a stored record is of no known kind");

	enum record_kind kind = item.key.bytes[0];
	const struct table *table = &record_tables[kind];
	struct codec codec = codec_reader(item.value.bytes, item.value.size);
	struct row row;

	memset(&row, 0, sizeof(row));
	for (int i = 0; i < table->column_count; i++) {
		if (!unpack_column(&codec, &table->columns[i], &row, error) ||
		    (codec.failed && !refuse(error, PROBLEM_FAILED, "it is cut short"))) {
			g_prefix_error(error, "%s.%s is damaged: ", table->name,
			               table->columns[i].name);
			return false;
		}
	}
	return visit(context, &(struct change){.kind = kind, .server = &row.server}, error);
}
