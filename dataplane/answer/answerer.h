/*
 * The answerer's state, shared by the files of this folder and used by its one thread. Calls go
 * down this list: answer.c, fast.c, general.c, leases.c, checkin.c, typed_profile.c, defer.c,
 * returners.c, authenticate.c, respond.c, spot_check.c, and then budget.c and pacing.c.
 */
#pragma once

#include "dataplane/answer/answer.h"
#include "dataplane/answer/budget.h"
#include "dataplane/answer/pacing.h"
#include "dataplane/answer/recent.h"
#include "dataplane/answer/sampler.h"
#include "dataplane/answer/spot_check.h"
#include "dataplane/wire/auth.h"
#include "dataplane/wire/request.h"
#include "dataplane/wire/ticket.h"
#include "shm/base/avx2.h"
#include "shm/base/device_hash.h"
#include "shm/room/waiting_room.h"

/* One request on its way to being a reply. */
struct exchange {
	alignas(CACHE_LINE) struct datagram *datagram; /* of the request's size until answered */
	uint64_t hash;
	struct device_probe probe;
	struct match_query *query; /* NULL unless it is a CHECKIN */
	struct wire_checkin checkin;
	uint32_t room_guess;
	/* The sender's earlier check-ins in this window; see recent.h. Set where budgets may be
	 * drawn. */
	uint32_t repeats;
	/* The sender. Only its profile is kept up in online mode. */
	struct waiting_device device;

	/* The rest is for the general path. */
	bool address_proven;        /* so the reply may be longer than the request */
	struct device_entry *entry; /* or NULL */
	/* Each may be NULL, and one is. They are read once, since the entry changes in place. */
	struct device_lease *binding;
	struct device_lease *held; /* or running */
	/* Any request but CHECKIN. It points into the datagram, so read it before replying. */
	struct wire_request request;
};

/* The keys of one request of the burst. */
struct request_keys {
	const struct fleet_key *fleet_key; /* NULL unless the request is authentic */
	uint8_t mac_key[SIPHASH_KEY_SIZE];
	uint8_t mac[WIRE_MAC_SIZE]; /* as it should be */
	struct replay_line *replay_line;
};

struct authenticator {
	bool on; /* whether the replies being written will be sealed */
	/* A bit for each place in the burst whose request came encrypted. 0 between bursts. */
	uint32_t encrypted;
	struct request_keys keys[BURST_MAX];
	struct mac_queue macs;
	struct device_key device_keys[BURST_MAX]; /* of the encrypted requests alone */
	/* It starts random and counts up, since drawing each nonce would take a system call. */
	uint8_t nonce[WIRE_NONCE_SIZE];
};

struct answerer {
	struct exchange exchanges[BURST_MAX];
	struct sampler sampler;
	struct recent recent;
	struct ticket_queue tickets;

	struct shm *shm;
	const struct device_table *devices; /* that of `shm` */
	unsigned worker;
	bool is_fast;
	bool omits_proofs;
	struct channel channel;
	size_t answers_owed; /* deferred requests that the control thread has yet to answer */

	/* These hold for one burst. */
	struct plan *plan;
	int64_t now;
	uint64_t unseen_serial; /* as it was before the burst's look-ups */
	uint32_t clock;         /* `now`, as headers carry it */
	uint32_t clock_epoch;
	bool any_open;
	bool any_funded;
	struct ticket_fields ticket_fields; /* with turn 0 */
	struct datagram *burst;
	const struct path_source *paths;
	uint32_t holders; /* a bit for each place in the burst that a lease's holder sent */

	uint32_t attribute_list; /* every exchange lacks what this list has no place for */
	struct pacing pacing;
	struct match_query queries[BURST_MAX];
	struct authenticator auth;
	struct budget_chunks chunks;
	size_t sighted_count;
	const struct exchange *sighted[BURST_MAX]; /* to be passed on for the supply sample */
	struct spot_checks spot_checks;
	struct thread_owner owner;
};

static inline void set_time(struct answerer *answerer, int64_t now)
{
	answerer->now = now;
	answerer->clock = now / 1000 + answerer->clock_epoch;
}

static inline bool in_cluster(const struct answerer *answerer)
{
	return answerer->unseen_serial != UINT64_MAX;
}

static inline void count_one(struct answerer *answerer, enum counter counter)
{
	counter_add(&answerer->channel.counters->counts[counter], 1);
}

static inline uint64_t counted(const struct answerer *answerer, enum counter counter)
{
	return atomic_load_explicit(&answerer->channel.counters->counts[counter],
	                            memory_order_relaxed);
}

static inline const struct device_id *sender(const struct exchange *exchange)
{
	return &wire_header_of(exchange->datagram->payload)->device;
}

static inline bool knows_types(const struct exchange *exchange)
{
	return (wire_header_of(exchange->datagram->payload)->flags & WIRE_FLAG_TYPES) != 0;
}

static inline bool came_encrypted(const struct answerer *answerer, const struct exchange *exchange)
{
	debug_assert((size_t)(exchange->datagram - answerer->burst) < BURST_MAX);
	return answerer->auth.encrypted >> (exchange->datagram - answerer->burst) & 1;
}

