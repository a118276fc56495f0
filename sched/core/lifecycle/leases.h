/*
 * The life of a lease and of a binding. These change one seat and nothing else: the caller goes on
 * to round_review(), which draws the consequences for the gang, the round and the job.
 */
#pragma once

#include "sched/core/model/objects.h"
#include "shm/waiting_room.h"

/* Seats the device. It is held until its gang is whole; then all of that gang run. */
struct lease *lease_grant(struct core *core, struct round *round, const struct device_id *id,
                          const struct device_address *address,
                          const struct device_profile *profile, uint16_t turn);

/* `took_ms` 0: as long as it has run. */
void lease_report(struct core *core, struct lease *lease, uint32_t took_ms);
void lease_confirm(struct core *core, struct lease *lease);

/* Frees its seat, whether it is held, running or reported. */
void lease_end(struct core *core, struct lease *lease, enum gone_reason reason);

/* Ends every lease that has a seat in the gang. */
void gang_release(struct core *core, struct gang *gang);

/* Its tombstone has passed. The lease itself stays for as long as its seat can be read. */
void lease_bury(struct core *core, struct lease *lease);

/* Buries it, erases it from the store and frees it. */
void lease_discard(struct core *core, struct lease *lease);
void lease_free(struct lease *lease);

/* A stored lease. Records come in the order that they were made. */
void lease_restore(struct core *core, struct round *round, const struct lease_record *record);

void binding_make(struct core *core, struct round *round, const struct waiting_device *device,
                  uint16_t turn);

/* Frees it. Bindings are not stored, and leave no tombstone. */
void binding_drop(struct core *core, struct lease *binding);
