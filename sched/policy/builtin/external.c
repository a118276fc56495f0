/*
 * Scores and groups that another program sets with PUT /v1/plan. A job that it does not score has
 * 0. When it has been quiet for `ttl`, all that it said is forgotten.
 *
 * With `strict`, every job is narrowed to the devices of the groups that list it and the devices of
 * no group. So the plan itself keeps a group's devices, and workers do nothing more.
 */
#include <glib.h>
#include <jansson.h>
#include <stdio.h>

#include "sched/policy/policy.h"

#define NAMES_IN_TEXT 3

/* For the slicer: narrowing a job, for each byte of the condition. */
#define NARROWING_WORK 300

/* What strict groups keep. All NULL while there are none. */
struct reserve {
	json_t *groups;  /* as they were given */
	char *ungrouped; /* the condition of the devices that meet none of them */
	GHashTable
		*listed; /* by job id, a GString: " | (CONDITION)" for each group that lists it */
};

struct external {
	double ttl;
	bool is_strict;
	struct reserve reserve;
	bool needs_narrowing; /* the jobs have yet to follow `reserve` */
	double heard;         /* when the last plan came; 0 once it has lapsed */
	uint64_t generation;  /* counts up whenever the scores are replaced */
};

/* A score counts only while its generation is the policy's, so none needs erasing. */
struct given_score {
	uint64_t generation;
	double score;
};

static bool option_flag(struct muster_host *host, const char *name)
{
	static const char *const words[] = {"false", "true", "no", "yes", "off", "on"};
	const char *text = host->option_text(host, name, "false");

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		if (g_ascii_strcasecmp(text, words[i]) == 0)
			return i % 2 == 1;
	host->fail(host, "%s must be true or false, not %s", name, text);
	return false;
}

static void create(void *state, struct muster_host *host)
{
	struct external *external = state;

	external->ttl = host->option_seconds(host, "ttl", 30);
	external->is_strict = option_flag(host, "strict");
	external->generation = 1;
	if (external->ttl <= 0)
		host->fail(host, "ttl must be above 0");
}

static void reserve_clear(struct reserve *reserve)
{
	json_decref(reserve->groups);
	g_free(reserve->ungrouped);
	g_clear_pointer(&reserve->listed, g_hash_table_unref);
	*reserve = (struct reserve){0};
}

static void destroy(void *state)
{
	reserve_clear(&((struct external *)state)->reserve);
}

static void free_string(void *string)
{
	g_string_free(string, TRUE);
}

static void list_group(struct reserve *reserve, const struct muster_group *group)
{
	for (size_t i = 0; i < group->job_count; i++) {
		void *id = GUINT_TO_POINTER(group->jobs[i]);

		if (!g_hash_table_contains(reserve->listed, id))
			g_hash_table_insert(reserve->listed, id, g_string_new(NULL));
		g_string_append_printf(g_hash_table_lookup(reserve->listed, id), " | (%s)",
		                       group->condition);
	}
}

/* The reserve is to be cleared even if this fails. */
static bool reserve_make(struct reserve *reserve, struct muster_host *host, json_t *list,
                         const struct muster_group *groups)
{
	g_autoptr(GString) ungrouped = g_string_new(NULL);

	reserve->groups = json_incref(list);
	reserve->listed = g_hash_table_new_full(NULL, NULL, NULL, free_string);
	for (size_t i = 0; i < json_array_size(list); i++) {
		/* Each is read alone first, so that an error is about what the program wrote. */
		if (host->select(host, groups[i].condition) == NULL)
			return false;
		g_string_append_printf(ungrouped, "%s-(%s)", i > 0 ? " " : "", groups[i].condition);
	}
	reserve->ungrouped = g_strdup_printf("(%s)", ungrouped->str);
	if (host->select(host, reserve->ungrouped) == NULL)
		return false;
	for (size_t i = 0; i < json_array_size(list); i++)
		list_group(reserve, &groups[i]);
	return true;
}

/* Takes over `reserve`. */
static void replace_reserve(struct external *external, struct reserve *reserve)
{
	external->needs_narrowing |= external->reserve.groups != NULL || reserve->groups != NULL;
	reserve_clear(&external->reserve);
	external->reserve = *reserve;
}

