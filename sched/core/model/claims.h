/*
 * Devices' numbers are claims, so a sum of them counts each only up to a ceiling, which follows the
 * fleet. The claims are kept in bins by size: that gives their ranks, and their sum under any
 * ceiling, and a huge one cannot round the others away. Pure.
 */
#pragma once

#include <glib.h>

#include "shm/types/device.h"

/* Two to a doubling: they end at 1, 1.5, 2, 3, 4, 6 and so on, from 2^-20 up to CLAIM_MAX. */
#define CLAIM_BINS 153
#define CLAIM_MAX 0x1p56

/* One attribute's claims above 0. */
struct claims {
	struct claim_bin {
		double count;
		double sum;
	} bins[CLAIM_BINS];
};

/* What a claim counts for. One that is negative or missing counts for nothing. */
static inline double claim_within(double claim, double ceiling)
{
	return claim > 0 ? MIN(claim, ceiling) : 0;
}

/* A negative count takes claims away. */
void claims_add(struct claims *claims, double claim, double count);

double claims_count(const struct claims *claims);

/* The claim that is next in size once those are left out that so many devices could have made up,
 * or else the least; rounded up to its bin's end. 0 if there are none. */
double claims_vouched(const struct claims *claims, double devices);

/* The largest claim that is not far above that one, or `least` if that is more; rounded likewise.
 */
double claims_ceiling(const struct claims *claims, double devices, double least);

/* `ceiling` is from claims_ceiling(). */
double claims_sum(const struct claims *claims, double ceiling);

/* A tally has the same for all attributes, without the empty bins. NULL is an empty one. */
void tally_add(GArray **tally, unsigned attribute, double claim, int sign);

/* A new tally of an array by attribute. */
GArray *tally_of(const struct claims *claims, uint32_t count);

/* Each adds to an array by attribute. */
void tally_sum(const GArray *tally, const double *ceilings, double *sums);
void tally_add_to(const GArray *tally, struct claims *claims, int sign);

/* Attribute `i` becomes what `sources[i]` was, or empty for -1. */
void tally_reorder(GArray **tally, const int *sources, uint32_t count);
