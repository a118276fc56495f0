#include "sched/core/model/keys.h"

#include <sodium.h>

#include "sched/core/state.h"

#define TICKET_KEY_LIFE_MS ((int64_t)3600 * 1000)

void keys_make(struct core *core, void *secret, size_t size)
{
	G_STATIC_ASSERT(CORE_SEED_SIZE == crypto_kdf_KEYBYTES);

	if (crypto_kdf_derive_from_key(secret, size, core->secrets_made++, "mustercr",
	                               core->seed) != 0)
		g_error("no key can have %zu bytes", size);
}

static void rotate(struct core *core, struct timer *timer)
{
	struct server_record *server = &core->server;
	/* A key is accepted for two lives, so every ticket lapses before its key does. */
	int64_t life = MAX(TICKET_KEY_LIFE_MS, 2 * core->settings.offer_ttl);

	if (core->now - server->ticket_key_since >= life) {
		keys_make(core, server->ticket_keys[++server->ticket_key_number % 2],
		          TICKET_KEY_SIZE);
		server->ticket_key_since = core->now;
		server_store(core);
		planner_invalidate(core);
	}
	timer_set(&core->timers, timer, server->ticket_key_since + life, rotate);
}

void keys_start(struct core *core)
{
	struct server_record *server = &core->server;

	if (server->ticket_key_since == 0) {
		keys_make(core, server->lease_key, sizeof(server->lease_key));
		keys_make(core, server->ticket_keys, sizeof(server->ticket_keys));
		server->ticket_key_since = core->now;
		server_store(core);
	}
	rotate(core, &core->key_rotation);
}

uint32_t keys_clock_epoch(const struct core *core)
{
	uint32_t bits[crypto_kdf_BYTES_MIN / sizeof(uint32_t)];

	crypto_kdf_derive_from_key((uint8_t *)bits, sizeof(bits), 0, "musterep", core->seed);
	/* Well away from 0, which a device sends until it has heard the clock. */
	return bits[0] / 2 + (1U << 20);
}
