/*
 * What the audit trail compares of each thing that a route can change. Whoever may read an entry
 * with a tenant could read all this through other routes.
 */
#include "sched/api/routes/routes.h"
#include "sched/spec/device_id.h"

static void copy_member(json_t *to, const char *key, const json_t *from, const char *from_key)
{
	json_object_set(to, key, json_object_get(from, from_key));
}

/* An endpoint may have a password or a signature in it, and a payload anything at all. */
static json_t *hide(const char *text)
{
	if (text == NULL || text[0] == '\0')
		return json_null();
	return audit_secret(json_string_nocheck(text),
	                    json_pack("{sI}", "bytes", (json_int_t)strlen(text)));
}

static void name_job(struct description *description, const struct job *job)
{
	description->subject_kind = AUDIT_OF_JOB;
	g_strlcpy(description->subject, job->record.spec->name, sizeof(description->subject));
	g_strlcpy(description->tenant, job->record.spec->tenant, sizeof(description->tenant));
	description->place = json_pack("{sI}", "job_id", (json_int_t)job->record.id);
}

static void put_spec(json_t *state, const struct job_spec *spec)
{
	json_object_update_new(state, job_spec_to_json(spec));
	json_object_set_new(state, "endpoint", hide(spec->endpoint));
	json_object_set_new(state, "payload", hide(spec->payload));
}

static void describe_whole_job(const struct job *job, struct description *description)
{
	name_job(description, job);
	description->state =
		json_pack("{ss sb}", "state", job_state(job), "deleted", job->record.deleted);
	put_spec(description->state, job->record.spec);
	json_object_set_new(description->state, "paused", json_boolean(job_is_paused(job)));
}

void describe_job(const struct route_args *args, struct description *description)
{
	describe_whole_job(args->job, description);
	if (args->command->purge)
		description->action = ACTION_DELETE_JOB;
}

/* A key is shown as the first digits of its text's SHA-256. */
void describe_job_key(const struct route_args *args, struct description *description)
{
	json_auto_t *view = view_job_key(args->job);
	json_t *key = json_object_get(view, "key");
	g_autofree char *digest =
		g_compute_checksum_for_string(G_CHECKSUM_SHA256, json_string_value(key), -1);

	name_job(description, args->job);
	description->state = json_pack(
		"{so}", "key", audit_secret(json_incref(key), json_sprintf("%.8s", digest)));
}

/* It leaves out the keys that have their defaults. */
void describe_new_job(const struct route_args *args, struct description *description)
{
	if (args->command->status != MHD_HTTP_CREATED)
		return;

	const struct job *job = core_job_by_id(args->core, args->command->job_id);
	json_auto_t *least = json_pack("{ss si}", "name", job->record.spec->name, "demand", 1);
	struct job_spec *plain = job_spec_from_json(least, NULL, NULL);
	json_auto_t *defaults = job_spec_to_json(plain);
	const char *key;
	json_t *value;

	describe_whole_job(job, description);
	json_object_del(defaults, "demand");
	json_object_del(description->state, "tenant");
	json_object_foreach(defaults, key, value)
		if (json_equal(value, json_object_get(description->state, key)))
			json_object_del(description->state, key);
	job_spec_free(plain);
}

static void put_input(json_t *state, const struct round_input *input)
{
	if (input == NULL)
		return;
	json_object_set_new(state, "endpoint", hide(input->endpoint));
	json_object_set_new(state, "payload", hide(input->payload));
	if (round_input_seats(input) > 0)
		json_object_set_new(
			state, "payloads",
			json_pack("{sI}", "count", (json_int_t)round_input_seats(input)));
}

/* The end of a job's last round finishes the job, which an entry must tell. */
static void begin_in_round(const struct route_args *args, struct description *description)
{
	name_job(description, args->job);
	view_put_count(description->place, "round", args->command->round);
	description->state = json_pack("{sb}", "job_finished", job_is_finished(args->job));
}

/* A round whose large input is being stored is described as it is going to open. */
void describe_round(const struct route_args *args, struct description *description)
{
	struct job *job = args->job;
	const struct round *round = job_find_round(job, args->command->round);

	if (round != NULL) {
		json_auto_t *view = view_round(args->core, round);

		begin_in_round(args, description);
		copy_member(description->state, "state", view, "state");
		copy_member(description->state, "demand", view, "demand");
		copy_member(description->state, "sealed", view, "sealed");
		if (args->command->input != NULL)
			put_input(description->state, round_input(round));
	} else if (job->staged != NULL && args->command->round == job->record.rounds_opened + 1) {
		begin_in_round(args, description);
		json_object_set_new(description->state, "state", json_string("open"));
		view_put_count(description->state, "demand", round_input_seats(job->staged->input));
		put_input(description->state, job->staged->input);
		description->opener = job;
	}
}

void describe_seat(const struct route_args *args, struct description *description)
{
	const struct command *command = args->command;

	if (command->seat >= args->round->seats_made)
		return;

	json_auto_t *seat = view_seat(args->round, command->seat);
	json_auto_t *round = view_round(args->core, args->round);

	begin_in_round(args, description);
	view_put_count(description->place, "seat", command->seat);
	copy_member(description->state, "state", seat, "state");
	copy_member(description->state, "confirmed", seat, "confirmed");
	copy_member(description->state, "round_state", round, "state");
	if (json_is_true(json_object_get(command->body, "failed")))
		description->action = ACTION_FAIL_SEAT;
}

void describe_series(const struct route_args *args, struct description *description)
{
	const struct series *series =
		core_find_series(args->core, series_tenant(args->command), args->command->series);

	if (series == NULL)
		return;
	description->subject_kind = AUDIT_OF_SERIES;
	g_strlcpy(description->subject, series->record.name, sizeof(description->subject));
	g_strlcpy(description->tenant, series->record.tenant, sizeof(description->tenant));
	description->state = json_object();
	view_put_count(description->state, "rounds", series->record.rounds);
	view_put_count(description->state, "participants", series->served);
}

void describe_revocation(const struct route_args *args, struct description *description)
{
	static_assert(DEVICE_ID_TEXT_SIZE <= sizeof(description->subject), "an id fits");
	description->subject_kind = AUDIT_OF_DEVICE;
	device_id_format(&args->command->device, description->subject);
	description->state = view_revocation(args->core, &args->command->device);
}

void describe_nothing(const struct route_args *args G_GNUC_UNUSED,
                      struct description *description G_GNUC_UNUSED)
{
}

/* `node` is NULL on a single server. */
static void name_node(struct description *description, const json_t *node)
{
	if (!json_is_string(node))
		return;
	description->subject_kind = AUDIT_OF_NODE;
	g_strlcpy(description->subject, json_string_value(node), sizeof(description->subject));
}

void describe_drain(const struct route_args *args, struct description *description)
{
	const struct api_context *context = args->context;
	json_auto_t *cluster = context->kind == API_NODE
	                               ? context->node.describe_cluster(context->node.owner)
	                               : NULL;

	name_node(description, json_object_get(cluster, "node"));
	description->state = json_pack("{sb}", "drained", shm_is_drained(context->shm));
}

void describe_secret(const struct route_args *args, struct description *description)
{
	if (args->context->kind == API_LEADER)
		description->state = show_secret(args);
}

void describe_settings(const struct route_args *args, struct description *description)
{
	const struct reloader *reloader = &args->context->reloader;

	if (reloader->describe == NULL)
		return;
	description->state = reloader->describe(reloader->owner);
	name_node(description, json_object_get(description->state, "cluster.node"));
}
