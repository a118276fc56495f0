#include "sched/policy/options.h"

#include <math.h>

#include "sched/spec/duration.h"

static const char *keep_text(struct policy *policy, const char *text)
{
	char *copy = g_strdup(text);

	g_ptr_array_add(policy->option_texts, copy);
	return copy;
}

/* Text stays as it is if `bare`; all else is spelled as JSON. NULL if it was not given. */
static const char *take(struct muster_host *host, const char *name, bool bare)
{
	struct policy *policy = policy_of(host);
	json_t *value = json_object_get(policy->options, name);

	json_object_set_new(policy->asked_options, name, json_true());
	if (value == NULL || json_is_null(value))
		return NULL;
	if (bare && json_is_string(value))
		return json_string_value(value);

	/* 15 digits give back the decimal that was typed. */
	char *spelled = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
	const char *text = keep_text(policy, spelled);

	free(spelled);
	return text;
}

static const char *option_json(struct muster_host *host, const char *name)
{
	return take(host, name, false);
}

static const char *option_text(struct muster_host *host, const char *name, const char *fallback)
{
	const char *text = take(host, name, true);

	return text != NULL ? text : fallback;
}

static double option_number(struct muster_host *host, const char *name, double fallback)
{
	const char *text = take(host, name, true);
	char *end;

	if (text == NULL)
		return fallback;

	double number = g_ascii_strtod(text, &end);

	if (end != text && *end == '\0' && isfinite(number))
		return number;
	host->fail(host, "%s must be a number, not %s", name, text);
	return fallback;
}

static double option_seconds(struct muster_host *host, const char *name, double fallback)
{
	const char *text = take(host, name, true);
	GError *error = NULL;
	int64_t milliseconds;

	if (text == NULL)
		return fallback;
	if (duration_parse(text, &milliseconds, &error))
		return (double)milliseconds / 1000;
	host->fail(host, "%s: %s", name, error->message);
	g_error_free(error);
	return fallback;
}

void options_open(struct policy *policy, json_t *item)
{
	policy->options = json_deep_copy(item);
	json_object_del(policy->options, json_object_get(item, "load") != NULL ? "load" : "name");
	policy->asked_options = json_object();
	policy->option_texts = g_ptr_array_new_with_free_func(g_free);
	policy->host.option_number = option_number;
	policy->host.option_seconds = option_seconds;
	policy->host.option_text = option_text;
	policy->host.option_json = option_json;
}

void options_close(struct policy *policy)
{
	json_decref(policy->options);
	json_decref(policy->asked_options);
	g_ptr_array_unref(policy->option_texts);
}

void options_check_all_read(struct policy *policy)
{
	GString *known = g_string_new(NULL);
	const char *name;
	json_t *value;

	json_object_foreach(policy->asked_options, name, value)
		g_string_append_printf(known, "%s%s", known->len > 0 ? ", " : "", name);
	json_object_foreach(policy->options, name, value)
		if (json_object_get(policy->asked_options, name) == NULL)
			policy->host.fail(&policy->host, "unknown option \"%s\": it takes %s", name,
			                  known->len > 0 ? known->str : "none");
	g_string_free(known, TRUE);
}
