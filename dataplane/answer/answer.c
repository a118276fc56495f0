/* The stages of a burst. Each runs over all its requests, so that one's loads hide behind
 * another's. */
#include "dataplane/answer/answer.h"

#include <stdlib.h>

#include "dataplane/answer/offer.h"
#include "shm/device_hash.h"

struct answerer *answerer_create(struct shm *shm, unsigned worker, uint64_t seed)
{
	struct answerer *answerer = aligned_alloc(alignof(struct answerer), sizeof(*answerer));

	if (answerer == NULL)
		return NULL;
	memset(answerer, 0, sizeof(*answerer));
	answerer->shm = shm;
	answerer->worker = worker;
	answerer->channel = shm->channels[worker];
	answerer->pacing.random = XXH3_64bits_withSeed(&worker, sizeof(worker), seed);
	return answerer;
}

void answerer_destroy(struct answerer *answerer)
{
	free(answerer);
}

static bool any_term(const _Atomic uint64_t *set, uint32_t term_count)
{
	for (size_t word = 0; word * 64 < term_count; word++)
		if (atomic_load_explicit(&set[word], memory_order_relaxed) != 0)
			return true;
	return false;
}

static void set_time(struct answerer *answerer, int64_t now)
{
	answerer->now = now;
	answerer->clock = now / 1000;
}

static void start_burst(struct answerer *answerer, size_t count, int64_t now)
{
	struct plan *plan = plan_current(answerer->shm);

	set_time(answerer, now);
	answerer->plan = plan;
	answerer->any_open = any_term(plan->open, plan->term_count);
	answerer->any_funded = any_term(plan->funded, plan->term_count);
	answerer->sampler.threshold =
		atomic_load_explicit(&answerer->shm->sample_threshold, memory_order_relaxed);
	pacing_start_burst(&answerer->pacing, plan, count == BURST_MAX, now);
	for (size_t i = 0; i < DEVICE_ATTRIBUTES_MAX; i++)
		answerer->device.profile.values[i] = VALUE_MISSING;
}

/* Returns the end of the exchanges that are valid. The others have been dealt with. */
static struct exchange *parse(struct answerer *answerer, struct datagram *burst, size_t count)
{
	const struct device_table *devices = answerer->shm->devices;
	uint64_t seed = answerer->shm->hash_seed;
	struct exchange *exchange = answerer->exchanges;

	for (struct datagram *datagram = burst; datagram < burst + count; datagram++) {
		enum wire_verdict verdict =
			wire_request_read(datagram->payload, datagram->size, &exchange->request);

		exchange->datagram = datagram;
		exchange->address_proven = false;
		if (verdict != WIRE_VALID) {
			respond_invalid(answerer, exchange, verdict);
			continue;
		}
		exchange->hash = device_hash(seed, sender(exchange));
		device_table_prefetch(devices, exchange->hash);
		exchange++;
	}
	return exchange;
}

static void prefetch_room(const struct answerer *answerer, const struct exchange *end)
{
	const struct waiting_room *room = answerer->plan->rules.room;

	for (const struct exchange *exchange = answerer->exchanges; exchange < end; exchange++)
		waiting_room_prefetch_index(room, answerer->worker, exchange->hash);
	for (const struct exchange *exchange = answerer->exchanges; exchange < end; exchange++)
		waiting_room_prefetch_entry(room, answerer->worker, exchange->hash);
}

static void look_up(struct answerer *answerer, const struct exchange *end)
{
	const struct device_table *devices = answerer->shm->devices;

	for (struct exchange *exchange = answerer->exchanges; exchange < end; exchange++)
		exchange->entry = device_table_find(devices, sender(exchange), exchange->hash);
}

static void answer(struct answerer *answerer, struct exchange *exchange)
{
	uint8_t type = exchange->request.header.type;

	if (type == WIRE_CHECKIN)
		answer_checkin(answerer, exchange);
	else if (type == WIRE_ACCEPT)
		answer_accept(answerer, exchange);
	else if (type == WIRE_PING)
		answer_ping(answerer, exchange);
	else if (type == WIRE_REPORT)
		answer_report(answerer, exchange);
	else
		answer_leave(answerer, exchange);
}

void answer_requests(struct answerer *answerer, struct datagram *burst, size_t count,
                     const struct path_source *paths, int64_t now)
{
	struct exchange *end;

	if (count == 0)
		return;
	answerer->burst = burst;
	answerer->paths = paths;
	start_burst(answerer, count, now);

	end = parse(answerer, burst, count);
	if (answerer->plan->rules.room != NULL)
		prefetch_room(answerer, end);
	look_up(answerer, end);
	for (struct exchange *exchange = answerer->exchanges; exchange < end; exchange++)
		answer(answerer, exchange);
	sign_tickets(answerer);
}

size_t answer_next_decided(struct answerer *answerer, uint8_t *payload, struct return_path *path,
                           int64_t now)
{
	struct datagram datagram = {.payload = payload};
	struct answer decided;

	if (answerer->answers_owed == 0 || ring_take(answerer->channel.answers, &decided, 1) == 0)
		return 0;
	set_time(answerer, now);
	relay_answer(answerer, &decided, &datagram, path);
	return datagram.size;
}

bool answerer_expects_answers(const struct answerer *answerer)
{
	return answerer->answers_owed > 0;
}
