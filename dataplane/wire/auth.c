/* Derives keys, and seals and opens datagrams, with libsodium's primitives. */
#include "dataplane/wire/auth.h"

#include <assert.h>
#include <sodium.h>

static_assert(WIRE_MAC_SIZE == crypto_shorthash_siphashx24_BYTES, "a MAC is a SipHash-128");
static_assert(WIRE_MAC_SIZE == crypto_aead_xchacha20poly1305_ietf_ABYTES, "or a Poly1305 tag");
static_assert(WIRE_NONCE_SIZE == crypto_aead_xchacha20poly1305_ietf_NPUBBYTES, "XChaCha20's");

void fleet_key_expand(struct fleet_key *key, uint8_t number,
                      const uint8_t secret[FLEET_SECRET_SIZE])
{
	static const uint8_t mac_label[] = "muster 1 mac";
	static const uint8_t cipher_label[] = "muster 1 cipher";

	key->number = number;
	crypto_generichash_blake2b(key->mac_root, sizeof(key->mac_root), mac_label,
	                           sizeof(mac_label) - 1, secret, FLEET_SECRET_SIZE);
	crypto_generichash_blake2b(key->cipher_root, sizeof(key->cipher_root), cipher_label,
	                           sizeof(cipher_label) - 1, secret, FLEET_SECRET_SIZE);
}

void device_key_derive(struct device_key *key, const struct fleet_key *fleet,
                       const struct device_id *id)
{
	key->number = fleet->number;
	crypto_shorthash_siphashx24(key->mac, id->bytes, sizeof(id->bytes), fleet->mac_root);
	crypto_generichash_blake2b(key->cipher, sizeof(key->cipher), id->bytes, sizeof(id->bytes),
	                           fleet->cipher_root, sizeof(fleet->cipher_root));
}

const char *device_key_format(const struct device_key *key, char text[DEVICE_KEY_TEXT_SIZE])
{
	return sodium_bin2hex(text, DEVICE_KEY_TEXT_SIZE, (const uint8_t *)key, sizeof(*key));
}

bool device_key_parse(struct device_key *key, const char *text)
{
	size_t size = 0;
	int status = sodium_hex2bin((uint8_t *)key, sizeof(*key), text, strlen(text), " \t\r\n",
	                            &size, NULL);

	return status == 0 && size == sizeof(*key) && key->number != 0;
}

size_t wire_sign(uint8_t *datagram, size_t size, const struct device_key *key)
{
	size_t end = wire_signed_size(datagram);

	((struct wire_header *)datagram)->key = key->number;
	crypto_shorthash_siphashx24(datagram + end, datagram, end, key->mac);
	return size > end + WIRE_MAC_SIZE ? size : end + WIRE_MAC_SIZE;
}

/* The tag covers the header, and so its type: no reply opens as a request, or the reverse. */
static size_t encrypt_body(uint8_t *datagram, size_t size, const struct device_key *key,
                           const uint8_t nonce[WIRE_NONCE_SIZE])
{
	struct wire_header *header = (struct wire_header *)datagram;
	uint8_t *body = datagram + WIRE_HEADER_SIZE;

	header->key = key->number;
	header->flags |= WIRE_FLAG_ENCRYPTED;
	crypto_aead_xchacha20poly1305_ietf_encrypt(body, NULL, body, size, datagram,
	                                           WIRE_HEADER_SIZE, NULL, nonce, key->cipher);
	memcpy(body + size + WIRE_MAC_SIZE, nonce, WIRE_NONCE_SIZE);
	return WIRE_HEADER_SIZE + size + WIRE_CIPHER_SIZE;
}

/* `size` is that of the plain body, which goes behind the header of `plain`. */
static bool decrypt_body(const uint8_t *datagram, size_t size, const struct device_key *key,
                         uint8_t *plain)
{
	const uint8_t *body = datagram + WIRE_HEADER_SIZE;

	return crypto_aead_xchacha20poly1305_ietf_decrypt(
		       plain + WIRE_HEADER_SIZE, NULL, NULL, body, size + WIRE_MAC_SIZE, datagram,
		       WIRE_HEADER_SIZE, body + size + WIRE_MAC_SIZE, key->cipher) == 0;
}

