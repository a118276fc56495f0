/*
 * Device keys, and the MAC or encryption around a datagram. The rest of this folder reads and
 * writes plain datagrams: sealing follows writing, and opening precedes reading.
 */
#pragma once

#include "dataplane/wire/reply.h"
#include "dataplane/wire/siphash.h"
#include "shm/base/invariant.h"
#include "shm/types/fleet_keys.h"

#define FLEET_SECRET_SIZE 32

/* A device's own keys, derived from a fleet key and its id. */
struct device_key {
	uint8_t number; /* of the fleet key; 0: the device has no key */
	uint8_t mac[SIPHASH_KEY_SIZE];
	uint8_t cipher[32];
};

void fleet_key_expand(struct fleet_key *key, uint8_t number,
                      const uint8_t secret[FLEET_SECRET_SIZE]);
void device_key_derive(struct device_key *key, const struct fleet_key *fleet,
                       const struct device_id *id);

#define DEVICE_KEY_TEXT_SIZE (2 * sizeof(struct device_key) + 1)

/* Writes the key in hexadecimal, and returns `text`. */
const char *device_key_format(const struct device_key *key, char text[DEVICE_KEY_TEXT_SIZE]);

/* Returns false unless the text is a whole key in hexadecimal. */
bool device_key_parse(struct device_key *key, const char *text);

/* Returns the size of what the MAC covers, the header and the body. The MAC lies just after. */
static inline size_t wire_signed_size(const uint8_t *datagram)
{
	return WIRE_HEADER_SIZE + wire_header_of(datagram)->body_size;
}

/* Seals a plain datagram of `size` bytes, and returns its size. The MAC takes the place of padding
 * if there is any. */
size_t wire_sign(uint8_t *datagram, size_t size, const struct device_key *key);

/* Seals an ASSIGN, which is encrypted as well, and returns its size. No nonce may be used twice. */
size_t wire_encrypt(uint8_t *datagram, const struct device_key *key,
                    const uint8_t nonce[WIRE_NONCE_SIZE]);

/*
 * wire_reply_read() for a device that may have a key. The reply points into `plain` or `datagram`.
 * If it has one, a valid reply is authentic, but for a REFUSED whose `header.key` is 0.
 */
enum wire_verdict wire_reply_open(const uint8_t *datagram, size_t size,
                                  const struct device_key *key, uint8_t plain[WIRE_PAYLOAD_MAX],
                                  struct wire_reply *reply);

/* Hashes of many devices, queued so that they are computed together. Zeroed, it is empty. */
struct mac_queue {
	struct siphash_task tasks[SIPHASH_TASKS_MAX];
	size_t count;
};

/* Queues the derivation of a device's MAC key, which mac_queue_run() writes to `key`. */
static inline void mac_queue_derive(struct mac_queue *queue, const struct fleet_key *fleet,
                                    const struct device_id *id, uint8_t key[SIPHASH_KEY_SIZE])
{
	debug_assert(queue->count < SIPHASH_TASKS_MAX);
	queue->tasks[queue->count++] =
		(struct siphash_task){fleet->mac_root, id->bytes, sizeof(id->bytes), key};
}

/* Queues a datagram's MAC, which mac_queue_run() writes to `mac`. */
static inline void mac_queue_add(struct mac_queue *queue, const uint8_t *datagram,
                                 const uint8_t key[SIPHASH_KEY_SIZE], uint8_t mac[WIRE_MAC_SIZE])
{
	debug_assert(queue->count < SIPHASH_TASKS_MAX);
	queue->tasks[queue->count++] =
		(struct siphash_task){key, datagram, wire_signed_size(datagram), mac};
}

static inline void mac_queue_run(struct mac_queue *queue)
{
	siphash128_many(queue->tasks, queue->count);
	queue->count = 0;
}

/* Compares in the same time wherever the MACs differ. */
static inline bool mac_equal(const uint8_t a[WIRE_MAC_SIZE], const uint8_t b[WIRE_MAC_SIZE])
{
	uint64_t first[2];
	uint64_t second[2];

	memcpy(first, a, sizeof(first));
	memcpy(second, b, sizeof(second));

	/* Volatile, or the compiler might test the halves one after the other. */
	volatile uint64_t difference = (first[0] ^ second[0]) | (first[1] ^ second[1]);

	return difference == 0;
}
