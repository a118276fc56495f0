#include "tools/musterctl/device/output.h"

#include <stdio.h>
#include <stdlib.h>

#include "sched/spec/device_id.h"
#include "sched/spec/duration.h"
#include "tools/libmuster/task.h"

/* Enough for any time in milliseconds, and few enough to hide binary fractions. */
#define DUMP_FLAGS (JSON_ENCODE_ANY | JSON_REAL_PRECISION(12))

/* A payload may hold any bytes, and JSON only UTF-8. */
static json_t *text_to_json(const char *text, size_t size)
{
	g_autofree char *mended = g_utf8_make_valid(text, (gssize)size);
	json_t *exact = json_stringn(text, size);

	return exact != NULL ? exact : json_string(mended);
}

json_t *describe_kind(const char *kind, const struct device_options *options, json_t *details)
{
	char id[DEVICE_ID_TEXT_SIZE];
	json_t *object = json_pack("{ss ss}", "reply", kind, "device",
	                           device_id_format(&options->request.header.device, id));

	json_object_update_new(object, details);
	return object;
}

static json_t *describe_lease(const char *kind, uint32_t job, uint32_t round, const void *lease,
                              const struct device_options *options)
{
	g_autofree char *text = hex_format(lease, MUSTER_LEASE_SIZE);

	return describe_kind(kind, options,
	                     json_pack("{sI sI ss}", "job", (json_int_t)job, "round",
	                               (json_int_t)round, "lease", text));
}

json_t *describe_task(const struct muster_task *task, int64_t now,
                      const struct device_options *options)
{
	json_t *object = describe_lease("assign", task->job, task->round, task->lease, options);

	json_object_set_new(object, "seat", json_integer(task->seat));
	json_object_set_new(object, "attempt", json_integer(task->attempt));
	json_object_set_new(object, "gang", json_integer(task->gang));
	json_object_set_new(object, "rank", json_integer(task->rank));
	json_object_set_new(object, "gang_size", json_integer(task->gang_size));
	json_object_set_new(object, "endpoint",
	                    text_to_json(task->endpoint, strlen(task->endpoint)));
	json_object_set_new(object, "payload", text_to_json(task->payload, task->payload_size));
	json_object_set_new(object, "time_left", duration_to_json(MAX(task->deadline - now, 0)));
	json_object_set_new(object, "heartbeat_timeout",
	                    task->heartbeat_timeout > 0 ? duration_to_json(task->heartbeat_timeout)
	                                                : json_null());
	json_object_set_new(object, "proof", json_string(task->proof));
	return object;
}

static json_t *describe_assign(const struct wire_reply *reply, const struct device_options *options)
{
	struct muster_task *task = task_new(reply);
	json_t *object;

	if (task == NULL)
		g_error("out of memory");
	task->deadline = reply->assign.time_left_ms;
	object = describe_task(task, 0, options);
	task_free(task);
	return object;
}

static json_t *describe_offer(const struct wire_reply *reply, const struct device_options *options)
{
	json_t *offers = json_array();
	struct wire_bytes rest = reply->items;
	struct wire_offer_item offer;

	while (wire_offer_item_next(&rest, &offer)) {
		g_autofree char *ticket = ticket_pack(&offer, options);

		json_array_append_new(offers,
		                      json_pack("{sI sI sb ss}", "job", (json_int_t)offer.job,
		                                "round", (json_int_t)offer.round, "constrained",
		                                offer.constraint.size > 0, "ticket", ticket));
	}
	return describe_kind(
		"offer", options,
		json_pack("{so so*}", "offers", offers, "cursor",
	                  reply->offer.cursor != 0 ? json_integer(reply->offer.cursor) : NULL));
}

static json_t *describe_wait(const struct wire_wait *wait, const struct device_options *options)
{
	static const char *const reasons[] = {
		[WAIT_NO_WORK] = "no_work", [WAIT_WANTED] = "wanted", [WAIT_BUSY] = "busy"};
	const char *reason =
		wait->reason < G_N_ELEMENTS(reasons) ? reasons[wait->reason] : "unknown";

	return describe_kind("wait", options,
	                     json_pack("{so ss*}", "retry_after", duration_to_json(wait->delay_ms),
	                               "reason", reason));
}

static json_t *describe_hold(const struct wire_hold *hold, const struct device_options *options)
{
	struct lease_token lease = hold->lease;
	json_t *object = describe_lease("hold", hold->job, hold->round, &lease, options);

	json_object_set_new(object, "retry_after", duration_to_json(hold->delay_ms));
	return object;
}

json_t *describe_refusal(const char *cause, const struct device_options *options)
{
	return describe_kind(
		"refused", options,
		json_pack("{ss ss}", "reason", cause, "advice", wire_refusal_advice(cause)));
}

static json_t *describe_gone(const struct wire_reply *reply, const struct device_options *options)
{
	static const char *const states[] = {[REPORT_PENDING] = "pending",
	                                     [REPORT_COUNTED] = "counted",
	                                     [REPORT_DISCARDED] = "discarded"};

	return describe_kind("gone", options,
	                     json_pack("{ss ss*}", "reason", wire_gone_name(reply->gone.reason),
	                               "report", states[reply->report_state]));
}

json_t *describe_reply(const struct wire_reply *reply, const struct device_options *options)
{
	switch (reply->header.type) {
	case WIRE_OFFER:
		return describe_offer(reply, options);
	case WIRE_WAIT:
		return describe_wait(&reply->wait, options);
	case WIRE_ASSIGN:
		return describe_assign(reply, options);
	case WIRE_HOLD:
		return describe_hold(&reply->hold, options);
	case WIRE_GONE:
		return describe_gone(reply, options);
	case WIRE_OK:
		/* json_real() gives NULL for what is not finite. */
		return describe_kind(
			"ok", options,
			json_pack("{so*}", "speed",
		                  reply->ok.speed > 0 ? json_real(reply->ok.speed) : NULL));
	default:
		return describe_refusal(wire_refusal_cause(reply, options->encrypts), options);
	}
}

static bool printable(const json_t *string)
{
	const char *text = json_string_value(string);

	for (const char *at = text; *at != '\0'; at = g_utf8_next_char(at))
		if (!g_unichar_isprint(g_utf8_get_char(at)))
			return false;
	return strlen(text) == json_string_length(string);
}

/* Text that could steer the terminal is shown quoted and escaped. */
static void print_field(const char *key, const json_t *value)
{
	printf("%-18s ", key);
	if (json_is_string(value) && printable(value))
		fputs(json_string_value(value), stdout);
	else
		json_dumpf(value, stdout, DUMP_FLAGS | JSON_ENSURE_ASCII);
	putchar('\n');
}

static void print_fields(json_t *object)
{
	const char *key;
	json_t *value;
	json_t *offer;
	size_t index;

	json_object_foreach(object, key, value)
		if (!json_is_array(value) && !json_is_null(value))
			print_field(key, value);
	json_array_foreach(json_object_get(object, "offers"), index, offer) {
		putchar('\n');
		print_fields(offer);
	}
}

void print_description(json_t *description, bool as_json)
{
	if (!as_json) {
		print_fields(description);
		return;
	}
	json_dumpf(description, stdout, DUMP_FLAGS | JSON_INDENT(2));
	putchar('\n');
}
