#include "sched/core/fleet/supply.h"

#include "sched/base/pqueue.h"
#include "sched/core/model/claims.h"
#include "shm/base/device_hash.h"
#include "shm/base/invariant.h"

/* The size of the sample of a large fleet: a share is then good to 0.4 points, one sigma. */
#define SAMPLES_MIN 16384
#define SAMPLES_AIM 18432
#define SAMPLES_MAX 20480

/* Arrivals are counted by period, so that the oldest can be dropped. */
#define WINDOW_MS ((int64_t)24 * 3600 * 1000)
#define PERIODS 8
#define PERIOD_MS (WINDOW_MS / PERIODS)

/* The version moves on when one part in this many of the sample, or of its window, changes. */
#define NOTICEABLE 64

/* A device's arrivals count up to this many times those of the others that come most often. */
#define ARRIVALS_MARGIN 4

/* Fewer devices say nothing of how often is usual. */
#define CROWD_MIN 8

/* Up to one part in this many of the sample is quicker to find by the queues than in a pass. */
#define RECENT_PART 4

#define UNLISTED G_MAXUINT

struct member {
	GList node; /* in `live` or `away` */
	bool is_live;
	guint position;   /* in `listed` */
	uint64_t changed; /* the first version that has its latest change of profile */
	/* The fleet's arrivals that it stands for, in all and by period. */
	double arrivals;
	double arrivals_in[PERIODS];
	struct supply_sample sample; /* last, since its tags may be left out */
};

#define MEMBER_SIZE_WITHOUT_TAGS offsetof(struct member, sample.profile.tags)

/*
 * When the threshold rises, nothing is known yet of the devices that it lets in. They are followed
 * for one `ttl`, and only then listed, which makes them count in estimates.
 */
struct supply {
	int64_t ttl;
	bool has_tags;
	int64_t now;
	int64_t first_seen; /* or -1 */
	int64_t last_seen;
	int64_t period;

	uint64_t threshold;
	uint64_t listed_threshold;
	int64_t raised;

	GHashTable *members; /* by hash */
	GQueue live;         /* seen within `ttl`; both queues are oldest first */
	GQueue away;
	GPtrArray *listed; /* the members' samples, in a random order */
	size_t listed_live;
	double arrivals;
	double arrivals_max; /* of a member */
	int64_t arrivals_max_due;

	double rated_seconds; /* what the samples' rates are over; 0 when they are all stale */
	uint64_t version;
	double version_seconds;
	size_t changes;          /* since the version last moved */
	uint64_t changes_before; /* that */
	GPtrArray *recent;       /* what supply_samples_since() last gave */
};

struct supply *supply_create(int64_t ttl, bool has_tags)
{
	struct supply *supply = g_new0(struct supply, 1);

	supply->ttl = ttl;
	supply->has_tags = has_tags;
	supply->first_seen = -1;
	supply->threshold = supply->listed_threshold = UINT64_MAX;
	supply->members = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	supply->listed = g_ptr_array_new();
	supply->recent = g_ptr_array_new();
	return supply;
}

void supply_destroy(struct supply *supply)
{
	if (supply == NULL)
		return;
	g_ptr_array_unref(supply->listed);
	g_ptr_array_unref(supply->recent);
	g_hash_table_unref(supply->members);
	g_free(supply);
}

uint64_t supply_threshold(const struct supply *supply)
{
	return supply->threshold;
}

const struct supply_sample *supply_find(const struct supply *supply, uint64_t hash)
{
	const struct member *member = g_hash_table_lookup(supply->members, &hash);

	return member != NULL ? &member->sample : NULL;
}

double supply_weight(const struct supply *supply)
{
	return (double)UINT64_MAX / (double)supply->listed_threshold;
}

uint64_t supply_version(const struct supply *supply)
{
	return supply->version;
}

uint64_t supply_changes(const struct supply *supply)
{
	return supply->changes_before + supply->changes;
}

static int64_t window_start(const struct supply *supply)
{
	return MAX(supply->first_seen, (supply->period - (PERIODS - 1)) * PERIOD_MS);
}

/* The time that arrivals have been counted for. */
static double window_seconds(const struct supply *supply)
{
	return (double)MAX(supply->now - window_start(supply), 1000) / 1000;
}

static bool differs_noticeably(double value, double from)
{
	return fabs(value - from) * NOTICEABLE > from;
}

static struct member *listed_member(const struct supply *supply, guint position)
{
	return CONTAINER_OF(supply->listed->pdata[position], struct member, sample);
}

