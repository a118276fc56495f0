/*
 * Device keys, and the MAC or encryption around a datagram. The rest of this folder reads and
 * writes plain datagrams: sealing follows writing, and opening precedes reading.
 */
#pragma once

#include <sodium/crypto_verify_16.h>

#include "dataplane/wire/reply.h"
#include "dataplane/wire/siphash.h"
#include "shm/base/avx2.h"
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

/* Seals a reply by encrypting it, and returns its size. No nonce may be used twice. */
size_t wire_encrypt(uint8_t *datagram, const struct device_key *key,
                    const uint8_t nonce[WIRE_NONCE_SIZE]);

/* As wire_sign(), but it first encrypts the request's body. */
size_t wire_encrypt_request(uint8_t *datagram, size_t size, const struct device_key *key,
                            const uint8_t nonce[WIRE_NONCE_SIZE]);

/* Seals a request as its device does. If it is to be encrypted, the nonce is random. */
size_t wire_seal_request(uint8_t *datagram, size_t size, const struct device_key *key,
                         bool encrypts);

/*
 * Turns an encrypted request, whose MAC has been checked, into a plain one that still names its
 * key. Returns false if it does not open, and its body is then lost.
 */
bool wire_decrypt_request(uint8_t *datagram, const struct device_key *key);

/*
 * wire_reply_read() for a device that may have a key. The reply points into `plain` or `datagram`.
 * If it has one, a valid reply is authentic, but for a REFUSED whose `header.key` is 0. The header
 * keeps its flags.
 */
enum wire_verdict wire_reply_open(const uint8_t *datagram, size_t size,
                                  const struct device_key *key, uint8_t plain[WIRE_PAYLOAD_MAX],
                                  struct wire_reply *reply);

#define MAC_QUEUE_MAX 32

/* MACs of many datagrams, grouped by size so that they are computed together. It is empty if `used`
 * is 0. */
struct mac_queue {
	size_t used;
	struct siphash_group groups[MAC_QUEUE_MAX];
};

/* Finds the group for such messages, or begins it. */
static inline struct siphash_group *mac_queue_group(struct mac_queue *queue, size_t size,
                                                    const uint8_t *root)
{
	struct siphash_group *group = queue->groups;

	for (; group < queue->groups + queue->used; group++)
		if (group->size == size && group->root == root)
			return group;
	debug_assert(queue->used < MAC_QUEUE_MAX);
	queue->used++;
	group->size = size;
	group->root = root;
	group->name_offset = offsetof(struct wire_header, device);
	group->count = 0;
	return group;
}

/*
 * Has the datagram's MAC written to `mac`, at the latest by mac_queue_run(). Unless `fleet` is
 * NULL, its device's key is first derived from that, and written to `key`.
 */
static inline void mac_queue_add(struct mac_queue *queue, const uint8_t *datagram,
                                 const struct fleet_key *fleet, uint8_t key[SIPHASH_KEY_SIZE],
                                 uint8_t mac[WIRE_MAC_SIZE])
{
	const uint8_t *root = fleet != NULL ? fleet->mac_root : NULL;
	size_t size = wire_signed_size(datagram);
	struct siphash_group *group = queue->groups;

	if (__builtin_expect(queue->used == 0 || group->size != size || group->root != root, false))
		group = mac_queue_group(queue, size, root);

	size_t lane = group->count++;

	group->messages[lane] = datagram;
	group->keys[lane] = key;
	group->hashes[lane] = mac;
	if (lane == SIPHASH_GROUP - 1)
		siphash128_group(group);
}

static inline void mac_queue_run(struct mac_queue *queue)
{
	for (size_t i = 0; i < queue->used; i++)
		siphash128_group(&queue->groups[i]);
	queue->used = 0;
}

/* Compares in the same time wherever the MACs differ. */
static inline bool mac_equal(const uint8_t a[WIRE_MAC_SIZE], const uint8_t b[WIRE_MAC_SIZE])
{
#ifdef __x86_64__
	__m128i equal =
		_mm_cmpeq_epi8(_mm_loadu_si128((const void *)a), _mm_loadu_si128((const void *)b));

	return _mm_movemask_epi8(equal) == 0xffff;
#else
	return crypto_verify_16(a, b) == 0;
#endif
}
