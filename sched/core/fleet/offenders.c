#include "sched/core/fleet/offenders.h"

#include "sched/core/fleet/suspects.h"

/* Of all the runs of faults that begin in some hours, one honest in so many may pass for bad. */
#define ODDS 1000.0
#define RUNS_HALF_LIFE_MS (3600 * 1000.0)

/* Every spot check begins a run, and a real loop makes up for longer odds in two more of them. */
#define LOOP_ODDS 1e6

/* Whatever the odds, fewer faults are a mishap. */
#define FAULTS_MIN 4

/* Above any threshold, and low enough that a mended device soon works it off. */
#define EVIDENCE_MAX 40.0

/* The test takes a bad device to get this share of its tasks or offers wrong. It finds milder ones
 * too, only later. */
#define BAD_SHARE 0.9

/* And it takes a loop to be this many times too fast. Evidence then grows from ten times on. */
#define LOOP_FACTOR 36.0

/* A device on a timer of its own is no loop, however long the server would like it to wait. Nor are
 * a few requests in a row. */
#define TOLD_MAX_MS 10000
#define LOOP_CHECKINS_MIN 100
#define LOOP_MIN_MS 1000

#define CLAIM_EVIDENCE 8.0

/* Offenders rank by their count, faded at this rate. */
#define RANK_HALF_LIFE_MS (15 * 60 * 1000.0)

#define OPEN_OFFERS_MAX 16384
#define ACCEPT_SLOTS 65536

/* The core's time is that of its turn's start, and a node's clock only follows the leader's. So an
 * ACCEPT may seem older than its offer. */
#define CLOCK_SLACK_MS 1000

const char *const offence_names[OFFENCES + 1] = {
	[OFFENCE_LOOPING] = "looping",   [OFFENCE_FAILING] = "failing", [OFFENCE_SILENT] = "silent",
	[OFFENCE_IGNORING] = "ignoring", [OFFENCE_LYING] = "lying",
};

/* A vote of struct peers has an outcome in its low bits, and above those a part of a hash. */
enum vote {
	VOTE_NONE,
	VOTE_PASSED,
	VOTE_FAULT,
	VOTE_SILENT,
};

#define VOTE_MASK 3U

struct listed {
	struct offender offender;
	uint64_t hash;
	double rank; /* the logarithm of its faded count, as of time 0, so time changes no order */
	struct pqueue_node node;
	GList age_node;
};

/* All that is known of one kind of offence. */
struct tally {
	struct suspects suspects;
	double runs; /* that have begun, faded up to `last_run` */
	int64_t last_run;
	GHashTable *listed; /* by hash */
	struct pqueue mildest;
	GQueue oldest;
	uint32_t revoked;
};

struct open_offer {
	struct device_id id;
	struct device_address address;
	int64_t made;
	uint32_t job;
};

struct offenders {
	const struct model *model;
	struct tally tallies[OFFENCES];
	/* The offers that spot checks have shown, in a ring, until their tickets run out. */
	struct open_offer offers[OPEN_OFFERS_MAX];
	uint64_t offers_added;
	uint64_t offers_judged;
	/* When an ACCEPT last came, by hash. Devices that share a slot can only excuse each other.
	 */
	int64_t accepted[ACCEPT_SLOTS];
};

/* The list of each kind. */

static bool is_milder(const struct listed *a, const struct listed *b)
{
	if (a->offender.is_revoked != b->offender.is_revoked)
		return a->offender.is_revoked;
	return a->rank != b->rank ? a->rank < b->rank : a->hash < b->hash;
}

static bool node_is_milder(const struct pqueue_node *a, const struct pqueue_node *b)
{
	return is_milder(CONTAINER_OF(a, struct listed, node),
	                 CONTAINER_OF(b, struct listed, node));
}

struct offenders *offenders_create(const struct model *model)
{
	struct offenders *offenders = g_new0(struct offenders, 1);

	offenders->model = model;
	for (enum offence kind = 0; kind < OFFENCES; kind++) {
		offenders->tallies[kind].listed =
			g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
		offenders->tallies[kind].mildest.before = node_is_milder;
	}
	return offenders;
}

void offenders_destroy(struct offenders *offenders)
{
	for (enum offence kind = 0; kind < OFFENCES; kind++) {
		suspects_free(&offenders->tallies[kind].suspects);
		pqueue_free(&offenders->tallies[kind].mildest);
		g_hash_table_unref(offenders->tallies[kind].listed);
	}
	g_free(offenders);
}