static void put_at(struct supply *supply, struct member *member, guint position)
{
	supply->listed->pdata[position] = &member->sample;
	member->position = position;
}

/* Inserts the member at a position drawn from its hash, which keeps `listed` shuffled. */
static void list_member(struct supply *supply, struct member *member)
{
	guint last = supply->listed->len;
	guint position = (member->sample.hash * 0x9e3779b97f4a7c15 >> 32) % (last + 1);

	assert(member->position == UNLISTED && member->sample.hash <= supply->listed_threshold);
	g_ptr_array_add(supply->listed, &member->sample);
	put_at(supply, listed_member(supply, position), last);
	put_at(supply, member, position);
	supply->listed_live += member->is_live;
	supply->changes++;
}

static GQueue *queue_of(struct supply *supply, const struct member *member)
{
	return member->is_live ? &supply->live : &supply->away;
}

static void forget(struct supply *supply, struct member *member)
{
	if (member->position != UNLISTED) {
		guint last = supply->listed->len - 1;

		assert(listed_member(supply, member->position) == member);
		put_at(supply, listed_member(supply, last), member->position);
		g_ptr_array_remove_index(supply->listed, last);
		supply->listed_live -= member->is_live;
		supply->arrivals -= member->arrivals;
		supply->changes++;
	}
	g_queue_unlink(queue_of(supply, member), &member->node);
	g_hash_table_remove(supply->members, &member->sample.hash);
}

/* The caller then puts the member in the queue that it now belongs to. */
static void set_live(struct supply *supply, struct member *member, bool is_live)
{
	g_queue_unlink(queue_of(supply, member), &member->node);
	if (member->position != UNLISTED && member->is_live != is_live) {
		supply->listed_live += is_live ? 1 : -1;
		supply->changes++;
	}
	member->is_live = is_live;
}

/* Scales the arrivals of the periods from `first` up to `end`: by 0 to drop them. */
static void scale_arrivals(struct supply *supply, int first, int end, double factor)
{
	supply->arrivals = 0;
	for (guint i = 0; i < supply->listed->len; i++) {
		struct member *member = listed_member(supply, i);

		for (int each = first; each < end; each++)
			member->arrivals_in[each] *= factor;
		member->arrivals = 0;
		for (int each = 0; each < PERIODS; each++)
			member->arrivals += member->arrivals_in[each];
		supply->arrivals += member->arrivals;
	}
	supply->rated_seconds = supply->arrivals_max = 0;
	supply->arrivals_max_due = 0;
}

static void forget_above_threshold(struct supply *supply, GQueue *queue)
{
	for (GList *node = queue->head, *next; node != NULL; node = next) {
		struct member *member = node->data;

		next = node->next;
		if (member->sample.hash > supply->threshold)
			forget(supply, member);
	}
}

static void lower_threshold(struct supply *supply)
{
	double weight = supply_weight(supply);

	supply->threshold = (uint64_t)((double)supply->threshold * SAMPLES_AIM / SAMPLES_MAX);
	forget_above_threshold(supply, &supply->live);
	forget_above_threshold(supply, &supply->away);
	if (supply->listed_threshold <= supply->threshold)
		return;
	/* The members that are left now stand for those that went, too. */
	supply->listed_threshold = supply->threshold;
	scale_arrivals(supply, 0, PERIODS, supply_weight(supply) / weight);
}

static void raise_threshold(struct supply *supply)
{
	double wanted = (double)supply->threshold * SAMPLES_AIM / supply->listed->len;

	supply->threshold = wanted < (double)UINT64_MAX ? (uint64_t)wanted : UINT64_MAX;
	supply->raised = supply->now;
}

static void list_newcomers(struct supply *supply, const GQueue *queue)
{
	for (GList *node = queue->head; node != NULL; node = node->next)
		if (((struct member *)node->data)->position == UNLISTED)
			list_member(supply, node->data);
}

static void refill(struct supply *supply)
{
	bool empty = supply->listed->len == 0;

	if (supply->listed_threshold == UINT64_MAX)
		return;
	if (empty)
		supply->threshold = UINT64_MAX;
	if (supply->listed_threshold == supply->threshold) {
		if (supply->listed->len < SAMPLES_MIN)
			raise_threshold(supply);
	} else if (empty || supply->now - supply->raised > supply->ttl) {
		supply->listed_threshold = supply->threshold;
		list_newcomers(supply, &supply->live);
		list_newcomers(supply, &supply->away);
	}
}

