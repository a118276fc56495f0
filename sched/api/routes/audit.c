/* Turns what differs between two descriptions into an entry of bounded size, and lists entries. */
#include "sched/view/audit.h"
#include "sched/api/routes/routes.h"
#include "sched/spec/device_id.h"
#include "sched/spec/duration.h"
#include "sched/spec/number.h"

/* In bytes of JSON. A longer value is summarised, and the changes past the limit are counted. */
#define VALUE_MAX 256
#define BEGINNING_MAX 64
#define CHANGES_MAX 4096

/* Who may come in matters most, so sets have a limit of their own, and are never just counted. */
#define SET_MAX 16384

#define UNRECORDED_MAX 1000

/* No name in a job or a setting has a "#". */
#define SECRET "#secret"
#define SHOWN "#shown"
#define SECRET_SET "#set"

/* How an entry waits in a queue, and travels from a node to the leader. */
#define ENTRY_FORM "{sI si si sb ss ss ss ss ss}"

json_t *audit_secret(json_t *value, json_t *shown)
{
	return json_pack("{so so}", SECRET, value, SHOWN, shown);
}

json_t *audit_secret_set(json_t *members)
{
	return json_pack("{so}", SECRET_SET, members);
}

static char *print(json_t *value)
{
	return json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | number_dump_flag(value));
}

static json_t *members_missing_from(json_t *set, const json_t *other)
{
	json_t *missing = json_array();
	const char *key;
	json_t *member;

	json_object_foreach(set, key, member)
		if (json_object_get(other, key) == NULL)
			json_array_append(missing, member);
	return missing;
}

/* What the trail keeps of a value that differs from `other`. */
static json_t *summarise(json_t *value, const json_t *other)
{
	json_t *set = json_object_get(value, SECRET_SET);
	json_auto_t *shown = set != NULL
	                             ? members_missing_from(set, json_object_get(other, SECRET_SET))
	                             : json_incref(json_object_get(value, SHOWN) ?: value);
	g_autofree char *printed = print(shown);

	if (strlen(printed) <= (set != NULL ? SET_MAX : VALUE_MAX))
		return json_incref(shown);

	const char *text = json_string_value(shown) ?: printed;
	const char *end;

	g_utf8_validate_len(text, MIN(strlen(text), BEGINNING_MAX), &end);
	return json_pack("{sI ss%}", "bytes", (json_int_t)strlen(text), "begins", text,
	                 (size_t)(end - text));
}

/* A set's members are its keys, whatever they are shown as. */
static bool are_same(json_t *a, json_t *b)
{
	json_t *first = json_object_get(a, SECRET_SET);
	json_t *second = json_object_get(b, SECRET_SET);

	if (first == NULL || second == NULL)
		return json_equal(a, b);

	json_auto_t *gone = members_missing_from(first, second);

	return json_array_size(gone) == 0 && json_object_size(first) == json_object_size(second);
}

struct changes {
	json_t *kept;
	size_t size;
	json_int_t omitted;
};

static void compare(struct changes *changes, const char *key, json_t *from, json_t *to)
{
	/* That a new thing lacks a property is no news. */
	if (are_same(from, to) || (from == NULL && (json_is_null(to) || json_is_false(to))))
		return;

	json_auto_t *change = json_pack("{so so}", "from", summarise(from ?: json_null(), to), "to",
	                                summarise(to ?: json_null(), from));
	g_autofree char *printed = print(change);
	bool is_set = json_object_get(to, SECRET_SET) != NULL;

	if (!is_set)
		changes->size += strlen(key) + strlen(printed);
	if (is_set || changes->size <= CHANGES_MAX)
		json_object_set(changes->kept, key, change);
	else
		changes->omitted++;
}

static struct changes find_changes(json_t *before, json_t *after)
{
	struct changes changes = {.kept = json_object()};
	const char *key;
	json_t *value;

