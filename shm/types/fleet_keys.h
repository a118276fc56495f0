/* The fleet keys that a server accepts. dataplane/wire/auth.h makes and uses them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define FLEET_KEYS_MAX 4

/* A fleet key's secret is kept only as the two roots that devices' keys derive from. */
struct fleet_key {
	uint8_t number; /* from 1; datagrams name it */
	uint8_t mac_root[16];
	uint8_t cipher_root[32];
};

/* No two keys have the same number. With no key, devices are not authenticated. */
struct fleet_keys {
	uint8_t count;
	struct fleet_key keys[FLEET_KEYS_MAX];
};

static inline const struct fleet_key *fleet_key_find(const struct fleet_keys *keys, uint8_t number)
{
	for (size_t i = 0; i < keys->count; i++)
		if (keys->keys[i].number == number)
			return &keys->keys[i];
	return NULL;
}