static void set_time(struct supply *supply, int64_t now)
{
	supply->now = MAX(supply->now, now);

	int64_t period = supply->now / PERIOD_MS;

	for (int64_t next = MAX(supply->period, period - PERIODS) + 1; next <= period; next++)
		scale_arrivals(supply, (int)(next % PERIODS), (int)(next % PERIODS) + 1, 0);
	supply->period = period;
}

static void update_version(struct supply *supply)
{
	double seconds = window_seconds(supply);

	if (supply->changes * NOTICEABLE <= supply->listed_live &&
	    (supply->listed->len == 0 || !differs_noticeably(seconds, supply->version_seconds)))
		return;
	supply->version++;
	supply->version_seconds = seconds;
	supply->changes_before += supply->changes;
	supply->changes = 0;
}

static struct member *add_member(struct supply *supply, uint64_t hash)
{
	struct member *member =
		g_malloc0(supply->has_tags ? sizeof(*member) : MEMBER_SIZE_WITHOUT_TAGS);

	member->sample.hash = hash;
	member->node.data = member;
	member->position = UNLISTED;
	g_queue_push_tail_link(&supply->away, &member->node);
	g_hash_table_insert(supply->members, &member->sample.hash, member);
	if (hash <= supply->listed_threshold)
		list_member(supply, member);
	return member;
}

/* No member arrives twice in one `ttl`, so the limit need not be worked out more often. */
static bool arrives_too_often(struct supply *supply, const struct member *member)
{
	if (member->arrivals == 0 || member->arrivals < supply->arrivals_max ||
	    supply->listed->len < CROWD_MIN)
		return false;
	if (supply->now < supply->arrivals_max_due)
		return true;

	struct claims arrivals = {0};

	for (guint i = 0; i < supply->listed->len; i++)
		claims_add(&arrivals, listed_member(supply, i)->arrivals, 1);
	supply->arrivals_max = ARRIVALS_MARGIN * claims_vouched(&arrivals, supply->listed->len);
	supply->arrivals_max_due = supply->now + supply->ttl;
	return member->arrivals >= supply->arrivals_max;
}

static void count_arrival(struct supply *supply, struct member *member)
{
	double weight = supply_weight(supply);

	member->arrivals_in[supply->period % PERIODS] += weight;
	member->arrivals += weight;
	supply->arrivals += weight;
	if (supply->rated_seconds > 0)
		member->sample.arrival_rate = member->arrivals / supply->rated_seconds;
}

static bool same_profile(const struct device_profile *a, const struct device_profile *b)
{
	for (int i = 0; i < DEVICE_VALUES; i++)
		if (a->values[i] != b->values[i])
			return false;
	return a->runtimes == b->runtimes && a->tag_count == b->tag_count &&
	       memcmp(a->tags, b->tags, a->tag_count * sizeof(double)) == 0;
}

void supply_add(struct supply *supply, const struct sighting *sighting)
{
	assert(supply->has_tags || sighting->profile.tag_count == 0);
	if (sighting->hash > supply->threshold)
		return;
	/* Workers' sightings interleave a little, and the queues must stay in order. */
	supply->last_seen = MAX(supply->last_seen, sighting->time);
	if (supply->first_seen < 0)
		supply->first_seen = supply->last_seen;
	set_time(supply, supply->last_seen);

	struct member *member = g_hash_table_lookup(supply->members, &sighting->hash);
	bool arrives = member == NULL || supply->last_seen - member->sample.seen > supply->ttl;

	if (member == NULL)
		member = add_member(supply, sighting->hash);
	if (arrives)
		member->sample.arrived = supply->last_seen;
	else
		member->sample.stays = true;
	if (arrives && member->position != UNLISTED && !arrives_too_often(supply, member))
		count_arrival(supply, member);
	if (member->changed <= supply->version &&
	    !same_profile(&member->sample.profile, &sighting->profile)) {
		member->changed = supply->version + 1;
		supply->changes++;
	}
	member->sample.id = sighting->id;
	member->sample.seen = supply->last_seen;
	member->sample.address = sighting->address;
	memcpy(&member->sample.profile, &sighting->profile, profile_size(&sighting->profile));
	set_live(supply, member, true);
	g_queue_push_tail_link(&supply->live, &member->node);
	if (g_hash_table_size(supply->members) > SAMPLES_MAX)
		lower_threshold(supply);
	update_version(supply);
}

static int64_t absence(const struct supply *supply, const struct member *member)
{
	return supply->now - member->sample.seen;
}

void supply_advance(struct supply *supply, int64_t now)
{
	struct member *member;

	set_time(supply, now);
	while ((member = g_queue_peek_head(&supply->live)) &&
	       absence(supply, member) > supply->ttl) {
		set_live(supply, member, false);
		g_queue_push_tail_link(&supply->away, &member->node);
	}
	while ((member = g_queue_peek_head(&supply->away)) && absence(supply, member) > WINDOW_MS)
		forget(supply, member);
	refill(supply);
	update_version(supply);
}