	json_object_foreach(after, key, value)
		compare(&changes, key, json_object_get(before, key), value);
	json_object_foreach(before, key, value)
		if (json_object_get(after, key) == NULL)
			compare(&changes, key, value, NULL);
	return changes;
}

static struct blob blob_of(const char *text)
{
	return (struct blob){text, strlen(text)};
}

/* The record points into the entry. */
static bool read_entry(json_t *entry, struct audit_record *record)
{
	const char *token;
	const char *action;
	const char *tenant;
	const char *subject;
	const char *details;
	json_int_t time;
	int actor;
	int kind;
	int is_routine;

	if (json_unpack(entry, ENTRY_FORM, "time", &time, "actor", &actor, "kind", &kind, "routine",
	                &is_routine, "token", &token, "action", &action, "tenant", &tenant,
	                "subject", &subject, "details", &details) != 0 ||
	    (unsigned)actor > AUDIT_BY_SERVER || (unsigned)kind >= AUDIT_SUBJECTS ||
	    strlen(tenant) > JOB_NAME_MAX)
		return false;
	*record = (struct audit_record){
		.time = time,
		.actor = actor,
		.subject_kind = kind,
		.is_routine = is_routine,
		.token = blob_of(token),
		.action = blob_of(action),
		.tenant = blob_of(tenant),
		.subject = blob_of(subject),
		.details = blob_of(details),
	};
	return true;
}

bool audit_record_entry(struct core *core, json_t *entry, bool may_be_there)
{
	struct audit_record record;

	if (!read_entry(entry, &record))
		return false;
	if (!may_be_there || !audit_has_lately(core, &record))
		core_audit(core, &record, NULL);
	return true;
}

static enum audit_actor actor_of(const struct command *command)
{
	if (command->path == NULL)
		return AUDIT_BY_SERVER;
	assert(command->grant.role != ROLE_READ);
	return command->grant.role == ROLE_TENANT ? AUDIT_BY_TENANT : AUDIT_BY_ADMIN;
}

static void record_changes(const struct route_args *args, const struct description *thing,
                           const struct changes *changes)
{
	const struct command *command = args->command;
	const struct audit_rule *rule = &command->route->audit;
	GQueue *unrecorded = args->context->unrecorded;
	json_auto_t *details = json_copy(thing->place) ?: json_object();

	json_object_set(details, "changes", changes->kept);
	if (changes->omitted > 0)
		json_object_set_new(details, "omitted", json_integer(changes->omitted));

	g_autofree char *printed = print(details);
	json_auto_t *entry = json_pack(
		ENTRY_FORM, "time", (json_int_t)(g_get_real_time() / G_TIME_SPAN_MILLISECOND),
		"actor", actor_of(command), "kind", thing->subject_kind, "routine",
		rule->is_routine, "token", command->grant.name, "action",
		thing->action ?: rule->action, "tenant", thing->tenant, "subject", thing->subject,
		"details", printed);
	struct audit_record record;
	bool is_whole = read_entry(entry, &record);

	assert(is_whole);
	if (context_may_read_core(args->context))
		core_audit(args->core, &record, thing->opener);
	else if (unrecorded->length < UNRECORDED_MAX)
		g_queue_push_tail(unrecorded, json_incref(entry));
	else
		g_warning("the audit trail will lack this %s: %d entries wait to be stored already",
		          rule->action, UNRECORDED_MAX);
}

static void description_clear(struct description *description)
{
	json_decref(description->state);
	json_decref(description->place);
}

void audit_record_changes(const struct route_args *args, struct description *before)
{
	const struct audit_rule *rule = &args->command->route->audit;
	struct description after = {0};

	rule->describe(args, &after);

	struct changes changes = before->state == after.state
	                                 ? (struct changes){.kept = json_object()}
	                                 : find_changes(before->state, after.state);
	bool has_succeeded = *args->error == NULL && !args->command->acts_later;

	if (json_object_size(changes.kept) > 0 || (rule->records_success && has_succeeded))
		record_changes(args, after.state != NULL ? &after : before, &changes);
	json_decref(changes.kept);
	description_clear(before);
	description_clear(&after);
}

