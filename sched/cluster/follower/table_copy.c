/* Allocates what the leader's messages tell of, and knows which copy of its table each came in. */
#include "sched/cluster/follower/table_copy.h"

#include "sched/cluster/follower/heartbeat_relay.h"
#include "shm/base/invariant.h"

/* A revoked device has a lease with this serial, never shown, so that the sweep covers both. */
#define REVOCATION_SERIAL 0

/* Devices ping four times in a heartbeat timeout, and at least every minute. One that has missed a
 * ping and is late for the next has gone to another node. */
#define SILENCES_PER_TIMEOUT 2
#define SILENCE_MAX_MS 150000

#define COUNT_STEPS 4096

#define COPIES (1U << 27)

struct copied_round {
	struct round_listing round; /* first, so that a lease leads back here */
	size_t leases;
	size_t live; /* those that were last shown as live, whether or not it has closed since */
	LIST_ENTRY(copied_round) with_live;
};

struct copied_briefing {
	struct briefing briefing; /* first, so that a lease leads back here */
	size_t references;
	char text[];
};

struct table_copy {
	struct shm *shm;
	GHashTable *rounds;    /* a set of struct copied_round */
	GHashTable *briefings; /* by job: the latest that the leader has sent */
	LIST_HEAD(, copied_round) rounds_with_live;
	struct heartbeat_relay heartbeats;
	unsigned number; /* of the present copy */
	enum {
		COPY_WHOLE,
		COPY_ARRIVING,
		COPY_SWEEPING
	} state;
	struct table_cursor swept;
};

static guint hash_round(const void *key)
{
	const struct round_listing *round = key;

	return round->job * 2654435769U + round->number;
}

static gboolean same_round(const void *a, const void *b)
{
	const struct round_listing *first = a;
	const struct round_listing *second = b;

	return first->job == second->job && first->number == second->number;
}

struct table_copy *table_copy_create(struct shm *shm)
{
	struct table_copy *copy = g_new0(struct table_copy, 1);

	copy->shm = shm;
	copy->rounds = g_hash_table_new(hash_round, same_round);
	copy->briefings = g_hash_table_new(NULL, NULL);
	heartbeat_relay_init(&copy->heartbeats);
	return copy;
}

static struct copied_round *find_round(const struct table_copy *copy, uint32_t job, uint32_t number)
{
	return g_hash_table_lookup(copy->rounds,
	                           &(struct round_listing){.job = job, .number = number});
}

static struct round_listing *hold_round(struct table_copy *copy, uint32_t job, uint32_t number)
{
	struct copied_round *held = find_round(copy, job, number);

	if (held == NULL) {
		held = region_alloc(copy->shm->region, ARENA_DEVICES, sizeof(*held),
		                    alignof(struct copied_round));
		if (held == NULL)
			return NULL;
		held->round.job = job;
		held->round.number = number;
		held->round.has_briefed_leases = true;
		g_hash_table_add(copy->rounds, held);
	}
	held->leases++;
	return &held->round;
}

static void release_round(struct table_copy *copy, struct round_listing *round)
{
	struct copied_round *held = (struct copied_round *)round;

	assert(held->leases > 0);
	if (--held->leases > 0)
		return;
	g_hash_table_remove(copy->rounds, held);
	region_retire(copy->shm->region, ARENA_DEVICES, held);
}

/* Call this before the lease is shown anew or removed. */
static void count_live(struct table_copy *copy, const struct device_lease *lease, bool is_live)
{
	struct copied_round *round = (struct copied_round *)lease->round;
	struct lease_status former = atomic_load_explicit(&lease->shown, memory_order_relaxed);

	if (is_live == (former.is_shown && former.state < LEASE_REPORTED))
		return;
	assert(is_live || round->live > 0);
	if (is_live && round->live++ == 0)
		LIST_INSERT_HEAD(&copy->rounds_with_live, round, with_live);
	else if (!is_live && --round->live == 0)
		LIST_REMOVE(round, with_live);
}

/* It has one reference. */
static struct copied_briefing *copy_briefing(const struct briefing *briefing)
{
	struct copied_briefing *copied =
		g_malloc(sizeof(*copied) + briefing->endpoint_size + briefing->payload_size);
	char *payload = copied->text + briefing->endpoint_size;

