/* Asks each endpoint for its etcd's id, its version and the cluster's keys, and counts the votes.
 */
#include "sched/cluster/membership/survey.h"

#include "sched/cluster/membership/history.h"
#include "sched/spec/problem.h"

#define VERSION(major, minor, patch) ((major) << 20 | (minor) << 10 | (patch))

struct vote {
	const char *endpoint;
	uint64_t cluster_id; /* 0: it has not answered */
	bool has_keys;
	bool is_copy; /* its keys were written in another etcd */
	GError *failure;
};

struct tally {
	struct vote *votes;
	guint count;
};

/* 0 if it does not say, as a proxy may not. */
static guint64 ask_version(struct etcd *etcd, int64_t timeout_ms, char **text)
{
	g_autofree char *page = etcd_fetch_page(etcd, "/version", timeout_ms);
	json_auto_t *versions = json_loads(page ?: "", 0, NULL);

	*text = g_strdup(json_string_value(json_object_get(versions, "etcdserver")) ?: "");

	g_auto(GStrv) parts = g_strsplit(*text, ".", 3);

	if (g_strv_length(parts) < 3)
		return 0;
	return VERSION(g_ascii_strtoull(parts[0], NULL, 10), g_ascii_strtoull(parts[1], NULL, 10),
	               g_ascii_strtoull(parts[2], NULL, 10));
}

static void ask(struct vote *vote, struct etcd *etcd, const struct cluster_options *options)
{
	g_autofree char *secret = cluster_key(options, "secret");
	g_autofree char *history = cluster_key(options, "history");
	g_autofree char *text = NULL;
	guint64 version = ask_version(etcd, cluster_call_timeout(options), &text);

	if (version != 0 && version < VERSION(3, 4, 0)) {
		refuse(&vote->failure, PROBLEM_INVALID,
		       "etcd at %s has version %s, and muster needs 3.4 or later", vote->endpoint,
		       text);
		return;
	}

	json_t *request = json_pack("{s[oo]}", "success", etcd_get(secret), etcd_get(history));
	json_auto_t *response =
		etcd_call(etcd, "kv/txn", request, cluster_call_timeout(options), &vote->failure);
	uint64_t home = history_home(etcd_got(response, 1));

	vote->cluster_id = etcd_cluster_id(response);
	vote->has_keys = etcd_got(response, 0) != NULL;
	vote->is_copy = home != 0 && home != vote->cluster_id;
	if (response != NULL && version != 0 && version < VERSION(3, 4, 17))
		g_message(
			"etcd at %s has version %s, which passes on only 4 MiB at a time; a large "
			"state loads faster from 3.4.17 or later",
			vote->endpoint, text);
}

static guint count_votes(const struct tally *tally, uint64_t cluster_id)
{
	guint votes = 0;

	for (guint i = 0; i < tally->count; i++)
		votes += tally->votes[i].cluster_id == cluster_id;
	return votes;
}

/*
 * More than half of the endpoints decide, so that no two nodes choose differently. Half will do for
 * the only etcd that has the keys, if they were written there. A new cluster is begun only where
 * all that answer agree, since the others may be the right ones.
 */
static uint64_t choose(const struct tally *tally, bool is_first_choice)
{
	guint answers = tally->count - count_votes(tally, 0);
	guint with_keys = 0;

	for (guint i = 0; i < tally->count; i++)
		with_keys += tally->votes[i].has_keys;
	for (guint i = 0; i < tally->count; i++) {
		const struct vote *vote = &tally->votes[i];
		guint votes = count_votes(tally, vote->cluster_id);
		bool is_alone = is_first_choice && votes == (vote->has_keys ? with_keys : answers);

		if (vote->cluster_id == 0)
			continue;
		if (2 * votes > tally->count && (vote->has_keys || is_alone))
			return vote->cluster_id;
		if (2 * votes == tally->count && vote->has_keys && is_alone && !vote->is_copy)
			return vote->cluster_id;
	}
	return 0;
}

static char *describe(const struct tally *tally)
{
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < tally->count; i++) {
		const struct vote *vote = &tally->votes[i];

		g_string_append(text, i > 0 ? "; " : "");
		if (vote->failure != NULL)
			g_string_append(text, vote->failure->message);
		else
			g_string_append_printf(
				text, "%s is of the etcd %" G_GINT64_MODIFIER "x, %s its keys",
				vote->endpoint, vote->cluster_id,
				vote->has_keys ? "with" : "without");
	}
	return g_string_free(text, FALSE);
}

static bool refuse_choice(const struct tally *tally, const struct cluster_options *options,
                          GError **error)
{
	g_autofree char *answers = describe(tally);
	guint silent = count_votes(tally, 0);
	guint hopeless = 0;

	for (guint i = 0; i < tally->count; i++)
		hopeless += etcd_is_hopeless(tally->votes[i].failure);

	enum problem problem =
		silent == 0 || 2 * hopeless > tally->count ? PROBLEM_INVALID : PROBLEM_FAILED;

	if (silent == tally->count)
		return refuse(error, problem, "%s", answers);
	return refuse(error, problem, "cannot tell which etcd is that of the cluster %s: %s%s",
	              options->name, answers,
	              silent == 0 ? "; list the members of one etcd in cluster.etcd" : "");
}

bool survey_choose_etcd(struct etcd *etcd, const struct cluster_options *options, GError **error)
{
	guint count = g_strv_length(options->etcd.endpoints);
	g_autofree struct vote *votes = g_new0(struct vote, count);
	struct tally tally = {votes, count};

	for (guint i = 0; i < count; i++) {
		struct etcd *one = etcd_open_endpoint(&options->etcd, i);

		votes[i].endpoint = options->etcd.endpoints[i];
		ask(&votes[i], one, options);
		etcd_close(one);
	}

	uint64_t chosen = choose(&tally, etcd_shared_of(etcd)->cluster_id == 0);

	if (chosen != 0)
		etcd_shared_of(etcd)->cluster_id = chosen;
	else
		refuse_choice(&tally, options, error);
	for (guint i = 0; i < count; i++) {
		if (chosen != 0 && votes[i].cluster_id != 0 && votes[i].cluster_id != chosen)
			etcd_warn_of_stranger(etcd, i);
		if (chosen != 0 && etcd_is_hopeless(votes[i].failure))
			g_warning("%s", votes[i].failure->message);
		g_clear_error(&votes[i].failure);
	}
	return chosen != 0;
}
