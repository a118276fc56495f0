/*
 * An update of a job rewrites no lease. What its open round's leases were given is kept instead, as
 * a former version, for as long as one of them is live. A new runtime or private constraint makes a
 * version too, so that a restart still knows which leases came before it.
 */
#include "sched/core/model/model.h"

/* For each round. Finding a lease's version walks them. */
#define VERSIONS_MAX 256

static struct round_briefing *newest(const struct round *round)
{
	return (struct round_briefing *)round->listing.briefings;
}

static struct round_briefing *earlier(const struct round_briefing *version)
{
	return (struct round_briefing *)version->shared.earlier;
}

static struct blob text_blob(const char *own, const char *otherwise)
{
	const char *text = own != NULL ? own : otherwise;

	return (struct blob){text, strlen(text)};
}

static struct briefing_record describe(const struct round *round, const struct job_spec *spec)
{
	const struct round_input *input = round_input(round) ?: &(struct round_input){0};

	return (struct briefing_record){
		.key = {round->record.job, round->record.number, 0},
		.exec_timeout = spec->exec_timeout,
		.heartbeat_timeout = spec->heartbeat_timeout,
		.endpoint = text_blob(input->endpoint, spec->endpoint),
		.payload =
			text_blob(round->record.has_payloads ? "" : input->payload, spec->payload),
	};
}

static bool blob_equal(struct blob a, struct blob b)
{
	return a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0;
}

static bool gives_the_same(const struct briefing_record *a, const struct briefing_record *b)
{
	return a->exec_timeout == b->exec_timeout && a->heartbeat_timeout == b->heartbeat_timeout &&
	       blob_equal(a->endpoint, b->endpoint) && blob_equal(a->payload, b->payload);
}

/* Whether a device that serves under one spec has shown the same of itself as under the other. */
static bool proves_the_same(const struct job_spec *a, const struct job_spec *b)
{
	return g_strcmp0(a->runtime, b->runtime) == 0 &&
	       g_str_equal(condition_text(a->private_constraint),
	                   condition_text(b->private_constraint));
}

static struct round_briefing *make_version(const struct briefing_record *record)
{
	struct round_briefing *version =
		g_malloc0(sizeof(*version) + record->endpoint.size + record->payload.size);
	char *endpoint = version->text;
	char *payload = endpoint + record->endpoint.size;

	version->record = *record;
	version->record.endpoint.bytes =
		memcpy(endpoint, record->endpoint.bytes, record->endpoint.size);
	version->record.payload.bytes =
		memcpy(payload, record->payload.bytes, record->payload.size);
	version->shared.briefing =
		(struct briefing){endpoint, payload, record->endpoint.size, record->payload.size,
	                          (uint32_t)MIN(record->heartbeat_timeout, UINT32_MAX)};
	version->shared.end_serial = record->end_serial;
	return version;
}

/* Workers can no longer reach it. */
static void discard(struct model *model, struct round_briefing *version)
{
	if (version->is_stored)
		journal_erase(model, &version->mark, RECORD_BRIEFING, &version->record);
	region_defer(model->shm->region, g_free, version);
}

/* Workers need it until the end of its last lease has been published. */
static bool is_needed(const struct model *model, const struct round_briefing *version)
{
	return version->leases > 0 || version->last_ending > model->journal.seals;
}

static void drop_needless(struct model *model, struct round *round)
{
	for (struct round_briefing *later = newest(round), *version;
	     (version = earlier(later)) != NULL;) {
		if (is_needed(model, version)) {
			later = version;
		} else {
			later->shared.earlier = version->shared.earlier;
			discard(model, version);
		}
	}
}

static void replace_newest(struct model *model, struct round *round, bool even_if_same)
{
	struct round_briefing *former = newest(round);
	struct briefing_record record = describe(round, round_spec(round));

	if (former != NULL && !even_if_same && gives_the_same(&former->record, &record))
		return;
	record.key.number = former != NULL ? former->record.key.number + 1 : 0;

	struct round_briefing *version = make_version(&record);

	if (former != NULL) {
		former->record.end_serial = former->shared.end_serial = model->server.next_lease;
		version->shared.earlier =
			is_needed(model, former) ? &former->shared : former->shared.earlier;
	}
	round->listing.briefings = &version->shared;
	if (former != NULL && former->leases > 0) {
		assert(!model->keeps_old_format);
		journal_write(model, &former->mark, RECORD_BRIEFING, &former->record);
		former->is_stored = true;
	} else if (former != NULL && !is_needed(model, former)) {
		discard(model, former);
	}
}

void briefings_renew(struct model *model, struct round *round)
{
	assert(!round_is_closed(round));
	replace_newest(model, round, false);
	drop_needless(model, round);
}

void briefings_follow_update(struct model *model, struct round *round,
                             const struct job_spec *former)
{
	assert(!round_is_closed(round));
	replace_newest(model, round, !proves_the_same(former, round_spec(round)));
	drop_needless(model, round);
}

bool briefings_check_space(const struct round *round, const struct job_spec *spec, GError **error)
{
	struct briefing_record record = describe(round, spec);
	unsigned in_use = 0;

	for (const struct round_briefing *version = newest(round); version != NULL;
	     version = earlier(version))
		in_use += version->leases > 0;
	return in_use < VERSIONS_MAX ||
	       (gives_the_same(&newest(round)->record, &record) &&
	        proves_the_same(round_spec(round), spec)) ||
	       refuse(error, PROBLEM_LIMIT,
	              "the leases of round %u have %d versions of the endpoint, payload, "
	              "timeouts, runtime and private constraint already; wait until some of "
	              "those leases have ended",
	              round->record.number, VERSIONS_MAX);
}

void briefings_count(struct model *model, const struct lease *lease, int sign)
{
	struct round_briefing *version = lease_version(lease);

	assert(sign > 0 || version->leases > 0);
	version->leases += sign;
	if (sign < 0)
		version->last_ending = model->journal.seals + 1;
}

void briefings_restore(struct model *model, struct round *round,
                       const struct briefing_record *record)
{
	struct round_briefing *version = make_version(record);

	/* A closed round has none yet. */
	if (newest(round) == NULL)
		replace_newest(model, round, false);
	version->is_stored = true;
	version->shared.earlier = newest(round)->shared.earlier;
	newest(round)->shared.earlier = &version->shared;
	newest(round)->record.key.number = record->key.number + 1;
}

void briefings_resume(struct model *model, struct round *round)
{
	if (round_is_closed(round))
		return;
	replace_newest(model, round, false);
	for (uint32_t seat = 0; seat < round->seats_made; seat++) {
		struct lease *lease = round_lease(round, seat);

		if (lease == NULL || !lease_is_live(lease))
			continue;
		briefings_count(model, lease, +1);
		/* It was shown before its version had been loaded. */
		if (lease_version(lease) != newest(round))
			device_table_show(model->shm->devices, &lease->shared,
			                  lease_to_show(lease));
	}
	drop_needless(model, round);
}

void briefings_drop(struct model *model, struct round *round)
{
	struct round_briefing *version = newest(round);

	assert(round->listing.rests_until != 0);
	round->listing.briefings = NULL;
	while (version != NULL) {
		struct round_briefing *next = earlier(version);

		discard(model, version);
		version = next;
	}
}

void briefings_free(struct round *round)
{
	for (struct round_briefing *version = newest(round), *next; version != NULL;
	     version = next) {
		next = earlier(version);
		g_free(version);
	}
}
