/*
 * The participants of every series. One thread writes, and workers read under RCU. A change shows
 * at once, even before its commit: all that it can do is keep an offer from being made.
 */
#pragma once

#include "shm/memory/region.h"
#include "shm/types/series.h"

struct series_table;

/* `seed` is that of device_hash(). */
struct series_table *series_table_create(struct region *region, uint64_t seed);

/* Every reader must have stopped. */
void series_table_destroy(struct series_table *table);

enum series_bar {
	BAR_NONE,
	BAR_PARTICIPATION,
	BAR_SEPARATION,
	BAR_EXCLUDED,
};

/*
 * What keeps the device from the series' round of that number. Any RCU reader may call this.
 * `last_job` becomes the series' job that it served last, whose cooldown counts too, or 0.
 */
enum series_bar series_table_bars(const struct series_table *table,
                                  const struct series_limits *limits, uint32_t round,
                                  const struct device_id *id, uint64_t hash, uint32_t *last_job);

/* Only the writer calls the rest. Participants have positions from 0, in the order that they came.
 */

#define NO_PARTICIPANT UINT32_MAX

uint32_t series_table_count(const struct series_table *table, uint32_t series);

/* The device's position, or NO_PARTICIPANT. */
uint32_t series_table_find(const struct series_table *table, uint32_t series,
                           const struct device_id *id);
struct participant series_table_get(const struct series_table *table, uint32_t series,
                                    uint32_t position);

/* Adds the participant, or overwrites it. Returns its position, or NO_PARTICIPANT for no memory. */
uint32_t series_table_put(struct series_table *table, uint32_t series,
                          const struct participant *participant);

/* Each takes a time that does not grow with the participants. */
void series_table_remove(struct series_table *table, uint32_t series);
void series_table_clear(struct series_table *table);

/* What all series take, what one does, and how much more it takes with one more participant. */
size_t series_table_bytes(const struct series_table *table);
size_t series_table_bytes_of(const struct series_table *table, uint32_t series);
size_t series_table_next_bytes(const struct series_table *table, uint32_t series);

/* `participant` is NULL for a series that is removed. */
typedef void series_watcher(void *context, uint32_t series, const struct participant *participant);

/* Has `watch` called for every later change, or stops that if it is NULL. */
void series_table_watch(struct series_table *table, series_watcher *watch, void *context);

/* A walk over the table, which may change between its steps. It starts as all zeros. */
struct series_cursor {
	uint32_t bucket;
	uint32_t series;
	uint32_t position;
};

/* Meets every participant that was there when the walk began. False at the end. */
bool series_table_step(const struct series_table *table, struct series_cursor *cursor,
                       struct participant *participant);
