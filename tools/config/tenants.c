/* Reads `tenants` into the form that struct settings has. */
#include "sched/spec/job_spec.h"
#include "sched/spec/wording.h"
#include "tools/config/reading.h"

#define LISTED_MAX 10000

static bool read_limit(json_t *quota, const char *typed, const json_t *value, GError **error)
{
	enum quota_kind kind = 0;
	int64_t limit = 0;

	while (kind < QUOTA_KINDS && !key_matches(typed, quota_names[kind]))
		kind++;
	if (kind == QUOTA_KINDS)
		return refuse_unknown(error, "key", typed, quota_names);
	if (json_object_get(quota, quota_names[kind]) != NULL)
		return refuse_text(error, typed, "is given twice (keys ignore case)");
	if (json_is_null(value) || says_none(value))
		return true;
	if (!value_integer(value, kind == QUOTA_PRIORITY ? INT32_MIN : 0, INT32_MAX, &limit,
	                   error)) {
		g_prefix_error(error, "%s: ", quota_names[kind]);
		return false;
	}
	json_object_set_new(quota, quota_names[kind], json_integer(limit));
	return true;
}

static bool read_quota(struct reading *reading, json_t *given, json_t *quota)
{
	const char *typed;
	json_t *value;

	if (!json_is_object(given) && !says_none(given))
		return refuse_type(reading->error, given,
		                   "a quota such as {max_jobs: 100}, or \"none\"");
	json_object_foreach(given, typed, value) {
		reading->line = yaml_key_line(reading->file, given, typed);
		if (!read_limit(quota, typed, value, reading->error))
			return false;
	}
	return true;
}

/* Tenants' names are told apart by case, as in jobs and tokens. `default` is a key like any other.
 */
static bool read_tenant(struct reading *reading, json_t *tenants, const char *typed, json_t *given)
{
	g_autofree char *name =
		g_strstrip(g_strdup(key_matches(typed, QUOTA_DEFAULT) ? QUOTA_DEFAULT : typed));

	if (!job_name_check(name, reading->error))
		return false;
	for (enum quota_kind kind = 0; kind < QUOTA_KINDS; kind++)
		if (key_matches(name, quota_names[kind]) && !json_is_object(given))
			return refuse_text(reading->error, typed,
			                   "belongs under a tenant's name, or under \"default\"; "
			                   "indent it there");
	if (json_object_get(tenants, name) != NULL)
		return refuse_text(reading->error, typed, "is given twice");
	/* Either reading of this, as no limits or as the default's, would surprise somebody. */
	if (json_is_null(given))
		return refuse_text(reading->error, typed,
		                   "has no quota; indent its keys under it, or give \"none\"");
	json_object_set_new(tenants, name, json_object());
	if (read_quota(reading, given, json_object_get(tenants, name)))
		return true;
	g_prefix_error(reading->error, "%s: ", name);
	return false;
}

bool read_tenants(struct reading *reading, json_t *given, json_t **tenants)
{
	const char *typed;
	json_t *value;

	if (!json_is_object(given))
		return refuse_type(
			reading->error, given,
			"tenants' names with their quotas, such as {research: {max_jobs: 100}}");
	if (json_object_size(given) > LISTED_MAX)
		return refuse(
			reading->error, PROBLEM_INVALID,
			"it lists %zu, and %d is the most; let \"default\" stand for the rest",
			json_object_size(given), LISTED_MAX);
	*tenants = json_object();
	json_object_foreach(given, typed, value) {
		reading->line = yaml_key_line(reading->file, given, typed);
		if (!read_tenant(reading, *tenants, typed, value))
			return false;
	}
	return true;
}
