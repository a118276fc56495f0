/* Writes listings, plans and the device table as messages, which follower/mirror.c reads. */
#include "sched/cluster/leader/plan_broadcast.h"

#include "sched/core/core.h"
#include "shm/base/invariant.h"

static void write_listing(GByteArray *frame, const struct listing *listing)
{
	struct codec codec = start_message(frame, MESSAGE_LISTING);
	struct listing head = *listing;

	g_byte_array_append(frame, listing->text, code_listing_head(&codec, &head));
}

static void add_listing(struct plan_broadcast *broadcast, const struct listing *listing)
{
	if (g_hash_table_insert(broadcast->listed, GUINT_TO_POINTER(listing->job), (void *)listing))
		write_listing(broadcast->changes, listing);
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
	struct plan_broadcast *broadcast = context;
	const struct device_lease *live = device_live_lease(entry);

	if (live != NULL)
		add_listing(broadcast, live->listing);
	if (broadcast->has_nodes)
		write_device(broadcast->changes, id, entry);
}

void plan_broadcast_init(struct plan_broadcast *broadcast, struct shm *shm)
{
	*broadcast = (struct plan_broadcast){
		.shm = shm,
		.listed = g_hash_table_new(NULL, NULL),
		.changes = g_byte_array_new(),
		.plan = g_byte_array_new(),
	};
	device_table_watch(shm->devices, note_device, broadcast);
}

void plan_broadcast_free(struct plan_broadcast *broadcast)
{
	device_table_watch(broadcast->shm->devices, NULL, NULL);
	g_hash_table_unref(broadcast->listed);
	g_byte_array_unref(broadcast->changes);
	g_byte_array_unref(broadcast->plan);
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

	for (uint32_t box = 0; box < plan->box_count; box = plan->choice_of[box].end_box)
		head.choice_count++;
	code_plan_head(&codec, &head);
	for (uint32_t box = 0; box < plan->box_count; box++) {
		const struct plan_choice *choice = &plan->choice_of[box];
		struct box bounds = core_plan_boxes(core)[box];

		if (box == choice->first_box) {
			code_number(&codec, choice->listing->job, UINT32_MAX);
			code_number(&codec, choice->end_box - box, UINT32_MAX);
		}
		code_box(&codec, &bounds);
	}
}

/* A job that is neither in the plan nor open has no live lease, so nothing can name its listing. */
static void unlist_idle_jobs(struct plan_broadcast *broadcast, GHashTable *planned,
                             const struct core *core)
{
	GHashTableIter each;
	void *job;

	g_hash_table_iter_init(&each, broadcast->listed);
	while (g_hash_table_iter_next(&each, &job, NULL)) {
		if (g_hash_table_contains(planned, job) ||
		    core_job_is_open(core, GPOINTER_TO_UINT(job)))
			continue;

		code_number(NEW_MESSAGE(broadcast->changes, MESSAGE_UNLIST), GPOINTER_TO_UINT(job),
		            UINT32_MAX);
		g_hash_table_iter_remove(&each);
	}
}

bool plan_broadcast_update(struct plan_broadcast *broadcast, const struct core *core)
{
	const struct plan *plan = plan_current(broadcast->shm);

	if (broadcast->plan_number == core_plan_number(core))
		return false;

	g_autoptr(GHashTable) planned = g_hash_table_new(NULL, NULL);

	for (uint32_t box = 0; box < plan->box_count; box = plan->choice_of[box].end_box) {
		add_listing(broadcast, plan->choice_of[box].listing);
		g_hash_table_add(planned, GUINT_TO_POINTER(plan->choice_of[box].listing->job));
	}
	broadcast->plan_number = core_plan_number(core);
	write_plan(g_byte_array_set_size(broadcast->plan, 0), plan, core);
	g_byte_array_append(broadcast->changes, broadcast->plan->data, broadcast->plan->len);
	unlist_idle_jobs(broadcast, planned, core);
	return true;
}

void plan_broadcast_start(const struct plan_broadcast *broadcast, GByteArray *frame)
{
	GHashTableIter each;
	void *listing;

	assert(broadcast->plan->len > 0);
	g_hash_table_iter_init(&each, broadcast->listed);
	while (g_hash_table_iter_next(&each, NULL, &listing))
		write_listing(frame, listing);
	g_byte_array_append(frame, broadcast->plan->data, broadcast->plan->len);
}

void plan_broadcast_part(const struct plan_broadcast *broadcast, size_t part, GByteArray *frame)
{
	assert(part < DEVICE_TABLE_PARTS);
	device_table_visit(broadcast->shm->devices, part, write_device, frame);
}

void plan_broadcast_status(const struct plan_broadcast *broadcast, const struct core *core,
                           GByteArray *frame)
{
	const struct plan *plan = plan_current(broadcast->shm);

	code_leader_status(NEW_MESSAGE(frame, MESSAGE_LEADER_STATUS),
	                   &(struct leader_status){
				   .clock = shm_now(broadcast->shm),
				   .unused_serial = core_unused_serial(core),
				   .sample_threshold = broadcast->shm->sample_threshold,
				   .wanted_delay_ms = plan->wanted_delay_ms,
				   .idle_delay_ms = plan->idle_delay_ms,
			   });
}
