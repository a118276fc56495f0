#include "sched/core/model/claims.h"

#include "shm/base/invariant.h"

/* So many devices, and this part of the fleet besides, may lie without raising a ceiling. */
#define LIARS_MIN 3
#define LIARS_PART 0.02

/* How many times the vouched claim is still believed. Where under FEW times as many devices have
 * the attribute as may lie, that claim is among their least, so the margin is wider. */
#define MARGIN 2
#define WIDE_MARGIN 16
#define FEW 4

/* A double's exponent and the first bit of its fraction make the number of its bin. */
#define BIN_SHIFT 51
#define FIRST_BIN ((uint64_t)2 * (1023 - 20))

struct tally_bin {
	uint16_t attribute;
	uint16_t bin;
	uint32_t count;
	double sum;
};

static unsigned bin_of(double claim)
{
	uint64_t bits;

	debug_assert(claim > 0 && claim <= CLAIM_MAX);
	memcpy(&bits, &claim, sizeof(bits));
	return (unsigned)(MAX(((bits - 1) >> BIN_SHIFT) + 1, FIRST_BIN) - FIRST_BIN);
}

static double bin_end(unsigned bin)
{
	uint64_t bits = (FIRST_BIN + bin) << BIN_SHIFT;
	double end;

	memcpy(&end, &bits, sizeof(end));
	return end;
}

static void bin_add(struct claim_bin *bin, double count, double sum)
{
	bin->count += count;
	bin->sum = bin->count > 0 ? bin->sum + sum : 0;
	assert(bin->count >= 0);
}

static double sum_within(unsigned bin, double count, double sum, double ceiling)
{
	return bin_end(bin) <= ceiling ? sum : count * ceiling;
}

void claims_add(struct claims *claims, double claim, double count)
{
	claim = claim_within(claim, CLAIM_MAX);
	if (claim > 0)
		bin_add(&claims->bins[bin_of(claim)], count, claim * count);
}

double claims_count(const struct claims *claims)
{
	double count = 0;

	for (unsigned bin = 0; bin < CLAIM_BINS; bin++)
		count += claims->bins[bin].count;
	return count;
}

static double liars_among(double devices)
{
	return LIARS_MIN + LIARS_PART * devices;
}

double claims_vouched(const struct claims *claims, double devices)
{
	double above = 0;
	double vouched = 0;

	for (unsigned bin = CLAIM_BINS; bin-- > 0 && above <= liars_among(devices);) {
		above += claims->bins[bin].count;
		vouched = claims->bins[bin].count > 0 ? bin_end(bin) : vouched;
	}
	return vouched;
}

double claims_ceiling(const struct claims *claims, double devices, double least)
{
	double count = claims_count(claims);

	if (count == 0)
		return CLAIM_MAX;

	double margin = count < FEW * liars_among(devices) ? WIDE_MARGIN : MARGIN;
	unsigned bin = bin_of(MIN(claims_vouched(claims, devices) * margin, CLAIM_MAX));

	while (claims->bins[bin].count == 0)
		bin--;
	return bin_end(least > 0 ? MAX(bin, bin_of(MIN(least, CLAIM_MAX))) : bin);
}

double claims_sum(const struct claims *claims, double ceiling)
{
	double sum = 0;

	for (unsigned bin = 0; bin < CLAIM_BINS; bin++)
		sum += sum_within(bin, claims->bins[bin].count, claims->bins[bin].sum, ceiling);
	return sum;
}

static guint tally_size(const GArray *tally)
{
	return tally != NULL ? tally->len : 0;
}

static struct tally_bin *tally_at(const GArray *tally, guint index)
{
	return &g_array_index(tally, struct tally_bin, index);
}

static unsigned order_of(const struct tally_bin *bin)
{
	return bin->attribute * CLAIM_BINS + bin->bin;
}

/* The index of the bin like `wanted`, which is inserted if there is none. */
static guint tally_find(GArray **tally, struct tally_bin wanted)
{
	guint low = 0;

	if (*tally == NULL)
		*tally = g_array_new(FALSE, FALSE, sizeof(struct tally_bin));
	for (guint high = (*tally)->len; low < high;) {
		guint middle = (low + high) / 2;

		if (order_of(tally_at(*tally, middle)) < order_of(&wanted))
			low = middle + 1;
		else
			high = middle;
	}
	if (low == (*tally)->len || order_of(tally_at(*tally, low)) != order_of(&wanted))
		g_array_insert_val(*tally, low, wanted);
	return low;
}

void tally_add(GArray **tally, unsigned attribute, double claim, int sign)
{
	claim = claim_within(claim, CLAIM_MAX);
	if (claim == 0)
		return;

	guint index =
		tally_find(tally, (struct tally_bin){.attribute = attribute, .bin = bin_of(claim)});
	struct tally_bin *bin = tally_at(*tally, index);

	assert(sign > 0 || bin->count > 0);
	bin->count += sign;
	bin->sum += claim * sign;
	if (bin->count == 0)
		g_array_remove_index(*tally, index);
}

GArray *tally_of(const struct claims *claims, uint32_t count)
{
	GArray *tally = g_array_new(FALSE, FALSE, sizeof(struct tally_bin));

	for (uint32_t attribute = 0; attribute < count; attribute++) {
		for (unsigned bin = 0; bin < CLAIM_BINS; bin++) {
			const struct claim_bin *from = &claims[attribute].bins[bin];
			struct tally_bin to = {attribute, bin, (uint32_t)from->count, from->sum};

			if (to.count > 0)
				g_array_append_val(tally, to);
		}
	}
	return tally;
}

void tally_sum(const GArray *tally, const double *ceilings, double *sums)
{
	for (guint i = 0; i < tally_size(tally); i++) {
		const struct tally_bin *bin = tally_at(tally, i);

		sums[bin->attribute] +=
			sum_within(bin->bin, bin->count, bin->sum, ceilings[bin->attribute]);
	}
}

void tally_add_to(const GArray *tally, struct claims *claims, int sign)
{
	for (guint i = 0; i < tally_size(tally); i++) {
		const struct tally_bin *bin = tally_at(tally, i);

		bin_add(&claims[bin->attribute].bins[bin->bin], (double)bin->count * sign,
		        bin->sum * sign);
	}
}

void tally_reorder(GArray **tally, const int *sources, uint32_t count)
{
	g_autoptr(GArray) former = g_steal_pointer(tally);

	for (uint32_t attribute = 0; attribute < count; attribute++) {
		for (guint i = 0; i < tally_size(former); i++) {
			struct tally_bin bin = *tally_at(former, i);

			if (bin.attribute != sources[attribute])
				continue;
			bin.attribute = attribute;
			tally_find(tally, bin);
		}
	}
}
