/* What a series remembers of a device, and what a job asks of that. */
#pragma once

#include "shm/types/device.h"

/* Workers look a device up in each series that a job excludes. */
#define EXCLUDED_SERIES_MAX 16

struct participant {
	struct device_id device;
	uint32_t count; /* 0 while it has only been held for a gang, and then the rest is 0 too */
	uint32_t round; /* the latest of the series' rounds that it served */
	uint32_t job;   /* that it served last */
	uint32_t time;  /* when it did, in seconds on the service clock */
};

/* A series is known by an id that is never 0, and never used again. */
struct series_limits {
	uint32_t series; /* 0: the job keeps no history */
	uint32_t max_participation;
	uint32_t min_separation;
	uint32_t excluded_count;
	uint32_t excluded[EXCLUDED_SERIES_MAX];
};

static inline bool series_limits_apply(const struct series_limits *limits)
{
	return limits->series != 0 || limits->excluded_count > 0;
}
