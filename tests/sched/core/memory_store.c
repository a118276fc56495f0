#include "tests/sched/core/memory_store.h"

#include "sched/core/model/audit.h"

struct row {
	enum record_kind kind;
	uint64_t key;
	struct device_id device; /* the key of a revocation */
	struct round_part part;  /* the key of a briefing or an input */
	json_t *spec;
	void *blobs[2];
	double values[DEVICE_ATTRIBUTES_MAX];
	union {
		struct server_record server;
		struct job_record job;
		struct round_record round;
		struct lease_record lease;
		struct revocation_record revocation;
		struct attributes_record attributes;
		struct series_record series;
		struct participants_record participants;
		struct briefing_record briefing;
		struct input_record input;
		struct audit_record audit;
	};
};

static int in_load_order(const void *a, const void *b, void *unused)
{
	const struct row *first = a;
	const struct row *second = b;

	(void)unused;
	if (first->kind != second->kind)
		return first->kind < second->kind ? -1 : 1;
	if (first->kind == RECORD_REVOCATION)
		return memcmp(&first->device, &second->device, sizeof(first->device));
	if (first->key == second->key)
		return (first->part.number > second->part.number) -
		       (first->part.number < second->part.number);
	return (first->key > second->key) - (first->key < second->key);
}

static void row_free(void *row)
{
	json_decref(((struct row *)row)->spec);
	g_free(((struct row *)row)->blobs[0]);
	g_free(((struct row *)row)->blobs[1]);
	g_free(row);
}

GTree *memory_store_create(void)
{
	return g_tree_new_full(in_load_order, NULL, row_free, NULL);
}

static void keep_blob(struct blob *blob, void **copy)
{
	*copy = g_memdup2(blob->bytes, blob->size);
	blob->bytes = *copy ?: "";
}

static void copy_part(struct row *row, const struct change *change)
{
	row->part = change->erase ? change->key.part : *change->part;
	row->key = ((uint64_t)row->part.job << 32) + row->part.round;
	if (change->erase)
		return;
	if (change->kind == RECORD_INPUT) {
		row->input = *change->input;
		keep_blob(&row->input.bytes, &row->blobs[0]);
	} else {
		row->briefing = *change->briefing;
		keep_blob(&row->briefing.endpoint, &row->blobs[0]);
		keep_blob(&row->briefing.payload, &row->blobs[1]);
	}
}

static struct row *copy_of(const struct change *change)
{
	struct row *row = g_new0(struct row, 1);

	row->kind = change->kind;
	if (change->kind == RECORD_REVOCATION) {
		row->device = change->erase ? change->key.device : change->revocation->device;
		row->revocation.device = row->device;
	} else if (change->kind == RECORD_BRIEFING || change->kind == RECORD_INPUT) {
		copy_part(row, change);
	} else if (change->erase) {
		row->key =
			change->key.serial + ((uint64_t)change->key.job << 32) + change->key.number;
	} else if (change->kind == RECORD_SERVER) {
		row->server = *change->server;
	} else if (change->kind == RECORD_JOB) {
		row->job = *change->job;
		row->key = (uint64_t)row->job.id << 32;
		row->spec = job_spec_to_json(row->job.spec);
	} else if (change->kind == RECORD_ROUND) {
		row->round = *change->round;
		row->key = ((uint64_t)row->round.job << 32) + row->round.number;
	} else if (change->kind == RECORD_ATTRIBUTES) {
		row->attributes = *change->attributes;
		row->key = row->attributes.number;
	} else if (change->kind == RECORD_SERIES) {
		row->series = *change->series;
		row->key = row->series.id;
	} else if (change->kind == RECORD_PARTICIPANTS) {
		row->participants = *change->participants;
		row->key = row->participants.key;
	} else if (change->kind == RECORD_AUDIT) {
		struct audit_entry *entry = audit_entry_create(change->audit);

		row->audit = entry->record;
		row->key = row->audit.id;
		row->blobs[0] = entry;
	} else {
		row->lease = *change->lease;
		row->key = row->lease.token.serial;
		memcpy(row->values, row->lease.values, row->lease.value_count * sizeof(double));
		row->lease.values = row->values;
		keep_blob(&row->lease.result, &row->blobs[0]);
	}
	return row;
}

void memory_store_commit(GTree *store, const struct change *changes, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct row *row = copy_of(&changes[i]);

		if (changes[i].erase) {
			g_tree_remove(store, row);
			row_free(row);
		} else {
			g_tree_replace(store, row, row);
		}
	}
}

bool memory_store_load(GTree *store, store_visitor *visit, void *context, GError **error)
{
	for (GTreeNode *node = g_tree_node_first(store); node != NULL;
	     node = g_tree_node_next(node)) {
		struct row *row = g_tree_node_value(node);
		struct change record = {.kind = row->kind, .server = &row->server};

		if (row->kind == RECORD_JOB)
			row->job.spec = job_spec_from_json(row->spec, NULL, error);
		if (!visit(context, &record, error))
			return false;
	}
	return true;
}

size_t memory_store_count(GTree *store, enum record_kind kind)
{
	size_t count = 0;

	for (GTreeNode *node = g_tree_node_first(store); node != NULL;
	     node = g_tree_node_next(node))
		count += ((struct row *)g_tree_node_value(node))->kind == kind;
	return count;
}
