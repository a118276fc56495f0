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

/* For an etcd without the secret. A restore of a backup leaves only the log. */
static bool may_make_secret(struct etcd *etcd, const struct cluster_options *options,
                            GError **error)
{
	if (!options->has_joined)
		return true;

	json_auto_t *found = cluster_ask_key(etcd, options, "head", error);

	return found != NULL &&
	       (etcd_got(found, 0) != NULL ||
	        refuse(error, PROBLEM_INVALID,
	               "this state folder has been used, but the keys under /muster/%s/ have "
	               "vanished from etcd. Check cluster.etcd and cluster.name; then restore a "
	               "backup with musterd --move-to etcd --from FILE, or empty the folder to "
	               "start afresh",
	               options->name));
}

static GBytes *secret_in(const json_t *pair, const struct cluster_options *options, GError **error)
{
	g_autoptr(GBytes) secret = etcd_read_bytes(pair, "value");

	if (g_bytes_get_size(secret) == crypto_kdf_KEYBYTES)
		return g_steal_pointer(&secret);
	refuse(error, PROBLEM_INVALID, "/muster/%s/secret in etcd is not muster's", options->name);
	return NULL;
}

/* Leaves `secret` NULL if there is none, and one may be made. */
static bool find_secret(GBytes **secret, struct etcd *etcd, const struct cluster_options *options,
                        GError **error)
{
	json_auto_t *found = cluster_ask_key(etcd, options, "secret", error);

	if (found == NULL)
		return false;
	if (etcd_got(found, 0) == NULL)
		return may_make_secret(etcd, options, error);
	*secret = secret_in(etcd_got(found, 0), options, error);
	return *secret != NULL;
}

/* Another node may be first, and then its secret holds. */
static GBytes *make_secret(struct etcd *etcd, const struct cluster_options *options, GError **error)
{
	g_autofree char *key = cluster_key(options, "secret");
	uint8_t fresh[crypto_kdf_KEYBYTES];

	randombytes_buf(fresh, sizeof(fresh));

	json_auto_t *made = etcd_ask(etcd, "kv/txn",
	                             etcd_put_if_absent(key, etcd_bytes(fresh, sizeof(fresh)), 0),
	                             cluster_call_timeout(options), error);

	return made != NULL ? secret_in(etcd_winning_value(made), options, error) : NULL;
}

/* The secret must have been read before this call. */
static bool derive(struct membership *membership, GBytes *secret, struct etcd *etcd,
                   const struct cluster_options *options, GError **error)
{
	json_auto_t *found = cluster_ask_key(etcd, options, "hash_seed", error);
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
		return refuse(error, PROBLEM_INVALID,
		              "/muster/%s/hash_seed in etcd is not muster's", options->name);
	membership->hash_seed = GUINT64_FROM_LE(seed[0]);
	return true;
}

bool secret_check(struct etcd *etcd, const struct cluster_options *options, GError **error)
{
	g_autoptr(GBytes) secret = NULL;

	return find_secret(&secret, etcd, options, error);
}

/* It reads first, since a full etcd refuses whatever might write. */
bool secret_fetch(struct membership *membership, struct etcd *etcd,
                  const struct cluster_options *options, GError **error)
{
	g_autoptr(GBytes) secret = NULL;

	if (!find_secret(&secret, etcd, options, error))
		return false;
	if (secret == NULL)
		secret = make_secret(etcd, options, error);
	return secret != NULL && derive(membership, secret, etcd, options, error);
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
