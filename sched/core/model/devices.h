/* The core's own record of each device's leases. The device table is a published copy of it. */
#pragma once

#include "sched/core/model/objects.h"

GHashTable *devices_create(void);

/* NULL if the device has no lease or tombstone, and is not revoked. */
struct device *device_find(const struct core *core, const struct device_id *id, uint64_t hash);
struct device *device_find_or_add(struct core *core, const struct device_id *id);

/* Makes the lease its device's newest, or takes it from the device for good. */
void device_attach(struct core *core, struct lease *lease);
void device_detach(struct core *core, struct lease *lease);

/* The device table is to get its entry again. */
void device_touch(struct core *core, struct device *device);

/* These take NULL for a device that is not known. */
struct lease *device_holding(const struct device *device);
struct lease *device_lease_by_serial(const struct device *device, uint64_t serial);
uint16_t device_turn(const struct device *device, const struct round *round);
bool device_is_barred(const struct device *device, const struct round *round, int64_t now);

/* What a tombstone keeps its device from: its round, and its job until this time. */
bool lease_bars_round(const struct lease *lease);
int64_t lease_rests_until(const struct lease *lease);

void lease_profile(const struct lease *lease, struct device_profile *profile);
