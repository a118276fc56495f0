#include "sched/cluster/leader/plan_broadcast.h"

#include "sched/core/remote.h"
#include "shm/device_hash.h"

static void write_listing(GByteArray *frame, const struct listing *listing)
{
	struct codec codec = start_message(frame, MESSAGE_LISTING);
	struct listing head = *listing;

	g_byte_array_append(frame, listing->text, code_listing_head(&codec, &head));
}

static void list(struct bulletin *bulletin, const struct listing *listing)
{
	if (g_hash_table_insert(bulletin->listed, GUINT_TO_POINTER(listing->job), (void *)listing))
		write_listing(bulletin->news, listing);
}

static void write_device(void *frame, const struct device_id *id, const struct device_entry *entry)
{
	struct codec codec = start_message(frame, MESSAGE_DEVICE);
	struct device_entry head = entry != NULL ? *entry : (struct device_entry){.id = *id};

	code_device_head(&codec, &head);
	for (uint32_t i = 0; entry != NULL && i < entry->lease_count; i++) {
		struct device_lease lease = entry->leases[i];

		code_device_lease(&codec, &lease);
	}
}

static void note_device(void *context, const struct device_id *id, const struct device_entry *entry)
{
	struct bulletin *bulletin = context;
	const struct device_lease *live = device_live_lease(entry);

	if (live != NULL)
		list(bulletin, live->listing);
	if (bulletin->has_audience)
		write_device(bulletin->news, id, entry);
}

void bulletin_init(struct bulletin *bulletin, struct shm *shm)
{
	*bulletin = (struct bulletin){
		.shm = shm,
		.listed = g_hash_table_new(NULL, NULL),
		.news = g_byte_array_new(),
		.plan = g_byte_array_new(),
	};
	device_table_watch(shm->devices, note_device, bulletin);
}

void bulletin_free(struct bulletin *bulletin)
{
	device_table_watch(bulletin->shm->devices, NULL, NULL);
	g_hash_table_unref(bulletin->listed);
	g_byte_array_unref(bulletin->news);
	g_byte_array_unref(bulletin->plan);
}

static void write_plan(GByteArray *frame, const struct plan *plan, const struct core *core)
{
	const struct settings *settings = core_settings(core);
	struct codec codec = start_message(frame, MESSAGE_PLAN);
	struct plan_head head = {
		.rules = plan->rules,
		.room_capacity = plan->rules.room != NULL ? settings->waiting_room.capacity : 0,
		.settings_digest = settings_digest(settings),
	};

	for (uint32_t term = 0; term < plan->term_count; term = plan->terms[term].entry_end)
		head.entry_count++;
	code_plan_head(&codec, &head);
	for (uint32_t term = 0; term < plan->term_count; term++) {
		const struct plan_term *entry = &plan->terms[term];
		struct box box = core_plan_boxes(core)[term];

		if (term == entry->entry_start) {
			code_number(&codec, entry->listing->job, UINT32_MAX);
			code_number(&codec, entry->entry_end - term, UINT32_MAX);
		}
		code_box(&codec, &box);
	}
}

/* Only an open round has live leases, so nothing else can name these. */
static void unlist_idle_jobs(struct bulletin *bulletin, GHashTable *planned,
                             const struct core *core)
{
	GHashTableIter each;
	void *job;

	g_hash_table_iter_init(&each, bulletin->listed);
	while (g_hash_table_iter_next(&each, &job, NULL)) {
		if (g_hash_table_contains(planned, job) ||
		    core_job_is_open(core, GPOINTER_TO_UINT(job)))
			continue;

		struct codec codec = start_message(bulletin->news, MESSAGE_UNLIST);

		code_number(&codec, GPOINTER_TO_UINT(job), UINT32_MAX);
		g_hash_table_iter_remove(&each);
	}
}

bool bulletin_update(struct bulletin *bulletin, const struct core *core)
{
	const struct plan *plan = plan_current(bulletin->shm);

	if (bulletin->plan_number == core_plan_number(core))
		return false;

	g_autoptr(GHashTable) planned = g_hash_table_new(NULL, NULL);

	for (uint32_t term = 0; term < plan->term_count; term = plan->terms[term].entry_end) {
		list(bulletin, plan->terms[term].listing);
		g_hash_table_add(planned, GUINT_TO_POINTER(plan->terms[term].listing->job));
	}
	bulletin->plan_number = core_plan_number(core);
	write_plan(g_byte_array_set_size(bulletin->plan, 0), plan, core);
	g_byte_array_append(bulletin->news, bulletin->plan->data, bulletin->plan->len);
	unlist_idle_jobs(bulletin, planned, core);
	return true;
}

void bulletin_introduce(const struct bulletin *bulletin, GByteArray *frame)
{
	GHashTableIter each;
	void *listing;

	g_hash_table_iter_init(&each, bulletin->listed);
	while (g_hash_table_iter_next(&each, NULL, &listing))
		write_listing(frame, listing);
	g_byte_array_append(frame, bulletin->plan->data, bulletin->plan->len);
}

void bulletin_part(const struct bulletin *bulletin, size_t part, GByteArray *frame)
{
	device_table_visit(bulletin->shm->devices, part, write_device, frame);
}

void bulletin_pulse(const struct bulletin *bulletin, const struct core *core, GByteArray *frame)
{
	const struct plan *plan = plan_current(bulletin->shm);
	struct codec codec = start_message(frame, MESSAGE_PULSE);

	code_pulse(&codec, &(struct pulse){
				   .clock = shm_now(bulletin->shm),
				   .unused_serial = core_unused_serial(core),
				   .sample_threshold = bulletin->shm->sample_threshold,
				   .wanted_delay_ms = plan->wanted_delay_ms,
				   .idle_delay_ms = plan->idle_delay_ms,
			   });
}

void bulletin_stamp(const struct bulletin *bulletin, const struct stamp *stamp, int64_t now)
{
	const struct shm *shm = bulletin->shm;
	struct device_entry *entry = device_table_find(shm->devices, &stamp->device,
	                                               device_hash(shm->hash_seed, &stamp->device));
	const struct device_lease *live = device_live_lease(entry);
	int64_t heard = MIN(stamp->heard, now);

	if (live == NULL || live->token.serial != stamp->serial)
		return;
	/* A binding keeps the time of its first offer. */
	if (live->state == LEASE_BINDING ? entry->heard == 0 : entry->heard < heard)
		entry->heard = heard;
}
