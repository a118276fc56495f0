/*
 * Dominant resource fairness (Ghodsi et al., NSDI 2011): the tenant with the least weighted share
 * of its most used resource goes first, and so does such a job within the tenant.
 *
 * By that alone, a tenant with much of one resource would get nothing for its jobs that wait for
 * another (Bhattacharya et al., SoCC 2013). So for such a tenant a resource is left out if no other
 * wants it, and for all tenants it is scaled down if few want it, or left out while none is free.
 * The paper scales a tenant's jobs down to the least of them instead. That takes knowing which are
 * blocked: else one job that no device will serve puts its tenant first for good.
 */
#include <assert.h>
#include <glib.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "sched/policy/policy.h"

/* The attributes by position, and after them the devices themselves. */
#define RESOURCES 17
#define DEVICES (RESOURCES - 1)

/* Sums of decimal charges are not exact, and a fleet that just fits must fit. */
#define TOLERANCE 1e-9

/* Sums over jobs are in whole units, so that what was added can be taken away exactly. */
#define UNIT 0x1p-44
#define AMOUNT_MAX 0x1p68

/* A job that is charged its devices' values wants what most devices have, and of the rest that in
 * which its share is at least this part of its dominant one. It may hold a little by chance. */
#define WANTED_PART 0.25

/* For pause(). */
#define TENANT_WORK 100

struct charge {
	double amounts[RESOURCES];
};

struct sum {
	__extension__ unsigned __int128 units[RESOURCES];
};

/* Here and below, a set of resources has a bit for each. */
struct demand {
	uint32_t uses;
	uint32_t seats; /* outside a partial gang */
	bool by_values; /* it is charged its devices' values */
	bool waits;
};

struct tenant_account {
	double weight;
	unsigned jobs;
	struct sum ranked;
	uint64_t seats[RESOURCES]; /* of its jobs that use each */
	/* Its jobs that wait for devices, and those that use each resource; both by `by_values`. */
	unsigned waiting[2];
	unsigned waiting_for[2][RESOURCES];
	uint32_t wanted; /* by any of them, at the last tick */
};

struct job_account {
	struct tenant_account *tenant;
	uint32_t seats;
	struct demand demand;
	struct charge charged;
	struct charge ranked; /* without its partial gang, or two of those would trade devices */
};

/* What a tick found. Every score follows from this and the accounts, so it holds until the next. */
struct outlook {
	struct charge fleet;         /* its totals; zeros if no seat was charged */
	double scales[RESOURCES];    /* of every tenant's share */
	unsigned tenants[RESOURCES]; /* that want each */
	uint32_t common;             /* most devices have these, and are charged for them */
	uint32_t withheld;           /* none of these was free, so their scale is 0 */
};

struct drf {
	bool by_attribute[RESOURCES]; /* the option `resources` */
	bool by_device; /* that option was not given, so a seat counts as one device */
	json_t *weights;
	GHashTable *tenants;
	uint64_t seats;
	uint64_t declared_seats; /* of jobs with `resources` of their own */
	unsigned waiting;        /* jobs */
	struct sum charged;
	struct outlook outlook;
};

static bool has(uint32_t set, int resource)
{
	return (set >> resource & 1) != 0;
}

static struct outlook outlook_unknown(void)
{
	struct outlook outlook = {.common = UINT32_MAX};

	for (int i = 0; i < RESOURCES; i++)
		outlook.scales[i] = 1;
	return outlook;
}

static void charge_attribute(struct drf *drf, struct muster_host *host, const char *name)
{
	for (uint32_t i = 0; name != NULL && i < host->attribute_count; i++) {
		if (g_ascii_strcasecmp(host->attributes[i], name) == 0) {
			drf->by_attribute[i] = true;
			drf->by_device = false;
			return;
		}
	}
	host->fail(host, "resources must be names of numbers from `attributes`, and %s is none",
	           name != NULL ? name : "one");
}