/* The condition of the devices that the job may have, or NULL for any. */
static char *allowed_devices(const struct reserve *reserve, const struct muster_job *job)
{
	if (reserve->groups == NULL)
		return NULL;

	const GString *own = g_hash_table_lookup(reserve->listed, GUINT_TO_POINTER(job->id));

	return g_strconcat(reserve->ungrouped, own != NULL ? own->str : "", NULL);
}

static void narrow_job(void *state, struct muster_host *host, const struct muster_job *job)
{
	g_autofree char *allowed = allowed_devices(&((struct external *)state)->reserve, job);

	/* If that is too complex beside the job's own condition, it must still not have them all.
	 */
	if (!host->narrow(host, job, allowed))
		host->narrow(host, job, "-*");
}

static void narrow_jobs(struct external *external, struct muster_host *host)
{
	const struct muster_job *job;
	uint32_t id = 0;

	/* Cleared first, since a plan that comes during a pause is for the next tick. */
	external->needs_narrowing = false;
	while ((job = host->walk_jobs(host, &id)) != NULL) {
		const char *ungrouped = external->reserve.ungrouped;

		narrow_job(external, host, job);
		host->pause(host, ungrouped != NULL ? NARROWING_WORK * strlen(ungrouped) : 0);
	}
	external->needs_narrowing |= !host->pause(host, 0);
}

static bool refuse_shape(struct muster_host *host, const char *fault)
{
	host->fail(host,
	           "%s; a plan is {\"scores\": {NAME: NUMBER}, "
	           "\"groups\": [{\"condition\": TEXT, \"jobs\": [NAME]}]}",
	           fault);
	return false;
}

static const struct muster_job *named_job(struct muster_host *host, const char *name)
{
	const struct muster_job *job = name != NULL ? host->find_job(host, name) : NULL;

	if (name == NULL)
		refuse_shape(host, "a job is given by its name");
	else if (job == NULL)
		host->fail(host, "there is no job named %s", name);
	return job;
}

/* Lists each job's data, in the order of `scores`. A finished job has none. */
static bool check_scores(struct muster_host *host, json_t *scores, GPtrArray *jobs)
{
	const char *name;
	json_t *score;

	if (scores != NULL && !json_is_object(scores))
		return refuse_shape(host, "scores is no object");
	json_object_foreach(scores, name, score) {
		const struct muster_job *job = named_job(host, name);

		if (job == NULL)
			return false;
		g_ptr_array_add(jobs, host->job_data(host, job));
		if (!json_is_number(score)) {
			host->fail(host, "the score of %s is no number", name);
			return false;
		}
	}
	return true;
}

static bool read_group(struct muster_host *host, json_t *object, struct muster_group *group)
{
	json_t *names = NULL;
	json_error_t error;

	group->condition = "*";
	if (json_unpack_ex(object, &error, JSON_STRICT, "{s?s so}", "condition", &group->condition,
	                   "jobs", &names) != 0)
		return refuse_shape(host, error.text);
	if (!json_is_array(names))
		return refuse_shape(host, "a group's jobs is no list");

	uint32_t *ids = g_new(uint32_t, json_array_size(names));

	group->jobs = ids;
	while (group->job_count < json_array_size(names)) {
		json_t *name = json_array_get(names, group->job_count);
		const struct muster_job *job = named_job(host, json_string_value(name));

		if (job == NULL)
			return false;
		ids[group->job_count++] = job->id;
	}
	return true;
}

static bool publish_groups(struct external *external, struct muster_host *host, json_t *list)
{
	struct reserve reserve = {0};
	size_t count = json_array_size(list);
	struct muster_group *groups = g_new0(struct muster_group, count);
	bool good = list == NULL || json_is_array(list) || refuse_shape(host, "groups is no list");

	for (size_t i = 0; good && i < count; i++)
		good = read_group(host, json_array_get(list, i), &groups[i]);
	if (good && external->is_strict && count > 0)
		good = reserve_make(&reserve, host, list, groups);
	good = good && host->publish_groups(host, groups, count);
	if (good)
		replace_reserve(external, &reserve);
	else
		reserve_clear(&reserve);
	for (size_t i = 0; i < count; i++)
		g_free((void *)groups[i].jobs);
	g_free(groups);
	return good;
}

