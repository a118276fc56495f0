/* musterctl key. Making and deriving keys needs no server. */
#include "dataplane/wire/auth.h"
#include "sched/spec/device_id.h"
#include "sched/spec/wording.h"
#include "tools/formats/key_file.h"
#include "tools/musterctl/commands.h"
#include "tools/musterctl/output.h"
#include "tools/musterctl/table.h"

static void print_new_key(json_t *answer)
{
	output_value("wrote fleet key number ", answer, "number", "");
	output_value(" to ", answer, "file", "\n");
}

bool key_new(const struct invocation *call, GError **error)
{
	const char *path = call->arguments[0];
	const char *given = call->options[OPTION_NUMBER];
	g_autofree char *name = g_utf8_make_valid(path, -1);
	guint64 number = g_random_int_range(1, UINT8_MAX + 1);

	if (given != NULL && !g_ascii_string_to_unsigned(given, 10, 1, UINT8_MAX, &number, NULL))
		return refuse_text(error, given, "is no --number: give one from 1 to 255");
	return key_file_create(path, number, error) &&
	       show_answer(call, json_pack("{ss si}", "file", name, "number", (int)number),
	                   print_new_key);
}

static void print_device_key(json_t *answer)
{
	output_value("", answer, "key", "\n");
}

bool key_device(const struct invocation *call, GError **error)
{
	struct fleet_key fleet_key;
	struct device_key key;
	struct device_id id;
	char id_text[DEVICE_ID_TEXT_SIZE];
	char key_text[DEVICE_KEY_TEXT_SIZE];

	if (call->options[OPTION_FLEET_KEY] == NULL || call->options[OPTION_ID] == NULL)
		return refuse(error, PROBLEM_INVALID,
		              "usage: musterctl key device --fleet-key FILE --id ID");
	if (!device_id_parse(call->options[OPTION_ID], &id, error) ||
	    !key_file_read(call->options[OPTION_FLEET_KEY], &fleet_key, error))
		return false;
	device_key_derive(&key, &fleet_key, &id);
	return show_answer(call,
	                   json_pack("{ss ss}", "device", device_id_format(&id, id_text), "key",
	                             device_key_format(&key, key_text)),
	                   print_device_key);
}

static void print_revocation(json_t *answer)
{
	bool revoked = json_is_true(json_object_get(answer, "revoked"));

	output_value("", answer, "device", revoked ? " is revoked\n" : " is not revoked\n");
}

static bool change_revocation(const struct invocation *call, const char *method, GError **error)
{
	struct device_id id;
	char text[DEVICE_ID_TEXT_SIZE];

	return device_id_parse(call->arguments[0], &id, error) &&
	       show_answer(call,
	                   client_call(call->client, method, NULL, error, "/v1/revocations/%s",
	                               device_id_format(&id, text)),
	                   print_revocation);
}

bool key_revoke(const struct invocation *call, GError **error)
{
	return change_revocation(call, "PUT", error);
}

bool key_reinstate(const struct invocation *call, GError **error)
{
	return change_revocation(call, "DELETE", error);
}

bool key_revoked(const struct invocation *call, GError **error)
{
	static const struct table_column columns[] = {{"DEVICE", "device", ALIGN_LEFT}, {0}};

	return table_show_pages(call->client, "/v1/revocations", "revocations", columns, call->json,
	                        error);
}
