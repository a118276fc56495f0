/*
 * Authentication, before and after the other stages of a burst, which see only plain datagrams.
 *
 * A request that is authentic, fresh and no replay becomes the plain one that it carries, and its
 * size leaves out the space that its reply's MAC will need. Any other is left naming a key, so that
 * the parser passes it to auth_reject().
 */
#include <assert.h>
#include <sodium.h>

#include "dataplane/answer/respond.h"

static_assert(BURST_MAX <= SIPHASH_TASKS_MAX, "a burst's MACs must fit one queue");

/* Requests are hashed this many at a time, while their lines of the replay filter are fetched. The
 * processor would stall on a whole burst of such fetches. */
#define FETCH_GROUP 8

bool auth_init(struct authenticator *auth)
{
	if (sodium_init() < 0)
		return false;
	randombytes_buf(auth->nonce, sizeof(auth->nonce));
	return true;
}

static struct wire_header *header_of(const struct datagram *datagram)
{
	return (struct wire_header *)datagram->payload;
}

static const uint8_t *claimed_mac(const struct datagram *datagram)
{
	return datagram->payload + wire_signed_size(datagram->payload);
}

static struct replay_line *line_of(const struct shm *shm, const uint8_t *mac)
{
	return replay_line_of(shm->replays, shm->hash_seed, mac);
}

/* Returns NULL unless the datagram is a request long enough for a MAC, under a known key. */
static const struct fleet_key *claimed_key(const struct fleet_keys *keys,
                                           const struct datagram *datagram)
{
	const struct wire_header *header = header_of(datagram);

	if (datagram->size < WIRE_REQUEST_MIN + WIRE_MAC_SIZE ||
	    datagram->size > WIRE_PAYLOAD_MAX || header->magic != WIRE_MAGIC ||
	    header->version != WIRE_VERSION || (header->type & WIRE_REPLY_BIT) != 0 ||
	    wire_signed_size(datagram->payload) + WIRE_MAC_SIZE > datagram->size)
		return NULL;
	return fleet_key_find(keys, header->key);
}

static void derive_keys(struct answerer *answerer, size_t start, size_t end)
{
	struct authenticator *auth = &answerer->auth;

	for (size_t i = start; i < end; i++) {
		const struct datagram *datagram = &answerer->burst[i];
		struct request_keys *keys = &auth->keys[i];

		keys->fleet_key = claimed_key(&answerer->plan->rules.fleet_keys, datagram);
		if (keys->fleet_key == NULL)
			continue;
		__builtin_prefetch(line_of(answerer->shm, claimed_mac(datagram)), 1);
		mac_queue_derive(&auth->macs, keys->fleet_key, &header_of(datagram)->device,
		                 keys->mac_key);
	}
	mac_queue_run(&auth->macs);
}

/*
 * The difference is unsigned, so a clock from the future is stale too: no request can be prepared
 * for later use.
 */
static bool is_fresh(const struct answerer *answerer, const struct wire_header *header)
{
	return answerer->clock - header->clock <= WIRE_CLOCK_LIFE;
}

/*
 * Clears the header's key number, which lets the request be read, unless it is stale or a replay.
 */
static void admit_authentic(struct answerer *answerer, struct datagram *datagram,
                            const uint8_t *mac)
{
	struct wire_header *header = header_of(datagram);

	datagram->size -= WIRE_MAC_SIZE;
	if (!is_fresh(answerer, header))
		count_one(answerer, COUNT_STALE_REQUESTS);
	else if (!replay_line_add(line_of(answerer->shm, mac), mac))
		count_one(answerer, COUNT_REPLAYS);
	else
		header->key = 0;
}

static void compute_macs(struct answerer *answerer, size_t start, size_t end,
                         uint8_t macs[][WIRE_MAC_SIZE])
{
	struct authenticator *auth = &answerer->auth;

	derive_keys(answerer, start, end);
	for (size_t i = start; i < end; i++)
		if (auth->keys[i].fleet_key != NULL)
			mac_queue_add(&auth->macs, answerer->burst[i].payload,
			              auth->keys[i].mac_key, macs[i]);
	mac_queue_run(&auth->macs);
}

void auth_open_burst(struct answerer *answerer, size_t count)
{
	struct authenticator *auth = &answerer->auth;
	uint8_t macs[BURST_MAX][WIRE_MAC_SIZE];

	for (size_t start = 0; start < count; start += FETCH_GROUP)
		compute_macs(answerer, start,
		             start + FETCH_GROUP < count ? start + FETCH_GROUP : count, macs);
	for (size_t i = 0; i < count; i++) {
		struct datagram *datagram = &answerer->burst[i];

		if (auth->keys[i].fleet_key != NULL && mac_equal(macs[i], claimed_mac(datagram))) {
			admit_authentic(answerer, datagram, macs[i]);
		} else {
			auth->keys[i].fleet_key = NULL;
			header_of(datagram)->key = UINT8_MAX;
		}
	}
}

uint8_t auth_key_number(const struct answerer *answerer, const struct datagram *datagram)
{
	const struct fleet_key *key = answerer->auth.keys[datagram - answerer->burst].fleet_key;

	debug_assert((size_t)(datagram - answerer->burst) < BURST_MAX);
	return answerer->auth.on && key != NULL ? key->number : 0;
}

void auth_reject(struct answerer *answerer, struct exchange *exchange)
{
	if (auth_key_number(answerer, exchange->datagram) == 0) {
		count_one(answerer, COUNT_BAD_KEYS);
		respond_refused(answerer, exchange, REFUSED_KEY);
	} else if (exchange->datagram->size + WIRE_MAC_SIZE >= WIRE_LIST_REQUEST_SIZE) {
		/* Any RETRY brings the clock. A device's first request wants the list as well. */
		respond_attribute_list(answerer, exchange);
	} else {
		respond_retry(answerer, exchange, 0);
	}
}

void auth_seal_reply(struct authenticator *auth, const struct fleet_key *fleet_key,
                     struct datagram *datagram)
{
	struct device_key key;

	debug_assert(datagram->size >= WIRE_HEADER_SIZE);
	device_key_derive(&key, fleet_key, &header_of(datagram)->device);
	if (header_of(datagram)->type == WIRE_ASSIGN) {
		sodium_increment(auth->nonce, sizeof(auth->nonce));
		datagram->size = wire_encrypt(datagram->payload, &key, auth->nonce);
	} else {
		datagram->size = wire_sign(datagram->payload, datagram->size, &key);
	}
}

void auth_seal_burst(struct answerer *answerer, size_t count)
{
	struct authenticator *auth = &answerer->auth;

	for (size_t i = 0; i < count; i++) {
		struct datagram *datagram = &answerer->burst[i];
		const struct request_keys *keys = &auth->keys[i];

		if (keys->fleet_key == NULL || datagram->size == 0)
			continue;
		if (header_of(datagram)->type == WIRE_ASSIGN) {
			auth_seal_reply(auth, keys->fleet_key, datagram);
			continue;
		}
		debug_assert(datagram->size + WIRE_MAC_SIZE <= WIRE_PAYLOAD_MAX);
		header_of(datagram)->key = keys->fleet_key->number;
		mac_queue_add(&auth->macs, datagram->payload, keys->mac_key,
		              datagram->payload + datagram->size);
		datagram->size += WIRE_MAC_SIZE;
	}
	mac_queue_run(&auth->macs);
}
