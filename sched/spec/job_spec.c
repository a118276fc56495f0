/*
 * The keys of a job: first their types, then the table that declares each, then the reading,
 * writing, comparing and freeing of a job, which all follow that table.
 */
#include "sched/spec/job_spec.h"

#include <inttypes.h>

#include "sched/spec/attributes.h"
#include "sched/spec/duration.h"
#include "sched/spec/number.h"
#include "sched/spec/value.h"
#include "sched/spec/wording.h"
#include "shm/base/invariant.h"
#include "shm/plan/plan.h"

/* 30 days. It travels to devices as 32 bits of milliseconds. */
#define HEARTBEAT_TIMEOUT_MAX (INT64_C(30) * 24 * 3600 * 1000)

struct job_field {
	const char *key;
	const struct job_field_type *type;
	size_t offset;        /* in struct job_spec */
	const char *fallback; /* the default, as a file spells it; NULL leaves the member zeroed */
	int64_t least;
	int64_t most; /* for text, in bytes */
};

struct job_field_type {
	/* It is called at most once for a job, and finds the member zeroed. */
	bool (*read)(const struct job_field *field, json_t *value, struct job_spec *spec,
	             GError **error);
	json_t *(*write)(const struct job_field *field, const struct job_spec *spec);
	GDestroyNotify free; /* for a member that is a pointer, which may be NULL */
};

#define MEMBER(type) G_STRUCT_MEMBER(type, spec, field->offset)

bool job_name_check(const char *name, GError **error)
{
	size_t length = strlen(name);

	if (length == 0 || length > JOB_NAME_MAX ||
	    strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-") != length) {
		return refuse_text(error, name,
		                   "cannot be a name: use 1 to %d letters, digits and . _ -",
		                   JOB_NAME_MAX);
	}
	if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return refuse_text(error, name,
		                   "cannot be a name, since it cannot be part of a URL");
	return true;
}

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
	return MEMBER(char) == '\0' ? json_null() : json_string(&MEMBER(char));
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
	const char *text = MEMBER(char *) = value_text(value, "text", error);

	return text != NULL && (strlen(text) <= (size_t)field->most ||
	                        refuse(error, PROBLEM_INVALID, "has %zu bytes, and may have %d",
	                               strlen(text), (int)field->most));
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

/* A private attribute has no declared type, so its condition is settled at once. */
static bool read_condition(const struct job_field *field, json_t *value, struct job_spec *spec,
                           GError **error)
{
	struct condition **condition = &MEMBER(struct condition *);
	bool is_private = condition == &spec->private_constraint;

	if (json_is_object(value)) {
		*condition = condition_from_map(value, is_private, error);
	} else {
		g_autofree char *text =
			value_text(value, "a condition, or minimums such as {ram: 4}", error);

		*condition = text == NULL ? NULL : condition_parse(text, error);
	}
	return *condition != NULL && (!is_private || condition_settle(condition, NULL, error));
}

static json_t *write_condition(const struct job_field *field, const struct job_spec *spec)
{
	return json_string(condition_text(MEMBER(struct condition *)));
}