static void unlist(struct tally *tally, struct listed *listed)
{
	tally->revoked -= listed->offender.is_revoked;
	pqueue_remove(&tally->mildest, &listed->node);
	g_queue_unlink(&tally->oldest, &listed->age_node);
	g_hash_table_remove(tally->listed, &listed->hash);
}

/* A full list loses its mildest, who may be the newcomer. */
static void list(struct tally *tally, const struct offender *offender, uint64_t hash, double recent)
{
	struct listed *listed = g_hash_table_lookup(tally->listed, &hash);

	if (listed == NULL) {
		listed = g_new0(struct listed, 1);
		listed->hash = hash;
		listed->age_node.data = listed;
		g_hash_table_insert(tally->listed, &listed->hash, listed);
	} else {
		tally->revoked -= listed->offender.is_revoked;
		g_queue_unlink(&tally->oldest, &listed->age_node);
	}
	listed->offender = *offender;
	listed->rank = log2(recent) + (double)offender->last / RANK_HALF_LIFE_MS;
	tally->revoked += offender->is_revoked;
	g_queue_push_tail_link(&tally->oldest, &listed->age_node);
	pqueue_put(&tally->mildest, &listed->node);
	if (tally->mildest.count > OFFENDERS_MAX)
		unlist(tally, CONTAINER_OF(pqueue_first(&tally->mildest), struct listed, node));
	assert(tally->oldest.length == tally->mildest.count);
}

void offenders_note_revoked(struct offenders *offenders, const struct device_id *id,
                            bool is_revoked)
{
	uint64_t hash = hash_of_device(offenders->model, id);

	for (enum offence kind = 0; kind < OFFENCES; kind++) {
		struct tally *tally = &offenders->tallies[kind];
		struct listed *listed = g_hash_table_lookup(tally->listed, &hash);

		if (listed == NULL)
			continue;
		tally->revoked += is_revoked - listed->offender.is_revoked;
		listed->offender.is_revoked = is_revoked;
		pqueue_put(&tally->mildest, &listed->node);
	}
}

uint32_t offenders_count(const struct offenders *offenders, enum offence kind)
{
	const struct tally *tally = &offenders->tallies[kind];

	assert(kind < OFFENCES && tally->revoked <= tally->oldest.length);
	return tally->oldest.length - tally->revoked;
}

static int compare_worst_first(const void *a, const void *b)
{
	const struct listed *const *one = a;
	const struct listed *const *other = b;

	return is_milder(*one, *other) - is_milder(*other, *one);
}

const struct offender *offenders_find(const struct offenders *offenders, enum offence kind,
                                      const struct device_id *id)
{
	uint64_t hash = hash_of_device(offenders->model, id);
	const struct listed *listed = g_hash_table_lookup(offenders->tallies[kind].listed, &hash);

	return listed != NULL ? &listed->offender : NULL;
}

GArray *offenders_list(const struct offenders *offenders, enum offence kind)
{
	GArray *all = g_array_new(FALSE, FALSE, sizeof(struct offender));
	g_autoptr(GArray) revoked = g_array_new(FALSE, FALSE, sizeof(struct offender));
	GPtrArray *sorted[OFFENCES];

	for (enum offence each = 0; each < OFFENCES; each++) {
		sorted[each] = g_ptr_array_new();
		for (const GList *node = offenders->tallies[each].oldest.head;
		     node != NULL && (kind == each || kind == OFFENCES); node = node->next)
			g_ptr_array_add(sorted[each], node->data);
		g_ptr_array_sort(sorted[each], compare_worst_first);
	}
	for (guint place = 0; place < OFFENDERS_MAX; place++) {
		for (enum offence each = 0; each < OFFENCES; each++) {
			const struct listed *listed =
				place < sorted[each]->len ? sorted[each]->pdata[place] : NULL;

			if (listed != NULL)
				g_array_append_vals(listed->offender.is_revoked ? revoked : all,
				                    &listed->offender, 1);
		}
	}
	for (enum offence each = 0; each < OFFENCES; each++)
		g_ptr_array_unref(sorted[each]);
	return g_array_append_vals(all, revoked->data, revoked->len);
}

/* The test. */

static double faded(double count, int64_t age, double half_life)
{
	return count * exp2((double)-age / half_life);
}

