/* Writes listings, plans and the device table as messages, which follower/mirror.c reads. */
#include "sched/cluster/leader/plan_broadcast.h"

#include "sched/core/core.h"
#include "sched/store/columns.h"
#include "shm/base/invariant.h"

/* A job whose listing the nodes have. */
struct listed_job {
	GByteArray *message; /* a copy, since the core may free the listing before it is unlisted */
	GByteArray *briefing; /* the latest MESSAGE_BRIEFING, or NULL */
	uint32_t revision;    /* of that listing */
	uint64_t plan;        /* the number of the latest that had it */
	uint32_t live_round;  /* the open round of which nodes were sent a live lease, or 0 */
};

static void free_listed_job(void *job)
{
	g_byte_array_unref(((struct listed_job *)job)->message);
	g_clear_pointer(&((struct listed_job *)job)->briefing, g_byte_array_unref);
	g_free(job);
}

static void append(GByteArray *frame, const GByteArray *message)
{
	g_byte_array_append(frame, message->data, message->len);
}

static void send_to_all(const struct plan_broadcast *broadcast, const GByteArray *message)
{
	for (const GList *node = broadcast->subscribers.head; node != NULL; node = node->next)
		append(((struct subscriber *)node->data)->frame, message);
}

static GByteArray *empty_scratch(const struct plan_broadcast *broadcast)
{
	return g_byte_array_set_size(broadcast->scratch, 0);
}

static struct listed_job *list_job(struct plan_broadcast *broadcast, const struct listing *listing)
{
	void *id = GUINT_TO_POINTER(listing->job);
	struct listed_job *job = g_hash_table_lookup(broadcast->listed, id);

	/* After an update, the plan has the former listing for a while. */
	if (job != NULL && job->revision >= listing->revision)
		return job;
	if (job == NULL) {
		job = g_new0(struct listed_job, 1);
		job->message = g_byte_array_new();
		g_hash_table_insert(broadcast->listed, id, job);
	}
	job->revision = listing->revision;
	g_byte_array_set_size(job->message, 0);

	struct listing head = *listing;

	if (head.has_limits)
		code_series_limits(NEW_MESSAGE(job->message, MESSAGE_SERIES_LIMITS), &head.limits);

	size_t text_size = code_listing_head(NEW_MESSAGE(job->message, MESSAGE_LISTING), &head);

	g_byte_array_append(job->message, listing->text, text_size);
	send_to_all(broadcast, job->message);
	return job;
}

/* Nearly all of a round's leases have its newest briefing, so that is sent only as it changes. */
static void prepare_briefing(const struct plan_broadcast *broadcast, struct listed_job *job,
                             const struct device_lease *lease, struct sent_lease *sent)
{
	struct briefing_version *newest = lease->round->briefings;

	sent->briefing = lease_briefing(lease);
	sent->source = BRIEFING_OWN;
	if (lease->round->payloads != NULL ||
	    briefing_version_of(newest, lease->token.serial) != newest)
		return;
	sent->source = BRIEFING_OF_JOB;

	GByteArray *message = empty_scratch(broadcast);
	struct codec codec = start_message(message, MESSAGE_BRIEFING);

	code_number(&codec, sent->job, UINT32_MAX);
	code_briefing(&codec, &sent->briefing);
	if (job->briefing == NULL)
		job->briefing = g_byte_array_new();
	if (job->briefing->len == message->len &&
	    memcmp(job->briefing->data, message->data, message->len) == 0)
		return;
	append(g_byte_array_set_size(job->briefing, 0), message);
	send_to_all(broadcast, message);
}

/* Returns false if workers do not see the lease. If it is live, its listing goes out now. */
static bool prepare_lease(struct plan_broadcast *broadcast, const struct device_lease *lease,
                          struct sent_lease *sent)
{
	struct lease_status status = lease_status(lease);

