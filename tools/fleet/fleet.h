/*
 * The devices that a generator or simulator plays: the rows of a devices file, or of a built-in
 * synthetic one. A fleet never changes once it is made, so any thread may read it.
 */
#pragma once

#include <assert.h>
#include <endian.h>

#include "sched/spec/problem.h"
#include "shm/types/device.h"

/* The column that scales the time that work takes. */
#define FLEET_SAMPLE_MS "sample_ms"

struct fleet_file {
	size_t row_count;    /* at least 1 */
	size_t column_count; /* the numeric columns, public and private alike */
	char **columns;      /* their names: each an attribute's, in lower case */
	double *values;      /* row by row; finite, or VALUE_MISSING for an empty cell */
	double *work_scales; /* for each row, its sample_ms over the median one; 1 without */
};

/* A CSV file with a header. With no `path`, the synthetic fleet: the same on every run, with the
 * columns cpu_f, ram, fp16_mem, android_os, sample_ms and dataset_size. */
struct fleet_file *fleet_file_load(const char *path, GError **error);
void fleet_file_free(struct fleet_file *fleet);

/* Its position in `columns`, or -1. Names ignore case. */
int fleet_find_column(const struct fleet_file *fleet, const char *name);

/* The row's values in the order of a server's list. Speed and all that it lacks are missing. */
void fleet_profile(const struct fleet_file *fleet, size_t row,
                   const struct attribute_list *attributes, struct device_profile *profile);

static inline size_t fleet_row_of(const struct fleet_file *fleet, uint64_t device)
{
	assert(fleet->row_count > 0);
	return device % fleet->row_count;
}

/* One for each of `columns`. */
static inline const double *fleet_row_values(const struct fleet_file *fleet, size_t row)
{
	return fleet->values + row * fleet->column_count;
}

/* Fleets of different seeds share no id. With seed 0, device i has the decimal id i + 1. */
static inline struct device_id fleet_device_id(uint64_t seed, uint64_t device)
{
	const uint64_t halves[2] = {htobe64(seed), htobe64(device + 1)};
	struct device_id id;

	memcpy(id.bytes, halves, sizeof(id.bytes));
	return id;
}

/* The reverse of fleet_device_id(). */
static inline uint64_t fleet_device_of(const struct device_id *id)
{
	uint64_t low;

	memcpy(&low, id->bytes + sizeof(low), sizeof(low));
	return be64toh(low) - 1;
}