static struct suspect *find_or_begin_run(struct tally *tally, uint64_t hash, int64_t now)
{
	struct suspect *suspect = suspects_find(&tally->suspects, hash);

	if (suspect != NULL)
		return suspect;
	tally->runs = faded(tally->runs, MAX(now - tally->last_run, 0), RUNS_HALF_LIFE_MS) + 1;
	tally->last_run = MAX(tally->last_run, now);
	return suspects_add(&tally->suspects, hash, now);
}

/* The more devices have a mishap, the longer the run that one of them has by chance. */
static bool is_proven(const struct tally *tally, const struct suspect *suspect, enum offence kind)
{
	double odds = kind == OFFENCE_LOOPING ? LOOP_ODDS : ODDS;

	if (kind == OFFENCE_LOOPING &&
	    (suspect->count < LOOP_CHECKINS_MIN || suspect->last - suspect->first < LOOP_MIN_MS))
		return false;
	return suspect->faults >= FAULTS_MIN && suspect->evidence >= log(odds * tally->runs);
}

/* `fault` has the device, the kind, the details, its time in `last`, and in `count` how many this
 * one stands for. */
static struct suspect *add_fault(struct offenders *offenders, struct offender fault, uint64_t hash,
                                 double evidence)
{
	const struct model *model = offenders->model;
	struct tally *tally = &offenders->tallies[fault.kind];
	struct suspect *suspect = find_or_begin_run(tally, hash, fault.last);

	assert(fault.last >= suspect->last);
	suspect->evidence =
		(float)fmin(suspect_evidence(suspect, fault.last) + evidence, EVIDENCE_MAX);
	suspect->recent =
		(float)(faded(suspect->recent, fault.last - suspect->last, RANK_HALF_LIFE_MS) +
	                fault.count);
	suspect->count += fault.count;
	suspect->faults += suspect->faults < UINT32_MAX;
	suspect->last = fault.last;
	if (is_proven(tally, suspect, fault.kind)) {
		fault.is_revoked = revocation_find(model, &fault.id) != NULL;
		fault.count = suspect->count;
		/* The first spot check stands for what came before the run. */
		if (fault.kind == OFFENCE_LOOPING)
			fault.rate = suspect->count * (1 - 1.0 / suspect->faults) /
			             in_seconds(suspect->last - suspect->first);
		fault.passes = suspect->passes;
		fault.first = suspect->first;
		list(tally, &fault, hash, suspect->recent);
	}
	return suspect;
}

/* The run ends with the last of the evidence. */
static void take_evidence(struct tally *tally, struct suspect *suspect, uint64_t hash,
                          double evidence)
{
	suspect->evidence -= (float)evidence;
	if (suspect->evidence <= 0)
		suspects_remove(&tally->suspects, hash);
}

/* Tasks and offers, which are judged by how a job's other devices fare. */

static struct peers *peers_of(struct job *job, enum offence kind)
{
	return kind == OFFENCE_IGNORING ? &job->offer_peers : &job->task_peers;
}

static enum vote vote_for(enum offence kind)
{
	return kind == OFFENCE_SILENT ? VOTE_SILENT : VOTE_FAULT;
}

static uint16_t voter(uint64_t hash)
{
	return (uint16_t)(hash >> 32 & ~VOTE_MASK);
}

static bool is_vote_of(uint16_t vote, uint64_t hash)
{
	return (vote & ~VOTE_MASK) == voter(hash);
}

/* A device has one vote, however often it serves. */
static void cast_vote(struct peers *peers, uint64_t hash, enum vote vote)
{
	size_t place = 0;

	while (place < PEERS - 1 && !is_vote_of(peers->votes[place], hash))
		place++;
	memmove(&peers->votes[1], &peers->votes[0], place * sizeof(peers->votes[0]));
	peers->votes[0] = voter(hash) | vote;
}

/* How likely the fault is from an honest device: the others' rate, had half of one more had it. */
static double honest_share(struct job *job, enum offence kind, uint64_t hash)
{
	const uint16_t *votes = peers_of(job, kind)->votes;
	double faults = 0.5;
	double passes = 0;

	for (size_t i = 0; i < PEERS; i++) {
		if (is_vote_of(votes[i], hash))
			continue;
		faults += (votes[i] & VOTE_MASK) == vote_for(kind);
		passes += (votes[i] & VOTE_MASK) == VOTE_PASSED;
	}
	return fmin(faults / (faults + passes), BAD_SHARE);
}

