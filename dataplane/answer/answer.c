/*
 * Answers a burst of requests: answer_requests() lists the stages. Each stage runs over the whole
 * burst, so that one request's loads from memory hide behind the work on another. Reading and
 * answering each have a fast path, in fast.c, and a general one, in general.c.
 */
#include "dataplane/answer/answer.h"

#include <stdlib.h>

#include "dataplane/answer/checkin.h"

/* So many listings stay in a core's own cache, and are not worth a prefetch. */
#define CACHED_LISTINGS 2048

struct answerer *answerer_create(struct shm *shm, unsigned worker, uint64_t seed)
{
	struct answerer *answerer = aligned_alloc(alignof(struct answerer), sizeof(*answerer));

	assert(worker < shm->worker_count);
	if (answerer == NULL)
		return NULL;
	memset(answerer, 0, sizeof(*answerer));
	if (!auth_init(&answerer->auth)) {
		free(answerer);
		return NULL;
	}
	answerer->shm = shm;
	answerer->devices = shm->devices;
	answerer->worker = worker;
	answerer->is_fast = avx2_supported();
	answerer->channel = shm->channels[worker];
	answerer->pacing.random = XXH3_64bits_withSeed(&worker, sizeof(worker), seed);
	answerer->spot_checks.random = ~answerer->pacing.random;
	return answerer;
}

void answerer_keep_to_general_path(struct answerer *answerer)
{
	answerer->is_fast = false;
}

void answerer_trust_devices(struct answerer *answerer)
{
	answerer->omits_proofs = true;
	answerer->spot_checks = (struct spot_checks){
		.checkins.due = UINT64_MAX, .offers.due = UINT64_MAX, .next_review = INT64_MAX};
}

void answerer_destroy(struct answerer *answerer)
{
	free(answerer);
}

static bool any_box(const _Atomic uint64_t *set, uint32_t box_count)
{
	for (size_t word = 0; word * 64 < box_count; word++)
		if (atomic_load_explicit(&set[word], memory_order_relaxed) != 0)
			return true;
	return false;
}

/* Whether the last burst began with a looper's check-in. */
static bool met_looper(const struct answerer *answerer)
{
	return answerer->exchanges[0].query != NULL && answerer->exchanges[0].repeats >= RECENT_MAX;
}

/* Reads once what holds for the whole burst. `unseen_serial` must be read before any look-up. */
static void start_burst(struct answerer *answerer, size_t count, int64_t now)
{
	answerer->unseen_serial =
		atomic_load_explicit(&answerer->shm->unseen_serial, memory_order_acquire);

	struct plan *plan = plan_current(answerer->shm);

	debug_assert(plan != NULL);
	answerer->clock_epoch = plan->rules.clock_epoch;
	set_time(answerer, now);
	answerer->plan = plan;
	answerer->auth.on = plan->rules.fleet_keys.count > 0;
	answerer->any_open = any_box(plan->open, plan->box_count);
	answerer->any_funded = answerer->any_open && any_box(plan->funded, plan->box_count);
	answerer->sampler.threshold =
		atomic_load_explicit(&answerer->shm->sample_threshold, memory_order_relaxed);
	sampler_sweep(&answerer->sampler, now);
	pacing_start_burst(&answerer->pacing, plan, count == BURST_MAX, met_looper(answerer), now);
	recent_set_time(&answerer->recent, now, pacing_shortest_delay(plan));
	answerer->ticket_fields =
		(struct ticket_fields){.expiry = now + plan->rules.offer_ttl_ms,
	                               .key_number = plan->rules.ticket_key_number};
	if (plan->rules.attributes.id != answerer->attribute_list)
		for (size_t i = 0; i < BURST_MAX; i++)
			clear_profile(&answerer->exchanges[i].device.profile);
	answerer->attribute_list = plan->rules.attributes.id;
}

/* Gives each valid request an exchange, and each CHECKIN a query too. It answers the rest. */
static struct parsed read_requests(struct answerer *answerer, size_t count)
{
	struct parsed next = {answerer->exchanges, answerer->queries};

#ifdef HAS_AVX2
	if (answerer->is_fast)
		return fast_read(answerer, count);
#endif
	for (size_t i = 0; i < count; i++)
		next = general_read(answerer, &answerer->burst[i], next);
	return next;
}

static void hash_senders(struct answerer *answerer, size_t count)
{
#ifdef HAS_AVX2
	if (answerer->is_fast) {
		fast_probe(answerer, count);
		return;
	}
#endif
	probe_table(answerer, count);
}

static void count_each(struct answerer *answerer, const struct exchange *end)
{
#ifdef HAS_AVX2
	if (answerer->is_fast) {
		fast_count_repeats(answerer, end);
		return;
	}
#endif
	for (struct exchange *exchange = answerer->exchanges; exchange < end; exchange++)
		if (exchange->query != NULL)
			exchange->repeats = recent_note(&answerer->recent, exchange->hash);
}

/*
 * Counts every check-in's repeats where a budget may be drawn on, or soon refilled. Otherwise one
 * check-in a burst is enough to know the loopers by the time that a round opens: a worker whose
 * bursts are long sees each of them many times.
 */