static json_t *read_option(struct muster_host *host, const char *name)
{
	const char *text = host->option_json(host, name);

	return text != NULL ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
}

static void create(void *state, struct muster_host *host)
{
	struct drf *drf = state;
	json_auto_t *resources = read_option(host, "resources");
	const char *tenant;
	json_t *value;
	size_t i;

	assert(host->attribute_count <= DEVICES);
	drf->tenants = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	drf->by_device = true;
	drf->outlook = outlook_unknown();
	if (resources != NULL && !json_is_array(resources))
		charge_attribute(drf, host, json_string_value(resources));
	json_array_foreach(resources, i, value)
		charge_attribute(drf, host, json_string_value(value));

	drf->weights = read_option(host, "weights");
	if (drf->weights != NULL && !json_is_object(drf->weights))
		host->fail(host, "weights must be a map, such as {research: 2, ads: 1}");
	json_object_foreach(drf->weights, tenant, value)
		if (json_number_value(value) <= 0)
			host->fail(host, "the weight of %s must be a number above 0", tenant);
}

static void destroy(void *state)
{
	struct drf *drf = state;

	g_hash_table_unref(drf->tenants);
	json_decref(drf->weights);
}

static void open_account(void *state, struct muster_host *host, const struct muster_job *job)
{
	struct drf *drf = state;
	struct job_account *account = host->job_data(host, job);

	assert(account->tenant == NULL);
	account->tenant = g_hash_table_lookup(drf->tenants, job->tenant);
	if (account->tenant == NULL) {
		json_t *weight = json_object_get(drf->weights, job->tenant);

		account->tenant = g_new0(struct tenant_account, 1);
		account->tenant->weight = weight != NULL ? json_number_value(weight) : 1;
		g_hash_table_insert(drf->tenants, g_strdup(job->tenant), account->tenant);
	}
	account->tenant->jobs++;
}

/* A finished job has no seats to give back. A refused one may have no account at all. */
static void close_account(void *state, struct muster_host *host, const struct muster_job *job)
{
	struct drf *drf = state;
	struct job_account *account = host->job_data(host, job);

	assert(account->tenant == NULL || account->tenant->jobs > 0);
	if (account->tenant != NULL && --account->tenant->jobs == 0)
		g_hash_table_remove(drf->tenants, job->tenant);
}

/* For `seats` seats, on devices whose values add up to `values` x `scale`. */
static struct charge charge_for(const struct drf *drf, const struct muster_host *host,
                                const struct muster_job *job, double seats, const double *values,
                                double scale)
{
	struct charge charge = {0};

	for (uint32_t i = 0; i < host->attribute_count; i++) {
		if (job->resources != NULL)
			charge.amounts[i] = job->resources[i] * seats;
		else if (drf->by_attribute[i])
			charge.amounts[i] = values[i] * scale;
	}
	if (job->resources == NULL && drf->by_device)
		charge.amounts[DEVICES] = seats;
	return charge;
}

static void replace_part(struct sum *sum, struct charge *part, const struct charge *new_part)
{
	for (int i = 0; i < RESOURCES; i++) {
		if (part->amounts[i] == new_part->amounts[i])
			continue;
		sum->units[i] -=
			(__typeof__(sum->units[i]))(fmin(part->amounts[i], AMOUNT_MAX) / UNIT);
		sum->units[i] +=
			(__typeof__(sum->units[i]))(fmin(new_part->amounts[i], AMOUNT_MAX) / UNIT);
	}
	*part = *new_part;
}

static double amount_of(const struct sum *sum, int resource)
{
	return sum->units[resource] > 0 ? (double)sum->units[resource] * UNIT : 0;
}

static double fleet_total(const struct muster_fleet *fleet, int resource)
{
	return resource == DEVICES ? fleet->devices : fleet->totals[resource];
}

