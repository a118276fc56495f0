/*
 * Authentication, before and after the other stages of a burst, which see only plain datagrams.
 *
 * A request that is authentic, fresh and no replay becomes the plain one that it carries, and its
 * size leaves out the space that its reply's seal will need. Any other is left naming a key, so
 * that the parser passes it to auth_reject().
 *
 * An encrypted request is signed as well, so it passes the same checks, and a forged one is turned
 * away as cheaply. Decrypting and encrypting are passes of their own, which other bursts skip.
 */
#include <assert.h>
#include <sodium.h>

#include "dataplane/answer/respond.h"

static_assert(BURST_MAX <= MAC_QUEUE_MAX, "a burst's MACs must fit one queue");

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

static bool is_encrypted(const struct datagram *datagram)
{
	return (header_of(datagram)->flags & WIRE_FLAG_ENCRYPTED) != 0;
}

/* The header up to its clock. With the size, it is all that the two functions above go by. */
static uint64_t form_of(const struct datagram *datagram)
{
	uint64_t start;

	memcpy(&start, datagram->payload, sizeof(start));
	return start;
}

/* Hashing falls between the fetches from the replay filter, since the processor would stall on a
 * whole burst of those. Returns whether any request claims to be encrypted. */
static bool compute_macs(struct answerer *answerer, size_t count)
{
	const struct fleet_keys *known = &answerer->plan->rules.fleet_keys;
	struct authenticator *auth = &answerer->auth;
	struct replay_filter *replays = answerer->shm->replays;
	const struct datagram *datagram = answerer->burst;
	uint64_t seed = answerer->shm->hash_seed | 1;
	const struct fleet_key *fleet_key = NULL;
	uint64_t form = 0;
	uint16_t size = 0;
	bool any_encrypted = false;

	for (struct request_keys *keys = auth->keys; keys < auth->keys + count;
	     keys++, datagram++) {
		if (form_of(datagram) != form || datagram->size != size) {
			form = form_of(datagram);
			size = datagram->size;
			any_encrypted |= is_encrypted(datagram);
			fleet_key = claimed_key(known, datagram);
		}
		keys->fleet_key = fleet_key;
		if (fleet_key == NULL)
			continue;
		keys->replay_line = replay_line_of(replays, seed, claimed_mac(datagram));
		__builtin_prefetch(keys->replay_line, 1);
		mac_queue_add(&auth->macs, datagram->payload, fleet_key, keys->mac_key, keys->mac);
	}
	mac_queue_run(&auth->macs);
	return any_encrypted;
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
 * Clears the header's key number, which lets the request be read. Returns false instead if it is
 * stale or a replay.
 */
static bool admit_authentic(struct answerer *answerer, struct datagram *datagram,
                            const struct request_keys *keys)
{
	struct wire_header *header = header_of(datagram);

	datagram->size -= WIRE_MAC_SIZE;
	if (!is_fresh(answerer, header)) {
		count_one(answerer, COUNT_STALE_REQUESTS);
		return false;
	}
	if (!replay_line_add(keys->replay_line, keys->mac)) {
		count_one(answerer, COUNT_REPLAYS);
		return false;
	}
	header->key = 0;
	return true;
}

/* Only during a rotation, when there are several keys, does this look at each request. */
static void count_by_key(struct answerer *answerer, size_t count, size_t admitted)
{
	const struct fleet_keys *known = &answerer->plan->rules.fleet_keys;
	_Atomic uint64_t *requests = answerer->channel.counters->key_requests;

	if (known->count == 1) {
		counter_add(&requests[known->keys[0].number], admitted);
		return;
	}
	for (size_t place = 0; place < count; place++) {
		const struct fleet_key *key = answerer->auth.keys[place].fleet_key;

		if (key != NULL && header_of(&answerer->burst[place])->key == 0)
			counter_add(&requests[key->number], 1);
	}
}

static void disown(struct datagram *datagram, struct request_keys *keys)
{
	keys->fleet_key = NULL;
	header_of(datagram)->key = UINT8_MAX;
}

static void decrypt_request(struct answerer *answerer, size_t place)
{
	struct authenticator *auth = &answerer->auth;
	struct datagram *datagram = &answerer->burst[place];
	struct wire_header *header = header_of(datagram);
	struct device_key *key = &auth->device_keys[place];
	bool is_admitted = header->key == 0;

	device_key_derive(key, auth->keys[place].fleet_key, &header->device);
	/* The tag covers the header as it was sent. */
	header->key = key->number;
	if (!wire_decrypt_request(datagram->payload, key)) {
		disown(datagram, &auth->keys[place]);
		return;
	}
	if (is_admitted)
		header->key = 0;
	datagram->size -= WIRE_NONCE_SIZE;
	debug_assert(datagram->size >= WIRE_REQUEST_MIN);
	auth->encrypted |= 1U << place;
	count_one(answerer, COUNT_ENCRYPTED_REQUESTS);
}

/* Decrypts the authentic requests that need it, and holds back the rest if the rules say so. */
static __attribute__((noinline)) void decrypt_requests(struct answerer *answerer, size_t count)
{
	for (size_t place = 0; place < count; place++) {
		const struct fleet_key *fleet_key = answerer->auth.keys[place].fleet_key;

		if (fleet_key == NULL)
			continue;
		if (is_encrypted(&answerer->burst[place]))
			decrypt_request(answerer, place);
		else if (answerer->plan->rules.requires_encryption)
			header_of(&answerer->burst[place])->key = fleet_key->number;
	}
}

void auth_open_burst(struct answerer *answerer, size_t count)
{
	struct request_keys *first = answerer->auth.keys;
	struct datagram *datagram = answerer->burst;
	bool any_encrypted = compute_macs(answerer, count);
	size_t admitted = count;

	debug_assert(answerer->auth.encrypted == 0);
	for (struct request_keys *keys = first; keys < first + count; keys++, datagram++) {
		if (keys->fleet_key == NULL || !mac_equal(keys->mac, claimed_mac(datagram))) {
			disown(datagram, keys);
			admitted--;
		} else if (!admit_authentic(answerer, datagram, keys)) {
			admitted--;
		}
	}
	count_by_key(answerer, count, admitted);
	if (any_encrypted || answerer->plan->rules.requires_encryption)
		decrypt_requests(answerer, count);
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
	} else if (answerer->plan->rules.requires_encryption &&
	           !came_encrypted(answerer, exchange)) {
		/* Even if it is stale: a device's first request has none of its attributes yet. */
		count_one(answerer, COUNT_CLEAR_REFUSALS);
		respond_refused(answerer, exchange, REFUSED_NOT_ENCRYPTED);
	} else if (exchange->datagram->size + WIRE_MAC_SIZE >= WIRE_LIST_REQUEST_SIZE) {
		/* Any RETRY brings the clock. A device's first request wants the list as well. */
		respond_attribute_list(answerer, exchange);
	} else {
		respond_retry(answerer, exchange, 0);
	}
}

