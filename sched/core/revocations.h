/* Devices that are shut out. Workers refuse them by their entries in the device table. */
#pragma once

#include "sched/core/core.h"

#define REVOCATIONS_MAX 1000000

/* Takes the device's seat away too. Repeating either is harmless. */
bool core_revoke(struct core *core, const struct device_id *id, GError **error);
void core_reinstate(struct core *core, const struct device_id *id);

void revocation_restore(struct core *core, const struct revocation_record *record);

/* {"device", "revoked": BOOL} */
json_t *view_revocation(const struct core *core, const struct device_id *id);

/* {"revocations": [...], "next": PLACE or null}: up to `limit`, from the place `from` on. */
json_t *view_revocations(const struct core *core, uint32_t from, uint32_t limit);