	if (!status.is_shown)
		return false;
	*sent = (struct sent_lease){
		.device = lease->device,
		.address = lease->address,
		.token = lease->token,
		.job = lease->round->job,
		.round = lease->round->number,
		.seat = lease->seat,
		.attempt = lease->attempt,
		.turn = lease->turn,
		.state = status.state,
		.reason = status.reason,
		.bars_round = status.bars_round,
		.speed = lease->speed,
		.until = status.until,
		.report = lease_report_state(lease),
		.loss = status.loss,
	};
	/* Version 1 knows no rest but a cooldown, so there the leader alone refuses the device. */
	if (broadcast->version == 1 && status.loss >= LOSS_RESTS_FROM_JOB)
		sent->until = 0;
	if (status.state >= LEASE_REPORTED)
		return true;

	struct listed_job *job = list_job(broadcast, lease->round->listing);

	job->live_round = lease->round->number;
	if (status.state != LEASE_BINDING && broadcast->version > 1)
		prepare_briefing(broadcast, job, lease, sent);
	return true;
}

/* Version 1 has no other message for the device table than this one, of a whole entry. */
static const GByteArray *device_message(struct plan_broadcast *broadcast,
                                        const struct device_id *id)
{
	const struct device_entry *entry = shm_find_device(broadcast->shm, id);
	g_autoptr(GArray) leases = g_array_new(FALSE, FALSE, sizeof(struct sent_lease));
	struct device_head head = {.id = *id, .is_revoked = shown_as_revoked(entry)};
	struct sent_lease sent = {.state = LEASE_ENDED};

	if (head.is_revoked) {
		g_array_append_val(leases, sent);
		broadcast->has_left_out_leases = true;
	} else {
		EACH_DEVICE_LEASE(lease, entry, 0)
			if (prepare_lease(broadcast, lease, &sent))
				g_array_append_val(leases, sent);
	}
	head.lease_count = leases->len;
	if (leases->len > 0)
		head.address = g_array_index(leases, struct sent_lease, 0).address;

	struct codec codec = start_message(empty_scratch(broadcast), MESSAGE_DEVICE);

	code_device_head(&codec, &head);
	for (guint i = 0; i < leases->len; i++)
		code_entry_lease(&codec, &g_array_index(leases, struct sent_lease, i));
	return broadcast->scratch;
}

static const GByteArray *removal_message(const struct plan_broadcast *broadcast,
                                         const struct device_lease *lease)
{
	code_removed_lease(NEW_MESSAGE(empty_scratch(broadcast), MESSAGE_LEASE_REMOVED),
	                   &(struct removed_lease){lease->device, lease->token.serial});
	return broadcast->scratch;
}

static const GByteArray *revocation_message(const struct plan_broadcast *broadcast,
                                            const struct device_id *id, bool is_revoked)
{
	code_revocation(NEW_MESSAGE(empty_scratch(broadcast), MESSAGE_REVOCATION),
	                &(struct sent_revocation){*id, is_revoked});
	return broadcast->scratch;
}

/* A node's copy gets to a lease that lies ahead of it. Sent now, the lease would come before its
 * device's older ones, and the node would have to sort each of those in. One that has an earlier
 * copy has nearly all of them already. */
static void send_lease(struct plan_broadcast *broadcast, const struct device_lease *lease)
{
	struct sent_lease sent;

	if (!prepare_lease(broadcast, lease, &sent)) {
		send_to_all(broadcast, removal_message(broadcast, lease));
		return;
	}
	code_lease(NEW_MESSAGE(empty_scratch(broadcast), MESSAGE_LEASE), &sent);
	for (const GList *node = broadcast->subscribers.head; node != NULL; node = node->next) {
		const struct subscriber *subscriber = node->data;

		if (table_cursor_done(&subscriber->copied) || subscriber->has_whole_entries ||
		    subscriber->offers_early ||
		    !device_table_is_ahead(broadcast->shm->devices, &subscriber->copied, lease))
			append(subscriber->frame, broadcast->scratch);
	}
}

/* A whole entry does not say what a lease was given, or whether its work counts. */
static void send_left_out_leases(struct plan_broadcast *broadcast, const struct device_id *id)
{
	send_to_all(broadcast, device_message(broadcast, id));
	EACH_DEVICE_LEASE(lease, shm_find_device(broadcast->shm, id), 0)
		if (lease_status(lease).is_shown)
			send_lease(broadcast, lease);
}

