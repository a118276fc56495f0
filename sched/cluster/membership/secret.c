#include "sched/cluster/membership/secret.h"

#include <sodium.h>

#include "sched/spec/problem.h"
#include "shm/base/invariant.h"

/* Release 0.1.0 derives the first two alike. */
#define CONTEXT "mustercl"

enum purpose {
	FOR_LINKS = 1,
	FOR_HASH_SEED = 2,
	FOR_NAME = 3,
};

static_assert(LINK_KEY_SIZE == crypto_kdf_KEYBYTES, "a name derives from the links' key");

bool secret_link_key(GBytes *secret, uint8_t link_key[LINK_KEY_SIZE])
{
	if (g_bytes_get_size(secret) != crypto_kdf_KEYBYTES)
		return false;
	crypto_kdf_derive_from_key(link_key, LINK_KEY_SIZE, FOR_LINKS, CONTEXT,
	                           g_bytes_get_data(secret, NULL));
	return true;
}

bool secret_derive(struct membership *membership, GBytes *secret, struct etcd *etcd,
                   const struct cluster_options *options, GError **error)
{
	g_autofree char *key = cluster_key(options, "hash_seed");
	json_auto_t *found = etcd_ask(etcd, "kv/txn", json_pack("{s[o]}", "success", etcd_get(key)),
	                              cluster_call_timeout(options), error);
	uint64_t seed[crypto_kdf_BYTES_MIN / sizeof(uint64_t)];

	if (found == NULL)
		return false;

	g_autoptr(GBytes) kept = etcd_read_bytes(etcd_got(found, 0), "value");
	bool is_secret = secret_link_key(secret, membership->link_key);

	assert(is_secret);
	if (etcd_got(found, 0) == NULL)
		crypto_kdf_derive_from_key((uint8_t *)seed, sizeof(seed), FOR_HASH_SEED, CONTEXT,
		                           g_bytes_get_data(secret, NULL));
	else if (g_bytes_get_size(kept) == sizeof(seed[0]))
		memcpy(seed, g_bytes_get_data(kept, NULL), sizeof(seed[0]));
	else
		return refuse(error, PROBLEM_INVALID, "%s in etcd is not muster's", key);
	membership->hash_seed = GUINT64_FROM_LE(seed[0]);
	return true;
}

bool secret_rotate(struct membership *membership, const struct cluster_options *options,
                   int64_t term, GError **error)
{
	g_autofree char *leader_key = cluster_key(options, "leader");
	g_autofree char *secret_key = cluster_key(options, "secret");
	g_autofree char *seed_key = cluster_key(options, "hash_seed");
	uint64_t seed = GUINT64_TO_LE(membership->hash_seed);
	uint8_t fresh[crypto_kdf_KEYBYTES];

	randombytes_buf(fresh, sizeof(fresh));

	g_autoptr(GBytes) secret = g_bytes_new_static(fresh, sizeof(fresh));
	struct etcd *etcd = etcd_open(&options->etcd);
	json_t *request =
		json_pack("{s[o] s[oo]}", "compare", etcd_if_created_at(leader_key, term),
	                  "success", etcd_put(secret_key, etcd_bytes(fresh, sizeof(fresh)), 0),
	                  etcd_put(seed_key, etcd_bytes(&seed, sizeof(seed)), 0));
	json_auto_t *response =
		etcd_ask(etcd, "kv/txn", request, cluster_call_timeout(options), error);

	etcd_close(etcd);
	if (response == NULL)
		return false;
	if (!etcd_succeeded(response))
		return refuse(error, PROBLEM_FAILED, "this node no longer leads");
	return secret_link_key(secret, membership->link_key);
}

const char *secret_name(const struct membership *membership, char name[SECRET_NAME_SIZE])
{
	uint8_t digest[crypto_kdf_BYTES_MIN];

	crypto_kdf_derive_from_key(digest, sizeof(digest), FOR_NAME, CONTEXT, membership->link_key);
	return sodium_bin2hex(name, SECRET_NAME_SIZE, digest, SECRET_NAME_SIZE / 2);
}
