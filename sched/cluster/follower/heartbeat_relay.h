/*
 * A PING never leaves its worker, which only notes the time in the device's entry. So the node's
 * main thread looks now and then at the entries whose times the leader acts on, and passes on those
 * that have moved.
 */
#pragma once

#include "sched/cluster/link/messages.h"

struct heartbeat_relay;

struct heartbeat_relay *heartbeat_relay_create(const struct shm *shm);
void heartbeat_relay_destroy(struct heartbeat_relay *relay);

/* Call this for each entry that is put in the table. It is watched until its lease changes. */
void heartbeat_relay_watch(struct heartbeat_relay *relay, const struct device_entry *entry,
                           uint64_t hash, uint32_t offer_ttl_ms);

/* Looks at the entries that are due, and adds a message for each that has been heard. */
void heartbeat_relay_report(struct heartbeat_relay *relay, GByteArray *frame);
