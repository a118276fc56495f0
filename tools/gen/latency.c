/* Reads percentiles out of the histogram. */
#include "tools/gen/latency.h"

#include <glib.h>
#include <math.h>

static double middle_of_bucket_ns(size_t bucket)
{
	size_t shift = MAX(bucket >> LATENCY_PRECISION, 1) - 1;

	return ldexp((double)(bucket - (shift << LATENCY_PRECISION)) + 0.5, (int)shift);
}

static json_t *percentile(const struct latency *latency, double share)
{
	uint64_t total = 0;
	uint64_t below = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(latency->buckets); i++)
		total += latency->buckets[i];
	for (size_t i = 0; i < G_N_ELEMENTS(latency->buckets) && total > 0; i++) {
		below += latency->buckets[i];
		if ((double)below >= share * (double)total)
			return json_real(round(middle_of_bucket_ns(i) / 100) / 10);
	}
	return json_null();
}

json_t *latency_to_json(const struct latency *latency)
{
	return json_pack("{so so so}", "p50", percentile(latency, 0.5), "p99",
	                 percentile(latency, 0.99), "p999", percentile(latency, 0.999));
}
