#include "sched/spec/job_fields.h"

#include "sched/spec/attributes.h"
#include "sched/spec/duration.h"
#include "sched/spec/number.h"
#include "sched/spec/value.h"
#include "sched/spec/wording.h"
#include "shm/listing.h"

/* 30 days. It travels to devices as 32 bits of milliseconds. */
#define HEARTBEAT_TIMEOUT_MAX (INT64_C(30) * 24 * 3600 * 1000)

#define MEMBER(type) G_STRUCT_MEMBER(type, spec, field->offset)

static bool read_name(const struct job_field *field, json_t *value, struct job_spec *spec,
                      GError **error)
{
	g_autofree char *name = value_word(value, "a name", error);

	if (name == NULL || !job_name_check(name, error))
		return false;
	g_strlcpy(&MEMBER(char), name, JOB_NAME_MAX + 1);
	return true;
}

static json_t *write_name(const struct job_field *field, const struct job_spec *spec)
{
	return json_string(&MEMBER(char));
}

static bool read_count(const struct job_field *field, json_t *value, struct job_spec *spec,
                       GError **error)
{
	int64_t count = 0;

	if (!value_integer(value, field->least, field->most, &count, error))
		return false;
	MEMBER(uint32_t) = count;
	return true;
}

static json_t *write_count(const struct job_field *field, const struct job_spec *spec)
{
	return MEMBER(uint32_t) == 0 ? json_null() : json_integer(MEMBER(uint32_t));
}

static bool read_integer(const struct job_field *field, json_t *value, struct job_spec *spec,
                         GError **error)
{
	int64_t integer = 0;

	if (!value_integer(value, field->least, field->most, &integer, error))
		return false;
	MEMBER(int32_t) = (int32_t)integer;
	return true;
}

static json_t *write_integer(const struct job_field *field, const struct job_spec *spec)
{
	return json_integer(MEMBER(int32_t));
}

static bool read_factor(const struct job_field *field, json_t *value, struct job_spec *spec,
                        GError **error)
{
	char text[NUMBER_TEXT_SIZE];
	double factor = 0;

	if (!value_number(value, &factor, error))
		return false;
	if (factor <= 0 || factor < (double)field->least || factor > (double)field->most) {
		return refuse(error, PROBLEM_INVALID, "must be %s %d and at most %d, not %s",
		              field->least == 0 ? "above" : "at least", (int)field->least,
		              (int)field->most, number_format(factor, text));
	}
	MEMBER(double) = factor;
	return true;
}

static json_t *write_factor(const struct job_field *field, const struct job_spec *spec)
{
	return number_to_json(MEMBER(double));
}

static bool read_time(const struct job_field *field, json_t *value, struct job_spec *spec,
                      GError **error)
{
	return value_duration(value, field->least, &MEMBER(int64_t), error) &&
	       duration_check_most(MEMBER(int64_t), field->most, error);
}

static json_t *write_time(const struct job_field *field, const struct job_spec *spec)
{
	return MEMBER(int64_t) == 0 ? json_null() : duration_to_json(MEMBER(int64_t));
}

static bool read_flag(const struct job_field *field, json_t *value, struct job_spec *spec,
                      GError **error)
{
	return value_flag(value, &MEMBER(bool), error);
}

static json_t *write_flag(const struct job_field *field, const struct job_spec *spec)
{
	return json_boolean(MEMBER(bool));
}

static bool read_text(const struct job_field *field, json_t *value, struct job_spec *spec,
                      GError **error)
{
	g_autofree char *text = value_text(value, "text", error);

	if (text == NULL)
		return false;
	if (strlen(text) > (size_t)field->most) {
		return refuse(error, PROBLEM_INVALID, "has %zu bytes, and may have %d",
		              strlen(text), (int)field->most);
	}
	g_free(MEMBER(char *));
	MEMBER(char *) = g_steal_pointer(&text);
	return true;
}

static json_t *write_text(const struct job_field *field, const struct job_spec *spec)
{
	return MEMBER(char *) == NULL ? json_null() : json_string(MEMBER(char *));
}

static bool read_runtime(const struct job_field *field, json_t *value, struct job_spec *spec,
                         GError **error)
{
	g_autofree char *name = value_word(value, "a runtime's name", error);

	if (name == NULL || !job_name_check(name, error))
		return false;
	MEMBER(char *) = g_ascii_strdown(name, -1);
	return true;
}

static const char *const confirmers[] = {"device", "owner", NULL};

static bool read_confirmer(const struct job_field *field, json_t *value, struct job_spec *spec,
                           GError **error)
{
	int choice = value_choice(value, confirmers, error);

	MEMBER(bool) = choice == 1;
	return choice >= 0;
}

static json_t *write_confirmer(const struct job_field *field, const struct job_spec *spec)
{
	return json_string(confirmers[MEMBER(bool)]);
}

/* Returns the range as text. Its number is kept as typed, so that no digit is lost unseen. */
static char *spell_minimum(const char *name, const json_t *value, GError **error)
{
	g_autofree char *minimum = NULL;
	double number = 0;

	if (!attribute_name_check(name, error))
		return NULL;
	minimum = value_word(value, "its minimum", error);
	if (minimum == NULL || !number_parse_exact(minimum, &number, error)) {
		g_prefix_error(error, "%s: ", name);
		return NULL;
	}
	return g_strdup_printf("@%s:[%s +inf]", name, minimum);
}

static char *spell_minimums(json_t *minimums, GError **error)
{
	g_autoptr(GString) text = g_string_new(json_object_size(minimums) == 0 ? "*" : "");
	const char *name;
	json_t *value;

	json_object_foreach(minimums, name, value) {
		g_autofree char *range = spell_minimum(name, value, error);

		if (range == NULL)
			return NULL;
		g_string_append(text, range);
	}
	return g_strdup(text->str);
}

