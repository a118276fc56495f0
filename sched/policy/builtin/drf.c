/*
 * Dominant resource fairness (Ghodsi et al., NSDI 2011): the tenant with the least weighted share
 * of its most used resource goes first, and so does such a job within the tenant.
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

struct charge {
	double amounts[RESOURCES];
};

struct tenant_account {
	double weight;
	unsigned jobs;
	uint64_t seats;
	struct charge ranked; /* the sum over its jobs */
};

struct job_account {
	struct tenant_account *tenant;
	uint32_t seats;
	uint32_t whole; /* those outside a partial gang */
	struct charge charged;
	struct charge ranked; /* without its partial gang, or two of those would trade devices */
};

struct drf {
	bool by_attribute[RESOURCES]; /* the option `resources` */
	bool by_device; /* that option was not given, so a seat counts as one device */
	json_t *weights;
	GHashTable *tenants;
	uint64_t seats;
	uint64_t declared_seats; /* of jobs with `resources` of their own */
	struct charge charged;
	struct charge fleet; /* its totals at the last tick; zeros if no seat was charged then */
};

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
		else if (drf->by_attribute[i] && values != NULL)
			charge.amounts[i] = fmax(values[i], 0) * scale;
	}
	if (job->resources == NULL && drf->by_device)
		charge.amounts[DEVICES] = seats;
	return charge;
}

static void replace_part(struct charge *sum, struct charge *part, const struct charge *new_part,
                         uint64_t seats_left)
{
	for (int i = 0; i < RESOURCES; i++) {
		/* Rounding must not outlive the seats. */
		if (seats_left == 0)
			sum->amounts[i] = 0;
		else
			sum->amounts[i] += new_part->amounts[i] - part->amounts[i];
	}
	*part = *new_part;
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

	assert(account->seats <= account->tenant->seats && account->tenant->seats <= drf->seats);
	/* Scaling the usage only estimates the whole gangs' part, so the rank holds still while
	 * nothing but the partial gang changes. */
	if (job->partial > 0 && whole == account->whole)
		ranked = account->ranked;
	account->whole = whole;
	account->seats = job->in_use;
	account->tenant->seats += gained;
	drf->seats += gained;
	drf->declared_seats += job->resources != NULL ? gained : 0;
	replace_part(&drf->charged, &account->charged, &charged, drf->seats);
	replace_part(&account->tenant->ranked, &account->ranked, &ranked, account->tenant->seats);
}

static double fleet_total(const struct muster_fleet *fleet, int resource)
{
	return resource == DEVICES ? fleet->devices : fleet->totals[resource];
}

/* Every share is of the fleet's totals. */
static void follow_fleet(void *state, struct muster_host *host)
{
	struct drf *drf = state;
	bool has_changed = false;

	for (int i = 0; i < RESOURCES; i++) {
		double total = drf->seats > 0 ? fleet_total(host->fleet(host), i) : 0;

		has_changed |= total != drf->fleet.amounts[i];
		drf->fleet.amounts[i] = total;
	}
	if (has_changed)
		host->rescore(host);
}

static double dominant_share(struct muster_host *host, const struct charge *charge)
{
	double dominant = 0;

	for (int i = 0; i < RESOURCES; i++) {
		double amount = charge->amounts[i];

		if (amount > 0)
			dominant = fmax(dominant, amount / fmax(fleet_total(host->fleet(host), i),
			                                        TOLERANCE));
	}
	return dominant;
}

static double tenant_score(void *state, struct muster_host *host, const char *tenant)
{
	const struct drf *drf = state;
	const struct tenant_account *account = g_hash_table_lookup(drf->tenants, tenant);

	return -dominant_share(host, &account->ranked) / account->weight;
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	const struct job_account *account = host->job_data(host, job);

	return -dominant_share(host, &account->ranked) / job->weight;
}

/* The first resource that the seats would overdraw, or -1. */
static int overdrawn(const struct drf *drf, struct muster_host *host, const struct muster_job *job,
                     const struct muster_fleet_device *device, uint32_t count)
{
	/* Devices charged as they are cannot add up to more than the fleet that they are part of.
	 * To check would only let an estimate's error leave some idle. */
	if (job->resources == NULL && drf->declared_seats == 0)
		return -1;

	/* A gang that could not be finished is not begun. */
	uint32_t missing = job->gang_size - job->total % job->gang_size;
	struct charge more = charge_for(drf, host, job, MAX(count, missing),
	                                device != NULL ? device->attributes : NULL, count);

	for (int i = 0; i < DEVICES; i++) {
		double wanted = drf->charged.amounts[i] + more.amounts[i];

		if (more.amounts[i] > 0 && wanted > host->fleet(host)->totals[i] * (1 + TOLERANCE))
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
	double tenant_share = 100 * dominant_share(host, &account->tenant->ranked);

	if (resource >= 0) {
		snprintf(text, size,
		         "Its share is %.0f%%, and the fleet's %s is used up: seats are charged %g "
		         "of %g.",
		         share, host->attributes[resource], drf->charged.amounts[resource],
		         host->fleet(host)->totals[resource]);
	} else if (tenant_share > 0) {
		snprintf(text, size,
		         "Its share of the fleet is %.0f%%, and that of its tenant %s is %.0f%%; "
		         "smaller shares go first.",
		         share, job->tenant, tenant_share);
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
