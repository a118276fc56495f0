/*
 * The journal lists each record that has changed since the last seal, once. Sealing copies them, so
 * the core may go on deciding while they are stored, and workers are later shown just those copies.
 */
#include "sched/core/model/model.h"

/* These are for arrays that own nothing. Every turn empties several, and GLib takes long at it. */
static void empty_array(GArray *array)
{
	array->len = 0;
}

static void empty_pointers(GPtrArray *array)
{
	array->len = 0;
}

void journal_init(struct model *model)
{
	model->journal =
		(struct journal){g_array_new(FALSE, FALSE, sizeof(struct change)),
	                         g_ptr_array_new(), g_array_new(FALSE, FALSE, sizeof(uint64_t)), 0};
	model->sealed = (struct sealed){
		.changes = g_array_new(FALSE, FALSE, sizeof(struct change)),
		.copies = g_ptr_array_new_with_free_func(g_free),
		.leases = g_array_new(FALSE, FALSE, sizeof(struct sealed_lease)),
		.closed = g_ptr_array_new(),
		.erased = g_ptr_array_new(),
	};
}

void journal_free(struct model *model)
{
	struct sealed *sealed = &model->sealed;

	for (guint i = 0; i < model->journal.leases->len; i++)
		if (((struct lease *)model->journal.leases->pdata[i])->is_erased)
			g_ptr_array_add(sealed->erased, model->journal.leases->pdata[i]);
	for (guint i = 0; i < sealed->erased->len; i++)
		region_free(model->shm->region, ARENA_DEVICES,
		            lease_memory(sealed->erased->pdata[i]));
	g_array_unref(model->journal.changes);
	g_ptr_array_unref(model->journal.leases);
	g_array_unref(model->journal.participants);
	g_array_unref(sealed->changes);
	g_ptr_array_unref(sealed->copies);
	g_array_unref(sealed->leases);
	g_ptr_array_unref(sealed->closed);
	g_ptr_array_unref(sealed->erased);
}

/* A mark may be from an earlier commit, so it counts only if it leads back to the record. Pointers
 * to structures are all alike, so any member of the union will do for that. */
static bool is_listed(const GArray *changes, const struct journal_mark *mark, const void *record)
{
	const struct change *listed = (const struct change *)(const void *)changes->data;

	return mark->index < changes->len && !listed[mark->index].erase &&
	       listed[mark->index].server == record;
}

static struct change *change_for(GArray *changes, struct journal_mark *mark, const void *record)
{
	if (!is_listed(changes, mark, record)) {
		mark->index = changes->len;
		g_array_set_size(changes, changes->len + 1);
	}
	return &g_array_index(changes, struct change, mark->index);
}

bool journal_lists_job(const struct model *model, const struct job *job)
{
	return is_listed(model->journal.changes, &job->mark, &job->record);
}

void journal_write(struct model *model, struct journal_mark *mark, enum record_kind kind,
                   const void *record)
{
	assert(kind != RECORD_LEASE);
	*change_for(model->journal.changes, mark, record) =
		(struct change){.kind = kind, .server = record};
}

void journal_erase(struct model *model, struct journal_mark *mark, enum record_kind kind,
                   const void *record)
{
	const struct change written = {.server = record};
	struct change erased = {.kind = kind, .erase = true, .key = {0}};

	if (kind == RECORD_JOB) {
		erased.key.job = written.job->id;
	} else if (kind == RECORD_ROUND) {
		erased.key.job = written.round->job;
		erased.key.number = written.round->number;
	} else if (kind == RECORD_BRIEFING || kind == RECORD_INPUT) {
		erased.key.part = *written.part;
	} else if (kind == RECORD_REVOCATION) {
		erased.key.device = written.revocation->device;
	} else if (kind == RECORD_SERIES) {
		erased.key.number = written.series->id;
	} else if (kind == RECORD_AUDIT) {
		erased.key.serial = written.audit->id;
	} else {
		assert(kind == RECORD_ATTRIBUTES);
		erased.key.number = written.attributes->number;
	}
	*change_for(model->journal.changes, mark, record) = erased;
}