static void send_revocation(struct plan_broadcast *broadcast, const struct device_id *id)
{
	bool is_revoked = shown_as_revoked(shm_find_device(broadcast->shm, id));

	if (!is_revoked && broadcast->has_left_out_leases)
		send_left_out_leases(broadcast, id);
	else
		send_to_all(broadcast, revocation_message(broadcast, id, is_revoked));
}

/* In version 1 the core goes on to show each of the round's leases as ended. */
static void close_round(const struct plan_broadcast *broadcast, const struct round_listing *round)
{
	struct listed_job *job =
		g_hash_table_lookup(broadcast->listed, GUINT_TO_POINTER(round->job));

	if (job != NULL && job->live_round == round->number)
		job->live_round = 0;
	if (broadcast->version == 1)
		return;
	code_closed_round(NEW_MESSAGE(empty_scratch(broadcast), MESSAGE_ROUND_CLOSED),
	                  &(struct closed_round){round->job, round->number, round->rests_until,
	                                         round->counts_pending});
	send_to_all(broadcast, broadcast->scratch);
}

static void note_change(void *context, const struct table_change *change)
{
	struct plan_broadcast *broadcast = context;

	if (change->kind == TABLE_ROUND_CLOSED)
		close_round(broadcast, change->round);
	else if (broadcast->subscribers.length == 0)
		return;
	else if (broadcast->version == 1)
		g_array_append_vals(broadcast->changed_devices, change->device, 1);
	else if (change->kind == TABLE_LEASE_SHOWN)
		send_lease(broadcast, change->lease);
	else if (change->kind == TABLE_LEASE_REMOVED)
		send_to_all(broadcast, removal_message(broadcast, change->lease));
	else
		send_revocation(broadcast, change->device);
}

static void write_participant(GByteArray *frame, uint32_t series, struct participant participant)
{
	struct codec codec = start_message(frame, MESSAGE_PARTICIPANT);

	CODE(&codec, series);
	code_participant(&codec, &participant);
}

/* No series exists in version 1. */
static void note_participant(void *context, uint32_t series, const struct participant *participant)
{
	struct plan_broadcast *broadcast = context;
	GByteArray *message = empty_scratch(broadcast);

	if (participant != NULL)
		write_participant(message, series, *participant);
	else
		code_number(NEW_MESSAGE(message, MESSAGE_SERIES_REMOVED), series, UINT32_MAX);
	send_to_all(broadcast, message);
}

static int compare_ids(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct device_id));
}

static void send_changed_devices(struct plan_broadcast *broadcast)
{
	GArray *changed = broadcast->changed_devices;

	g_array_sort(changed, compare_ids);
	for (guint i = 0; i < changed->len; i++) {
		const struct device_id *id = &g_array_index(changed, struct device_id, i);

		if (i == 0 || !device_id_equal(id - 1, id))
			send_to_all(broadcast, device_message(broadcast, id));
	}
	g_array_set_size(changed, 0);
}

void plan_broadcast_init(struct plan_broadcast *broadcast, struct shm *shm)
{
	*broadcast = (struct plan_broadcast){
		.shm = shm,
		.version = 1,
		.listed = g_hash_table_new_full(NULL, NULL, NULL, free_listed_job),
		.changed_devices = g_array_new(FALSE, FALSE, sizeof(struct device_id)),
		.scratch = g_byte_array_new(),
		.plan = g_byte_array_new(),
	};
	device_table_watch(shm->devices, note_change, broadcast);
	series_table_watch(shm->series, note_participant, broadcast);
}

void plan_broadcast_free(struct plan_broadcast *broadcast)
{
	assert(broadcast->subscribers.length == 0);
	device_table_watch(broadcast->shm->devices, NULL, NULL);
	series_table_watch(broadcast->shm->series, NULL, NULL);
	g_hash_table_unref(broadcast->listed);
	g_array_unref(broadcast->changed_devices);
	g_byte_array_unref(broadcast->scratch);
	g_byte_array_unref(broadcast->plan);
}

