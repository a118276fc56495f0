/* Applies what leader/plan_broadcast.c and leader/budget_split.c send to the shared memory. */
#include "sched/cluster/follower/mirror.h"

#include <errno.h>
#include <sodium.h>

#include "sched/store/columns.h"
#include "shm/base/device_hash.h"
#include "shm/base/invariant.h"

/* The leader's clock arrives late, so this node's is put back only when it is clearly ahead. */
#define CLOCK_SLACK_MS 250

#define JOBS_PER_COUNT 1024

static bool refuse_no_memory(GError **error)
{
	return refuse(error, PROBLEM_LIMIT, "this node has no memory for its copy of the plan");
}

static bool refuse_malformed(GError **error)
{
	return refuse(error, PROBLEM_FAILED, "the leader has sent what makes no sense");
}

static struct mirrored_job *find_job(const struct mirror *mirror, uint32_t id)
{
	return g_hash_table_lookup(mirror->jobs, GUINT_TO_POINTER(id));
}

/* Workers only take from a budget, so what is missing from it since the last look was offered. */
static void note_budget(struct mirrored_job *job, uint32_t left)
{
	job->offers_made += job->budget_seen - MIN(left, job->budget_seen);
	job->budget_seen = left;
}

/* The job makes no offers until the next plan, which has the new listing. */
static void replace_listing(struct mirror *mirror, struct mirrored_job *job,
                            struct listing *listing)
{
	job->listing->round = 0;
	note_budget(job, atomic_exchange(&job->listing->budget, 0));
	job->budget_seen = 0;
	g_ptr_array_add(mirror->former_listings, job->listing);
	mirror->former_plan = mirror->plans;
	job->listing = listing;
	table_copy_relist(mirror->table, job->live_round, listing);
}

