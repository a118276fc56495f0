/* Tenants: what each uses, what its quota allows, and the totals that are kept by its name. */
#include "sched/core/model/model.h"

static struct tenant_totals *add_totals(struct model *model, const char *name)
{
	struct tenant_totals *totals = g_new0(struct tenant_totals, 1);
	struct tenant *tenant = tenant_by_name(model, name);

	g_tree_insert(model->tenant_totals, g_strdup(name), totals);
	if (tenant != NULL)
		tenant->totals = totals;
	return totals;
}

void tenants_configure(struct model *model)
{
	g_autoptr(GPtrArray) names = settings_listed_tenants(&model->settings, LISTED_TOTALS_MAX);
	int most = LISTED_TOTALS_MAX + model->unlisted_totals;

	for (guint i = 0; i < names->len && g_tree_nnodes(model->tenant_totals) < most; i++)
		if (g_tree_lookup(model->tenant_totals, names->pdata[i]) == NULL)
			add_totals(model, names->pdata[i]);
}

static void tenant_free(void *item)
{
	struct tenant *tenant = item;

	g_clear_pointer(&tenant->line, g_array_unref);
	g_free(tenant);
}

static int by_name(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
	return strcmp(a, b);
}

void tenants_init(struct model *model)
{
	model->tenants = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, tenant_free);
	model->tenant_totals = g_tree_new_full(by_name, NULL, g_free, g_free);
	tenants_configure(model);
}

void tenants_free(struct model *model)
{
	g_hash_table_unref(model->tenants);
	g_tree_unref(model->tenant_totals);
}

static struct tenant_totals *totals_of(struct model *model, const char *name)
{
	struct tenant_totals *totals = g_tree_lookup(model->tenant_totals, name);

	return totals != NULL ? totals : &model->other_tenants;
}

static void look_up_quota(const struct model *model, struct tenant *tenant)
{
	tenant->quota = settings_quota(&model->settings, tenant->name);
	tenant->quota_reloads = model->reloads;
}

void tenant_join(struct model *model, struct job *job)
{
	const char *name = job->record.spec->tenant;
	struct tenant *tenant = tenant_by_name(model, name);

	if (tenant == NULL) {
		tenant = g_new0(struct tenant, 1);
		g_strlcpy(tenant->name, name, sizeof(tenant->name));
		g_hash_table_insert(model->tenants, tenant->name, tenant);
		look_up_quota(model, tenant);
		tenant->totals = totals_of(model, name);
	}
	if (tenant->totals == &model->other_tenants &&
	    model->unlisted_totals < UNLISTED_TOTALS_MAX) {
		model->unlisted_totals++;
		add_totals(model, name);
	}
	tenant->jobs++;
	job->tenant = tenant;
}

void tenant_leave(struct model *model, struct job *job)
{
	assert(job->tenant != NULL && job->tenant->jobs > 0 && job->counted.spoken_for == 0);
	if (--job->tenant->jobs == 0)
		g_hash_table_remove(model->tenants, job->tenant->name);
	job->tenant = NULL;
}

/* A reload may not go over every tenant, so each finds its quota again when that is next wanted. */
int64_t tenant_max_leases(const struct model *model, struct tenant *tenant)
{
	if (tenant->quota_reloads != model->reloads)
		look_up_quota(model, tenant);
	return tenant->quota.limits[QUOTA_LEASES];
}

static struct seat_use use_of(const struct round *round)
{
	if (round == NULL)
		return (struct seat_use){0};

	uint32_t size = round_spec(round)->gang_size;
	struct seat_use use = {.leases = round_in_use(round), .free = round_free(round)};
	uint32_t missing = size == 1 ? 0
	                             : excess(round->gaps, round_binding(round)) +
	                                       (size - round_partial(round)) % size;

	use.spoken_for = use.leases + MIN(missing, use.free);
	use.preemptible = round_spec(round)->preemptible ? round->running : 0;
	return use;
}

void tenant_count(struct model *model, struct job *job)
{
	struct seat_use use = use_of(job->open);
	struct seat_use *sum = &job->tenant->use;

	assert(sum->spoken_for >= job->counted.spoken_for);
	sum->leases += use.leases - job->counted.leases;
	sum->spoken_for += use.spoken_for - job->counted.spoken_for;
	sum->free += use.free - job->counted.free;
	sum->preemptible += use.preemptible - job->counted.preemptible;
	model->free_seats += use.free - job->counted.free;
	job->counted = use;
	job->tenant->has_changed = true;
	model->dirty.quotas |= tenant_is_limited(model, job->tenant);
}

static bool check_quota(const struct model *model, const struct job_spec *spec,
                        const struct job_spec *former, GError **error)
{
	const struct quota quota = settings_quota(&model->settings, spec->tenant);
	const struct tenant *tenant = tenant_by_name(model, spec->tenant);
	uint32_t jobs = tenant != NULL ? tenant->jobs : 0;

	if (spec->priority > quota.limits[QUOTA_PRIORITY] &&
	    (former == NULL || spec->priority > former->priority))
		return refuse(error, PROBLEM_LIMIT,
		              "priority: %d is above the quota of the tenant %s, whose "
		              "max_priority is %d",
		              spec->priority, spec->tenant, (int)quota.limits[QUOTA_PRIORITY]);
	if (former != NULL)
		return true;
	if (jobs >= quota.limits[QUOTA_JOBS])
		return refuse(
			error, PROBLEM_LIMIT,
			"the tenant %s has %u unfinished job%s, and its quota's max_jobs is %d; %s",
			spec->tenant, jobs, jobs == 1 ? "" : "s", (int)quota.limits[QUOTA_JOBS],
			jobs > 0 ? "finish some, or have that raised" : "have that raised");
	if (spec->gang_size > quota.limits[QUOTA_LEASES]) {
		return refuse(
			error, PROBLEM_LIMIT,
			"the job could never start: it needs %u lease%s at once, and the quota "
			"of the tenant %s has a max_leases of %d",
			spec->gang_size, spec->gang_size == 1 ? "" : "s", spec->tenant,
			(int)quota.limits[QUOTA_LEASES]);
	}
	return true;
}

bool tenant_admits(struct model *model, const struct job_spec *spec, const struct job_spec *former,
                   GError **error)
{
	if (check_quota(model, spec, former, error))
		return true;
	totals_of(model, spec->tenant)->refusals++;
	return false;
}
