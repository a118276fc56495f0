/*
 * What the fleet is like: a bounded sample of the devices that checked in over the last 24 hours.
 * A device is in it or not by the hash of its id, so one that asks more often counts no more.
 * An arrival is a device's first check-in, or its first after more than `ttl` away. One that
 * arrives far more often than nearly all others counts only a few times as much as they. Pure.
 * Profiles are kept as they came, so a new attribute list needs a new supply.
 */
#pragma once

#include "sched/spec/condition.h"
#include "shm/channel/events.h"

struct supply_sample {
	struct device_id id;
	uint64_t hash;
	int64_t arrived; /* the latest time that it did */
	int64_t seen;
	double arrival_rate; /* its part of the fleet's arrivals a second */
	bool stays;          /* it has checked in twice in one visit */
	struct device_address address;
	/* With no space for tags unless the attributes have some: copy only its profile_size(). */
	struct device_profile profile;
};

struct supply_estimate {
	double share;   /* of the distinct devices in the window */
	double rate;    /* arrivals a second */
	double live;    /* distinct devices seen within `ttl` */
	size_t sampled; /* how many samples are in the set */
};

struct supply;

struct supply *supply_create(int64_t ttl, bool has_tags);
void supply_destroy(struct supply *supply);
void supply_set_ttl(struct supply *supply, int64_t ttl);

void supply_add(struct supply *supply, const struct sighting *sighting);

/* Forgets what has aged out, and brings rates up to date. Call it every tick: it is cheap. */
void supply_advance(struct supply *supply, int64_t now);

/* Before then, supply_advance() changes nothing but the time. */
int64_t supply_next_change(const struct supply *supply);

/* For shm's sample_threshold. It falls as the sample fills, and rises again as it empties. */
uint64_t supply_threshold(const struct supply *supply);

/* `set` NULL: the whole fleet, in constant time. Otherwise one pass over the sample. */
struct supply_estimate supply_estimate(const struct supply *supply, const struct device_set *set);

/* The same for the devices of a set that these draws take. */
struct supply_estimate supply_estimate_within(const struct supply *supply,
                                              const struct device_set *set,
                                              const struct draw_range *draws);

/* The sample, in an order that has nothing to do with the devices' attributes or habits, so that
 * any prefix is a smaller fair sample. Good until the next supply_add() or supply_advance(). */
const struct supply_sample *const *supply_samples(struct supply *supply, size_t *count);

/* All that were seen since then and maybe others, in no fair order, and with rates that may be
 * stale. Good until the next call, too. */
const struct supply_sample *const *supply_samples_since(struct supply *supply, int64_t since,
                                                        size_t *count);

/* The device with this hash, or NULL. Good until the supply next changes. */
const struct supply_sample *supply_find(const struct supply *supply, uint64_t hash);

/* How many of the fleet's devices each sample stands for. 1 for a small fleet. */
double supply_weight(const struct supply *supply);

/* Counts up when estimates may have moved enough to be worth computing again. */
uint64_t supply_version(const struct supply *supply);

/* How often a sample has come, gone, or changed its profile or whether it is live. */
uint64_t supply_changes(const struct supply *supply);
