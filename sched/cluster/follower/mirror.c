#include "sched/cluster/follower/mirror.h"

#include <errno.h>
#include <sodium.h>

#include "sched/cluster/follower/heartbeat_relay.h"
#include "shm/device_hash.h"

/* A pulse is late by its journey, so the clock is put back only when it is clearly ahead. */
#define CLOCK_SLACK_MS 250

static bool lacks_memory(GError **error)
{
	return refuse(error, PROBLEM_LIMIT, "this node has no room for its copy of the plan");
}

static bool is_malformed(GError **error)
{
	return refuse(error, PROBLEM_FAILED, "the leader has sent what makes no sense");
}

static struct mirrored_job *find_job(const struct mirror *mirror, uint32_t id)
{
	return g_hash_table_lookup(mirror->jobs, GUINT_TO_POINTER(id));
}

static bool apply_listing(struct mirror *mirror, struct codec *codec, GError **error)
{
	struct listing head = {0};
	size_t text_size = code_listing_head(codec, &head);
	struct listing *listing = region_alloc(mirror->shm->region, ARENA_PLANS,
	                                       sizeof(head) + text_size, alignof(struct listing));
	struct mirrored_job *job = find_job(mirror, head.job);

	if (listing == NULL)
		return lacks_memory(error);
	*listing = head;
	code_bytes(codec, listing->text, text_size);
	/* A job's listing is the same under every leader. */
	if (job != NULL) {
		region_free(mirror->shm->region, ARENA_PLANS, listing);
	} else {
		job = g_new0(struct mirrored_job, 1);
		job->listing = listing;
		g_hash_table_insert(mirror->jobs, GUINT_TO_POINTER(head.job), job);
	}
	job->is_listed = true;
	return true;
}

static void apply_unlist(struct mirror *mirror, struct codec *codec)
{
	struct mirrored_job *job = find_job(mirror, code_number(codec, 0, UINT32_MAX));

	if (job != NULL)
		job->is_listed = false;
	mirror->has_unlisted = true;
}

void mirror_set_terms(const struct mirror *mirror, const struct mirrored_job *job,
                      _Atomic uint64_t *set, bool member)
{
	for (uint32_t term = job->first_term; term != MATCH_NONE; term = mirror->next_entry[term])
		plan_set_terms(set, term, mirror->plan->terms[term].entry_end, member);
}

static void note_drawn(struct mirrored_job *job, uint32_t left)
{
	job->drawn += job->pool - MIN(left, job->pool);
	job->pool = left;
}

/* Offers that the leader has not heard of yet come out of the ration. */
static uint32_t offers_left(const struct mirror *mirror, const struct mirrored_job *job)
{
	uint64_t unheard = job->drawn - MIN(job->ration.drawn, job->drawn);

	return mirror->serves ? job->ration.offers - MIN(unheard, job->ration.offers) : 0;
}

static void show_job(struct mirror *mirror, struct mirrored_job *job)
{
	uint32_t left = atomic_load(&job->listing->budget);
	uint32_t offers;

	job->listing->round = job->ration.round;
	do {
		note_drawn(job, left);
		offers = offers_left(mirror, job);
	} while (!atomic_compare_exchange_weak(&job->listing->budget, &left, offers));
	job->pool = offers;
	mirror_set_terms(mirror, job, mirror->plan->open, job->ration.open);
	mirror_set_terms(mirror, job, mirror->plan->funded, offers > 0);
}

static void show_jobs(struct mirror *mirror)
{
	for (guint i = 0; i < mirror->planned->len; i++)
		show_job(mirror, mirror->planned->pdata[i]);
}

static void apply_ration(struct mirror *mirror, struct codec *codec)
{
	struct ration ration = {0};

	code_ration(codec, &ration);

	struct mirrored_job *job = find_job(mirror, ration.job);

	if (job != NULL && job->plan == mirror->plans) {
		job->ration = ration;
		show_job(mirror, job);
	}
}

static void drop_unpublished_plan(struct mirror *mirror, const struct waiting_room *kept)
{
	const struct plan *served = plan_current(mirror->shm);
	struct plan *plan = mirror->plan;

	if (plan == served)
		return;
	if (plan->rules.room != kept && (served == NULL || plan->rules.room != served->rules.room))
		waiting_room_destroy(plan->rules.room);
	plan_free(mirror->shm->region, plan);
}