static bool apply_listing(struct mirror *mirror, struct codec *codec, GError **error)
{
	const uint8_t *start = codec->at;
	struct listing head = {0};
	size_t text_size = code_listing_head(codec, &head);
	struct listing *listing = region_alloc(mirror->shm->region, ARENA_PLANS,
	                                       sizeof(head) + text_size, alignof(struct listing));
	struct mirrored_job *job = find_job(mirror, head.job);

	if (listing == NULL)
		return refuse_no_memory(error);
	*listing = head;
	listing_set_limits(listing, &mirror->next_limits);
	mirror->next_limits = (struct series_limits){0};
	code_bytes(codec, listing->text, text_size);
	/* A new leader sends every listing again, and most have not changed. */
	listing->digest = XXH3_64bits(start, codec->at - start);
	if (job != NULL && (codec->failed || listings_are_alike(listing, job->listing))) {
		region_free(mirror->shm->region, ARENA_PLANS, listing);
	} else if (job != NULL) {
		replace_listing(mirror, job, listing);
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

void mirror_set_boxes(const struct mirror *mirror, const struct mirrored_job *job,
                      _Atomic uint64_t *set, bool member)
{
	assert(job->plan == mirror->plans);
	for (uint32_t box = job->first_box; box != MATCH_NONE; box = mirror->next_choice[box])
		plan_set_boxes(set, box, mirror->plan->choice_of[box].end_box, member);
}

/* Offers that the leader has not heard of yet come out of the share. */
static uint32_t offers_left(const struct mirror *mirror, const struct mirrored_job *job)
{
	uint64_t unheard = job->offers_made - MIN(job->share.offers_made, job->offers_made);

	return mirror->offers ? job->share.offers - MIN(unheard, job->share.offers) : 0;
}

/* Workers take from the budget meanwhile. The exchange sees to it that no offer goes uncounted. */
static void set_budget(struct mirror *mirror, struct mirrored_job *job)
{
	uint32_t left = atomic_load(&job->listing->budget);
	uint32_t offers;

	job->listing->series_round = job->share.series_round;
	job->listing->rejoining = job->share.rejoining;
	job->listing->round = job->share.round;
	do {
		note_budget(job, left);
		offers = offers_left(mirror, job);
	} while (!atomic_compare_exchange_weak(&job->listing->budget, &left, offers));
	job->budget_seen = offers;
	mirror_set_boxes(mirror, job, mirror->plan->open, job->share.open);
	mirror_set_boxes(mirror, job, mirror->plan->funded, offers > 0);
}

static void set_budgets(struct mirror *mirror)
{
	for (guint i = 0; i < mirror->planned->len; i++)
		set_budget(mirror, mirror->planned->pdata[i]);
}

static void apply_share(struct mirror *mirror, struct codec *codec)
{
	struct budget_share share = {0};

	code_budget_share(codec, &share);

	struct mirrored_job *job = find_job(mirror, share.job);

	share.rejoining = mirror->next_rejoining;
	mirror->next_rejoining = 0;
	if (job != NULL && job->plan == mirror->plans) {
		share.series_round = job->share.series_round;
		job->share = share;
		set_budget(mirror, job);
	}
}

static void apply_series_round(struct mirror *mirror, struct codec *codec)
{
	struct mirrored_job *job = find_job(mirror, code_number(codec, 0, UINT32_MAX));
	uint32_t round = code_number(codec, 0, UINT32_MAX);

	if (job != NULL)
		job->share.series_round = round;
}

static bool apply_participant(struct mirror *mirror, struct codec *codec, GError **error)
{
	uint32_t series = code_number(codec, 0, UINT32_MAX);
	struct participant participant = {0};

	code_participant(codec, &participant);
	if (codec->failed || series == 0)
		return refuse_malformed(error);
	return series_table_put(mirror->shm->series, series, &participant) != NO_PARTICIPANT ||
	       refuse_no_memory(error);
}

/* Frees a plan that no worker has seen, and its waiting room unless another plan has that too. */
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

static bool find_waiting_room(const struct mirror *mirror, struct plan_head *head, GError **error)
{
	const struct shm *shm = mirror->shm;

	if (head->room_capacity == 0)
		return true;
	if (!mirror->room_is_stale && head->room_capacity == mirror->head.room_capacity &&
	    head->rules.attributes.id == mirror->head.rules.attributes.id)
		head->rules.room = mirror->head.rules.room;
	else
		head->rules.room = waiting_room_create(
			head->room_capacity, shm->worker_count, head->rules.attributes.count,
			attribute_list_has_tags(&head->rules.attributes), shm->hash_seed);
	return head->rules.room != NULL ||
	       refuse(error, PROBLEM_LIMIT, "cannot make a waiting room: %s", g_strerror(errno));
}

/* Chains each job's choices. It goes from the last box back, so that it meets a job's general
 * choice first. A job that was not in the plan before starts its counts afresh. */
static void index_choices(struct mirror *mirror)
{
	const struct plan *plan = mirror->plan;

	mirror->next_choice = g_renew(uint32_t, mirror->next_choice, plan->box_count);
	g_ptr_array_set_size(mirror->planned, 0);
	for (uint32_t box = plan->box_count; box > 0;) {
		box = plan->choice_of[box - 1].first_box;

		struct mirrored_job *job = find_job(mirror, plan->choice_of[box].listing->job);

		assert(job != NULL);
		if (job->plan < mirror->plans - 1)
			*job = (struct mirrored_job){.listing = job->listing,
			                             .is_listed = job->is_listed,
			                             .live_round = job->live_round};
		if (job->plan != mirror->plans) {
			job->plan = mirror->plans;
			job->first_box = MATCH_NONE;
			job->listing->general_box = box;
			g_ptr_array_add(mirror->planned, job);
		}
		mirror->next_choice[box] = job->first_box;
		job->first_box = box;
	}
}

static bool adopt_plan(struct mirror *mirror, struct plan_head *head, const GArray *choices,
                       const GArray *boxes, GError **error)
{
	if (!find_waiting_room(mirror, head, error))
		return false;

	struct plan *plan = plan_create(mirror->shm->region, &head->rules,
	                                (const void *)boxes->data, boxes->len, NULL);

	if (plan == NULL) {
		if (head->rules.room != mirror->head.rules.room)
			waiting_room_destroy(head->rules.room);
		return refuse_no_memory(error);
	}
	for (guint box = 0; box < choices->len; box++)
		plan->choice_of[box] = g_array_index(choices, struct plan_choice, box);
	drop_unpublished_plan(mirror, head->rules.room);
	mirror->plan = plan;
	mirror->head = *head;
	mirror->plans++;
	mirror->room_is_stale = false;
	index_choices(mirror);
	set_budgets(mirror);
	return true;
}

static bool apply_plan(struct mirror *mirror, struct codec *codec, GError **error)
{
	/* Both have an element for each box: its choice, and its bounds. */
	g_autoptr(GArray) choices = g_array_new(FALSE, FALSE, sizeof(struct plan_choice));
	g_autoptr(GArray) boxes = g_array_new(FALSE, FALSE, sizeof(struct box));
	__attribute__((cleanup(plan_sets_free))) struct plan_sets sets = plan_sets_create();
	struct plan_head head = {0};

	code_plan_head(codec, &head);
	for (uint32_t i = 0; i < head.choice_count; i++) {
		const struct mirrored_job *job =
			find_job(mirror, code_number(codec, 0, UINT32_MAX));
		uint32_t count = code_number(codec, 0, UINT16_MAX);

		if (job == NULL || codec->failed)
			return refuse_malformed(error);

		struct plan_choice choice = {job->listing, choices->len, choices->len + count};

		while (count-- > 0) {
			struct box bounds = {0};

			code_box(codec, &bounds, &sets);
			g_array_append_val(boxes, bounds);
			g_array_append_val(choices, choice);
		}
	}
	return codec->failed ? refuse_malformed(error)
	                     : adopt_plan(mirror, &head, choices, boxes, error);
}

/* Returns false if the lease is live, and its job unknown. */
static bool find_listing(const struct mirror *mirror, const struct sent_lease *lease,
                         const struct listing **listing)
{
	if (lease->state >= LEASE_REPORTED)
		return true;

	struct mirrored_job *job = find_job(mirror, lease->job);

	if (job == NULL)
		return false;
	job->live_round = lease->round;
	*listing = job->listing;
	return true;
}

static bool put_lease(struct mirror *mirror, const struct sent_lease *lease, GError **error)
{
	const struct listing *listing = NULL;

	if (lease->token.serial == 0 || !find_listing(mirror, lease, &listing))
		return refuse_malformed(error);
	return table_copy_put(mirror->table, lease, listing, mirror->head.rules.offer_ttl_ms) ||
	       refuse_no_memory(error);
}

static bool apply_lease(struct mirror *mirror, struct codec *codec, GError **error)
{
	struct sent_lease lease = {0};

	code_lease(codec, &lease);
	return codec->failed ? refuse_malformed(error) : put_lease(mirror, &lease, error);
}

static bool apply_briefing(struct mirror *mirror, struct codec *codec, GError **error)
{
	uint32_t job = code_number(codec, 0, UINT32_MAX);
	struct briefing briefing = {0};

	code_briefing(codec, &briefing);
	if (codec->failed || find_job(mirror, job) == NULL)
		return refuse_malformed(error);
	table_copy_brief(mirror->table, job, &briefing);
	return true;
}

static int compare_serials(const void *a, const void *b)
{
	uint64_t first = ((const struct sent_lease *)a)->token.serial;
	uint64_t second = ((const struct sent_lease *)b)->token.serial;

	return (first > second) - (first < second);
}

/* Workers see each step, so a device is shut out before its leases go, and let in after. */
static bool apply_device(struct mirror *mirror, struct codec *codec, GError **error)
{
	g_autoptr(GArray) leases = g_array_new(FALSE, FALSE, sizeof(struct sent_lease));
	struct device_head head = {0};

	code_device_head(codec, &head);
	for (uint32_t i = 0; i < head.lease_count && !codec->failed; i++) {
		struct sent_lease lease = {.device = head.id, .address = head.address};

		code_entry_lease(codec, &lease);
		if (!head.is_revoked)
			g_array_append_val(leases, lease);
	}
	if (codec->failed)
		return refuse_malformed(error);
	if (head.is_revoked && !table_copy_revoke(mirror->table, &head.id))
		return refuse_no_memory(error);
	g_array_sort(leases, compare_serials);
	for (guint i = 0; i < leases->len; i++)
		if (!put_lease(mirror, &g_array_index(leases, struct sent_lease, i), error))
			return false;
	table_copy_keep_only(mirror->table, &head.id, (const void *)leases->data, leases->len);
	if (!head.is_revoked)
		table_copy_reinstate(mirror->table, &head.id);
	return true;
}

static void apply_removal(struct mirror *mirror, struct codec *codec)
{
	struct removed_lease lease = {0};

	code_removed_lease(codec, &lease);
	if (!codec->failed)
		table_copy_remove(mirror->table, &lease.device, lease.serial);
}

static bool apply_revocation(struct mirror *mirror, struct codec *codec, GError **error)
{
	struct sent_revocation revocation = {0};

	code_revocation(codec, &revocation);
	if (codec->failed)
		return refuse_malformed(error);
	if (revocation.is_revoked)
		return table_copy_revoke(mirror->table, &revocation.device) ||
		       refuse_no_memory(error);
	table_copy_reinstate(mirror->table, &revocation.device);
	return true;
}

static bool apply_closed_round(struct mirror *mirror, struct codec *codec, GError **error)
{
	struct closed_round round = {0};

	code_closed_round(codec, &round);
	if (round.rests_until == 0)
		return refuse_malformed(error);
	table_copy_close_round(mirror->table, &round);
	return true;
}

static bool is_named(const struct mirror *mirror, const struct mirrored_job *job)
{
	return job->is_listed || job->plan == mirror->plans;
}

static bool listing_stays(void *mirror, uint32_t id, const struct listing *listing)
{
	const struct mirrored_job *job = find_job(mirror, id);

	return job != NULL && job->listing == listing && is_named(mirror, job);
}

static gboolean retire_if_unlisted(void *id, void *value, void *context)
{
	const struct mirrored_job *job = value;
	const struct mirror *mirror = context;
	bool goes = !is_named(mirror, job);

	if (goes) {
		table_copy_brief(mirror->table, GPOINTER_TO_UINT(id), NULL);
		region_retire(mirror->shm->region, ARENA_PLANS, job->listing);
	}
	return goes;
}

static void retire_former_listings(struct mirror *mirror)
{
	for (guint i = 0; i < mirror->former_listings->len; i++)
		region_retire(mirror->shm->region, ARENA_PLANS, mirror->former_listings->pdata[i]);
	g_ptr_array_set_size(mirror->former_listings, 0);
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

/* A plan that a stalled worker holds up is tried again at the next status. */
static bool apply_leader_status(struct mirror *mirror, struct codec *codec, GError **error)
{
	struct shm *shm = mirror->shm;
	struct leader_status *leader = &mirror->leader;

	code_leader_status(codec, leader);
	if (codec->failed)
		return refuse_malformed(error);
	if (leader->clock > shm_now(shm) || leader->clock < shm_now(shm) - CLOCK_SLACK_MS)
		shm_set_clock(shm, leader->clock);
	set_word(&shm->sample_threshold, leader->sample_threshold);

	bool is_published = publish_plan(mirror, leader->wanted_delay_ms, leader->idle_delay_ms);

	mirror->has_plan |= is_published;
	if (is_published && !table_copy_is_stale(mirror->table)) {
		if ((mirror->has_unlisted || mirror->former_listings->len > 0) &&
		    !table_copy_check_listings(mirror->table, listing_stays, mirror))
			return refuse_malformed(error);
		mirror->has_caught_up = true;
		mirror->unseen_serial = leader->unused_serial;
		if (mirror->has_unlisted)
			g_hash_table_foreach_remove(mirror->jobs, retire_if_unlisted, mirror);
		mirror->has_unlisted = false;
		if (mirror->former_plan < mirror->plans)
			retire_former_listings(mirror);
	}
	region_flush(shm->region);
	return true;
}

bool mirror_apply(struct mirror *mirror, enum message_kind kind, struct codec *codec,
                  GError **error)
{
	assert(on_thread(mirror->owner));
	switch (kind) {
	case MESSAGE_LISTING:
		return apply_listing(mirror, codec, error);
	case MESSAGE_PLAN:
		return apply_plan(mirror, codec, error);
	case MESSAGE_DEVICE:
		return apply_device(mirror, codec, error);
	case MESSAGE_LEASE:
		return apply_lease(mirror, codec, error);
	case MESSAGE_BRIEFING:
		return apply_briefing(mirror, codec, error);
	case MESSAGE_REVOCATION:
		return apply_revocation(mirror, codec, error);
	case MESSAGE_ROUND_CLOSED:
		return apply_closed_round(mirror, codec, error);
	case MESSAGE_PARTICIPANT:
		return apply_participant(mirror, codec, error);
	case MESSAGE_SERIES_REMOVED:
		series_table_remove(mirror->shm->series, code_number(codec, 0, UINT32_MAX));
		return true;
	case MESSAGE_SERIES_LIMITS:
		code_series_limits(codec, &mirror->next_limits);
		return true;
	case MESSAGE_REJOINING:
		mirror->next_rejoining = code_number(codec, 0, UINT8_MAX);
		return true;
	case MESSAGE_SERIES_ROUND:
		apply_series_round(mirror, codec);
		return true;
	case MESSAGE_LEASE_REMOVED:
		apply_removal(mirror, codec);
		return true;
	case MESSAGE_UNLIST:
		apply_unlist(mirror, codec);
		return true;
	case MESSAGE_BUDGET_SHARE:
		apply_share(mirror, codec);
		return true;
	case MESSAGE_CAUGHT_UP:
		table_copy_start_sweep(mirror->table);
		return true;
	case MESSAGE_LEADER_STATUS:
		return apply_leader_status(mirror, codec, error);
	default:
		return refuse_malformed(error);
	}
}

static void unlist(void *id G_GNUC_UNUSED, void *job, void *context G_GNUC_UNUSED)
{
	((struct mirrored_job *)job)->is_listed = false;
}

void mirror_restart(struct mirror *mirror, int64_t clock)
{
	assert(on_thread(mirror->owner));
	/* A new leader starts from the stored clock, so the room's times may lie in the future. */
	mirror->room_is_stale |= clock < mirror->leader.clock - CLOCK_SLACK_MS;
	mirror->leader.clock = clock;
	shm_set_clock(mirror->shm, clock);
	mirror->has_caught_up = mirror->has_plan = mirror->may_offer_early = false;
	table_copy_restart(mirror->table);
	/* The last leader may have sent participants that it never stored. */
	series_table_clear(mirror->shm->series);
	mirror->next_limits = (struct series_limits){0};
	mirror->next_rejoining = 0;

	g_hash_table_foreach(mirror->jobs, unlist, NULL);
	mirror->has_unlisted = true;
	for (guint i = 0; i < mirror->planned->len; i++) {
		struct mirrored_job *job = mirror->planned->pdata[i];

		job->offers_made = job->offers_reported = 0;
	}
}

bool mirror_offer_early(struct mirror *mirror)
{
	assert(!mirror->has_plan);
	mirror->may_offer_early = mirror->unseen_serial != 0;
	return mirror->may_offer_early;
}

void mirror_set_in_touch(struct mirror *mirror, bool is_in_touch)
{
	bool serves = is_in_touch && mirror->has_caught_up;
	bool offers = serves || (is_in_touch && mirror->has_plan && mirror->may_offer_early);

	assert(on_thread(mirror->owner));
	mirror->serves = serves;
	set_word(&mirror->shm->unseen_serial, serves ? mirror->unseen_serial : 0);
	/* The clock stops as the leader's does. Else the waiting room would fill with times that
	 * lie in the leader's future. */
	if (!offers && shm_now(mirror->shm) > mirror->leader.clock + LEADER_PATIENCE_MS)
		shm_set_clock(mirror->shm, mirror->leader.clock + LEADER_PATIENCE_MS);
	if (mirror->offers == offers)
		return;
	mirror->offers = offers;
	set_budgets(mirror);
}

static void send_offer_counts(struct mirrored_job *job, GByteArray *frame)
{
	note_budget(job, atomic_load_explicit(&job->listing->budget, memory_order_relaxed));
	assert(job->offers_made >= job->offers_reported);
	if (job->offers_made == job->offers_reported)
		return;
	code_offer_count(NEW_MESSAGE(frame, MESSAGE_OFFER_COUNT),
	                 &(struct offer_count){job->listing->job,
	                                       job->offers_made - job->offers_reported,
	                                       job->offers_made});
	job->offers_reported = job->offers_made;
}

void mirror_send_offer_counts(struct mirror *mirror, uint32_t id, GByteArray *frame)
{
	struct mirrored_job *job = find_job(mirror, id);

	if (job != NULL && job->plan == mirror->plans)
		send_offer_counts(job, frame);
}

size_t mirror_count_offers(struct mirror *mirror, GByteArray *frame)
{
	const GPtrArray *planned = mirror->planned;
	size_t count = MIN(planned->len, JOBS_PER_COUNT);

	for (size_t i = 0; i < count; i++)
		send_offer_counts(planned->pdata[mirror->jobs_counted++ % planned->len], frame);
	return count;
}

bool mirror_init(struct mirror *mirror, struct shm *shm, const struct settings *settings,
                 GError **error)
{
	struct plan_rules rules = {.attributes = settings->attributes,
	                           .fleet_keys = settings->fleet_keys,
	                           .requires_encryption =
	                                   settings->encryption == ENCRYPTION_REQUIRED};

	randombytes_buf(rules.ticket_keys, sizeof(rules.ticket_keys));
	*mirror = (struct mirror){
		.owner = pthread_self(),
		.shm = shm,
		.table = table_copy_create(shm),
		.jobs = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.planned = g_ptr_array_new(),
		.former_listings = g_ptr_array_new(),
		.plan = plan_create(shm->region, &rules, NULL, 0, NULL),
		.plans = 1,
	};
	shm->unseen_serial = 0;
	return (mirror->plan != NULL &&
	        publish_plan(mirror, settings->pacing.wanted, settings->pacing.idle)) ||
	       refuse_no_memory(error);
}

static void free_listing(void *id G_GNUC_UNUSED, void *job, void *region)
{
	region_free(region, ARENA_PLANS, ((struct mirrored_job *)job)->listing);
}

void mirror_free(struct mirror *mirror)
{
	table_copy_destroy(mirror->table);
	drop_unpublished_plan(mirror, NULL);
	g_hash_table_foreach(mirror->jobs, free_listing, mirror->shm->region);
	g_hash_table_unref(mirror->jobs);
	for (guint i = 0; i < mirror->former_listings->len; i++)
		region_free(mirror->shm->region, ARENA_PLANS, mirror->former_listings->pdata[i]);
	g_ptr_array_unref(mirror->former_listings);
	g_ptr_array_unref(mirror->planned);
	g_free(mirror->next_choice);
}