static void keep_scores(struct external *external, struct muster_host *host, json_t *scores,
                        const GPtrArray *jobs)
{
	const char *name;
	json_t *score;
	guint next = 0;

	external->generation++;
	external->heard = host->now(host);
	host->rescore(host);
	json_object_foreach(scores, name, score) {
		struct given_score *given = jobs->pdata[next++];

		if (given != NULL)
			*given = (struct given_score){external->generation,
			                              json_number_value(score)};
	}
}

static void instruct(void *state, struct muster_host *host, const char *document)
{
	json_auto_t *plan = json_loads(document, JSON_DECODE_ANY, NULL);
	g_autoptr(GPtrArray) jobs = g_ptr_array_new();
	json_t *scores = NULL;
	json_t *groups = NULL;
	json_error_t error;

	if (json_unpack_ex(plan, &error, JSON_STRICT, "{s?o s?o}", "scores", &scores, "groups",
	                   &groups) != 0)
		refuse_shape(host, error.text);
	else if (check_scores(host, scores, jobs) && publish_groups(state, host, groups))
		keep_scores(state, host, scores, jobs);
}

static void tick(void *state, struct muster_host *host)
{
	struct external *external = state;

	if (external->heard > 0 && host->now(host) - external->heard >= external->ttl) {
		external->generation++;
		external->heard = 0;
		host->rescore(host);
		publish_groups(external, host, NULL);
	}
	if (external->needs_narrowing)
		narrow_jobs(external, host);
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	const struct external *external = state;
	const struct given_score *given = host->job_data(host, job);

	return given->generation == external->generation ? given->score : 0;
}

/* Whether a device of the sample meets the first two conditions, and not the third. */
static bool any_is_kept(struct muster_host *host, const char *group, const char *own,
                        const char *allowed)
{
	const uint64_t *in_group = host->select(host, group);
	const uint64_t *fitting = host->select(host, own);
	const uint64_t *open = host->select(host, allowed);

	for (size_t word = 0; in_group != NULL && fitting != NULL && open != NULL &&
	                      word * 64 < host->sample(host)->count;
	     word++)
		if ((in_group[word] & fitting[word] & ~open[word]) != 0)
			return true;
	return false;
}

static char *who_gets_them(const json_t *names)
{
	size_t count = json_array_size(names);
	GString *text = g_string_new(count > 0 ? "wait for" : "go to no job");

	for (size_t i = 0; i < MIN(count, NAMES_IN_TEXT); i++)
		g_string_append_printf(text, "%s %s", i > 0 ? "," : "",
		                       json_string_value(json_array_get(names, i)));
	if (count > NAMES_IN_TEXT)
		g_string_append_printf(text, " and %zu more", count - NAMES_IN_TEXT);
	return g_string_free(text, FALSE);
}

static void explain(void *state, struct muster_host *host, const struct muster_job *job, char *text,
                    size_t size)
{
	const struct reserve *reserve = &((struct external *)state)->reserve;
	g_autofree char *allowed = allowed_devices(reserve, job);
	json_t *group;
	size_t i;

	json_array_foreach(reserve->groups, i, group) {
		const char *condition =
			json_string_value(json_object_get(group, "condition")) ?: "*";

		if (!any_is_kept(host, condition, job->public_constraint, allowed))
			continue;

		g_autofree char *who = who_gets_them(json_object_get(group, "jobs"));

		snprintf(text, size, "Groups are strict, and the devices that meet %s %s.",
		         condition, who);
		return;
	}
}

const struct muster_policy external_policy = {
	MUSTER_POLICY("external"),
	.flags = MUSTER_INCREMENTAL | MUSTER_KEEPS_JOB_DATA,
	.state_size = sizeof(struct external),
	.job_data_size = sizeof(struct given_score),
	.create = create,
	.destroy = destroy,
	.job_registered = narrow_job,
	.instruct = instruct,
	.tick = tick,
	.score = score,
	.explain = explain,
};
