#include <assert.h>
#include <sodium.h>

#include "dataplane/answer/respond.h"

static_assert(BURST_MAX <= SIPHASH_JOBS_MAX, "a burst's MACs are one batch");

/* Requests are hashed so many at a time, while their lines of the replay filter are fetched. The
 * processor would stall on a whole burst of such fetches. */
#define PART 8

bool gate_init(struct gate *gate)
{
	if (sodium_init() < 0)
		return false;
	randombytes_buf(gate->nonce, sizeof(gate->nonce));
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

/* NULL unless the datagram is a request with room for a MAC, under a key that the server has. */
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
	struct gate *gate = &answerer->gate;

	for (size_t i = start; i < end; i++) {
		const struct datagram *datagram = &answerer->burst[i];
		struct pass *pass = &gate->passes[i];

		pass->fleet_key = claimed_key(&answerer->plan->rules.fleet_keys, datagram);
		if (pass->fleet_key == NULL)
			continue;
		__builtin_prefetch(line_of(answerer->shm, claimed_mac(datagram)), 1);
		mac_batch_derive(&gate->batch, pass->fleet_key, &header_of(datagram)->device,
		                 pass->mac_key);
	}
	mac_batch_run(&gate->batch);
}

/* A request can only echo a clock that was sent, so none can be kept for a time to come. */
static bool is_fresh(const struct answerer *answerer, const struct wire_header *header)
{
	return answerer->clock - header->clock <= WIRE_CLOCK_LIFE;
}

static void admit_authentic(struct answerer *answerer, struct datagram *datagram,
                            const uint8_t *mac)
{
	struct wire_header *header = header_of(datagram);

	datagram->size -= WIRE_MAC_SIZE;
	if (!is_fresh(answerer, header))
		tally(answerer, COUNT_STALE_REQUESTS);
	else if (!replay_line_add(line_of(answerer->shm, mac), mac))
		tally(answerer, COUNT_REPLAYS);
	else
		header->key = 0;
}

static void compute_macs(struct answerer *answerer, size_t start, size_t end,
                         uint8_t macs[][WIRE_MAC_SIZE])
{
	struct gate *gate = &answerer->gate;

	derive_keys(answerer, start, end);
	for (size_t i = start; i < end; i++)
		if (gate->passes[i].fleet_key != NULL)
			mac_batch_add(&gate->batch, answerer->burst[i].payload,
			              gate->passes[i].mac_key, macs[i]);
	mac_batch_run(&gate->batch);
}

void gate_open_burst(struct answerer *answerer, size_t count)
{
	struct gate *gate = &answerer->gate;
	uint8_t macs[BURST_MAX][WIRE_MAC_SIZE];

	for (size_t start = 0; start < count; start += PART)
		compute_macs(answerer, start, start + PART < count ? start + PART : count, macs);
	for (size_t i = 0; i < count; i++) {
		struct datagram *datagram = &answerer->burst[i];

		if (gate->passes[i].fleet_key != NULL &&
		    mac_equal(macs[i], claimed_mac(datagram))) {
			admit_authentic(answerer, datagram, macs[i]);
		} else {
			gate->passes[i].fleet_key = NULL;
			header_of(datagram)->key = UINT8_MAX;
		}
	}
}

uint8_t gate_key_number(const struct answerer *answerer, const struct datagram *datagram)
{
	const struct fleet_key *key = answerer->gate.passes[datagram - answerer->burst].fleet_key;

	return answerer->gate.on && key != NULL ? key->number : 0;
}

void gate_turn_away(struct answerer *answerer, struct exchange *exchange)
{
	if (gate_key_number(answerer, exchange->datagram) == 0) {
		tally(answerer, COUNT_BAD_KEYS);
		respond_refused(answerer, exchange, REFUSED_KEY);
	} else if (exchange->datagram->size + WIRE_MAC_SIZE >= WIRE_LIST_REQUEST_SIZE) {
		/* Any RETRY brings the clock. A device's first request wants the list as well. */
		respond_attribute_list(answerer, exchange);
	} else {
		respond_retry(answerer, exchange, 0);
	}
}

void gate_seal(struct gate *gate, const struct fleet_key *fleet_key, struct datagram *datagram)
{
	struct device_key key;

	device_key_derive(&key, fleet_key, &header_of(datagram)->device);
	if (header_of(datagram)->type == WIRE_ASSIGN) {
		sodium_increment(gate->nonce, sizeof(gate->nonce));
		datagram->size = wire_encrypt(datagram->payload, &key, gate->nonce);
	} else {
		datagram->size = wire_sign(datagram->payload, datagram->size, &key);
	}
}

void gate_seal_burst(struct answerer *answerer, size_t count)
{
	struct gate *gate = &answerer->gate;

	for (size_t i = 0; i < count; i++) {
		struct datagram *datagram = &answerer->burst[i];
		const struct pass *pass = &gate->passes[i];

		if (pass->fleet_key == NULL || datagram->size == 0)
			continue;
		if (header_of(datagram)->type == WIRE_ASSIGN) {
			gate_seal(gate, pass->fleet_key, datagram);
			continue;
		}
		header_of(datagram)->key = pass->fleet_key->number;
		mac_batch_add(&gate->batch, datagram->payload, pass->mac_key,
		              datagram->payload + datagram->size);
		datagram->size += WIRE_MAC_SIZE;
	}
	mac_batch_run(&gate->batch);
}
