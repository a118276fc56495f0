/*
 * A PING never leaves its worker, which only stamps the device's entry. So a node looks now and
 * then at the entries whose stamps the leader acts on, and passes on those that have moved.
 */
#pragma once

#include "sched/cluster/link/messages.h"

struct stamps;

struct stamps *stamps_create(const struct shm *shm);
void stamps_destroy(struct stamps *stamps);
void stamps_clear(struct stamps *stamps);

/* For each entry that is put. It is followed until its lease changes. */
void stamps_watch(struct stamps *stamps, const struct device_entry *entry, uint64_t hash,
                  uint32_t offer_ttl_ms);

void stamps_report(struct stamps *stamps, GByteArray *frame);
