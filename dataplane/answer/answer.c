/*
 * Answers a burst of requests: answer_requests() lists the stages. Each stage runs over the whole
 * burst, so that one request's loads from memory hide behind the work on another.
 *
 * This is the general path, which takes any datagram. A check-in goes from here to checkin.c, and
 * any other request to leases.c.
 */
#include "dataplane/answer/answer.h"

#include <stdlib.h>

#include "dataplane/answer/checkin.h"
#include "dataplane/wire/checkin.h"
#include "shm/base/device_hash.h"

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
	answerer->worker = worker;
	answerer->attribute_count = UINT32_MAX;
	answerer->channel = shm->channels[worker];
	answerer->pacing.random = XXH3_64bits_withSeed(&worker, sizeof(worker), seed);
	return answerer;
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
	answerer->any_funded = any_box(plan->funded, plan->box_count);
	answerer->sampler.threshold =
		atomic_load_explicit(&answerer->shm->sample_threshold, memory_order_relaxed);
	sampler_sweep(&answerer->sampler, now);
	pacing_start_burst(&answerer->pacing, plan, count == BURST_MAX, now);
	answerer->ticket_fields =
		(struct ticket_fields){.expiry = now + plan->rules.offer_ttl_ms,
	                               .key_number = plan->rules.ticket_key_number};
	if (plan->rules.attributes.count < answerer->attribute_count)
		for (size_t i = 0; i < BURST_MAX; i++)
			clear_profile(&answerer->exchanges[i].device.profile);
	answerer->attribute_count = plan->rules.attributes.count;
}

/* Reads any request but a valid CHECKIN. Returns false for one that it has refused or dropped. */
static bool read_other(struct answerer *answerer, struct exchange *exchange)
{
	const struct datagram *datagram = exchange->datagram;
	enum wire_verdict verdict =
		wire_request_read(datagram->payload, datagram->size, &exchange->request);

	exchange->query = NULL;
	if (verdict == WIRE_UNKNOWN_KEY)
		auth_reject(answerer, exchange);
	else if (verdict != WIRE_VALID)
		respond_invalid(answerer, exchange, verdict);
	return verdict == WIRE_VALID;
}

/* How many of a burst's exchanges and queries are in use. */
struct parsed {
	size_t exchanges;
	size_t queries;
};

/* Gives each valid request an exchange, and each CHECKIN a query too. It answers the rest. */
static struct parsed parse(struct answerer *answerer, struct datagram *burst, size_t count)
{
	struct exchange *exchange = answerer->exchanges;
	struct match_query *query = answerer->queries;

	for (struct datagram *datagram = burst; datagram < burst + count; datagram++) {
		struct wire_profile sent;

		exchange->datagram = datagram;
		exchange->address_proven = false;
		if (!wire_checkin_read(datagram->payload, datagram->size, &exchange->checkin,
		                       &sent)) {
			exchange += read_other(answerer, exchange);
		} else if (read_profile(answerer, exchange, sent)) {
			query->profile = &exchange->device.profile;
			exchange->query = query++;
			exchange++;
		}
	}
	return (struct parsed){exchange - answerer->exchanges, query - answerer->queries};
}

/* Hashes each sender's id, and prefetches what look_up() and the sampler will read. */
static void probe_table(struct answerer *answerer, size_t count)
{
	const struct device_table *devices = answerer->shm->devices;
	uint64_t seed = answerer->shm->hash_seed;
	struct exchange *exchanges = answerer->exchanges;

	for (struct exchange *exchange = exchanges; exchange < exchanges + count; exchange++) {
		exchange->hash = device_hash(seed, sender(exchange));
		exchange->probe = device_table_probe(devices, exchange->hash);
		sampler_prefetch(&answerer->sampler, exchange->hash);
	}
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

/* Finds each check-in's first box, in the box set that most of them will ask about first. */
static void match(struct answerer *answerer, size_t count)
{
	const struct plan *plan = answerer->plan;

	answerer->searched =
		plan->rules.room == NULL && answerer->any_funded ? plan->funded : plan->open;
	if (!answerer->any_open && !answerer->any_funded)
		return;
	match_burst(plan->index, answerer->queries, count, answerer->searched);
	for (size_t i = 0; i < count; i++) {
		uint32_t box = answerer->queries[i].first;

		/* Box 0 stands in for none, which is cheaper than an unpredictable branch. */
		__builtin_prefetch(plan->choice_of[box == MATCH_NONE ? 0 : box].listing);
	}
}

static void look_up(struct answerer *answerer, size_t count)
{
	const struct device_table *devices = answerer->shm->devices;
	struct exchange *exchanges = answerer->exchanges;

	for (struct exchange *exchange = exchanges; exchange < exchanges + count; exchange++)
		exchange->entry =
			device_probe_may_hit(exchange->probe, exchange->hash)
				? device_table_find(devices, sender(exchange), exchange->hash)
				: NULL;
}

static void refuse_revoked(struct answerer *answerer, struct exchange *exchange)
{
	count_one(answerer, COUNT_REVOKED_REQUESTS);
	respond_refused(answerer, exchange, REFUSED_REVOKED);
}

static void find_live_lease(const struct answerer *answerer, struct exchange *exchange)
{
	struct device_lease *live = shown_live_lease(exchange->entry);

	if (live == NULL)
		return;

	struct lease_status status = atomic_load_explicit(&live->shown, memory_order_relaxed);

	/* After a change to online mode, bindings take a moment to leave the table. */
	if (status.state != LEASE_BINDING)
		exchange->held = live;
	else if (answerer->plan->rules.room != NULL)
		exchange->binding = live;
}

static void answer(struct answerer *answerer, struct exchange *exchange)
{
	const struct wire_header *header = &exchange->request.header;

	debug_assert(exchange->query != NULL ||
	             (header->type >= WIRE_ACCEPT && header->type <= WIRE_LEAVE));
	exchange->binding = exchange->held = NULL;
	if (exchange->entry != NULL)
		find_live_lease(answerer, exchange);
	if (exchange->entry != NULL && shown_as_revoked(exchange->entry))
		refuse_revoked(answerer, exchange);
	else if (exchange->query != NULL)
		answer_checkin(answerer, exchange);
	else if (header->type == WIRE_ACCEPT)
		answer_accept(answerer, exchange);
	else if (header->type == WIRE_PING)
		answer_ping(answerer, exchange);
	else if (header->type == WIRE_REPORT)
		answer_report(answerer, exchange);
	else
		answer_leave(answerer, exchange);
}

uint32_t answer_requests(struct answerer *answerer, struct datagram *burst, size_t count,
                         const struct path_source *paths, int64_t now)
{
	struct parsed parsed;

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
	parsed = parse(answerer, burst, count);
	probe_table(answerer, parsed.exchanges);
	if (answerer->plan->rules.room != NULL)
		locate_in_room(answerer, parsed.exchanges);
	match(answerer, parsed.queries);
	look_up(answerer, parsed.exchanges);
	for (size_t i = 0; i < parsed.exchanges; i++)
		answer(answerer, &answerer->exchanges[i]);
	sign_tickets(answerer);
	if (answerer->auth.on)
		auth_seal_burst(answerer, count);
	return answerer->holders;
}