static bool find_room(const struct mirror *mirror, struct plan_head *head, GError **error)
{
	const struct shm *shm = mirror->shm;

	if (head->room_capacity == 0)
		return true;
	if (!mirror->room_is_stale && head->room_capacity == mirror->head.room_capacity &&
	    head->rules.attributes.id == mirror->head.rules.attributes.id)
		head->rules.room = mirror->head.rules.room;
	else
		head->rules.room =
			waiting_room_create(head->room_capacity, shm->worker_count,
		                            head->rules.attributes.count, shm->hash_seed);
	return head->rules.room != NULL ||
	       refuse(error, PROBLEM_LIMIT, "cannot make a waiting room: %s", g_strerror(errno));
}

/* From the last term back, so that the first entry met of each job is its general one. */
static void link_entries(struct mirror *mirror)
{
	const struct plan *plan = mirror->plan;

	mirror->next_entry = g_renew(uint32_t, mirror->next_entry, plan->term_count);
	g_ptr_array_set_size(mirror->planned, 0);
	for (uint32_t term = plan->term_count; term > 0;) {
		term = plan->terms[term - 1].entry_start;

		struct mirrored_job *job = find_job(mirror, plan->terms[term].listing->job);

		if (job->plan < mirror->plans - 1)
			*job = (struct mirrored_job){.listing = job->listing,
			                             .is_listed = job->is_listed};
		if (job->plan != mirror->plans) {
			job->plan = mirror->plans;
			job->first_term = MATCH_NONE;
			job->listing->general_term = term;
			g_ptr_array_add(mirror->planned, job);
		}
		mirror->next_entry[term] = job->first_term;
		job->first_term = term;
	}
}

static bool adopt_plan(struct mirror *mirror, struct plan_head *head, const GArray *terms,
                       const GArray *boxes, GError **error)
{
	if (!find_room(mirror, head, error))
		return false;

	struct plan *plan = plan_create(mirror->shm->region, &head->rules,
	                                (const void *)boxes->data, boxes->len);

	if (plan == NULL) {
		if (head->rules.room != mirror->head.rules.room)
			waiting_room_destroy(head->rules.room);
		return lacks_memory(error);
	}
	for (guint term = 0; term < terms->len; term++)
		plan->terms[term] = g_array_index(terms, struct plan_term, term);
	drop_unpublished_plan(mirror, head->rules.room);
	mirror->plan = plan;
	mirror->head = *head;
	mirror->plans++;
	mirror->room_is_stale = false;
	link_entries(mirror);
	show_jobs(mirror);
	return true;
}

static bool apply_plan(struct mirror *mirror, struct codec *codec, GError **error)
{
	g_autoptr(GArray) terms = g_array_new(FALSE, FALSE, sizeof(struct plan_term));
	g_autoptr(GArray) boxes = g_array_new(FALSE, FALSE, sizeof(struct box));
	struct plan_head head = {0};

	code_plan_head(codec, &head);
	for (uint32_t entry = 0; entry < head.entry_count; entry++) {
		const struct mirrored_job *job =
			find_job(mirror, code_number(codec, 0, UINT32_MAX));
		uint32_t count = code_number(codec, 0, UINT16_MAX);

		if (job == NULL || codec->failed)
			return is_malformed(error);

		struct plan_term term = {job->listing, terms->len, terms->len + count};

		while (count-- > 0) {
			struct box box = {0};

			code_box(codec, &box);
			g_array_append_val(boxes, box);
			g_array_append_val(terms, term);
		}
	}
	return codec->failed ? is_malformed(error) : adopt_plan(mirror, &head, terms, boxes, error);
}

static bool read_leases(const struct mirror *mirror, struct codec *codec,
                        struct device_entry *entry)
{
	for (uint32_t i = 0; i < entry->lease_count; i++)
		code_device_lease(codec, &entry->leases[i]);
	if (device_live_lease(entry) == NULL)
		return !codec->failed;

	const struct mirrored_job *job = find_job(mirror, entry->leases[0].job);

	entry->leases[0].listing = job != NULL ? job->listing : NULL;
	return job != NULL && !codec->failed;
}

