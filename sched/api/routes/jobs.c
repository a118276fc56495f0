/* The handlers of the routes under /v1/jobs: jobs, their rounds, and the rounds' seats. */
#include <sodium.h>

#include "sched/api/routes/routes.h"

#define SEAT_VIEW_WORK 3500

/* A response of changes is made in one slice, so that it lists no seat twice. */
#define CHANGES_MAX 2000

/* A tenant's token submits jobs for that tenant alone. */
static bool claim_for_tenant(struct job_spec *spec, const char *tenant, GError **error)
{
	if (tenant == NULL || g_str_equal(spec->tenant, tenant))
		return true;
	if (g_str_equal(spec->tenant, JOB_DEFAULT_TENANT)) {
		g_strlcpy(spec->tenant, tenant, sizeof(spec->tenant));
		return true;
	}
	g_set_error(error, COMMAND_STATUS, MHD_HTTP_FORBIDDEN,
	            "tenant: this token is for \"%s\", not \"%s\"; leave the key out", tenant,
	            spec->tenant);
	return false;
}

void submit_job(const struct route_args *args)
{
	struct command *command = args->command;
	struct job_spec *spec = job_spec_from_json(command->body, NULL, args->error);
	bool created = false;

	if (spec == NULL)
		return;
	if (!claim_for_tenant(spec, command_tenant(command), args->error)) {
		job_spec_free(spec);
		return;
	}
	command->job = g_strdup(spec->name);

	const struct job *job = core_submit(args->core, spec, &created, args->error);

	command->job_id = job != NULL ? job->record.id : 0;
	if (created)
		command->status = MHD_HTTP_CREATED;
}

json_t *show_submitted_job(const struct route_args *args)
{
	json_t *job = view_job(args->core, args->job);

	if (job_is_finished(args->job) && args->command->status != MHD_HTTP_CREATED)
		json_object_set_new(
			job, "warning",
			json_sprintf("it has finished, and nothing runs; to run it again, "
		                     "`musterctl job delete %s` and submit it anew",
		                     args->command->job));
	return job;
}

void update_job(const struct route_args *args)
{
	struct job_spec own = *args->job->record.spec;
	const char *tenant = command_tenant(args->command);

	if (json_object_size(args->command->body) == 0) {
		refuse(args->error, PROBLEM_INVALID,
		       "nothing to change; give keys of a job, such as priority");
		return;
	}
	own.paused = job_is_paused(args->job);

	struct job_spec *spec = job_spec_with_changes(&own, args->command->body, args->error);

	if (spec == NULL)
		return;
	/* The file that the job was submitted from need not name its token's tenant. The core
	 * refuses any other. */
	claim_for_tenant(spec, tenant, NULL);
	core_update_job(args->core, args->job, spec, args->error);
}

void finish_job(const struct route_args *args)
{
	if (args->command->purge)
		core_delete_job(args->core, args->job, args->error);
	else
		core_finish_job(args->core, args->job);
}

json_t *list_jobs(const struct route_args *args)
{
	const struct command *command = args->command;
	struct job_filter filter = {command_tenant(command), command->state};

	return view_jobs(args->progress, args->core, filter, command->page);
}

json_t *show_job(const struct route_args *args)
{
	return view_job(args->core, args->job);
}

json_t *explain_job(const struct route_args *args)
{
	return view_explanation(args->progress, args->core, args->job);
}

json_t *show_job_key(const struct route_args *args)
{
	return view_job_key(args->job);
}

/* The client draws the key, so that a repeat changes nothing, and so that it can hand the key to
 * the job's servers first. No error quotes it. */
void replace_job_key(const struct route_args *args)
{
	const char *text = json_string_value(json_object_get(args->command->body, "key")) ?: "";
	uint8_t key[JOB_KEY_SIZE];
	size_t size = 0;

	if (sodium_hex2bin(key, sizeof(key), text, strlen(text), NULL, &size, NULL) == 0 &&
	    size == sizeof(key))
		core_replace_job_key(args->core, args->job, key, args->error);
	else
		refuse(args->error, PROBLEM_INVALID,
		       "key must be %d random hexadecimal digits, as from: openssl rand -hex %d",
		       2 * JOB_KEY_SIZE, JOB_KEY_SIZE);
}

