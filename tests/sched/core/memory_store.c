#include "tests/sched/core/memory_store.h"

struct row {
	enum record_kind kind;
	uint64_t key;
	struct device_id device; /* the key of a revocation */
	json_t *spec;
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
	return (first->key > second->key) - (first->key < second->key);
}

static void row_free(void *row)
{
	json_decref(((struct row *)row)->spec);
	g_free(row);
}

GTree *memory_store_create(void)
{
	return g_tree_new_full(in_load_order, NULL, row_free, NULL);
}

static struct row *copy_of(const struct change *change)
{
	struct row *row = g_new0(struct row, 1);

	row->kind = change->kind;
	if (change->kind == RECORD_REVOCATION) {
		row->device = change->erase ? change->key.device : change->revocation->device;
		row->revocation.device = row->device;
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
	} else {
		row->lease = *change->lease;
		row->key = row->lease.token.serial;
		memcpy(row->values, row->lease.values, row->lease.value_count * sizeof(double));
		row->lease.values = row->values;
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