void journal_lease(struct model *model, struct lease *lease)
{
	assert(!lease->is_erased);
	if (!lease->is_journaled)
		g_ptr_array_add(model->journal.leases, lease);
	lease->is_journaled = true;
}

void journal_erase_lease(struct model *model, struct lease *lease)
{
	assert(!lease->is_in_table);
	journal_lease(model, lease);
	lease->is_erased = true;
}

void journal_participant(struct model *model, uint32_t series, uint32_t position)
{
	GArray *keys = model->journal.participants;
	uint64_t key = participants_key(series, position / RECORD_PARTICIPANTS_MAX);

	if (keys->len == 0 || g_array_index(keys, uint64_t, keys->len - 1) != key)
		g_array_append_val(keys, key);
}

void journal_erase_participants(struct model *model, uint32_t series, uint32_t number)
{
	struct change erasure = {RECORD_PARTICIPANTS, true,
	                         .key.serial = participants_key(series, number)};

	g_array_append_val(model->journal.changes, erasure);
}

static void *keep_copy(struct sealed *sealed, const void *original, size_t size)
{
	void *copy = g_memdup2(original, size);

	g_ptr_array_add(sealed->copies, copy);
	return copy;
}

static void note_if_closed(struct sealed *sealed, const struct change *change)
{
	if (!change->erase && change->kind == RECORD_ROUND && change->round->state != ROUND_OPEN)
		g_ptr_array_add(sealed->closed, CONTAINER_OF(change->round, struct round, record));
}

static void seal_change(struct sealed *sealed, struct change change)
{
	note_if_closed(sealed, &change);
	if (!change.erase)
		change.server = keep_copy(sealed, change.server, record_size(change.kind));
	g_array_append_val(sealed->changes, change);
}

/* An erased lease may have outlived its round. Any other's values never change, and need no copy.
 */
static void seal_lease(struct model *model, struct lease *lease)
{
	struct sealed *sealed = &model->sealed;

	lease->is_journaled = false;
	if (lease->is_erased) {
		struct change erasure = {RECORD_LEASE, true,
		                         .key.serial = lease->shared.token.serial};

		g_ptr_array_add(sealed->erased, lease);
		if (!lease_is_binding(lease))
			g_array_append_val(sealed->changes, erasure);
		return;
	}

	const struct former_attributes *former = lease_former_attributes(model, lease);
	struct sealed_lease copy = {lease, lease_to_show(lease), lease_record(lease)};

	/* The seat may be given again during the commit, and then this is freed. */
	if (copy.record.result.size > 0)
		copy.record.result.bytes =
			keep_copy(sealed, copy.record.result.bytes, copy.record.result.size);
	if (former != NULL) {
		uint32_t count = former->record.attributes.count;
		double values[LEASE_VALUES_MAX];

		values_reorder(values, lease->values, former->stored, count);
		copy.record.value_count = count + lease_copy_tags(model, lease, values + count);
		copy.record.values =
			keep_copy(sealed, values, copy.record.value_count * sizeof(double));
	}
	g_array_append_val(sealed->leases, copy);
}