/* The bytes that sealing will add to any reply, for which the request's size leaves space. */
static inline size_t seal_size(const struct answerer *answerer, const struct exchange *exchange)
{
	if (came_encrypted(answerer, exchange))
		return WIRE_CIPHER_SIZE;
	return answerer->auth.on ? WIRE_MAC_SIZE : 0;
}

static inline void note_holder(struct answerer *answerer, const struct exchange *exchange)
{
	debug_assert((size_t)(exchange->datagram - answerer->burst) < BURST_MAX);
	answerer->holders |= 1U << (exchange->datagram - answerer->burst);
}

static inline void note_sighting(struct answerer *answerer, const struct exchange *exchange)
{
	debug_assert(answerer->sighted_count < BURST_MAX);
	answerer->sighted[answerer->sighted_count++] = exchange;
}

static inline bool from_holders_address(const struct exchange *exchange)
{
	debug_assert(exchange->held != NULL);
	return memcmp(&exchange->held->address, &exchange->datagram->source,
	              sizeof(struct device_address)) == 0;
}

/* Hashes each sender's id, and prefetches what look_up() and the sampler will read. */
static inline __attribute__((always_inline)) void probe_table(struct answerer *answerer,
                                                              size_t count)
{
	const struct device_table *devices = answerer->devices;
	uint64_t seed = answerer->shm->hash_seed;
	uint64_t sampled = sampler_prefetch_mask(&answerer->sampler);

	for (struct exchange *exchange = answerer->exchanges;
	     exchange < answerer->exchanges + count; exchange++) {
		uint64_t hash = device_hash(seed, sender(exchange));

		exchange->hash = hash;
		exchange->probe = device_table_probe(devices, hash);
		__builtin_prefetch(answerer->sampler.taken[hash & sampled]);
	}
}

static inline struct device_entry *look_up(const struct answerer *answerer,
                                           const struct exchange *exchange)
{
	if (__builtin_expect(!device_probe_may_hit(exchange->probe, exchange->hash), true))
		return NULL;
	return device_table_find(answerer->devices, sender(exchange), exchange->hash);
}

/* The first exchange and the first query that a burst has not used yet. */
struct parsed {
	struct exchange *exchange;
	struct match_query *query;
};

/* fast.c: a stage each, for the whole burst. */
struct parsed fast_read(struct answerer *answerer, size_t count);
void fast_probe(struct answerer *answerer, size_t count);
void fast_count_repeats(struct answerer *answerer, const struct exchange *end);
void fast_answer(struct answerer *answerer, const struct exchange *end);

/* general.c: the same for one request. Reading answers or drops one that is not valid. */
struct parsed general_read(struct answerer *answerer, struct datagram *datagram,
                           struct parsed next);
void general_answer(struct answerer *answerer, struct exchange *exchange,
                    struct device_entry *entry);

/* Takes the place of the whole stage while the server is drained, so no other burst pays for that.
 */
void general_answer_drained(struct answerer *answerer, const struct exchange *end);

/* leases.c */
void answer_accept(struct answerer *answerer, struct exchange *exchange);
void answer_ping(struct answerer *answerer, struct exchange *exchange);
void answer_report(struct answerer *answerer, struct exchange *exchange);
void answer_leave(struct answerer *answerer, struct exchange *exchange);

/* returners.c. `entry` is that of a check-in's sender. */

/* Whether the device has served the job lately, and asks before it is due. */
bool returner_must_wait(struct answerer *answerer, const struct device_entry *entry,
                        const struct listing *listing, uint32_t round);

/* Returns the delay to tell the device in place of `delay_ms`, and holds it to that. */
uint32_t returner_delay(struct answerer *answerer, const struct device_entry *entry,
                        uint32_t delay_ms);

/* Notes a request that names a tombstone. Its device may only now learn that the task is over. */
void returner_hear(const struct answerer *answerer, struct device_lease *tombstone);

/* defer.c */

/* Passes the request to the control thread as `event`. The reply comes later, from
 * answer_next_decided(), or is WAIT at once if the ring is full. */
void defer_request(struct answerer *answerer, struct exchange *exchange, struct event *event);

/* Puts the sender's event on the ring. Returns false, having answered WAIT, if the ring is full or
 * the device has sent that same request too often just now. */
bool defer_event(struct answerer *answerer, struct exchange *exchange, struct event *event);

/* spot_check.c: a stage, for a burst in which spot_check_is_due(). */
void pass_on_spot_checks(struct answerer *answerer, const struct exchange *end);

/* authenticate.c */

/* Returns false if there is no source of randomness. */
bool auth_init(struct authenticator *auth);

/* With fleet keys, these are the first and the last stage of a burst. */
void auth_open_burst(struct answerer *answerer, size_t count);
void auth_seal_burst(struct answerer *answerer, size_t count);

/* Answers a request whose header still names a key, whether or not the server has any. */
void auth_reject(struct answerer *answerer, struct exchange *exchange);

/* Returns the number of the fleet key that a request of this burst came under, or 0. */
uint8_t auth_key_number(const struct answerer *answerer, const struct datagram *datagram);

/* Seals one reply by itself, deriving the device's keys anew. */
void auth_seal_reply(struct authenticator *auth, const struct fleet_key *fleet_key,
                     struct datagram *datagram, bool encrypts);
