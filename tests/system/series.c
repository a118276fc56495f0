/* The owners' use of series, and the limits that no device may ever exceed. */
#include "sched/core/state.h"
#include "tests/system/ledger.h"

/* So many jobs in a row may share a series. No name is used again. */
#define JOBS_PER_SERIES 4

static struct series *numbered(const struct world *world, unsigned number, const char *tenant)
{
	g_autofree char *name = g_strdup_printf("s%u", number);

	return core_find_series(world->server.core, tenant, name);
}

void series_draw_keys(struct world *world, GString *keys)
{
	unsigned number = world->jobs_submitted / JOBS_PER_SERIES;
	const char *tenant = strstr(keys->str, "'other'") != NULL ? "other" : JOB_DEFAULT_TENANT;

	if (world->keeps_old_format || draw(world, 2) == 0)
		return;
	g_string_append_printf(keys, ", 'series': 's%u'", number);
	if (draw(world, 2) == 0)
		g_string_append_printf(keys, ", 'max_participation': %d", 1 + draw(world, 3));
	if (draw(world, 2) == 0)
		g_string_append_printf(keys, ", 'min_separation': %d", 1 + draw(world, 2));
	if (numbered(world, number - 1, tenant) != NULL && draw(world, 2) == 0)
		g_string_append_printf(keys, ", 'exclude': 's%u'", number - 1);
}

void series_look_after(struct world *world)
{
	struct core *core = world->server.core;

	for (unsigned number = 0; number <= world->jobs_submitted / JOBS_PER_SERIES; number++) {
		bool is_past = number + 1 < world->jobs_submitted / JOBS_PER_SERIES;

		for (int other = 0; other <= 1 && (is_past || !world->stormy); other++) {
			struct series *series =
				numbered(world, number, other ? "other" : JOB_DEFAULT_TENANT);

			if (series != NULL && core_delete_series(core, series, NULL))
				tell(world, "series s%u is deleted", number);
		}
	}
}

bool series_may_starve(const struct job_spec *spec)
{
	return spec->max_participation > 0 || spec->min_separation > 0 || spec->exclude != NULL;
}

/* The rounds of a series have the numbers from 1 up, each its own. */
void check_series_round(const struct ledger *ledger, const struct stored_round *round)
{
	const struct job_spec *spec = round->job->spec;
	uint32_t earlier = 0;

	for (guint i = 0; i < ledger->jobs->len && spec->series[0] != '\0'; i++) {
		const struct stored_job *job = ledger->jobs->pdata[i];

		if (!share_a_series(job->spec, spec))
			continue;
		for (guint j = 0; j < job->rounds->len; j++) {
			const struct round_record *other =
				&((struct stored_round *)job->rounds->pdata[j])->record;

			earlier += other->series_round <= round->record.series_round;
			require(other->opened >= round->record.opened ||
			        other->series_round < round->record.series_round);
		}
	}
	require(round->record.series_round == earlier);
}

/* This goes by the leases alone, and never by the stored participants. */
void check_series(struct world *world, const struct stored_lease *lease)
{
	const GPtrArray *leases = world->ledger->leases_of[lease->record.device.bytes[0]];
	const struct job_spec *spec = lease->round->job->spec;
	uint32_t round = lease->round->record.series_round;
	uint32_t times = 1;
	uint32_t latest = 0;

	for (guint i = 0; i < leases->len; i++) {
		const struct stored_lease *earlier = leases->pdata[i];
		const struct job_spec *served = earlier->round->job->spec;
		uint32_t then = earlier->round->record.series_round;

		if (earlier->record.token.serial >= lease->record.token.serial ||
		    earlier->record.started == 0)
			continue;
		require(spec->exclude == NULL || !g_str_equal(served->tenant, spec->tenant) ||
		        !g_strv_contains((const char *const *)spec->exclude, served->series));
		if (!share_a_series(served, spec))
			continue;
		times++;
		latest = MAX(latest, then);
	}
	/* A further seat of the latest round that it has served is a matter for `reuse`. */
	require(spec->min_separation == 0 || times == 1 || round == latest ||
	        round > latest + spec->min_separation);
	require(spec->max_participation == 0 || times <= spec->max_participation);
	world->sights[SAW_LAST_PARTICIPATION] += times == spec->max_participation;
}