	*copied = (struct copied_briefing){*briefing, 1};
	copied->briefing.endpoint =
		memcpy(copied->text, briefing->endpoint, briefing->endpoint_size);
	copied->briefing.payload = memcpy(payload, briefing->payload, briefing->payload_size);
	return copied;
}

static void release_briefing(struct table_copy *copy, const struct briefing *briefing)
{
	struct copied_briefing *copied = (struct copied_briefing *)briefing;

	if (copied != NULL && --copied->references == 0)
		region_defer(copy->shm->region, g_free, copied);
}

void table_copy_brief(struct table_copy *copy, uint32_t job, const struct briefing *briefing)
{
	void *id = GUINT_TO_POINTER(job);

	release_briefing(copy, g_hash_table_lookup(copy->briefings, id));
	if (briefing != NULL)
		g_hash_table_insert(copy->briefings, id, copy_briefing(briefing));
	else
		g_hash_table_remove(copy->briefings, id);
}

static struct copied_briefing *hold_jobs_briefing(struct table_copy *copy,
                                                  const struct listing *listing)
{
	void *id = GUINT_TO_POINTER(listing->job);

	if (!g_hash_table_contains(copy->briefings, id)) {
		struct briefing listed = listing_briefing(listing);

		table_copy_brief(copy, listing->job, &listed);
	}

	struct copied_briefing *held = g_hash_table_lookup(copy->briefings, id);

	held->references++;
	return held;
}

/* For a lease that is held or running. Returns its heartbeat timeout. */
static uint32_t brief_lease(struct table_copy *copy, struct briefed_lease *lease,
                            const struct sent_lease *sent, const struct listing *listing)
{
	const struct briefing *former = lease->briefing;

	if (sent->source == BRIEFING_UNSAID && former != NULL)
		return former->heartbeat_ms;

	struct copied_briefing *given = sent->source == BRIEFING_OWN
	                                        ? copy_briefing(&sent->briefing)
	                                        : hold_jobs_briefing(copy, listing);

	lease->briefing = &given->briefing;
	release_briefing(copy, former);
	return given->briefing.heartbeat_ms;
}

static struct copied_lease *find_lease(const struct table_copy *copy, const struct device_id *id,
                                       uint64_t serial)
{
	return (struct copied_lease *)entry_by_serial(shm_find_device(copy->shm, id), serial);
}

/* The lease is not shown yet. */
static struct copied_lease *add_lease(struct table_copy *copy, const struct sent_lease *sent)
{
	struct region *region = copy->shm->region;
	struct round_listing *round = hold_round(copy, sent->job, sent->round);

	if (round == NULL)
		return NULL;

	struct copied_lease *added =
		region_alloc(region, ARENA_DEVICES, sizeof(*added), alignof(struct copied_lease));

	if (added != NULL) {
		added->lease = (struct device_lease){
			.device = sent->device,
			.round = round,
			.token = sent->token,
			.address = sent->address,
			.seat = sent->seat,
			.attempt = sent->attempt,
			.turn = sent->turn,
		};
		if (device_table_add(copy->shm->devices, &added->lease))
			return added;
	}
	region_free(region, ARENA_DEVICES, added);
	release_round(copy, round);
	return NULL;
}

static void drop_lease(struct table_copy *copy, struct copied_lease *dropped)
{
	struct device_table *table = copy->shm->devices;
	struct device_lease *lease = &dropped->lease;

	if (lease->token.serial == REVOCATION_SERIAL) {
		device_table_revoke(table, &lease->device, false);
		device_table_show_revocation(table, &lease->device);
	}
	heartbeat_relay_watch(&copy->heartbeats, dropped, 0);
	count_live(copy, lease, false);
	device_table_remove(table, lease);
	release_round(copy, lease->round);
	release_briefing(copy, dropped->briefed.briefing);
	region_retire(copy->shm->region, ARENA_DEVICES, dropped);
}

/* A serial is used again only after etcd has been put back to a snapshot. */
static bool is_same_lease(const struct device_lease *lease, const struct sent_lease *sent)
{
	return lease->token.secret == sent->token.secret && lease->round->job == sent->job &&
	       lease->round->number == sent->round && lease->seat == sent->seat &&
	       lease->attempt == sent->attempt && lease->turn == sent->turn;
}