static double share_of(struct muster_host *host, int resource, double amount)
{
	return amount > 0 ? amount / fmax(fleet_total(host->fleet(host), resource), TOLERANCE) : 0;
}

static double dominant_share(struct muster_host *host, const struct charge *charge)
{
	double dominant = 0;

	for (int i = 0; i < RESOURCES; i++)
		if (charge->amounts[i] > 0)
			dominant = fmax(dominant, share_of(host, i, charge->amounts[i]));
	return dominant;
}

static struct demand demand_of(const struct drf *drf, struct muster_host *host,
                               const struct muster_job *job, const struct charge *ranked)
{
	struct demand demand = {
		.seats = job->in_use - job->partial,
		.by_values = job->resources == NULL && !drf->by_device,
		.waits = job->free > 0 && (job->concurrency == 0 || job->in_use < job->concurrency),
	};
	double least = demand.by_values ? WANTED_PART * dominant_share(host, ranked) : 0;

	for (int i = 0; i < (int)host->attribute_count; i++)
		if (job->resources != NULL ? job->resources[i] > 0
		                           : share_of(host, i, ranked->amounts[i]) > least)
			demand.uses |= 1U << i;
	if (job->resources == NULL && drf->by_device)
		demand.uses = 1U << DEVICES;
	return demand;
}

static void count_demand(struct drf *drf, const struct job_account *account, int sign)
{
	const struct demand *demand = &account->demand;
	struct tenant_account *tenant = account->tenant;
	int waiting = demand->waits ? sign : 0;

	assert(waiting >= 0 || tenant->waiting[demand->by_values] > 0);
	drf->waiting += waiting;
	tenant->waiting[demand->by_values] += waiting;
	for (uint32_t left = demand->uses; left != 0; left &= left - 1) {
		tenant->seats[__builtin_ctz(left)] += (int64_t)demand->seats * sign;
		tenant->waiting_for[demand->by_values][__builtin_ctz(left)] += waiting;
	}
}

static void recharge(void *state, struct muster_host *host, const struct muster_job *job)
{
	struct drf *drf = state;
	struct job_account *account = host->job_data(host, job);
	int64_t gained = (int64_t)job->in_use - account->seats;
	uint32_t whole = job->in_use - job->partial;
	struct charge charged = charge_for(drf, host, job, job->in_use, job->usage, 1);
	struct charge ranked =
		charge_for(drf, host, job, whole, job->usage, (double)whole / MAX(job->in_use, 1));

	assert(account->seats <= drf->seats);
	/* Scaling the usage only estimates the whole gangs' part, so the rank holds still while
	 * nothing but the partial gang changes. */
	if (job->partial > 0 && whole == account->demand.seats)
		ranked = account->ranked;
	account->seats = job->in_use;
	drf->seats += gained;
	drf->declared_seats += job->resources != NULL ? gained : 0;
	replace_part(&drf->charged, &account->charged, &charged);
	replace_part(&account->tenant->ranked, &account->ranked, &ranked);
	count_demand(drf, account, -1);
	account->demand = demand_of(drf, host, job, &ranked);
	count_demand(drf, account, +1);
}

static unsigned jobs_wanting(const struct outlook *outlook, const struct tenant_account *tenant,
                             int resource)
{
	return tenant->waiting_for[false][resource] +
	       (has(outlook->common, resource) ? tenant->waiting[true]
	                                       : tenant->waiting_for[true][resource]);
}

/* Whether the tenant has a job that waits for other things than this resource. */
static bool waits_without(const struct outlook *outlook, const struct tenant_account *tenant,
                          int resource)
{
	return jobs_wanting(outlook, tenant, resource) <
	       tenant->waiting[false] + tenant->waiting[true];
}

static bool others_want(const struct outlook *outlook, const struct tenant_account *tenant,
                        int resource)
{
	return outlook->tenants[resource] > has(tenant->wanted, resource);
}

