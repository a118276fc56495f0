/* Walks the waiting room in random order, and picks devices for the jobs that are owed nominees. */
#include "sched/cluster/follower/nominator.h"

#include "shm/base/device_hash.h"

#include <sodium.h>

#include "shm/base/invariant.h"

#define PROBES_AT_ONCE 64
#define NOMINEES_MAX 16384

/* The search for one nomination. */
struct search {
	const struct mirror *mirror;
	int64_t now;
	_Atomic uint64_t *wanting; /* the boxes of the jobs that are still owed nominees */
	GHashTable *owed;          /* how many, by job */
	size_t nominees;
};

/* The best-ranked job that is owed a nominee and could use this one, or 0. */
static uint32_t find_job_for(const struct search *search, const struct waiting_device *device)
{
	const struct shm *shm = search->mirror->shm;
	const struct plan *plan = search->mirror->plan;
	uint64_t hash = device_hash(shm->hash_seed, &device->id);
	const struct device_entry *entry = device_table_find(shm->devices, &device->id, hash);
	struct match_query query;

	if (shown_live_lease(entry) != NULL || shown_as_revoked(entry))
		return 0;
	match_prepare(plan->index, &device->id, &device->profile, &query);
	for (uint32_t box = 0; box < plan->box_count; box = plan->choice_of[box].end_box) {
		box = match_next(plan->index, &query, search->wanting, box);
		if (box == MATCH_NONE)
			break;

		const struct listing *listing = plan->choice_of[box].listing;

		if (!shm_bars_device(shm, listing, listing->round, &device->id, hash, entry,
		                     search->now))
			return listing->job;
	}
	return 0;
}

static void set_owed(struct search *search, uint32_t job, uint32_t count)
{
	const struct mirror *mirror = search->mirror;
	void *key = GUINT_TO_POINTER(job);

	if (count > 0 ? g_hash_table_insert(search->owed, key, GUINT_TO_POINTER(count))
	              : g_hash_table_remove(search->owed, key))
		mirror_set_boxes(mirror, g_hash_table_lookup(mirror->jobs, key), search->wanting,
		                 count > 0);
}

static void consider(struct search *search, struct nominee *nominee, GByteArray *frame)
{
	const struct plan_rules *rules = &search->mirror->head.rules;
	uint32_t attribute_list = rules->attributes.id;

	/* Without stand-ins a binding is a device's only way to a seat, however late it is. */
	if (!rules->has_stand_ins)
		nominee->device.appointment = NO_APPOINTMENT;
	if (waiting_device_expected_until(&nominee->device) <= search->now)
		return;

	uint32_t job = find_job_for(search, &nominee->device);

	if (job == 0)
		return;
	code_nominee(NEW_MESSAGE(frame, MESSAGE_NOMINEE), nominee, &attribute_list);
	search->nominees++;
	assert(g_hash_table_contains(search->owed, GUINT_TO_POINTER(job)));
	set_owed(search, job,
	         GPOINTER_TO_UINT(g_hash_table_lookup(search->owed, GUINT_TO_POINTER(job))) - 1);
}

/* A nominee's position is how far into this walk it was found, as a part of the whole room. The
 * leader merges the nodes' nominees by it, which makes a fair draw from the whole fleet. */
static void walk_on(struct nominator *nominator, struct search *search, GByteArray *frame)
{
	struct room_walk *walk = &nominator->walk;
	struct waiting_device found[PROBES_AT_ONCE];

	for (size_t probes = 0; probes < PROBES_PER_TICK && !room_walk_done(walk) &&
	                        g_hash_table_size(search->owed) > 0 &&
	                        search->nominees < NOMINEES_MAX;) {
		size_t step = MIN(walk->length - walk->position, PROBES_AT_ONCE);
		size_t count = room_walk_next(nominator->room, walk, search->now, step, found);

		for (size_t i = 0; i < count; i++) {
			double position = (double)probes + (double)step *
			                                           ((double)i + g_random_double()) /
			                                           (double)count;

			consider(search,
			         &(struct nominee){found[i], position / (double)walk->length},
			         frame);
		}
		probes += step;
	}
}

void nominator_run(struct nominator *nominator, const struct mirror *mirror, GByteArray *frame)
{
	const struct plan *plan = mirror->plan;
	size_t words = match_set_words(plan->box_count);

	if (plan->rules.room == NULL || plan->box_count == 0)
		return;

	struct search search = {
		.mirror = mirror,
		.now = shm_now(mirror->shm),
		.wanting = g_aligned_alloc0(words, sizeof(uint64_t), MATCH_SET_ALIGNMENT),
		.owed = g_hash_table_new(NULL, NULL),
	};

	for (guint i = 0; i < mirror->planned->len; i++) {
		const struct mirrored_job *job = mirror->planned->pdata[i];

		set_owed(&search, job->listing->job, job->share.nominees);
	}
	if (room_walk_done(&nominator->walk) || nominator->room != plan->rules.room) {
		uint64_t seed;

		randombytes_buf(&seed, sizeof(seed));
		nominator->room = plan->rules.room;
		room_walk_start(nominator->room, &nominator->walk, seed);
	}
	walk_on(nominator, &search, frame);
	g_hash_table_unref(search.owed);
	g_aligned_free((void *)search.wanting);
}