static int64_t outlasted_at(const GQueue *queue, int64_t span)
{
	const struct member *oldest = queue->head != NULL ? queue->head->data : NULL;

	return oldest != NULL ? oldest->sample.seen + span + 1 : INT64_MAX;
}

int64_t supply_next_change(const struct supply *supply)
{
	int64_t due = MIN(outlasted_at(&supply->live, supply->ttl),
	                  outlasted_at(&supply->away, WINDOW_MS));
	double noticed = supply->version_seconds * 1000 * (NOTICEABLE + 1) / NOTICEABLE;

	if (supply->listed->len > 0)
		due = MIN(due, window_start(supply) + (int64_t)noticed);
	if (supply->listed_threshold != supply->threshold)
		due = MIN(due, supply->raised + supply->ttl + 1);
	else if (supply->listed_threshold != UINT64_MAX && supply->listed->len < SAMPLES_MIN)
		due = supply->now;
	return MIN(due, (supply->period + 1) * PERIOD_MS);
}

void supply_set_ttl(struct supply *supply, int64_t ttl)
{
	struct member *member;

	supply->ttl = ttl;
	while ((member = g_queue_peek_tail(&supply->away)) && absence(supply, member) <= ttl) {
		set_live(supply, member, true);
		g_queue_push_head_link(&supply->live, &member->node);
	}
	supply_advance(supply, supply->now);
}

struct supply_estimate supply_estimate(const struct supply *supply, const struct device_set *set)
{
	return supply_estimate_within(supply, set, &(struct draw_range){0});
}

struct supply_estimate supply_estimate_within(const struct supply *supply,
                                              const struct device_set *set,
                                              const struct draw_range *draws)
{
	size_t total = supply->listed->len;
	size_t sampled = set == NULL ? total : 0;
	size_t live = set == NULL ? supply->listed_live : 0;
	double arrivals = set == NULL ? supply->arrivals : 0;

	assert(set != NULL || draw_range_is_whole(draws));
	for (guint i = 0; set != NULL && i < total; i++) {
		const struct member *member = listed_member(supply, i);

		if (draw_range_has(draws, draw_hash(&member->sample.id)) &&
		    device_set_holds(set, &member->sample.profile)) {
			sampled++;
			live += member->is_live;
			arrivals += member->arrivals;
		}
	}
	return (struct supply_estimate){
		.share = total == 0 ? 0 : (double)sampled / (double)total,
		.rate = arrivals / window_seconds(supply),
		.live = (double)live * supply_weight(supply),
		.sampled = sampled,
	};
}

const struct supply_sample *const *supply_samples(struct supply *supply, size_t *count)
{
	double seconds = window_seconds(supply);

	if (differs_noticeably(seconds, supply->rated_seconds)) {
		supply->rated_seconds = seconds;
		for (guint i = 0; i < supply->listed->len; i++) {
			struct member *member = listed_member(supply, i);
			const struct member *ahead =
				listed_member(supply, MIN(i + 16, supply->listed->len - 1));

			__builtin_prefetch(&ahead->arrivals);
			__builtin_prefetch(&ahead->sample.arrival_rate);
			member->sample.arrival_rate = member->arrivals / seconds;
		}
	}
	*count = supply->listed->len;
	return (const struct supply_sample *const *)supply->listed->pdata;
}

/* Adds the queue's samples since then to `recent`. False once they are too many to be worth it. */
static bool gather_since(struct supply *supply, const GQueue *queue, int64_t since)
{
	for (const GList *node = queue->tail; node != NULL; node = node->prev) {
		struct member *member = node->data;

		if (member->sample.seen < since)
			break;
		if (supply->recent->len >= supply->listed->len / RECENT_PART)
			return false;
		if (member->position != UNLISTED)
			g_ptr_array_add(supply->recent, &member->sample);
	}
	return true;
}

const struct supply_sample *const *supply_samples_since(struct supply *supply, int64_t since,
                                                        size_t *count)
{
	g_ptr_array_set_size(supply->recent, 0);

	bool are_few = supply->listed_live < supply->listed->len / RECENT_PART &&
	               gather_since(supply, &supply->live, since) &&
	               gather_since(supply, &supply->away, since);
	const GPtrArray *samples = are_few ? supply->recent : supply->listed;

	*count = samples->len;
	return (const struct supply_sample *const *)samples->pdata;
}
