#include "tools/musterctl/device_output.h"

#include <stdio.h>
#include <stdlib.h>

#include "sched/spec/device_id.h"
#include "tools/formats/duration.h"
#include "tools/libmuster/task.h"
#include "tools/musterctl/device_strings.h"

/* Enough for any time in milliseconds, and few enough to hide binary fractions. */
#define DUMP_FLAGS (JSON_ENCODE_ANY | JSON_REAL_PRECISION(12))

static void set_number(json_t *object, const char *key, uint32_t number)
{
	json_object_set_new(object, key, json_integer(number));
}

static void set_time(json_t *object, const char *key, int64_t milliseconds)
{
	json_object_set_new(object, key, duration_to_json(milliseconds));
}

static void set_text(json_t *object, const char *key, const char *text, size_t size)
{
	g_autofree char *mended = g_utf8_make_valid(text, (gssize)size);
	json_t *exact = json_stringn(text, size);

	json_object_set_new(object, key, exact != NULL ? exact : json_string(mended));
}

static void set_word(json_t *object, const char *key, const char *word)
{
	json_object_set_new(object, key, json_string(word));
}

static void set_lease(json_t *object, uint32_t job, uint32_t round, const void *lease)
{
	g_autofree char *text = hex_format(lease, MUSTER_LEASE_SIZE);

	set_number(object, "job", job);
	set_number(object, "round", round);
	set_word(object, "lease", text);
}

json_t *describe_kind(const char *kind, const struct device_options *options)
{
	char id[DEVICE_ID_TEXT_SIZE];

	return json_pack("{ssss}", "reply", kind, "device", device_id_format(&options->id, id));
}

json_t *describe_task(const struct muster_task *task, int64_t now,
                      const struct device_options *options)
{
	json_t *object = describe_kind("assign", options);

	set_lease(object, task->job, task->round, task->lease);
	set_number(object, "seat", task->seat);
	set_number(object, "attempt", task->attempt);
	set_number(object, "gang", task->gang);
	set_number(object, "rank", task->rank);
	set_number(object, "gang_size", task->gang_size);
	set_text(object, "endpoint", task->endpoint, strlen(task->endpoint));
	set_text(object, "payload", task->payload, task->payload_size);
	set_time(object, "time_left", MAX(task->deadline - now, 0));
	json_object_set_new(object, "heartbeat_timeout",
	                    task->heartbeat_timeout > 0 ? duration_to_json(task->heartbeat_timeout)
	                                                : json_null());
	set_word(object, "proof", task->proof);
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
	free(task);
	return object;
}

static json_t *describe_offer(const struct wire_reply *reply, const struct device_options *options)
{
	json_t *object = describe_kind("offer", options);
	json_t *offers = json_array();
	struct wire_bytes entries = reply->entries;
	struct wire_entry entry;

	while (wire_entry_next(&entries, &entry)) {
		g_autofree char *ticket = ticket_pack(&entry, &options->flags);

		json_array_append_new(offers,
		                      json_pack("{sIsIsbss}", "job", (json_int_t)entry.job, "round",
		                                (json_int_t)entry.round, "constrained",
		                                entry.constraint.size > 0, "ticket", ticket));
	}
	json_object_set_new(object, "offers", offers);
	if (reply->offer.cursor != 0)
		set_number(object, "cursor", reply->offer.cursor);
	return object;
}

static json_t *describe_wait(const struct wire_wait *wait, const struct device_options *options)
{
	static const char *const reasons[] = {
		[WAIT_NO_WORK] = "no_work", [WAIT_WANTED] = "wanted", [WAIT_BUSY] = "busy"};
	json_t *object = describe_kind("wait", options);

	set_time(object, "retry_after", wait->delay_ms);
	set_word(object, "reason",
	         wait->reason < G_N_ELEMENTS(reasons) ? reasons[wait->reason] : "unknown");
	return object;
}

static json_t *describe_hold(const struct wire_hold *hold, const struct device_options *options)
{
	json_t *object = describe_kind("hold", options);
	struct lease_token lease = hold->lease;

	set_lease(object, hold->job, hold->round, &lease);
	set_time(object, "retry_after", hold->delay_ms);
	return object;
}

json_t *describe_reply(const struct wire_reply *reply, const struct device_options *options)
{
	json_t *object;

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
		object = describe_kind("gone", options);
		set_word(object, "reason", wire_gone_name(reply->gone.reason));
		return object;
	case WIRE_OK:
		object = describe_kind("ok", options);
		if (isfinite(reply->ok.speed) && reply->ok.speed > 0)
			json_object_set_new(object, "speed", json_real(reply->ok.speed));
		return object;
	default:
		object = describe_kind("refused", options);
		set_word(object, "reason", wire_refusal_name(reply->refused.reason));
		return object;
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