/* Workers may be reading the lease and its round, so what is right already is not written. */
static void show_lease(struct table_copy *copy, struct device_lease *lease,
                       const struct sent_lease *sent, const struct listing *listing)
{
	if (listing != NULL && lease->round->listing != listing)
		lease->round->listing = listing;
	/* The leader sends no live lease of a closed round, but it may have been put back. */
	if (listing != NULL && lease->round->rests_until != 0)
		lease->round->rests_until = 0;
	if (sent->state == LEASE_REPORTED && lease->speed != sent->speed)
		lease->speed = sent->speed;
	count_live(copy, lease, listing != NULL);
	device_table_show(copy->shm->devices, lease,
	                  (struct lease_status){.until = CLAMP(sent->until, 0, LEASE_TIME_MAX),
	                                        .reason = sent->reason,
	                                        .state = sent->state,
	                                        .report = sent->report,
	                                        .loss = sent->loss,
	                                        .bars_round = sent->bars_round});
}

/* Only a device's newest lease can be live. But bindings are not stored, so a stale one may have a
 * later serial than the new leader gives. */
static void drop_stale_after(struct table_copy *copy, const struct sent_lease *live)
{
	struct copied_lease *newest;

	while ((newest = (struct copied_lease *)entry_newest(
			shm_find_device(copy->shm, &live->device))) != NULL &&
	       newest->lease.token.serial > live->token.serial && newest->copy != copy->number)
		drop_lease(copy, newest);
}

bool table_copy_put(struct table_copy *copy, const struct sent_lease *sent,
                    const struct listing *listing, uint32_t offer_ttl_ms)
{
	struct copied_lease *copied = find_lease(copy, &sent->device, sent->token.serial);
	uint32_t timeout = 0;

	assert(sent->token.serial != REVOCATION_SERIAL);
	assert((listing != NULL) == (sent->state < LEASE_REPORTED));
	if (copied != NULL && !is_same_lease(&copied->lease, sent))
		drop_lease(copy, g_steal_pointer(&copied));
	if (copied == NULL && listing != NULL && copy->state != COPY_WHOLE)
		drop_stale_after(copy, sent);
	if (copied == NULL && (copied = add_lease(copy, sent)) == NULL)
		return false;
	copied->copy = copy->number;
	if (listing != NULL)
		timeout = sent->state == LEASE_BINDING
		                  ? offer_ttl_ms
		                  : brief_lease(copy, &copied->briefed, sent, listing);
	show_lease(copy, &copied->lease, sent, listing);
	heartbeat_relay_watch(&copy->heartbeats, copied, timeout);
	return true;
}

void table_copy_remove(struct table_copy *copy, const struct device_id *id, uint64_t serial)
{
	struct copied_lease *copied = find_lease(copy, id, serial);

	if (copied != NULL)
		drop_lease(copy, copied);
}

void table_copy_keep_only(struct table_copy *copy, const struct device_id *id,
                          const struct sent_lease *kept, size_t count)
{
	uint64_t serial = REVOCATION_SERIAL;
	struct device_lease *lease;

	for (size_t at = 0;
	     serial < UINT64_MAX &&
	     (lease = entry_oldest_from(shm_find_device(copy->shm, id), serial + 1)) != NULL;) {
		serial = lease->token.serial;
		while (at < count && kept[at].token.serial < serial)
			at++;
		if (at == count || kept[at].token.serial != serial)
			drop_lease(copy, (struct copied_lease *)lease);
	}
}

void table_copy_relist(struct table_copy *copy, uint32_t round, const struct listing *listing)
{
	struct copied_round *held = find_round(copy, listing->job, round);

	if (held != NULL)
		held->round.listing = listing;
}

bool table_copy_check_listings(const struct table_copy *copy, listing_test *test, void *context)
{
	for (const struct copied_round *held = LIST_FIRST(&copy->rounds_with_live); held != NULL;
	     held = LIST_NEXT(held, with_live))
		if (held->round.rests_until == 0 &&
		    !test(context, held->round.job, held->round.listing))
			return false;
	return true;
}