/* Whether another device has done well since this one's last vote. If not, the job may have broken
 * meanwhile. */
static bool has_witness(struct job *job, enum offence kind, uint64_t hash)
{
	const uint16_t *votes = peers_of(job, kind)->votes;

	for (size_t i = 0; i < PEERS && !is_vote_of(votes[i], hash); i++)
		if ((votes[i] & VOTE_MASK) == VOTE_PASSED)
			return true;
	return false;
}

static double fault_evidence(struct job *job, enum offence kind, uint64_t hash)
{
	return job != NULL && has_witness(job, kind, hash)
	               ? log(BAD_SHARE / honest_share(job, kind, hash))
	               : 0;
}

/* A broken device fails before any other has had time to finish. So a fault without a witness is
 * judged again at the device's next. */
static void note_fault(struct offenders *offenders, struct job *job, enum offence kind,
                       const struct device_id *id, const struct device_address *address)
{
	if (offenders->model->is_simulated)
		return;

	const struct model *model = offenders->model;
	uint64_t hash = hash_of_device(model, id);
	const struct suspect *known = suspects_find(&offenders->tallies[kind].suspects, hash);
	struct offender fault = {*id,        *address,           kind,
	                         .count = 1, .last = model->now, .job = job->record.id};
	double evidence = fault_evidence(job, kind, hash);

	if (known != NULL && known->unjudged != 0)
		evidence += fault_evidence(job_by_id(model, known->unjudged), kind, hash);
	add_fault(offenders, fault, hash, evidence)->unjudged =
		has_witness(job, kind, hash) ? 0 : job->record.id;
	cast_vote(peers_of(job, kind), hash, vote_for(kind));
}

static void note_pass(struct offenders *offenders, struct job *job, enum offence kind,
                      uint64_t hash)
{
	struct tally *tally = &offenders->tallies[kind];
	struct suspect *suspect = suspects_find(&tally->suspects, hash);

	cast_vote(peers_of(job, kind), hash, VOTE_PASSED);
	if (suspect == NULL)
		return;
	suspect->passes++;
	suspect->unjudged = 0;
	take_evidence(tally, suspect, hash,
	              log((1 - honest_share(job, kind, hash)) / (1 - BAD_SHARE)));
}

void offenders_note_done(struct offenders *offenders, const struct lease *lease)
{
	if (offenders->model->is_simulated)
		return;

	uint64_t hash = hash_of_device(offenders->model, &lease->shared.device);

	note_pass(offenders, lease_round(lease)->job, OFFENCE_FAILING, hash);
	note_pass(offenders, lease_round(lease)->job, OFFENCE_SILENT, hash);
}

void offenders_note_lost(struct offenders *offenders, const struct lease *lease,
                         enum gone_reason reason)
{
	assert(reason == GONE_FAILED || reason == GONE_SILENT || reason == GONE_EXPIRED);
	assert(lease_is_live(lease));

	/* Without heartbeats, a device that has gone shows only by overrunning. */
	bool is_silent =
		reason == GONE_SILENT ||
		(reason == GONE_EXPIRED && lease_version(lease)->record.heartbeat_timeout == 0);

	note_fault(offenders, lease_round(lease)->job, is_silent ? OFFENCE_SILENT : OFFENCE_FAILING,
	           &lease->shared.device, &lease->shared.address);
}

/* A device whose replies are being lost asks again, and all those offers are one fault. */
static void note_offer(struct offenders *offenders, struct job *job, const struct device_id *id,
                       const struct device_address *address, bool is_answered)
{
	const struct model *model = offenders->model;
	uint64_t hash = hash_of_device(model, id);
	const struct suspect *known =
		suspects_find(&offenders->tallies[OFFENCE_IGNORING].suspects, hash);

	if (is_answered)
		note_pass(offenders, job, OFFENCE_IGNORING, hash);
	else if (known == NULL || model->now - known->last >= model->settings.offer_ttl)
		note_fault(offenders, job, OFFENCE_IGNORING, id, address);
}

/* Spot checks show the other bindings, even those that are dropped before they can lapse. */
void offenders_note_binding(struct offenders *offenders, const struct lease *binding,
                            bool is_answered)
{
	struct job *job = lease_round(binding)->job;

	if (job->constraint_hash != 0)
		note_offer(offenders, job, &binding->shared.device, &binding->shared.address,
		           is_answered);
}