static void encrypt_reply(struct authenticator *auth, const struct device_key *key,
                          struct datagram *datagram)
{
	debug_assert(datagram->size + WIRE_CIPHER_SIZE <= WIRE_PAYLOAD_MAX);
	sodium_increment(auth->nonce, sizeof(auth->nonce));
	datagram->size = wire_encrypt(datagram->payload, key, auth->nonce);
}

void auth_seal_reply(struct authenticator *auth, const struct fleet_key *fleet_key,
                     struct datagram *datagram, bool encrypts)
{
	struct device_key key;

	debug_assert(datagram->size >= WIRE_HEADER_SIZE);
	device_key_derive(&key, fleet_key, &header_of(datagram)->device);
	if (encrypts || header_of(datagram)->type == WIRE_ASSIGN)
		encrypt_reply(auth, &key, datagram);
	else
		datagram->size = wire_sign(datagram->payload, datagram->size, &key);
}

/* Seals the replies to encrypted requests, and leaves them no key to be signed with. */
static __attribute__((noinline)) void encrypt_replies(struct authenticator *auth,
                                                      struct datagram *burst)
{
	for (; auth->encrypted != 0; auth->encrypted &= auth->encrypted - 1) {
		unsigned place = __builtin_ctz(auth->encrypted);

		auth->keys[place].fleet_key = NULL;
		if (burst[place].size > 0)
			encrypt_reply(auth, &auth->device_keys[place], &burst[place]);
	}
}

void auth_seal_burst(struct answerer *answerer, size_t count)
{
	struct authenticator *auth = &answerer->auth;
	struct datagram *datagram = answerer->burst;

	if (auth->encrypted != 0)
		encrypt_replies(auth, datagram);
	for (struct request_keys *keys = auth->keys; keys < auth->keys + count;
	     keys++, datagram++) {
		struct wire_header *header = header_of(datagram);
		size_t size = datagram->size;

		if (keys->fleet_key == NULL || size == 0)
			continue;
		if (header->type == WIRE_ASSIGN) {
			auth_seal_reply(auth, keys->fleet_key, datagram, true);
			continue;
		}
		debug_assert(size + WIRE_MAC_SIZE <= WIRE_PAYLOAD_MAX);
		header->key = keys->fleet_key->number;
		datagram->size = size + WIRE_MAC_SIZE;
		mac_queue_add(&auth->macs, (uint8_t *)header, NULL, keys->mac_key,
		              (uint8_t *)header + size);
	}
	mac_queue_run(&auth->macs);
}