static int compare_keys(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a;
	uint64_t second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

/* A series that was deleted meanwhile has none. */
static void seal_participants(struct model *model)
{
	const struct series_table *table = model->shm->series;
	GArray *keys = model->journal.participants;

	if (keys->len == 0)
		return;
	g_array_sort(keys, compare_keys);
	for (guint i = 0; i < keys->len; i++) {
		struct participants_record record = {.key = g_array_index(keys, uint64_t, i)};
		uint32_t series = record.key >> 32;
		uint32_t first = (uint32_t)record.key * RECORD_PARTICIPANTS_MAX;
		uint32_t left = excess(series_table_count(table, series), first);

		if (left == 0 || (i > 0 && record.key == g_array_index(keys, uint64_t, i - 1)))
			continue;
		for (; record.count < MIN(left, RECORD_PARTICIPANTS_MAX); record.count++)
			record.each[record.count] =
				series_table_get(table, series, first + record.count);
		seal_change(&model->sealed,
		            (struct change){RECORD_PARTICIPANTS, .participants = &record});
	}
	g_array_set_size(keys, 0);
}

/* Nothing happens before a simulation's commit is published, so that needs no copies. It shows the
 * leases straight from the journal. */
static void seal_simulated(struct model *model)
{
	GArray *changes = model->journal.changes;

	empty_array(model->journal.participants);
	model->journal.changes = model->sealed.changes;
	model->sealed.changes = changes;
	for (guint i = 0; i < changes->len; i++)
		note_if_closed(&model->sealed, &g_array_index(changes, struct change, i));
	model->journal.seals++;
}

static void show_simulated_leases(struct model *model)
{
	GPtrArray *leases = model->journal.leases;

	for (guint i = 0; i < leases->len; i++) {
		struct lease *lease = leases->pdata[i];

		lease->is_journaled = false;
		if (lease->is_erased)
			g_ptr_array_add(model->sealed.erased, lease);
		else if (lease->is_in_table)
			device_table_show(model->shm->devices, &lease->shared,
			                  lease_to_show(lease));
	}
	empty_pointers(leases);
}

/* A lease is erased before its round, and written after it. */
void journal_seal(struct model *model)
{
	struct journal *journal = &model->journal;
	struct sealed *sealed = &model->sealed;
	bool stores = journal->changes->len > 0 || journal->participants->len > 0;

	assert(sealed->changes->len == 0 && sealed->leases->len == 0 && sealed->erased->len == 0);
	if (model->is_simulated) {
		seal_simulated(model);
		return;
	}
	for (guint i = 0; i < journal->leases->len; i++) {
		stores |= !lease_is_binding(journal->leases->pdata[i]);
		seal_lease(model, journal->leases->pdata[i]);
	}
	/* The clock and the counters must be no older than any record that is stored. */
	if (stores) {
		model->server.clock = model->now;
		journal_server(model);
		sealed->next_lease = model->server.next_lease;
	}
	for (guint i = 0; i < journal->changes->len; i++)
		seal_change(sealed, g_array_index(journal->changes, struct change, i));
	seal_participants(model);
	for (guint i = 0; i < sealed->leases->len; i++) {
		const struct sealed_lease *copy =
			&g_array_index(sealed->leases, struct sealed_lease, i);
		struct change change = {RECORD_LEASE, .lease = &copy->record};

		if (!lease_is_binding(copy->lease))
			g_array_append_val(sealed->changes, change);
	}
	empty_array(journal->changes);
	empty_pointers(journal->leases);
	journal->seals++;
}

/* Leases come before rounds, or the report that closed one would for a moment seem cut off. */
void journal_publish(struct model *model)
{
	struct sealed *sealed = &model->sealed;
	struct device_table *table = model->shm->devices;

	if (model->is_simulated)
		show_simulated_leases(model);
	for (guint i = 0; i < sealed->leases->len; i++) {
		const struct sealed_lease *copy =
			&g_array_index(sealed->leases, struct sealed_lease, i);

		if (copy->lease->is_in_table)
			device_table_show(table, &copy->lease->shared, copy->status);
	}
	for (guint i = 0; i < sealed->closed->len; i++)
		round_show_closed(model, sealed->closed->pdata[i]);
	for (guint i = 0; i < sealed->changes->len; i++) {
		const struct change *change = &g_array_index(sealed->changes, struct change, i);

		if (change->kind == RECORD_REVOCATION)
			device_table_show_revocation(table, change->erase
			                                            ? &change->key.device
			                                            : &change->revocation->device);
	}
	for (guint i = 0; i < sealed->erased->len; i++)
		region_retire(model->shm->region, ARENA_DEVICES,
		              lease_memory(sealed->erased->pdata[i]));
	empty_array(sealed->changes);
	empty_array(sealed->leases);
	empty_pointers(sealed->closed);
	empty_pointers(sealed->erased);
	if (sealed->copies->len > 0)
		g_ptr_array_set_size(sealed->copies, 0);
}