/* Who wants what. */
struct survey {
	double weights[RESOURCES]; /* of the tenants that want each */
	/* What would hold back some tenant's other jobs: one that wants it, or one that only has
	 * it. */
	uint32_t hinders_wanting;
	uint32_t hinders_having;
	bool has_changed;
};

static void survey_tenant(struct survey *survey, struct outlook *outlook, uint32_t resources,
                          struct tenant_account *tenant)
{
	uint32_t wanted = 0;

	for (uint32_t left = resources; left != 0; left &= left - 1) {
		int i = __builtin_ctz(left);
		uint32_t hinders = (uint32_t)waits_without(outlook, tenant, i) << i;

		if (jobs_wanting(outlook, tenant, i) > 0) {
			wanted |= 1U << i;
			outlook->tenants[i]++;
			survey->weights[i] += tenant->weight;
			survey->hinders_wanting |= hinders;
		} else if (tenant->seats[i] > 0) {
			survey->hinders_having |= hinders;
		}
	}
	survey->has_changed |= wanted != tenant->wanted;
	tenant->wanted = wanted;
}

/* A half of what two tenants want then counts as much as a third of what three want. Returns
 * whether any tenant's wants have changed. */
static bool find_scales(struct drf *drf, struct muster_host *host, struct outlook *outlook)
{
	uint32_t resources = ((1U << host->attribute_count) - 1) | 1U << DEVICES;
	struct survey survey = {0};
	double most = 0;
	GHashTableIter each;
	void *tenant;

	g_hash_table_iter_init(&each, drf->tenants);
	while (g_hash_table_iter_next(&each, NULL, &tenant))
		survey_tenant(&survey, outlook, resources, tenant);
	for (int i = 0; i < RESOURCES; i++)
		most = fmax(most, survey.weights[i]);
	for (int i = 0; i < (int)host->attribute_count; i++) {
		if (!(has(survey.hinders_wanting, i) && outlook->tenants[i] > 1) &&
		    !(has(survey.hinders_having, i) && outlook->tenants[i] > 0))
			continue;
		if (amount_of(&drf->charged, i) >= host->fleet(host)->totals[i] * (1 - TOLERANCE))
			outlook->withheld |= 1U << i;
		outlook->scales[i] = has(outlook->withheld, i) ? 0 : survey.weights[i] / most;
	}
	return survey.has_changed;
}

static void follow_fleet(void *state, struct muster_host *host)
{
	struct drf *drf = state;
	struct outlook outlook = outlook_unknown();

	for (int i = 0; drf->seats > 0 && i < RESOURCES; i++)
		outlook.fleet.amounts[i] = fleet_total(host->fleet(host), i);
	outlook.common = 0;
	for (int i = 0; i < DEVICES; i++)
		if (drf->by_attribute[i] &&
		    (drf->waiting == 0 ||
		     2 * host->fleet(host)->counts[i] >= host->fleet(host)->devices))
			outlook.common |= 1U << i;

	bool has_changed =
		find_scales(drf, host, &outlook) || outlook.common != drf->outlook.common;

	for (int i = 0; i < RESOURCES; i++)
		has_changed |= outlook.fleet.amounts[i] != drf->outlook.fleet.amounts[i] ||
		               outlook.scales[i] != drf->outlook.scales[i] ||
		               outlook.tenants[i] != drf->outlook.tenants[i];
	drf->outlook = outlook;
	if (has_changed)
		host->rescore(host);
	host->pause(host, (uint64_t)TENANT_WORK * g_hash_table_size(drf->tenants));
}