static const char *parameter(const struct route_args *args, const char *name)
{
	return json_string_value(json_object_get(args->command->query, name));
}

/* Leaves `milliseconds` as it is if the parameter is not given. */
static bool read_moment(const struct route_args *args, const char *name, int64_t *milliseconds)
{
	const char *text = parameter(args, name);
	int64_t ago;

	if (text == NULL)
		return true;

	g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
	g_autofree char *midnight = g_strconcat(text, "T00:00:00", NULL);
	g_autoptr(GDateTime) moment = g_date_time_new_from_iso8601(text, utc)
	                                      ?: g_date_time_new_from_iso8601(midnight, utc);

	/* A shorter number is seconds, though it may read as a year and its day. */
	if ((moment == NULL || strlen(text) < strlen("YYYYMMDD")) &&
	    duration_parse(text, &ago, NULL)) {
		*milliseconds = g_get_real_time() / G_TIME_SPAN_MILLISECOND - ago;
		return true;
	}
	if (moment == NULL)
		return refuse(args->error, PROBLEM_INVALID,
		              "%s must be a time such as 2026-03-01T14:00:00Z, a date, or how long "
		              "ago such as 2h; not \"%s\"",
		              name, text);
	/* GLib may read the fraction a microsecond short. */
	*milliseconds = g_date_time_to_unix(moment) * 1000 +
	                (g_date_time_get_microsecond(moment) + 1) / 1000;
	return true;
}

static bool read_subject(const struct route_args *args, struct audit_filter *filter,
                         char device_text[DEVICE_ID_TEXT_SIZE])
{
	struct device_id device;

	for (enum audit_subject kind = AUDIT_OF_JOB; kind < AUDIT_SUBJECTS; kind++) {
		const char *name = parameter(args, audit_subject_names[kind]);

		if (name == NULL)
			continue;
		if (filter->subject != NULL)
			return refuse(args->error, PROBLEM_INVALID,
			              "give only one of job, series, device and node");
		if (kind == AUDIT_OF_DEVICE && !device_id_parse(name, &device, args->error))
			return false;
		filter->subject_kind = kind;
		filter->subject =
			kind == AUDIT_OF_DEVICE ? device_id_format(&device, device_text) : name;
	}
	return true;
}

static bool read_position(const struct route_args *args, struct audit_filter *filter)
{
	const char *order = parameter(args, "order") ?: "newest";
	const char *from = parameter(args, "from");

	filter->is_backward = g_str_equal(order, "newest");
	filter->from = filter->is_backward ? INT64_MAX : 0;
	if (!filter->is_backward && !g_str_equal(order, "oldest"))
		return refuse(args->error, PROBLEM_INVALID,
		              "order must be newest or oldest, not \"%s\"", order);
	return from == NULL ||
	       g_ascii_string_to_unsigned(from, 10, 0, INT64_MAX, &filter->from, NULL) ||
	       refuse(args->error, PROBLEM_INVALID, "from must be the id of an entry, not \"%s\"",
	              from);
}

json_t *audit_list(const struct route_args *args)
{
	char device_text[DEVICE_ID_TEXT_SIZE];
	struct audit_filter filter = {
		.own_tenant = command_tenant(args->command),
		.needs_tenant = args->command->grant.role != ROLE_ADMIN,
		.tenant = parameter(args, "tenant"),
		.token = parameter(args, "token"),
		.action = parameter(args, "action"),
		.since = INT64_MIN,
		.before = INT64_MAX,
	};

	if (!read_subject(args, &filter, device_text) || !read_position(args, &filter) ||
	    !read_moment(args, "since", &filter.since) ||
	    !read_moment(args, "before", &filter.before) ||
	    !core_check_audit(args->core, args->error))
		return NULL;
	return view_audit(args->progress, args->core, &filter, args->command->page.limit);
}