size_t wire_encrypt(uint8_t *datagram, const struct device_key *key,
                    const uint8_t nonce[WIRE_NONCE_SIZE])
{
	return encrypt_body(datagram, wire_header_of(datagram)->body_size, key, nonce);
}

size_t wire_encrypt_request(uint8_t *datagram, size_t size, const struct device_key *key,
                            const uint8_t nonce[WIRE_NONCE_SIZE])
{
	struct wire_header *header = (struct wire_header *)datagram;
	size_t plain_size = header->body_size;

	assert(wire_signed_size(datagram) + WIRE_CIPHER_SIZE + WIRE_MAC_SIZE <= WIRE_PAYLOAD_MAX);
	header->body_size += WIRE_CIPHER_SIZE;
	encrypt_body(datagram, plain_size, key, nonce);
	return wire_sign(datagram, size, key);
}

size_t wire_seal_request(uint8_t *datagram, size_t size, const struct device_key *key,
                         bool encrypts)
{
	uint8_t nonce[WIRE_NONCE_SIZE];

	assert(key->number != 0 || !encrypts);
	if (!encrypts)
		return key->number != 0 ? wire_sign(datagram, size, key) : size;
	/* Not from a seed or a count, which a restart or a cloned image would repeat. */
	randombytes_buf(nonce, sizeof(nonce));
	return wire_encrypt_request(datagram, size, key, nonce);
}

bool wire_decrypt_request(uint8_t *datagram, const struct device_key *key)
{
	struct wire_header *header = (struct wire_header *)datagram;

	if (header->body_size < WIRE_CIPHER_SIZE ||
	    !decrypt_body(datagram, header->body_size - WIRE_CIPHER_SIZE, key, datagram))
		return false;
	header->body_size -= WIRE_CIPHER_SIZE;
	header->flags &= ~WIRE_FLAG_ENCRYPTED;
	return true;
}

static bool decrypt(const uint8_t *datagram, size_t size, const struct device_key *key,
                    uint8_t *plain)
{
	memcpy(plain, datagram, WIRE_HEADER_SIZE);
	return wire_signed_size(datagram) + WIRE_CIPHER_SIZE <= size &&
	       decrypt_body(datagram, wire_header_of(datagram)->body_size, key, plain);
}

static bool verify(const uint8_t *datagram, size_t size, const struct device_key *key,
                   uint8_t *plain)
{
	size_t end = wire_signed_size(datagram);
	uint8_t mac[WIRE_MAC_SIZE];

	if (end + WIRE_MAC_SIZE > size)
		return false;
	memcpy(plain, datagram, end);
	crypto_shorthash_siphashx24(mac, plain, end, key->mac);
	return mac_equal(mac, datagram + end);
}

/* Writes the plain datagram, if this one is authentic. */
static bool unseal(const uint8_t *datagram, size_t size, const struct device_key *key,
                   uint8_t *plain)
{
	const struct wire_header *sealed = wire_header_of(datagram);
	struct wire_header *header = (struct wire_header *)plain;
	bool encrypted = (sealed->flags & WIRE_FLAG_ENCRYPTED) != 0;

	if (sealed->key != key->number || (sealed->type == WIRE_ASSIGN && !encrypted) ||
	    !(encrypted ? decrypt : verify)(datagram, size, key, plain))
		return false;
	header->key = 0;
	header->flags &= ~WIRE_FLAG_ENCRYPTED;
	return true;
}

enum wire_verdict wire_reply_open(const uint8_t *datagram, size_t size,
                                  const struct device_key *key, uint8_t plain[WIRE_PAYLOAD_MAX],
                                  struct wire_reply *reply)
{
	enum wire_verdict verdict = WIRE_UNKNOWN_KEY;

	if (key->number == 0)
		return wire_reply_read(datagram, size, reply);
	if (size < WIRE_HEADER_SIZE || size > WIRE_PAYLOAD_MAX)
		return WIRE_MALFORMED;
	if (unseal(datagram, size, key, plain)) {
		verdict = wire_reply_read(plain, wire_signed_size(plain), reply);
		reply->header.key = key->number;
		reply->header.flags = wire_header_of(datagram)->flags;
	} else if (wire_header_of(datagram)->type == WIRE_REFUSED) {
		/* A server that lacks the key can say so only in the clear. */
		verdict = wire_reply_read(datagram, size, reply);
		reply->header.key = 0;
	}
	return verdict;
}