static bool apply_device(struct mirror *mirror, struct codec *codec, GError **error)
{
	struct device_table *table = mirror->shm->devices;
	struct device_entry head = {0};

	code_device_head(codec, &head);

	uint64_t hash = device_hash(mirror->shm->hash_seed, &head.id);

	if (mirror->stale != NULL)
		g_hash_table_remove(mirror->stale, &head.id);
	if (head.lease_count == 0) {
		device_table_remove(table, &head.id, hash);
		return true;
	}

	struct device_entry *entry = device_entry_create(table, head.lease_count);

	if (entry == NULL)
		return lacks_memory(error);
	*entry = head;
	if (!read_leases(mirror, codec, entry)) {
		device_entry_free(table, entry);
		return is_malformed(error);
	}
	device_table_put(table, entry, hash);
	stamps_watch(mirror->stamps, entry, hash, mirror->head.rules.offer_ttl_ms);
	return true;
}

static void remove_device(void *id, void *value G_GNUC_UNUSED, void *shared)
{
	struct shm *shm = shared;

	device_table_remove(shm->devices, id, device_hash(shm->hash_seed, id));
}

static void finish_catching_up(struct mirror *mirror)
{
	if (mirror->stale != NULL)
		g_hash_table_foreach(mirror->stale, remove_device, mirror->shm);
	g_clear_pointer(&mirror->stale, g_hash_table_unref);
}

static gboolean retire_if_unlisted(void *id G_GNUC_UNUSED, void *value, void *context)
{
	const struct mirrored_job *job = value;
	const struct mirror *mirror = context;
	bool goes = !job->is_listed && job->plan != mirror->plans;

	if (goes)
		region_retire(mirror->shm->region, ARENA_PLANS, job->listing);
	return goes;
}

static bool publish_plan(struct mirror *mirror, uint32_t wanted_delay_ms, uint32_t idle_delay_ms)
{
	struct plan *plan = mirror->plan;

	if (plan->wanted_delay_ms != wanted_delay_ms || plan->idle_delay_ms != idle_delay_ms) {
		plan->wanted_delay_ms = wanted_delay_ms;
		plan->idle_delay_ms = idle_delay_ms;
	}
	return plan == plan_current(mirror->shm) || shm_publish_plan(mirror->shm, plan);
}

/* Workers read these words all the time, so one that is right already is not written. */
static void set_word(_Atomic uint64_t *word, uint64_t value)
{
	if (*word != value)
		*word = value;
}

/* A plan that a stalled worker holds up is tried again at the next pulse. */
static void apply_pulse(struct mirror *mirror, struct codec *codec)
{
	struct shm *shm = mirror->shm;
	struct pulse *pulse = &mirror->pulse;

	code_pulse(codec, pulse);
	if (pulse->clock > shm_now(shm) || pulse->clock < shm_now(shm) - CLOCK_SLACK_MS)
		shm_set_clock(shm, pulse->clock);
	set_word(&shm->sample_threshold, pulse->sample_threshold);
	if (publish_plan(mirror, pulse->wanted_delay_ms, pulse->idle_delay_ms) &&
	    mirror->stale == NULL) {
		mirror->unseen_serial = pulse->unused_serial;
		if (mirror->has_unlisted)
			g_hash_table_foreach_remove(mirror->jobs, retire_if_unlisted, mirror);
		mirror->has_unlisted = false;
	}
	region_flush(shm->region);
}

bool mirror_apply(struct mirror *mirror, enum message_kind kind, struct codec *codec,
                  GError **error)
{
	switch (kind) {
	case MESSAGE_LISTING:
		return apply_listing(mirror, codec, error);
	case MESSAGE_PLAN:
		return apply_plan(mirror, codec, error);
	case MESSAGE_DEVICE:
		return apply_device(mirror, codec, error);
	case MESSAGE_UNLIST:
		apply_unlist(mirror, codec);
		return true;
	case MESSAGE_RATION:
		apply_ration(mirror, codec);
		return true;
	case MESSAGE_CAUGHT_UP:
		finish_catching_up(mirror);
		return true;
	case MESSAGE_PULSE:
		apply_pulse(mirror, codec);
		return true;
	default:
		return is_malformed(error);
	}
}

/* Devices choose their ids, so the seed is one that they cannot know: a randomised address. */
static guint hash_id(const void *id)
{
	return device_hash((uintptr_t)hash_id, id);
}