/* However a resource is scaled, the seats that use it take devices that others could have had. */
static double tenant_share(const struct drf *drf, struct muster_host *host,
                           const struct tenant_account *tenant)
{
	const struct outlook *outlook = &drf->outlook;
	double dominant = 0;

	for (int i = 0; i < RESOURCES; i++) {
		if (tenant->ranked.units[i] == 0)
			continue;

		double share = share_of(host, i, amount_of(&tenant->ranked, i));
		double scale = waits_without(outlook, tenant, i) && !others_want(outlook, tenant, i)
		                       ? 0
		                       : outlook->scales[i];

		if (scale < 1)
			share = fmax(
				share * scale,
				fmin(share, share_of(host, DEVICES, (double)tenant->seats[i])));
		dominant = fmax(dominant, share);
	}
	return dominant;
}

static double tenant_score(void *state, struct muster_host *host, const char *tenant)
{
	const struct drf *drf = state;
	const struct tenant_account *account = g_hash_table_lookup(drf->tenants, tenant);

	return -tenant_share(drf, host, account) / account->weight;
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	const struct job_account *account = host->job_data(host, job);

	return -dominant_share(host, &account->ranked) / job->weight;
}

/* The first resource that the seats would overdraw, or -1. One that has come free since the tick
 * left it out of the shares is withheld until the next, which counts it again. */
static int overdrawn(const struct drf *drf, struct muster_host *host, const struct muster_job *job,
                     const struct muster_fleet_device *device, uint32_t count)
{
	/* Devices charged as they are cannot add up to more than the fleet that they are part of.
	 * To check would only let an estimate's error leave some idle. */
	bool may_exceed = job->resources != NULL || drf->declared_seats > 0;

	if (!may_exceed && drf->outlook.withheld == 0)
		return -1;

	const struct muster_fleet *fleet = host->fleet(host);
	double values[DEVICES] = {0};

	for (uint32_t i = 0; device != NULL && i < host->attribute_count; i++)
		values[i] = CLAMP(device->attributes[i], 0, fleet->ceilings[i]);

	/* A gang that could not be finished is not begun. */
	uint32_t missing = job->gang_size - job->total % job->gang_size;
	struct charge more = charge_for(drf, host, job, MAX(count, missing), values, count);

	for (int i = 0; i < DEVICES; i++) {
		if (more.amounts[i] == 0)
			continue;
		if (has(drf->outlook.withheld, i) ||
		    (may_exceed && amount_of(&drf->charged, i) + more.amounts[i] >
		                           fleet->totals[i] * (1 + TOLERANCE)))
			return i;
	}
	return -1;
}

static bool admits(void *state, struct muster_host *host, const struct muster_job *job,
                   const struct muster_fleet_device *device, uint32_t count)
{
	return overdrawn(state, host, job, device, count) < 0;
}

static void explain(void *state, struct muster_host *host, const struct muster_job *job, char *text,
                    size_t size)
{
	const struct drf *drf = state;
	const struct job_account *account = host->job_data(host, job);
	int resource = overdrawn(drf, host, job, NULL, 1);
	double share = 100 * dominant_share(host, &account->charged);
	double tenants = 100 * tenant_share(drf, host, account->tenant);

	if (resource >= 0) {
		snprintf(text, size,
		         "Its share is %.0f%%, and the fleet's %s is used up: seats are charged %g "
		         "of %g.",
		         share, host->attributes[resource], amount_of(&drf->charged, resource),
		         host->fleet(host)->totals[resource]);
	} else if (tenants > 0) {
		snprintf(text, size,
		         "Its share of the fleet is %.0f%%, and that of its tenant %s is %.0f%%; "
		         "smaller shares go first.",
		         share, job->tenant, tenants);
	}
}

const struct muster_policy drf_policy = {
	MUSTER_POLICY("drf"),
	.flags = MUSTER_INCREMENTAL,
	.state_size = sizeof(struct drf),
	.job_data_size = sizeof(struct job_account),
	.create = create,
	.destroy = destroy,
	.job_registered = open_account,
	.job_finished = close_account,
	.job_changed = recharge,
	.tick = follow_fleet,
	.tenant_score = tenant_score,
	.score = score,
	.admits = admits,
	.explain = explain,
};