static void write_plan(GByteArray *frame, const struct plan *plan, const struct core *core)
{
	const struct settings *settings = core_settings(core);
	struct codec codec = start_message(frame, MESSAGE_PLAN);
	struct plan_sets sets = plan_sets_create();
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
		code_box(&codec, &bounds, &sets);
	}
	plan_sets_free(&sets);
}

static gboolean unlist_if_idle(void *id, void *value, void *context)
{
	const struct plan_broadcast *broadcast = context;
	const struct listed_job *job = value;

	if (job->plan == broadcast->plan_number || job->live_round != 0)
		return FALSE;
	code_number(NEW_MESSAGE(empty_scratch(broadcast), MESSAGE_UNLIST), GPOINTER_TO_UINT(id),
	            UINT32_MAX);
	send_to_all(broadcast, broadcast->scratch);
	return TRUE;
}

bool plan_broadcast_update(struct plan_broadcast *broadcast, const struct core *core)
{
	const struct plan *plan = plan_current(broadcast->shm);

	send_changed_devices(broadcast);
	if (broadcast->plan_number == core_plan_number(core))
		return false;
	broadcast->plan_number = core_plan_number(core);
	for (uint32_t box = 0; box < plan->box_count; box = plan->choice_of[box].end_box)
		list_job(broadcast, plan->choice_of[box].listing)->plan = broadcast->plan_number;
	write_plan(g_byte_array_set_size(broadcast->plan, 0), plan, core);
	send_to_all(broadcast, broadcast->plan);
	g_hash_table_foreach_remove(broadcast->listed, unlist_if_idle, broadcast);
	return true;
}

void plan_broadcast_add(struct plan_broadcast *broadcast, struct subscriber *subscriber,
                        GByteArray *frame)
{
	GHashTableIter each;
	void *job;

	assert(broadcast->plan->len > 0);
	*subscriber =
		(struct subscriber){.frame = frame, .has_whole_entries = broadcast->version == 1};
	g_queue_push_tail(&broadcast->subscribers, subscriber);
	g_hash_table_iter_init(&each, broadcast->listed);
	while (g_hash_table_iter_next(&each, NULL, &job)) {
		const struct listed_job *listed = job;

		append(frame, listed->message);
		if (listed->briefing != NULL)
			append(frame, listed->briefing);
	}
	append(frame, broadcast->plan);
}

void plan_broadcast_remove(struct plan_broadcast *broadcast, struct subscriber *subscriber)
{
	g_queue_remove(&broadcast->subscribers, subscriber);
}

static void copy_step(struct plan_broadcast *broadcast, struct subscriber *subscriber)
{
	struct table_step step = device_table_step(broadcast->shm->devices, &subscriber->copied);
	struct sent_lease sent;

	if (step.lease != NULL) {
		if (broadcast->version > 1 && prepare_lease(broadcast, step.lease, &sent))
			code_lease(NEW_MESSAGE(subscriber->frame, MESSAGE_LEASE), &sent);
	} else if (step.entry != NULL && subscriber->has_whole_entries) {
		append(subscriber->frame, device_message(broadcast, step.device));
	} else if (shown_as_revoked(step.entry)) {
		append(subscriber->frame, revocation_message(broadcast, step.device, true));
	}
}

void plan_broadcast_copy(struct plan_broadcast *broadcast, struct subscriber *subscriber,
                         size_t steps)
{
	struct series_cursor *cursor = &subscriber->participants;
	struct participant participant;

	assert(!table_cursor_done(&subscriber->copied));
	for (; steps > 0 && series_table_step(broadcast->shm->series, cursor, &participant);
	     steps--)
		write_participant(subscriber->frame, cursor->series, participant);
	for (; steps > 0 && !table_cursor_done(&subscriber->copied); steps--)
		copy_step(broadcast, subscriber);
	if (table_cursor_done(&subscriber->copied))
		start_message(subscriber->frame, MESSAGE_CAUGHT_UP);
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