static gboolean same_id(const void *a, const void *b)
{
	return device_id_equal(a, b);
}

static void add_id(void *ids, const struct device_id *id,
                   const struct device_entry *entry G_GNUC_UNUSED)
{
	g_hash_table_add(ids, g_memdup2(id, sizeof(*id)));
}

static void unlist(void *id G_GNUC_UNUSED, void *job, void *context G_GNUC_UNUSED)
{
	((struct mirrored_job *)job)->is_listed = false;
}

void mirror_restart(struct mirror *mirror, int64_t clock)
{
	/* A new leader starts from the stored clock, so the room's times may lie in the future. */
	mirror->room_is_stale |= clock < mirror->pulse.clock - CLOCK_SLACK_MS;
	mirror->pulse.clock = clock;
	shm_set_clock(mirror->shm, clock);
	stamps_clear(mirror->stamps);

	g_hash_table_foreach(mirror->jobs, unlist, NULL);
	mirror->has_unlisted = true;
	for (guint i = 0; i < mirror->planned->len; i++) {
		struct mirrored_job *job = mirror->planned->pdata[i];

		job->drawn = job->reported = 0;
	}

	g_clear_pointer(&mirror->stale, g_hash_table_unref);
	mirror->stale = g_hash_table_new_full(hash_id, same_id, g_free, NULL);
	for (size_t part = 0; part < DEVICE_TABLE_PARTS; part++)
		device_table_visit(mirror->shm->devices, part, add_id, mirror->stale);
}

void mirror_set_serving(struct mirror *mirror, bool serves)
{
	set_word(&mirror->shm->unseen_serial, serves ? mirror->unseen_serial : 0);
	/* As the leader's does, or the waiting room would fill with times that lie in its future.
	 */
	if (!serves && shm_now(mirror->shm) > mirror->pulse.clock + LEADER_PATIENCE_MS)
		shm_set_clock(mirror->shm, mirror->pulse.clock + LEADER_PATIENCE_MS);
	if (mirror->serves == serves)
		return;
	mirror->serves = serves;
	show_jobs(mirror);
}

static void report_draw(struct mirrored_job *job, GByteArray *frame)
{
	note_drawn(job, atomic_load_explicit(&job->listing->budget, memory_order_relaxed));
	if (job->drawn == job->reported)
		return;

	struct codec codec = start_message(frame, MESSAGE_DRAW);

	code_draw(&codec,
	          &(struct draw){job->listing->job, job->drawn - job->reported, job->drawn});
	job->reported = job->drawn;
}

void mirror_report_draws(struct mirror *mirror, uint32_t job, GByteArray *frame)
{
	struct mirrored_job *one = find_job(mirror, job);

	if (one != NULL && one->plan == mirror->plans)
		report_draw(one, frame);
	for (guint i = 0; job == 0 && i < mirror->planned->len; i++)
		report_draw(mirror->planned->pdata[i], frame);
}

bool mirror_init(struct mirror *mirror, struct shm *shm, const struct settings *settings,
                 GError **error)
{
	struct plan_rules rules = {.attributes = settings->attributes,
	                           .fleet_keys = settings->fleet_keys};

	randombytes_buf(rules.ticket_keys, sizeof(rules.ticket_keys));
	*mirror = (struct mirror){
		.shm = shm,
		.stamps = stamps_create(shm),
		.jobs = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.planned = g_ptr_array_new(),
		.plan = plan_create(shm->region, &rules, NULL, 0),
		.plans = 1,
	};
	shm->unseen_serial = 0;
	return (mirror->plan != NULL &&
	        publish_plan(mirror, settings->pacing.wanted, settings->pacing.idle)) ||
	       lacks_memory(error);
}

static void free_listing(void *id G_GNUC_UNUSED, void *job, void *region)
{
	region_free(region, ARENA_PLANS, ((struct mirrored_job *)job)->listing);
}

void mirror_free(struct mirror *mirror)
{
	drop_unpublished_plan(mirror, NULL);
	g_hash_table_foreach(mirror->jobs, free_listing, mirror->shm->region);
	g_hash_table_unref(mirror->jobs);
	g_ptr_array_unref(mirror->planned);
	g_clear_pointer(&mirror->stale, g_hash_table_unref);
	g_free(mirror->next_entry);
	stamps_destroy(mirror->stamps);
}
