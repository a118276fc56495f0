/*
 * A fixed table of the devices that have some evidence against them, for one kind of offence. A
 * newcomer takes the place of the one with the least in its bucket. Unlike in Space-Saving it
 * inherits nothing, so a device answers only for what it did itself.
 */
#pragma once

#include <stdint.h>

/* A device's present run of faults. Times are the core's. */
struct suspect {
	int64_t first;
	int64_t last;
	double count;      /* of its faults, or of the check-ins that they stand for */
	float recent;      /* the same, faded up to `last` */
	float evidence;    /* the logarithm of the odds that it is no chance, as of `last` */
	uint32_t faults;   /* that were noted */
	uint32_t passes;   /* how often it did well meanwhile */
	uint32_t unjudged; /* the job of its last fault, if no peer had done better; or 0 */
};

/* It starts zeroed, and takes its memory at the first addition. */
struct suspects {
	struct suspect_bucket *buckets;
};

void suspects_free(struct suspects *suspects);

/* NULL if the device is none. */
struct suspect *suspects_find(const struct suspects *suspects, uint64_t hash);

/* For a device that is none yet. Its run begins `now`. */
struct suspect *suspects_add(struct suspects *suspects, uint64_t hash, int64_t now);
void suspects_remove(struct suspects *suspects, uint64_t hash);

/* Its evidence, which fades. */
double suspect_evidence(const struct suspect *suspect, int64_t now);