void table_copy_close_round(struct table_copy *copy, const struct closed_round *closed)
{
	struct copied_round *held = find_round(copy, closed->job, closed->number);

	if (held == NULL)
		return;
	held->round.counts_pending = closed->counts_pending;
	device_table_close_round(copy->shm->devices, &held->round, closed->rests_until);
}

bool table_copy_revoke(struct table_copy *copy, const struct device_id *id)
{
	struct copied_lease *mark = find_lease(copy, id, REVOCATION_SERIAL);

	if (mark == NULL && (mark = add_lease(copy, &(struct sent_lease){.device = *id})) == NULL)
		return false;
	mark->copy = copy->number;
	if (!device_table_revoke(copy->shm->devices, id, true))
		return false;
	device_table_show_revocation(copy->shm->devices, id);
	return true;
}

void table_copy_reinstate(struct table_copy *copy, const struct device_id *id)
{
	table_copy_remove(copy, id, REVOCATION_SERIAL);
}

static gboolean forget_briefing(void *job G_GNUC_UNUSED, void *briefing, void *copy)
{
	release_briefing(copy, briefing);
	return TRUE;
}

void table_copy_restart(struct table_copy *copy)
{
	/* After a restore of etcd, another job may have a former one's id. */
	g_hash_table_foreach_remove(copy->briefings, forget_briefing, copy);
	copy->number = (copy->number + 1) % COPIES;
	copy->state = COPY_ARRIVING;
}

void table_copy_start_sweep(struct table_copy *copy)
{
	copy->state = COPY_SWEEPING;
	copy->swept = (struct table_cursor){0};
	/* A small table is done at once, and so serves from the next status on. */
	table_copy_sweep(copy);
}

bool table_copy_sweep(struct table_copy *copy)
{
	for (int steps = 0; steps < SWEEP_STEPS && copy->state == COPY_SWEEPING; steps++) {
		struct copied_lease *met =
			(struct copied_lease *)device_table_step(copy->shm->devices, &copy->swept)
				.lease;

		if (met != NULL && met->copy != copy->number)
			drop_lease(copy, met);
		if (table_cursor_done(&copy->swept))
			copy->state = COPY_WHOLE;
	}
	return copy->state == COPY_SWEEPING;
}

static bool is_served_here(const struct device_lease *lease, int64_t deaf_until, int64_t now)
{
	struct lease_status status = lease_status(lease);
	int64_t heard = atomic_load_explicit(&lease->heard, memory_order_relaxed);

	heard = MAX(heard, deaf_until);
	if (!status.is_shown || heard <= 0 ||
	    (status.state != LEASE_HELD && status.state != LEASE_RUNNING))
		return false;

	uint32_t silence = lease_briefing(lease).heartbeat_ms / SILENCES_PER_TIMEOUT;

	return now - heard <= MIN(silence ?: SILENCE_MAX_MS, SILENCE_MAX_MS);
}

bool table_copy_count_holders(const struct table_copy *copy, struct holder_count *count,
                              int64_t deaf_until, int64_t now)
{
	for (int steps = 0; steps < COUNT_STEPS && !table_cursor_done(&count->cursor); steps++) {
		const struct device_lease *met =
			device_table_step(copy->shm->devices, &count->cursor).lease;

		count->holders += met != NULL && is_served_here(met, deaf_until, now);
	}
	return table_cursor_done(&count->cursor);
}

bool table_copy_is_stale(const struct table_copy *copy)
{
	return copy->state != COPY_WHOLE;
}

bool table_copy_awaits(const struct table_copy *copy, const struct device_id *id, uint64_t serial)
{
	if (copy->state != COPY_ARRIVING)
		return false;

	const struct copied_lease *copied = find_lease(copy, id, serial);

	return copied == NULL || copied->copy != copy->number;
}

void table_copy_report_heartbeats(struct table_copy *copy, GByteArray *frame)
{
	heartbeat_relay_report(&copy->heartbeats, shm_now(copy->shm), frame);
}

void table_copy_destroy(struct table_copy *copy)
{
	table_copy_restart(copy);
	table_copy_start_sweep(copy);
	while (table_copy_sweep(copy))
		region_flush(copy->shm->region);
	assert(g_hash_table_size(copy->rounds) == 0);
	g_hash_table_unref(copy->rounds);
	g_hash_table_unref(copy->briefings);
	g_free(copy);
}
