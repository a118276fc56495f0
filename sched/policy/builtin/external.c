/*
 * Scores and groups that another program sets with PUT /v1/plan. A job that it does not score has
 * 0. When it has been quiet for `ttl`, all that it said is forgotten.
 */
#include <glib.h>
#include <jansson.h>

#include "sched/policy/policy.h"

struct external {
	double ttl;
	double heard;        /* when the last plan came; 0 once it has lapsed */
	uint64_t generation; /* counts up whenever the scores are replaced */
};

/* A score counts only while its generation is the policy's, so none needs erasing. */
struct given_score {
	uint64_t generation;
	double score;
};

static void create(void *state, struct muster_host *host)
{
	struct external *external = state;

	external->ttl = host->option_seconds(host, "ttl", 30);
	external->generation = 1;
	if (external->ttl <= 0)
		host->fail(host, "ttl must be above 0");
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

static bool publish_groups(struct muster_host *host, json_t *list)
{
	size_t count = json_array_size(list);
	struct muster_group *groups = g_new0(struct muster_group, count);
	bool good = list == NULL || json_is_array(list) || refuse_shape(host, "groups is no list");

	for (size_t i = 0; good && i < count; i++)
		good = read_group(host, json_array_get(list, i), &groups[i]);
	good = good && host->publish_groups(host, groups, count);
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
	else if (check_scores(host, scores, jobs) && publish_groups(host, groups))
		keep_scores(state, host, scores, jobs);
}

static void forget_if_quiet(void *state, struct muster_host *host)
{
	struct external *external = state;

	if (external->heard > 0 && host->now(host) - external->heard >= external->ttl) {
		external->generation++;
		external->heard = 0;
		host->rescore(host);
		host->publish_groups(host, NULL, 0);
	}
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	const struct external *external = state;
	const struct given_score *given = host->job_data(host, job);

	return given->generation == external->generation ? given->score : 0;
}

const struct muster_policy external_policy = {
	MUSTER_POLICY("external"),
	.flags = MUSTER_INCREMENTAL | MUSTER_KEEPS_JOB_DATA,
	.state_size = sizeof(struct external),
	.job_data_size = sizeof(struct given_score),
	.create = create,
	.instruct = instruct,
	.tick = forget_if_quiet,
	.score = score,
};
