/* Every key and random choice of the core follows from one seed, so that a run can be replayed. */
#include <sodium.h>

#include "sched/core/model/model.h"

#define TICKET_KEY_LIFE_MS ((int64_t)3600 * 1000)

static_assert(CORE_SEED_SIZE == crypto_kdf_KEYBYTES, "the seed is the master key");

void keys_make(struct model *model, void *secret, size_t size)
{
	assert(size >= crypto_kdf_BYTES_MIN && size <= crypto_kdf_BYTES_MAX);
	crypto_kdf_derive_from_key(secret, size, model->keys.made++, "mustercr", model->keys.seed);
}

GRand *keys_make_random(struct model *model)
{
	guint32 seed[8];

	keys_make(model, seed, sizeof(seed));
	return g_rand_new_with_seed_array(seed, G_N_ELEMENTS(seed));
}

void keys_renew(struct model *model)
{
	struct server_record *server = &model->server;
	/* A key is accepted for two lives, so every ticket lapses before its key does. */
	int64_t life = MAX(TICKET_KEY_LIFE_MS, 2 * model->settings.offer_ttl);
	bool is_new = server->ticket_key_since == 0;

	if (is_new || model->now - server->ticket_key_since >= life) {
		if (is_new) {
			keys_make(model, server->lease_key, sizeof(server->lease_key));
			keys_make(model, server->ticket_keys, sizeof(server->ticket_keys));
		} else {
			keys_make(model, server->ticket_keys[++server->ticket_key_number % 2],
			          TICKET_KEY_SIZE);
		}
		server->ticket_key_since = model->now;
		journal_server(model);
		model->dirty.plan = true;
	}
	timer_set(model, &model->keys.rotation, TIMER_TICKET_KEY, server->ticket_key_since + life);
}

uint64_t keys_lease_secret(const struct model *model, uint64_t serial)
{
	uint64_t secret;

	crypto_shorthash((uint8_t *)&secret, (const uint8_t *)&serial, sizeof(serial),
	                 model->server.lease_key);
	return secret;
}

/* The first draw past so many percent of them, modulo 2^64. */
static uint64_t draw_at(double percent)
{
	return percent < 100 ? (uint64_t)ldexp(percent / 100, 64) : 0;
}

struct draw_range keys_draw_range(const struct model *model, const struct job_spec *spec)
{
	uint64_t low = draw_at(spec->percent.low);
	uint64_t high = draw_at(spec->percent.high);
	uint64_t secret[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];

	/* It is for every device or for none. */
	if (low == high)
		return (struct draw_range){.above = spec->percent.high - spec->percent.low < 50};

	g_autofree char *name = g_strdup_printf("draw %s %s", spec->tenant, job_spec_series(spec));

	crypto_generichash((uint8_t *)secret, sizeof(secret), (const uint8_t *)name, strlen(name),
	                   model->server.lease_key, sizeof(model->server.lease_key));
	return (struct draw_range){GUINT64_FROM_LE(secret[0]) | 1, low, -high};
}

/* The same bits for the same `purpose`, which has eight letters. */
static uint64_t fixed_bits(const struct model *model, const char *purpose)
{
	uint64_t bits[crypto_kdf_BYTES_MIN / sizeof(uint64_t)];

	crypto_kdf_derive_from_key((uint8_t *)bits, sizeof(bits), 0, purpose, model->keys.seed);
	return bits[0];
}

uint32_t keys_clock_epoch(const struct model *model)
{
	/* Well away from 0, which a device sends until it has heard the clock. */
	return (uint32_t)fixed_bits(model, "musterep") / 2 + (1U << 20);
}

uint64_t keys_feed_epoch(const struct model *model)
{
	return fixed_bits(model, "musterfd");
}
