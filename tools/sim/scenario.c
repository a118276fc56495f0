/* Loads the jobs and the fleet of a comparison, and checks that each job can find devices. */
#include "tools/sim/scenario.h"

/* Enough to tell a job's share of the fleet, however long a trace is. */
#define SHARE_ROWS 4096

static bool has_private_constraints(const struct scenario *scenario)
{
	for (guint i = 0; i < scenario->jobs->len; i++)
		if (strcmp(condition_text(scenario_job(scenario, i)->spec->private_constraint),
		           "*") != 0)
			return true;
	return false;
}

static void make_device_types(struct scenario *scenario)
{
	const struct fleet_file *fleet = scenario->population.fleet;
	const struct attribute_list *list = &scenario->options->config.settings.attributes;
	bool needs_whole = has_private_constraints(scenario);

	scenario->device_types = g_new0(struct device_type, fleet->row_count);
	/* One more, so that it is not NULL when the server lists no attributes. */
	scenario->sent_values = g_new(double, fleet->row_count * list->count + 1);
	for (size_t row = 0; row < fleet->row_count; row++) {
		struct device_type *type = &scenario->device_types[row];
		const double *values = fleet_row_values(fleet, row);

		fleet_profile(fleet, row, list, &type->public);
		for (size_t i = 0; i < list->count; i++)
			scenario->sent_values[row * list->count + i] =
				type->public.values[i] != VALUE_MISSING ? type->public.values[i]
									: NAN;
		type->whole = needs_whole ? muster_profile_new() : NULL;
		for (size_t i = 0; needs_whole && i < fleet->column_count; i++)
			if (values[i] != VALUE_MISSING)
				muster_profile_set_private(type->whole, fleet->columns[i],
				                           values[i]);
	}
}

static double share_of_rows(const struct scenario *scenario, const struct device_set *devices,
                            size_t step)
{
	double looked = 0;
	double fit = 0;

	for (size_t row = 0; row < scenario->population.fleet->row_count; row += step) {
		looked++;
		fit += device_set_holds(devices, &scenario->device_types[row].public);
	}
	return fit / looked;
}

static bool measure_share(struct scenario *scenario, guint index, GError **error)
{
	const struct job_spec *spec = scenario_job(scenario, index)->spec;
	g_autofree struct device_set *devices = condition_expand(
		spec->public_constraint, &scenario->options->config.settings.attributes, error);
	double *share = &scenario->shares[index];

	if (devices == NULL) {
		g_prefix_error(error, "job %s: public_constraint: ", spec->name);
		return false;
	}
	*share = share_of_rows(scenario, devices,
	                       scenario->population.fleet->row_count / SHARE_ROWS + 1);
	if (*share == 0)
		*share = share_of_rows(scenario, devices, 1);
	/* Speeds are learned as the run goes. */
	if (*share == 0 && strstr(condition_text(spec->public_constraint), CONDITION_SPEED) == NULL)
		return refuse(error, PROBLEM_INVALID,
		              "job %s would never finish: no device meets %s", spec->name,
		              condition_text(spec->public_constraint));
	return true;
}

static void add_runtime(struct scenario *scenario, const char *name)
{
	for (uint32_t i = 0; i < scenario->runtime_count; i++)
		if (scenario->runtimes[i] == runtime_code(name))
			return;
	if (scenario->runtime_count < PLAN_RUNTIMES_MAX)
		scenario->runtimes[scenario->runtime_count++] = runtime_code(name);
}

bool scenario_load(struct scenario *scenario, const struct options *options, GError **error)
{
	*scenario = (struct scenario){.options = options, .jobs = workload_load(options, error)};
	if (scenario->jobs == NULL || !population_load(&scenario->population, options, error))
		return false;
	make_device_types(scenario);
	scenario->shares = g_new(double, scenario->jobs->len);
	for (guint i = 0; i < scenario->jobs->len; i++) {
		if (scenario_job(scenario, i)->spec->runtime != NULL)
			add_runtime(scenario, scenario_job(scenario, i)->spec->runtime);
		if (!measure_share(scenario, i, error))
			return false;
	}
	return true;
}

void scenario_clear(struct scenario *scenario)
{
	for (size_t row = 0;
	     scenario->device_types != NULL && row < scenario->population.fleet->row_count; row++)
		muster_profile_free(scenario->device_types[row].whole);
	g_free(scenario->device_types);
	g_free(scenario->sent_values);
	g_free(scenario->shares);
	population_clear(&scenario->population);
	g_clear_pointer(&scenario->jobs, g_array_unref);
}
