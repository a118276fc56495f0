#include "sched/spec/job_spec.h"

#include <inttypes.h>

#include "sched/spec/job_fields.h"
#include "sched/spec/value.h"
#include "sched/spec/wording.h"

#define DEFAULT_EXEC_TIMEOUT (INT64_C(600) * 1000)

/* One job being read. `typed` has the spelling of each key that was met. */
struct reading {
	struct job_spec *spec;
	struct spec_report *report;
	const char *typed[JOB_FIELD_COUNT];
};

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

static struct job_spec *spec_with_defaults(void)
{
	struct job_spec *spec = g_new(struct job_spec, 1);

	*spec = (struct job_spec){
		.over_selection = 1,
		.quorum = 1,
		.public_constraint = condition_parse("*", NULL),
		.private_constraint = condition_parse("*", NULL),
		.endpoint = g_strdup(""),
		.payload = g_strdup(""),
		.exec_timeout = DEFAULT_EXEC_TIMEOUT,
		.tenant = JOB_DEFAULT_TENANT,
		.weight = 1,
		.gang_size = 1,
	};
	return spec;
}

void job_spec_free(struct job_spec *spec)
{
	if (spec == NULL)
		return;
	condition_free(spec->public_constraint);
	condition_free(spec->private_constraint);
	g_free(spec->endpoint);
	g_free(spec->payload);
	g_free(spec->resources);
	g_free(spec->runtime);
	g_free(spec);
}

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
	if (json_is_null(value) || field->type->read(field, value, reading->spec, error))
		return true;
	g_prefix_error(error, "%s: ", field->key);
	return false;
}

/* Places an error that is set already. */
static bool blame(struct reading *reading, const char *key, GError **error)
{
	reading->report->key = reading->typed[find_field(key)];
	g_prefix_error(error, "%s: ", key);
	return false;
}

/* What no key shows by itself. */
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
	return check_whole(reading, error);
}

struct job_spec *job_spec_from_json(json_t *object, struct spec_report *report, GError **error)
{
	struct spec_report unread = {0};
	struct reading reading = {spec_with_defaults(), report != NULL ? report : &unread, {NULL}};

	if (read_job(&reading, object, error))
		return reading.spec;
	job_spec_free(reading.spec);
	return NULL;
}

json_t *job_spec_to_json(const struct job_spec *spec)
{
	json_t *object = json_object();

	for (const struct job_field *field = job_fields; field < job_fields + JOB_FIELD_COUNT;
	     field++)
		json_object_set_new(object, field->key, field->type->write(field, spec));
	return object;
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
	uint64_t gangs = (job_spec_tasks(spec, demand) + spec->gang_size - 1) / spec->gang_size;

	return gangs * spec->gang_size;
}

uint32_t job_spec_quorum(const struct job_spec *spec, uint32_t demand)
{
	return scale_up(demand, spec->quorum);
}
