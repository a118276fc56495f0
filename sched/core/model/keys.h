/* The server's secrets. Each is stored by the commit that comes before its first use. */
#pragma once

#include "sched/core/model/objects.h"

/* Fresh key material, which follows from the seed. At least 16 bytes. */
void keys_make(struct core *core, void *secret, size_t size);

/* Makes the keys of a new server, and from then on rotates those that sign tickets. */
void keys_start(struct core *core);

/* See struct plan_rules. The same until the server stops. */
uint32_t keys_clock_epoch(const struct core *core);