/* A key whose value is null counts as left out. */
static json_t *body_value(const struct route_args *args, const char *key)
{
	json_t *value = json_object_get(args->command->body, key);

	return json_is_null(value) ? NULL : value;
}

/* `count` becomes 0 if the key is left out. */
static bool read_count(const struct route_args *args, const char *key, uint32_t most,
                       uint32_t *count)
{
	json_t *value = body_value(args, key);
	double number = json_number_value(value);

	*count = number >= 1 && number <= most ? (uint32_t)number : 0;
	return value == NULL || (*count != 0 && *count == number) ||
	       refuse(args->error, PROBLEM_INVALID, "%s must be a whole number from 1 to %u", key,
	              most);
}

static bool read_flag(const struct route_args *args, const char *key, bool *flag)
{
	json_t *value = body_value(args, key);

	*flag = json_is_true(value);
	return value == NULL || json_is_boolean(value) ||
	       refuse(args->error, PROBLEM_INVALID, "%s must be true or false", key);
}

/* This is the one handler whose round need not exist, so `args` has none. */
void put_round(const struct route_args *args)
{
	struct command *command = args->command;
	uint32_t demand;
	bool created;

	if (!read_count(args, "demand", ROUND_SEATS_MAX, &demand))
		return;
	if (core_open_round(args->core, args->job, command->round, demand,
	                    round_input_ref(command->input), &created, args->error) == NULL)
		command->acts_later = *args->error == NULL;
	else if (created)
		command->status = MHD_HTTP_CREATED;
}

void change_round(const struct route_args *args)
{
	uint32_t demand;
	bool seal;

	if (!read_count(args, "demand", ROUND_SEATS_MAX, &demand) ||
	    !read_flag(args, "sealed", &seal))
		return;
	if (!seal && body_value(args, "sealed") != NULL) {
		refuse(args->error, PROBLEM_INVALID, "sealed can only be true: a seal is for good");
	} else if (!seal && demand == 0) {
		refuse(args->error, PROBLEM_INVALID, "nothing to change; give demand or sealed");
	} else if (demand == 0 || core_resize_round(args->core, args->round, demand, args->error)) {
		/* A smaller demand may have closed the round. An error would hide that. */
		if (seal && (demand == 0 || !round_is_closed(args->round)))
			core_seal_round(args->core, args->round, args->error);
	}
}

void end_round(const struct route_args *args)
{
	core_end_round(args->core, args->round);
}

void confirm_seat(const struct route_args *args)
{
	uint32_t attempt;
	bool failed;

	if (read_count(args, "attempt", UINT32_MAX, &attempt) && read_flag(args, "failed", &failed))
		core_confirm_seat(args->core, args->round, args->command->seat, attempt, failed,
		                  args->error);
}

json_t *list_rounds(const struct route_args *args)
{
	return view_rounds(args->progress, args->core, args->job, page_or_all(args->command));
}

json_t *show_round(const struct route_args *args)
{
	return view_round(args->core, args->round);
}

json_t *list_changes(const struct route_args *args)
{
	json_t *changes = view_changes(args->core, args->round, args->command->after,
	                               MIN(args->command->page.limit, CHANGES_MAX));

	view_count_items(args->progress, json_array_size(json_object_get(changes, "seats")),
	                 SEAT_VIEW_WORK);
	return changes;
}

json_t *list_seats(const struct route_args *args)
{
	struct page page = args->command->page;
	struct page part = view_next_part(args->progress, page, SEAT_VIEW_WORK);

	return view_join_part(args->progress, page, SEAT_VIEW_WORK, "seats",
	                      view_seats(args->round, part.from, part.limit));
}

json_t *show_seat(const struct route_args *args)
{
	const struct command *command = args->command;
	json_auto_t *page = view_seats(args->round, command->seat, 1);
	json_t *seat = json_array_get(json_object_get(page, "seats"), 0);

	if (seat == NULL)
		refuse(args->error, PROBLEM_NOT_FOUND, "round %u of job \"%s\" has no seat %u",
		       command->round, command->job, command->seat);
	return json_incref(seat);
}

/* Failing a seat that lay beyond a shrunken round takes it off the list, and is still a success. */
json_t *show_confirmed_seat(const struct route_args *args)
{
	return view_seat(args->round, args->command->seat);
}
