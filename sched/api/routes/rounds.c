#include "sched/api/routes/handlers.h"

static struct round *command_round(const struct api_context *context, const struct command *command,
                                   GError **error)
{
	struct job *job = command_job(context, command, error);
	struct round *round = job != NULL ? job_find_round(job, command->round) : NULL;

	if (job != NULL && round == NULL)
		refuse(error, PROBLEM_NOT_FOUND, "job \"%s\" has no round %u", command->job,
		       command->round);
	return round;
}

/* A key that is null is as one left out. */
static json_t *body_value(const struct command *command, const char *key)
{
	json_t *value = json_object_get(command->body, key);

	return json_is_null(value) ? NULL : value;
}

/* 0 if it is left out. */
static bool read_count(const struct command *command, const char *key, uint32_t most,
                       uint32_t *count, GError **error)
{
	json_t *value = body_value(command, key);
	double number = json_number_value(value);

	*count = number >= 1 && number <= most ? (uint32_t)number : 0;
	if (value != NULL && (*count == 0 || *count != number))
		return refuse(error, PROBLEM_INVALID, "%s must be a whole number from 1 to %u", key,
		              most);
	return true;
}

static bool read_flag(const struct command *command, const char *key, bool *flag, GError **error)
{
	json_t *value = body_value(command, key);

	*flag = json_is_true(value);
	if (value != NULL && !json_is_boolean(value))
		return refuse(error, PROBLEM_INVALID, "%s must be true or false", key);
	return true;
}

bool open_round(const struct api_context *context, struct command *command, GError **error)
{
	struct job *job = command_job(context, command, error);
	uint32_t demand;
	bool created = false;

	if (job == NULL || !read_count(command, "demand", ROUND_SEATS_MAX, &demand, error) ||
	    core_open_round(context->core, job, command->round, demand, &created, error) == NULL)
		return false;
	command->status = created ? MHD_HTTP_CREATED : MHD_HTTP_OK;
	return true;
}

bool change_round(const struct api_context *context, struct command *command, GError **error)
{
	struct round *round = command_round(context, command, error);
	uint32_t demand;
	bool seal;

	if (round == NULL || !read_count(command, "demand", ROUND_SEATS_MAX, &demand, error) ||
	    !read_flag(command, "sealed", &seal, error))
		return false;
	if (!seal && body_value(command, "sealed") != NULL)
		return refuse(error, PROBLEM_INVALID,
		              "sealed can only be true: a seal is for good");
	if (!seal && demand == 0)
		return refuse(error, PROBLEM_INVALID, "nothing to change; give demand or sealed");
	if (demand != 0 && !core_resize_round(context->core, round, demand, error))
		return false;

	/* A smaller demand may have closed it, and an error now would hide that change. */
	if (!seal || (demand != 0 && round_is_closed(round)))
		return true;
	return core_seal_round(context->core, round, error);
}

bool end_round(const struct api_context *context, struct command *command, GError **error)
{
	struct round *round = command_round(context, command, error);

	if (round != NULL)
		core_end_round(context->core, round);
	return round != NULL;
}

bool confirm_seat(const struct api_context *context, struct command *command, GError **error)
{
	struct round *round = command_round(context, command, error);
	uint32_t attempt;
	bool failed;

	return round != NULL && read_count(command, "attempt", UINT32_MAX, &attempt, error) &&
	       read_flag(command, "failed", &failed, error) &&
	       core_confirm_seat(context->core, round, command->seat, attempt, failed, error);
}

bool round_keeps_waiting(const struct api_context *context, const struct command *command)
{
	struct round *round = command_round(context, command, NULL);

	if (round == NULL)
		return false;
	if (command->wait == WAIT_FOR_CHANGES &&
	    round_has_changes(context->core, round, command->after))
		return false;
	return command->wait == WAIT_FOR_FILLED ? !round_is_filled(round) : !round_is_closed(round);
}

json_t *list_rounds(const struct api_context *context, const struct command *command,
                    GError **error)
{
	struct job *job = command_job(context, command, error);

	return job != NULL ? view_rounds(context->core, job) : NULL;
}

json_t *show_round(const struct api_context *context, const struct command *command, GError **error)
{
	struct round *round = command_round(context, command, error);

	return round != NULL ? view_round(context->core, round) : NULL;
}

json_t *list_changes(const struct api_context *context, const struct command *command,
                     GError **error)
{
	struct round *round = command_round(context, command, error);

	return round != NULL ? view_changes(context->core, round, command->after, command->limit)
	                     : NULL;
}

json_t *list_seats(const struct api_context *context, const struct command *command, GError **error)
{
	struct round *round = command_round(context, command, error);

	return round != NULL ? view_seats(round, command->from, command->limit) : NULL;
}

json_t *show_seat(const struct api_context *context, const struct command *command, GError **error)
{
	struct round *round = command_round(context, command, error);
	json_auto_t *page = round != NULL ? view_seats(round, command->seat, 1) : NULL;
	json_t *seat = json_array_get(json_object_get(page, "seats"), 0);

	if (round != NULL && seat == NULL)
		refuse(error, PROBLEM_NOT_FOUND, "round %u of job \"%s\" has no seat %u",
		       command->round, command->job, command->seat);
	return json_incref(seat);
}

/* Failing a seat that lay beyond a shrunken round takes it off the list, and is still a success. */
json_t *show_confirmed_seat(const struct api_context *context, const struct command *command,
                            GError **error)
{
	struct round *round = command_round(context, command, error);

	return round != NULL ? view_seat(round, command->seat) : NULL;
}
