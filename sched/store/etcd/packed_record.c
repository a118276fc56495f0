/* A key is the record's kind and then its id, big-endian. A value is its columns in order. */
#include "sched/store/etcd/packed_record.h"

#include "sched/store/columns.h"
#include "shm/base/invariant.h"

static size_t append_big_endian(uint8_t *key, size_t at, uint64_t value, size_t size)
{
	assert(at + size <= KEY_MAX);
	for (size_t i = 0; i < size; i++)
		key[at + i] = value >> 8 * (size - 1 - i);
	return at + size;
}

static size_t pack_part(const struct round_part *part, uint8_t key[KEY_MAX])
{
	append_big_endian(key, 1, part->job, 4);
	append_big_endian(key, 5, part->round, 4);
	return append_big_endian(key, 9, part->number, 4);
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
	case RECORD_BRIEFING:
	case RECORD_INPUT:
		return pack_part(erase ? &change->key.part : change->part, key);
	case RECORD_ATTRIBUTES:
		return append_big_endian(
			key, 1, erase ? change->key.number : change->attributes->number, 4);
	case RECORD_SERIES:
		return append_big_endian(key, 1, erase ? change->key.number : change->series->id,
		                         4);
	case RECORD_PARTICIPANTS:
		return append_big_endian(key, 1,
		                         erase ? change->key.serial : change->participants->key, 8);
	case RECORD_AUDIT:
		return append_big_endian(key, 1, erase ? change->key.serial : change->audit->id, 8);
	}
	return 1;
}

void pack_change(GByteArray *out, const struct change *change)
{
	const struct table *table = &record_tables[change->kind];
	g_autoptr(GByteArray) value = g_byte_array_sized_new(256);
	struct codec codec = codec_writer(value);
	uint8_t key[KEY_MAX];

	/* The union's pointers are all the same one. */
	if (!change->erase)
		columns_pack(table, 0, change->server, &codec);
	codec = codec_writer(out);
	code_item(&codec, (struct item){{key, pack_key(change, key)}, {value->data, value->len}});
}

bool visit_item(struct item item, store_visitor *visit, void *context, GError **error)
{
	if (item.key.size == 0 || item.key.bytes[0] >= RECORD_KINDS)
		return refuse(error, PROBLEM_FAILED, "a stored record is of no known kind");

	enum record_kind kind = item.key.bytes[0];
	const struct table *table = &record_tables[kind];
	struct codec codec = codec_reader(item.value.bytes, item.value.size);
	struct row row;

	/* A lease, which has a column for every member, is a small part of a row. */
	if (kind != RECORD_LEASE)
		memset(&row, 0, sizeof(row));

	const struct column *damaged = columns_unpack(table, 0, &row, &codec, error);

	if (damaged != NULL) {
		g_prefix_error(error, "%s.%s is damaged: ", table->name, damaged->name);
		row_discard(kind, &row);
		return false;
	}

	struct change record = {.kind = kind, .server = &row.server};
	uint8_t key[KEY_MAX];

	if (pack_key(&record, key) == item.key.size &&
	    memcmp(key, item.key.bytes, item.key.size) == 0)
		return visit(context, &record, error);
	row_discard(kind, &row);
	return refuse(error, PROBLEM_FAILED, "a record of %s is stored under another's key",
	              table->name);
}
