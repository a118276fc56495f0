#include "sched/policy/irs_claims.h"

/* Each taking lists the taker's jobs once more in the plan. This bounds what a crowd of
 * overlapping conditions can add to it. */
#define RELISTED_JOBS_MAX 16384

struct claim {
	struct job_class *class;
	uint64_t *devices;
	double rate;
};

struct claims {
	const struct muster_sample *sample;
	size_t words;
	struct claim *list; /* the scarcest first */
	size_t relisted;
};

static int scarcer_first(const void *a, const void *b)
{
	const struct job_class *first = *(struct job_class *const *)a;
	const struct job_class *second = *(struct job_class *const *)b;

	return (first->rate > second->rate) - (first->rate < second->rate);
}

/* Moves to `to` those of `from`'s devices that it can use. */
static void take_devices(const struct claims *claims, struct claim *to, struct claim *from)
{
	bool emptied = true;

	for (size_t word = 0; word < claims->words; word++) {
		uint64_t moved = from->devices[word] & to->class->meets[word];

		from->devices[word] &= ~moved;
		to->devices[word] |= moved;
		emptied &= from->devices[word] == 0;
		for (; moved != 0; moved &= moved - 1) {
			double rate = claims->sample->devices[word * 64 + __builtin_ctzll(moved)]
			                      ->arrival_rate;

			to->rate += rate;
			from->rate -= rate;
		}
	}
	if (emptied)
		from->rate = 0;
}

static bool shares_devices(const struct claims *claims, const struct claim *taker,
                           const struct claim *other)
{
	if (other->rate <= 0)
		return false;
	for (size_t word = 0; word < claims->words; word++)
		if ((other->devices[word] & taker->class->meets[word]) != 0)
			return true;
	return false;
}

static void take_from_scarcer(struct claims *claims, size_t place)
{
	struct claim *taker = &claims->list[place];
	double queue = taker->class->queue;

	while (place-- > 0 && claims->relisted < RELISTED_JOBS_MAX) {
		struct claim *other = &claims->list[place];

		if (!shares_devices(claims, taker, other))
			continue;
		/* Queue over supply, multiplied through, since a claim may be empty. */
		if (queue * other->rate <= other->class->queue * taker->rate)
			return;
		take_devices(claims, taker, other);
		queue += other->class->queue;
		g_ptr_array_add(other->class->takers, taker->class);
		claims->relisted += taker->class->jobs->len;
	}
}

void irs_claim(GPtrArray *classes, const struct muster_sample *sample)
{
	size_t words = sample->count / 64 + 1;
	uint64_t *sets = g_new0(uint64_t, (classes->len + 1) * words);
	struct claims claims = {sample, words, g_new(struct claim, classes->len), 0};
	struct claim unclaimed = {.devices = sets + classes->len * words};

	memset(unclaimed.devices, 0xff, words * sizeof(uint64_t));
	g_ptr_array_sort(classes, scarcer_first);
	for (size_t i = 0; i < classes->len; i++) {
		claims.list[i] = (struct claim){classes->pdata[i], sets + i * words, 0};
		take_devices(&claims, &claims.list[i], &unclaimed);
	}
	for (size_t i = classes->len; i-- > 0;)
		take_from_scarcer(&claims, i);
	g_free(claims.list);
	g_free(sets);
}