static bool has_accepted_since(const struct offenders *offenders, uint64_t hash, int64_t time)
{
	int64_t accepted = offenders->accepted[hash % ACCEPT_SLOTS];

	return accepted != 0 && accepted >= time;
}

static void judge_offers(struct offenders *offenders)
{
	const struct model *model = offenders->model;

	for (; offenders->offers_judged < offenders->offers_added; offenders->offers_judged++) {
		const struct open_offer *offer =
			&offenders->offers[offenders->offers_judged % OPEN_OFFERS_MAX];

		if (model->now - offer->made <= model->settings.offer_ttl)
			return;

		struct job *job = job_by_id(model, offer->job);

		if (job != NULL)
			note_offer(offenders, job, &offer->id, &offer->address,
			           has_accepted_since(offenders, hash_of_device(model, &offer->id),
			                              offer->made - CLOCK_SLACK_MS));
	}
}

/* Check-ins and claims. */

/* Spot checks of one device come at random, so the test is of the rate of a Poisson process. Each
 * adds evidence, and each check-in that the device had a right to takes some off. */
static void allow_checkins(struct offenders *offenders, uint64_t hash, double checkins)
{
	struct tally *tally = &offenders->tallies[OFFENCE_LOOPING];
	struct suspect *suspect = suspects_find(&tally->suspects, hash);

	if (suspect != NULL)
		take_evidence(tally, suspect, hash,
		              (LOOP_FACTOR - 1) * checkins * suspect->faults / suspect->count);
}

static void note_checkins(struct offenders *offenders, const struct sighting *check)
{
	const struct model *model = offenders->model;
	uint64_t hash = hash_of_device(model, &check->id);
	const struct suspect *known =
		suspects_find(&offenders->tallies[OFFENCE_LOOPING].suspects, hash);
	/* Spot checks may have queued, so the time is the worker's. Those of two workers
	 * interleave. */
	int64_t time = MAX(MIN(check->time, model->now), known != NULL ? known->last : 0);
	struct offender fault = {check->id,       check->address,
	                         OFFENCE_LOOPING, .count = check->stands_for,
	                         .last = time,    .told_ms = check->told_ms};

	assert(check->stands_for > 0);
	if (known != NULL)
		allow_checkins(offenders, hash,
		               (double)(time - known->last) / MIN(check->told_ms, TOLD_MAX_MS));
	add_fault(offenders, fault, hash, log(LOOP_FACTOR));
}

/* A device with short tasks is right to come back after each. */
void offenders_note_accept(struct offenders *offenders, const struct device_id *id)
{
	if (offenders->model->is_simulated)
		return;

	uint64_t hash = hash_of_device(offenders->model, id);

	offenders->accepted[hash % ACCEPT_SLOTS] = offenders->model->now;
	allow_checkins(offenders, hash, 1);
}

void offenders_note_spot_check(struct offenders *offenders, const struct sighting *check)
{
	if (check->told_ms > 0)
		note_checkins(offenders, check);
	if (check->is_offered &&
	    offenders->offers_added - offenders->offers_judged < OPEN_OFFERS_MAX)
		offenders->offers[offenders->offers_added++ % OPEN_OFFERS_MAX] =
			(struct open_offer){check->id, check->address,
		                            MIN(check->time, offenders->model->now), check->job};
}

void offenders_note_claim(struct offenders *offenders, const struct device_id *id,
                          const struct device_address *address, const char *name, double value)
{
	if (offenders->model->is_simulated)
		return;

	struct offender fault = {
		*id,           *address, OFFENCE_LYING, .count = 1, .last = offenders->model->now,
		.value = value};

	g_strlcpy(fault.claim, name, sizeof(fault.claim));
	add_fault(offenders, fault, hash_of_device(offenders->model, id), CLAIM_EVIDENCE);
}

void offenders_tick(struct offenders *offenders)
{
	if (offenders->model->is_simulated)
		return;
	judge_offers(offenders);
	for (enum offence kind = 0; kind < OFFENCES; kind++) {
		struct tally *tally = &offenders->tallies[kind];
		struct listed *oldest;

		while ((oldest = g_queue_peek_head(&tally->oldest)) != NULL &&
		       offenders->model->now - oldest->offender.last > OFFENDER_KEEP_MS)
			unlist(tally, oldest);
	}
}