static bool read_condition(const struct job_field *field, json_t *value, struct job_spec *spec,
                           GError **error)
{
	g_autofree char *text =
		json_is_object(value)
			? spell_minimums(value, error)
			: value_text(value, "a condition, or minimums such as {ram: 4}", error);
	struct condition *condition = text == NULL ? NULL : condition_parse(text, error);

	if (condition == NULL)
		return false;
	condition_free(MEMBER(struct condition *));
	MEMBER(struct condition *) = condition;
	return true;
}

static json_t *write_condition(const struct job_field *field, const struct job_spec *spec)
{
	return json_string(condition_text(MEMBER(struct condition *)));
}

static bool add_resource(struct job_spec *spec, const char *name, const json_t *value,
                         GError **error)
{
	struct job_resource *resource = &spec->resources[spec->resource_count];
	g_autofree char *lower = g_ascii_strdown(name, -1);

	if (!attribute_name_check(name, error))
		return false;
	for (uint32_t i = 0; i < spec->resource_count; i++)
		if (strcmp(spec->resources[i].name, lower) == 0)
			return refuse_text(error, name, "is given twice (names ignore case)");
	if (!value_number(value, &resource->amount, error)) {
		g_prefix_error(error, "%s: ", name);
		return false;
	}
	if (resource->amount < 0)
		return refuse(error, PROBLEM_INVALID, "%s: an amount cannot be negative", name);
	g_strlcpy(resource->name, lower, sizeof(resource->name));
	spec->resource_count++;
	return true;
}

static bool read_resources(const struct job_field *field, json_t *value, struct job_spec *spec,
                           GError **error)
{
	const char *name;
	json_t *amount;

	if (!json_is_object(value))
		return refuse_type(error, value, "amounts such as {ram: 2}");
	if (json_object_size(value) > (size_t)field->most)
		return refuse(error, PROBLEM_INVALID, "there can be %d at most", (int)field->most);
	spec->resources = g_new0(struct job_resource, json_object_size(value));
	json_object_foreach(value, name, amount)
		if (!add_resource(spec, name, amount, error))
			return false;
	return true;
}

static json_t *write_resources(G_GNUC_UNUSED const struct job_field *field,
                               const struct job_spec *spec)
{
	json_t *amounts = spec->resource_count == 0 ? json_null() : json_object();

	for (uint32_t i = 0; i < spec->resource_count; i++)
		json_object_set_new(amounts, spec->resources[i].name,
		                    number_to_json(spec->resources[i].amount));
	return amounts;
}

static const struct job_field_type as_name = {read_name, write_name};
static const struct job_field_type as_count = {read_count, write_count};
static const struct job_field_type as_integer = {read_integer, write_integer};
static const struct job_field_type as_factor = {read_factor, write_factor};
static const struct job_field_type as_time = {read_time, write_time};
static const struct job_field_type as_flag = {read_flag, write_flag};
static const struct job_field_type as_text = {read_text, write_text};
static const struct job_field_type as_runtime = {read_runtime, write_text};
static const struct job_field_type as_confirmer = {read_confirmer, write_confirmer};
static const struct job_field_type as_condition = {read_condition, write_condition};
static const struct job_field_type as_resources = {read_resources, write_resources};

#define AT(member) offsetof(struct job_spec, member)

const struct job_field job_fields[JOB_FIELD_COUNT] = {
	{"name", &as_name, AT(name), 0, 0},
	{"demand", &as_count, AT(demand), 1, ROUND_SEATS_MAX},
	{"total_round", &as_count, AT(total_round), 1, INT32_MAX},
	{"over_selection", &as_factor, AT(over_selection), 1, ROUND_SEATS_MAX},
	{"quorum", &as_factor, AT(quorum), 0, 1},
	{"public_constraint", &as_condition, AT(public_constraint), 0, 0},
	{"private_constraint", &as_condition, AT(private_constraint), 0, 0},
	{"endpoint", &as_text, AT(endpoint), 0, JOB_ENDPOINT_MAX},
	{"payload", &as_text, AT(payload), 0, JOB_PAYLOAD_MAX},
	{"sched_timeout", &as_time, AT(sched_timeout), 1, DURATION_MAX},
	{"exec_timeout", &as_time, AT(exec_timeout), 1, DURATION_MAX},
	{"deadline", &as_time, AT(deadline), 1, DURATION_MAX},
	{"heartbeat_timeout", &as_time, AT(heartbeat_timeout), 1, HEARTBEAT_TIMEOUT_MAX},
	{"auto", &as_flag, AT(auto_open), 0, 0},
	{"priority", &as_integer, AT(priority), INT32_MIN, INT32_MAX},
	{"tenant", &as_name, AT(tenant), 0, 0},
	{"weight", &as_factor, AT(weight), 0, 1000000},
	{"resources", &as_resources, AT(resources), 0, DEVICE_ATTRIBUTES_MAX},
	{"gang_size", &as_count, AT(gang_size), 1, GANG_SIZE_MAX},
	{"concurrency", &as_count, AT(concurrency), 1, INT32_MAX},
	{"runtime", &as_runtime, AT(runtime), 0, 0},
	{"reuse", &as_flag, AT(reuse), 0, 0},
	{"max_attempts", &as_count, AT(max_attempts), 1, INT32_MAX},
	{"confirm", &as_confirmer, AT(owner_confirms), 0, 0},
	{"cooldown", &as_time, AT(cooldown), 0, DURATION_MAX},
};