static void count_repeats(struct answerer *answerer, const struct exchange *end)
{
	const struct plan_rules *rules = &answerer->plan->rules;
	const struct exchange *first = answerer->exchanges;
	size_t count = end - first;

	if (count == 0)
		return;
	if (rules->offer_budget &&
	    (rules->room != NULL ? answerer->any_funded : answerer->any_open))
		count_each(answerer, end);
	else
		count_each(answerer, first + 1);
	/* The first stands for its burst, which is good enough and costs the others nothing. */
	if (first->query != NULL && first->repeats == 0)
		answerer->recent.firsts += count;
}

static void locate_in_room(struct answerer *answerer, size_t count)
{
	uint64_t hashes[BURST_MAX];
	uint32_t guesses[BURST_MAX];

	if (count == 0)
		return;
	for (size_t i = 0; i < count; i++)
		hashes[i] = answerer->exchanges[i].hash;
	waiting_room_locate(answerer->plan->rules.room, answerer->worker, hashes, count, guesses);
	for (size_t i = 0; i < count; i++)
		answerer->exchanges[i].room_guess = guesses[i];
}

/* A query's profile is that of its exchange. */
static void hash_for_draws(struct answerer *answerer, size_t count)
{
	for (struct match_query *query = answerer->queries; query < answerer->queries + count;
	     query++) {
		const char *profile = (const char *)query->profile;
		const struct exchange *exchange =
			(const void *)(profile - offsetof(struct exchange, device.profile));

		query->draw_hash = draw_hash(sender(exchange));
	}
}

/* Finds each check-in's first open box. That one search settles nearly every reply. */
static void match(struct answerer *answerer, size_t count)
{
	const struct plan *plan = answerer->plan;

	if (plan->has_draws)
		hash_for_draws(answerer, count);
	match_burst(plan->index, answerer->queries, count, plan->open);
	for (size_t i = 0; plan->box_count > CACHED_LISTINGS && i < count; i++) {
		uint32_t box = answerer->queries[i].first;

		/* Box 0 stands in for none, which is cheaper than an unpredictable branch. */
		__builtin_prefetch(plan->choice_of[box == MATCH_NONE ? 0 : box].listing);
	}
}

static void write_replies(struct answerer *answerer, const struct exchange *end)
{
	if (__builtin_expect(shm_is_drained(answerer->shm), false)) {
		general_answer_drained(answerer, end);
		return;
	}
#ifdef HAS_AVX2
	if (answerer->is_fast) {
		fast_answer(answerer, end);
		return;
	}
#endif
	for (struct exchange *exchange = answerer->exchanges; exchange < end; exchange++)
		general_answer(answerer, exchange, look_up(answerer, exchange));
}

/* Out of line, so that the count of instructions can leave it out. */
static __attribute__((noinline)) void pass_on_sightings(struct answerer *answerer)
{
	struct sighting sightings[BURST_MAX];

	for (size_t i = 0; i < answerer->sighted_count; i++) {
		const struct exchange *exchange = answerer->sighted[i];

		sampler_note_taken(&answerer->sampler, exchange->hash);
		sightings[i] = (struct sighting){
			.id = *sender(exchange),
			.hash = exchange->hash,
			.time = answerer->now,
			.attribute_list = answerer->plan->rules.attributes.id,
			.address = exchange->datagram->source,
			.profile = exchange->device.profile,
		};
	}
	ring_put(answerer->channel.sightings, sightings, answerer->sighted_count);
	answerer->sighted_count = 0;
}

void answerer_note_others(struct answerer *answerer, size_t others, size_t requests, int64_t now)
{
	debug_check_owner(&answerer->owner);
	debug_assert(others > 0 && others + requests <= BURST_MAX);
	pacing_note_others(&answerer->pacing, others + requests == BURST_MAX, requests > 0, now);
}

uint32_t answer_requests(struct answerer *answerer, struct datagram *burst, size_t count,
                         const struct path_source *paths, int64_t now)
{
	debug_check_owner(&answerer->owner);
	debug_assert(count <= BURST_MAX);
	if (count == 0)
		return 0;
	answerer->burst = burst;
	answerer->holders = 0;
	answerer->paths = paths;
	start_burst(answerer, count, now);

	if (answerer->auth.on)
		auth_open_burst(answerer, count);

	struct parsed end = read_requests(answerer, count);

	hash_senders(answerer, end.exchange - answerer->exchanges);
	count_repeats(answerer, end.exchange);
	if (answerer->plan->rules.room != NULL)
		locate_in_room(answerer, end.exchange - answerer->exchanges);
	if (answerer->any_open)
		match(answerer, end.query - answerer->queries);
	write_replies(answerer, end.exchange);
	if (answerer->sighted_count > 0)
		pass_on_sightings(answerer);
	sign_tickets(answerer);
	if (spot_check_is_due(&answerer->spot_checks, counted(answerer, COUNT_CHECKINS),
	                      counted(answerer, COUNT_REPLY_OFFER), now))
		pass_on_spot_checks(answerer, end.exchange);
	if (answerer->auth.on)
		auth_seal_burst(answerer, count);
	return answerer->holders;
}
