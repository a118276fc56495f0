/* Tenants' use and quotas, as JSON and in words. */
#include <inttypes.h>

#include "sched/view/common.h"

/* No tenant can have this name. */
#define OTHER_TENANTS "(other)"

struct figures {
	int64_t jobs;
	int64_t leases;
	int64_t free_seats;
};

static struct figures figures_of(const struct model *model, const char *name)
{
	const struct tenant *tenant = tenant_by_name(model, name);

	return tenant != NULL ? (struct figures){tenant->jobs, tenant->use.leases, tenant->use.free}
	                      : (struct figures){0};
}

/* `quota` and `totals` may be NULL. */
static json_t *describe(struct figures figures, const struct quota *quota,
                        const struct tenant_totals *totals)
{
	json_t *object = json_object();

	view_put_count(object, "jobs", figures.jobs);
	view_put_count(object, "leases", figures.leases);
	view_put_count(object, "free_seats", figures.free_seats);
	for (enum quota_kind kind = 0; kind < QUOTA_KINDS; kind++)
		json_object_set_new(object, quota_names[kind],
		                    quota != NULL && quota->limits[kind] != NO_QUOTA
		                            ? json_integer(quota->limits[kind])
		                            : json_null());
	if (totals == NULL) {
		json_object_update_new(object, json_pack("{sn sn}", "refusals", "seats"));
		return object;
	}

	json_t *seats = json_object();

	view_put_count(seats, "assigned", totals->assigned);
	view_put_count(seats, "reported", totals->reported);
	view_put_count(seats, "lost", totals->lost);
	view_put_count(seats, "preempted", totals->preempted);
	view_put_count(object, "refusals", totals->refusals);
	json_object_set_new(object, "seats", seats);
	return object;
}

static json_t *describe_tenant(const struct model *model, const char *name)
{
	struct quota quota = settings_quota(&model->settings, name);

	return describe(figures_of(model, name), &quota, g_tree_lookup(model->tenant_totals, name));
}

json_t *view_tenants(const struct core *core, const char *only)
{
	const struct model *model = &core->model;

	if (only != NULL)
		return json_pack("{so}", only, describe_tenant(model, only));

	json_t *tenants = json_object();
	struct figures rest = {model->unfinished.length, (int64_t)(model->leases + model->bindings),
	                       model->free_seats};

	for (GTreeNode *node = g_tree_node_first(model->tenant_totals); node != NULL;
	     node = g_tree_node_next(node)) {
		const char *name = g_tree_node_key(node);
		struct figures own = figures_of(model, name);

		rest.jobs -= own.jobs;
		rest.leases -= own.leases;
		rest.free_seats -= own.free_seats;
		json_object_set_new(tenants, name, describe_tenant(model, name));
	}
	if (model->unlisted_totals == UNLISTED_TOTALS_MAX || model->other_tenants.refusals > 0)
		json_object_set_new(tenants, OTHER_TENANTS,
		                    describe(rest, NULL, &model->other_tenants));
	return tenants;
}

char *quota_warning(const struct core *core, const struct job *job)
{
	const struct job_spec *spec = job->record.spec;
	int64_t most = tenant_max_leases(&core->model, job->tenant);
	uint32_t seats = job->open != NULL ? job->open->seats : job->usual_seats;

	if (spec->gang_size > most)
		return g_strdup_printf("it can never start: it needs %u lease%s at once, and the "
		                       "quota of the tenant %s has a max_leases of %" PRId64,
		                       spec->gang_size, spec->gang_size == 1 ? "" : "s",
		                       spec->tenant, most);
	if (MIN(seats, spec->concurrency ?: seats) <= most)
		return NULL;
	return g_strdup_printf(
		"a round's %u seats can never all run at once, since the quota of the "
		"tenant %s has a max_leases of %" PRId64 "; the round fills only as tasks end",
		seats, spec->tenant, most);
}

char *quota_explain(struct core *core, struct job *job)
{
	const struct model *model = &core->model;
	struct tenant *tenant = job->tenant;
	bool is_behind = job_is_withheld(model, job) && job_seats_wanted(&core->ranker, job) > 0;

	if (!is_behind && !job_is_held_by_quota(&core->ranker, job))
		return NULL;

	const struct seat_use *use = &tenant->use;
	uint32_t size = job->record.spec->gang_size;
	uint32_t kept;
	const struct job *gang = job_gang_ahead(model, job, &kept);
	GString *text = g_string_new(NULL);

	g_string_printf(text,
	                "The tenant %s has %" PRId64
	                " lease%s, and its quota's max_leases is %" PRId64 ".",
	                tenant->name, use->leases, use->leases == 1 ? "" : "s",
	                tenant_max_leases(model, tenant));
	if (use->spoken_for > use->leases)
		g_string_append_printf(text,
		                       " Its gangs that lack members count for %" PRId64 " more.",
		                       use->spoken_for - use->leases);
	if (gang != NULL && tenant_room(model, tenant) > 0)
		g_string_append_printf(text,
		                       " Room for %u is kept for a gang of %s, which ranks ahead.",
		                       kept, gang->info.name);
	if (is_behind)
		g_string_append(text, " The rest is offered first to its jobs that rank ahead.");
	else if (size > 1)
		g_string_append_printf(text, " A gang needs room for all %u.", size);
	return g_string_free(text, FALSE);
}