static void free_condition(void *condition)
{
	condition_free(condition);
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

/* "10%" is what people type. */
static bool read_share(const json_t *value, double *share, GError **error)
{
	g_autofree char *text =
		value_word(value, "a percentage, or a slice such as [10, 50]", error);

	if (text == NULL)
		return false;
	if (g_str_has_suffix(text, "%"))
		text[strlen(text) - 1] = '\0';

	json_auto_t *number = json_string(text);

	if (!value_number(number, share, error))
		return advise(error, "a slice is written [10, 50]");
	return (*share >= 0 && *share <= 100) || refuse_text(error, text, "is not from 0 to 100");
}

static bool read_percent(const struct job_field *field, json_t *value, struct job_spec *spec,
                         GError **error)
{
	struct percent *percent = &MEMBER(struct percent);

	if (!json_is_array(value))
		return read_share(value, &percent->high, error);
	if (json_array_size(value) != 2)
		return refuse(error, PROBLEM_INVALID, "a slice has two numbers, such as [10, 50]");
	return read_share(json_array_get(value, 0), &percent->low, error) &&
	       read_share(json_array_get(value, 1), &percent->high, error) &&
	       (percent->low < percent->high ||
	        refuse(error, PROBLEM_INVALID, "a slice must end above its start"));
}

static json_t *write_percent(const struct job_field *field, const struct job_spec *spec)
{
	struct percent percent = MEMBER(struct percent);

	if (percent.low == 0)
		return number_to_json(percent.high);
	return json_pack("[oo]", number_to_json(percent.low), number_to_json(percent.high));
}

static int by_name(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* One name by itself stands for a list of one. */
static bool read_names(const struct job_field *field, json_t *value, struct job_spec *spec,
                       GError **error)
{
	json_auto_t *list = json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
	size_t count = 0;
	size_t index;
	json_t *item;

	if (json_array_size(list) > (size_t)field->most)
		return refuse(error, PROBLEM_INVALID, "there can be %d at most", (int)field->most);
	if (json_array_size(list) == 0)
		return true;

	char **names = MEMBER(char **) = g_new0(char *, json_array_size(list) + 1);

	json_array_foreach(list, index, item) {
		g_autofree char *name = value_word(item, "a list of names", error);

		if (name == NULL)
			return false;
		if (!job_name_check(name, error))
			return advise(error, "several are written [a, b]");
		if (!g_strv_contains((const char *const *)names, name))
			names[count++] = g_steal_pointer(&name);
	}
	qsort((void *)names, count, sizeof(*names), by_name);
	return true;
}

static json_t *write_names(const struct job_field *field, const struct job_spec *spec)
{
	json_t *list = json_array();

	for (char **name = MEMBER(char **); name != NULL && *name != NULL; name++)
		json_array_append_new(list, json_string(*name));
	return list;
}

static void free_names(void *names)
{
	g_strfreev((char **)names);
}

static const struct job_field_type as_name = {read_name, write_name, NULL};
static const struct job_field_type as_count = {read_count, write_count, NULL};
static const struct job_field_type as_integer = {read_integer, write_integer, NULL};
static const struct job_field_type as_factor = {read_factor, write_factor, NULL};
static const struct job_field_type as_time = {read_time, write_time, NULL};
static const struct job_field_type as_flag = {read_flag, write_flag, NULL};
static const struct job_field_type as_text = {read_text, write_text, g_free};
static const struct job_field_type as_runtime = {read_runtime, write_text, g_free};
static const struct job_field_type as_confirmer = {read_confirmer, write_confirmer, NULL};
static const struct job_field_type as_condition = {read_condition, write_condition, free_condition};
static const struct job_field_type as_resources = {read_resources, write_resources, g_free};
static const struct job_field_type as_percent = {read_percent, write_percent, NULL};
static const struct job_field_type as_names = {read_names, write_names, free_names};

#define AT(member) offsetof(struct job_spec, member)

/* Every key of a job, in the order that JSON has them. A new key is a row here, and a member of
 * struct job_spec. */
static const struct job_field job_fields[] = {
	{"name", &as_name, AT(name), NULL, 0, 0},
	{"demand", &as_count, AT(demand), NULL, 1, ROUND_SEATS_MAX},
	{"total_round", &as_count, AT(total_round), NULL, 1, INT32_MAX},
	{"over_selection", &as_factor, AT(over_selection), "1", 1, ROUND_SEATS_MAX},
	{"quorum", &as_factor, AT(quorum), "1", 0, 1},
	{"public_constraint", &as_condition, AT(public_constraint), "*", 0, 0},
	{"private_constraint", &as_condition, AT(private_constraint), "*", 0, 0},
	{"endpoint", &as_text, AT(endpoint), "", 0, JOB_ENDPOINT_MAX},
	{"payload", &as_text, AT(payload), "", 0, JOB_PAYLOAD_MAX},
	{"sched_timeout", &as_time, AT(sched_timeout), NULL, 1, DURATION_MAX},
	{"exec_timeout", &as_time, AT(exec_timeout), "10m", 1, DURATION_MAX},
	{"deadline", &as_time, AT(deadline), NULL, 1, DURATION_MAX},
	{"heartbeat_timeout", &as_time, AT(heartbeat_timeout), NULL, 1, HEARTBEAT_TIMEOUT_MAX},
	{"auto", &as_flag, AT(auto_open), NULL, 0, 0},
	{"priority", &as_integer, AT(priority), NULL, INT32_MIN, INT32_MAX},
	{"tenant", &as_name, AT(tenant), JOB_DEFAULT_TENANT, 0, 0},
	{"weight", &as_factor, AT(weight), "1", 0, 1000000},
	{"resources", &as_resources, AT(resources), NULL, 0, DEVICE_ATTRIBUTES_MAX},
	{"gang_size", &as_count, AT(gang_size), "1", 1, GANG_SIZE_MAX},
	{"concurrency", &as_count, AT(concurrency), NULL, 1, INT32_MAX},
	{"runtime", &as_runtime, AT(runtime), NULL, 0, 0},
	{"reuse", &as_flag, AT(reuse), NULL, 0, 0},
	{"max_attempts", &as_count, AT(max_attempts), NULL, 1, INT32_MAX},
	{"confirm", &as_confirmer, AT(owner_confirms), NULL, 0, 0},
	{"cooldown", &as_time, AT(cooldown), NULL, 0, DURATION_MAX},
	{"series", &as_name, AT(series), NULL, 0, 0},
	{"percent", &as_percent, AT(percent), "100", 0, 0},
	{"max_participation", &as_count, AT(max_participation), NULL, 1, INT32_MAX},
	{"min_separation", &as_count, AT(min_separation), NULL, 0, INT32_MAX},
	{"exclude", &as_names, AT(exclude), NULL, 0, EXCLUDED_SERIES_MAX},
	{"max_failures", &as_count, AT(max_failures), NULL, 1, INT32_MAX},
	{"skip_failed", &as_flag, AT(skip_failed), NULL, 0, 0},
	{"paused", &as_flag, AT(paused), NULL, 0, 0},
	{"preemptible", &as_flag, AT(preemptible), NULL, 0, 0},
};

/* The rows before this one are the keys of release 0.1.0, which refuses any other. */
#define FIRST_LATE_FIELD 25

#define JOB_FIELD_COUNT ((int)G_N_ELEMENTS(job_fields))

/* One job being read. */
struct reading {
	struct job_spec *spec;
	struct spec_report *report;
	const char *typed[JOB_FIELD_COUNT]; /* the spelling of each key that was met */
	bool is_given[JOB_FIELD_COUNT];     /* it was met, and with a value other than null */
};

static int find_field(const char *key)
{
	for (int i = 0; i < JOB_FIELD_COUNT; i++)
		if (key_matches(key, job_fields[i].key))
			return i;
	return -1;
}

static void list_keys(const char *keys[JOB_FIELD_COUNT + 1])
{
	for (int i = 0; i < JOB_FIELD_COUNT; i++)
		keys[i] = job_fields[i].key;
	keys[JOB_FIELD_COUNT] = NULL;
}

const char *job_spec_nearest_key(const char *typed)
{
	const char *keys[JOB_FIELD_COUNT + 1];

	list_keys(keys);
	return wording_nearest(typed, keys);
}

static bool read_unknown_key(struct spec_report *report, const char *key, GError **error)
{
	const char *keys[JOB_FIELD_COUNT + 1];

	if (report->ignored != NULL) {
		g_ptr_array_add(report->ignored, g_strdup(key));
		return true;
	}
	report->key_is_unknown = true;
	list_keys(keys);
	return refuse_unknown(error, "key", key, keys);
}

static bool read_key(struct reading *reading, const char *key, json_t *value, GError **error)
{
	int index = find_field(key);

	reading->report->key = key;
	if (index < 0)
		return read_unknown_key(reading->report, key, error);

	const struct job_field *field = &job_fields[index];

	if (reading->typed[index] != NULL)
		return refuse(error, PROBLEM_INVALID, "%s: given twice (keys ignore case)",
		              field->key);
	reading->typed[index] = key;
	reading->is_given[index] = !json_is_null(value);
	if (json_is_null(value) || field->type->read(field, value, reading->spec, error))
		return true;
	g_prefix_error(error, "%s: ", field->key);
	return false;
}

/* Puts the key before an error that is set already, and reports it as the one at fault. */
static bool blame(struct reading *reading, const char *key, GError **error)
{
	int index = find_field(key);

	assert(index >= 0);
	reading->report->key = reading->typed[index];
	g_prefix_error(error, "%s: ", key);
	return false;
}

/* Refuses keys that are missing, or that do not fit together. */
static bool check_whole(struct reading *reading, GError **error)
{
	const struct job_spec *spec = reading->spec;
	g_autoptr(GBytes) code = condition_code(spec->private_constraint, error);

	if (code == NULL)
		return blame(reading, "private_constraint", error);
	if (spec->demand == 0) {
		refuse(error, PROBLEM_INVALID,
		       "missing; give the number of results wanted per round");
		return blame(reading, "demand", error);
	}
	if (spec->name[0] == '\0') {
		refuse(error, PROBLEM_INVALID, "missing; give the job a name");
		return blame(reading, "name", error);
	}
	if (job_spec_seats(spec, spec->demand) > ROUND_SEATS_MAX) {
		refuse(error, PROBLEM_INVALID,
		       "with over_selection and gang_size it makes %" PRIu64
		       " seats, and a round may have %d",
		       job_spec_seats(spec, spec->demand), ROUND_SEATS_MAX);
		return blame(reading, "demand", error);
	}
	if (spec->concurrency != 0 && spec->concurrency < spec->gang_size) {
		refuse(error, PROBLEM_INVALID,
		       "no gang could ever start; make it at least gang_size, %u", spec->gang_size);
		return blame(reading, "concurrency", error);
	}
	return true;
}

static void read_defaults(const struct reading *reading)
{
	for (int i = 0; i < JOB_FIELD_COUNT; i++) {
		const struct job_field *field = &job_fields[i];
		json_auto_t *value = reading->is_given[i] ? NULL : json_string(field->fallback);
		bool good = value == NULL || field->type->read(field, value, reading->spec, NULL);

		assert(good);
	}
}

static bool read_job(struct reading *reading, json_t *object, GError **error)
{
	const char *key;
	json_t *value;

	reading->report->key = NULL;
	if (!json_is_object(object))
		return refuse_type(error, object, "a job, with keys such as \"demand\"");
	json_object_foreach(object, key, value)
		if (!read_key(reading, key, value, error))
			return false;
	reading->report->key = NULL;
	read_defaults(reading);
	return check_whole(reading, error);
}

struct job_spec *job_spec_from_json(json_t *object, struct spec_report *report, GError **error)
{
	struct spec_report unread = {0};
	struct reading reading = {.spec = g_new0(struct job_spec, 1),
	                          .report = report != NULL ? report : &unread};

	if (read_job(&reading, object, error))
		return reading.spec;
	job_spec_free(reading.spec);
	return NULL;
}

struct job_spec *job_spec_with_changes(const struct job_spec *spec, json_t *changes, GError **error)
{
	json_auto_t *object = job_spec_to_json(spec);
	const char *key;
	json_t *value;

	json_object_foreach(changes, key, value)
		if (find_field(key) >= 0)
			json_object_del(object, job_fields[find_field(key)].key);
	json_object_update(object, changes);
	return job_spec_from_json(object, NULL, error);
}

/* A failed round does not count toward total_round, and every new round takes new devices. */
const char *job_spec_warning(const struct job_spec *spec)
{
	if (spec->skip_failed && spec->max_attempts == 0)
		return "skip_failed sets no seat aside without max_attempts; set that too";
	if (!spec->auto_open || spec->max_attempts == 0 || spec->max_failures > 0 ||
	    (spec->skip_failed && spec->total_round > 0))
		return NULL;
	return "with `auto`, each round that runs out of max_attempts opens another, so a task "
	       "that "
	       "always fails would go through the whole fleet; set max_failures to pause it";
}

void job_spec_free(struct job_spec *spec)
{
	for (int i = 0; spec != NULL && i < JOB_FIELD_COUNT; i++)
		if (job_fields[i].type->free != NULL)
			job_fields[i].type->free(
				G_STRUCT_MEMBER(void *, spec, job_fields[i].offset));
	g_free(spec);
}

json_t *job_spec_to_json(const struct job_spec *spec)
{
	json_t *object = json_object();

	for (int i = 0; i < JOB_FIELD_COUNT; i++)
		json_object_set_new(object, job_fields[i].key,
		                    job_fields[i].type->write(&job_fields[i], spec));
	return object;
}

static bool has_default(const struct job_field *field, const struct job_spec *spec)
{
	struct job_spec plain = {0};
	json_auto_t *fallback = json_string(field->fallback);

	/* Otherwise the default would have to be freed. */
	assert(fallback == NULL || field->type->free == NULL);
	if (fallback != NULL)
		field->type->read(field, fallback, &plain, NULL);

	json_auto_t *usual = field->type->write(field, &plain);
	json_auto_t *given = field->type->write(field, spec);

	return json_equal(usual, given);
}

json_t *job_spec_to_portable_json(const struct job_spec *spec)
{
	json_t *object = job_spec_to_json(spec);

	for (int i = FIRST_LATE_FIELD; i < JOB_FIELD_COUNT; i++)
		if (has_default(&job_fields[i], spec))
			json_object_del(object, job_fields[i].key);
	json_object_set_new(object, "public_constraint",
	                    condition_to_json(spec->public_constraint));
	return object;
}

bool job_spec_settle(struct job_spec *spec, const struct attribute_list *attributes, GError **error)
{
	if (condition_settle(&spec->public_constraint, attributes, error))
		return true;
	g_prefix_error(error, "public_constraint: ");
	return false;
}

const char *job_spec_late_key(const struct job_spec *spec)
{
	for (int i = FIRST_LATE_FIELD; i < JOB_FIELD_COUNT; i++)
		if (!has_default(&job_fields[i], spec))
			return job_fields[i].key;
	if (!condition_is_released(spec->public_constraint) ||
	    !condition_is_released(spec->private_constraint))
		return "a condition with a version, a list or over 4096 bytes";
	return NULL;
}

bool job_spec_equal(const struct job_spec *a, const struct job_spec *b)
{
	json_auto_t *first = job_spec_to_json(a);
	json_auto_t *second = job_spec_to_json(b);

	return json_equal(first, second);
}

/*
 * The least n with n / demand >= factor. The product 100 x 1.1 comes out above 110, but the
 * quotient 110 / 100 is rounded just as the typed 1.1 was, so comparing quotients is exact.
 */
static uint64_t scale_up(uint32_t demand, double factor)
{
	uint64_t scaled = (uint64_t)(demand * factor);

	while (demand > 0 && (double)scaled / demand < factor)
		scaled++;
	return scaled;
}

uint64_t job_spec_tasks(const struct job_spec *spec, uint32_t demand)
{
	return scale_up(demand, spec->over_selection);
}

uint64_t job_spec_seats(const struct job_spec *spec, uint32_t demand)
{
	assert(spec->gang_size > 0);

	uint64_t gangs = (job_spec_tasks(spec, demand) + spec->gang_size - 1) / spec->gang_size;

	return gangs * spec->gang_size;
}

uint32_t job_spec_quorum(const struct job_spec *spec, uint32_t demand)
{
	return scale_up(demand, spec->quorum);
}
