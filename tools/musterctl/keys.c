/* The `key` and `token` commands, and `job rotate-key`. Only that and revocations need a server. */
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/file.h>
#include <unistd.h>

#include "dataplane/wire/auth.h"
#include "sched/api/http/tokens.h"
#include "sched/spec/device_id.h"
#include "sched/spec/wording.h"
#include "shm/plan/plan.h"
#include "tools/formats/key_file.h"
#include "tools/formats/text_file.h"
#include "tools/musterctl/commands.h"

/* So that people and scanners can tell what a leaked token is. */
#define TOKEN_PREFIX "muster_"
#define TOKEN_BYTES 24

bool key_new(const struct invocation *call, GError **error)
{
	const char *path = call->arguments[0];
	const char *given = call->options[OPTION_NUMBER];
	g_autofree char *name = g_utf8_make_valid(path, -1);
	guint64 number = g_random_int_range(1, UINT8_MAX + 1);

	if (given != NULL && !g_ascii_string_to_unsigned(given, 10, 1, UINT8_MAX, &number, NULL))
		return refuse_text(error, given, "is no --number: give one from 1 to 255");
	return key_file_create(path, number, error) &&
	       show_sentence(call, json_pack("{ss si}", "file", name, "number", (int)number),
	                     "wrote fleet key number {number} to {file}\n");
}

bool key_show(const struct invocation *call, GError **error)
{
	const char *path = call->arguments[0];
	g_autofree char *name = g_utf8_make_valid(path, -1);
	struct fleet_key key;

	return key_file_read(path, &key, error) &&
	       show_sentence(call, json_pack("{ss si}", "file", name, "number", key.number),
	                     "{file} holds fleet key number {number}\n");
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
	return show_sentence(call,
	                     json_pack("{ss ss}", "device", device_id_format(&id, id_text), "key",
	                               device_key_format(&key, key_text)),
	                     "{key}\n");
}

static void print_revocation(json_t *answer)
{
	bool revoked = json_is_true(json_object_get(answer, "revoked"));

	output_sentence(answer, revoked ? "{device} is revoked\n" : "{device} is not revoked\n");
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

	return show_pages(call, "/v1/revocations", "revocations", columns, error);
}

static char *make_token(void)
{
	uint8_t random[TOKEN_BYTES];
	char hex[2 * TOKEN_BYTES + 1];

	randombytes_buf(random, sizeof(random));
	return g_strconcat(TOKEN_PREFIX, sodium_bin2hex(hex, sizeof(hex), random, sizeof(random)),
	                   NULL);
}

static bool check_tokens(const char *path, const char *text, GError **error)
{
	size_t line = 0;
	struct tokens *tokens = tokens_parse(text, &line, error);
	bool good = tokens != NULL || text_file_blame(path, line, error);

	tokens_free(tokens);
	return good;
}

/* UTF-16 has zero bytes from its start, and takes no UTF-8 at its end. */
static bool check_appendable(int file, const char *path, GError **error)
{
	char start[4] = "    ";

	return pread(file, start, sizeof(start), 0) < 0 ||
	       memchr(start, 0, sizeof(start)) == NULL ||
	       refuse(error, PROBLEM_INVALID, "%s: save it as UTF-8 first", path);
}

static bool append_token(int file, const char *path, const char *role, const char *token,
                         const char *name, GError **error)
{
	char *old = secret_file_read(path, TOKEN_FILE_MAX, error);

	if (old == NULL)
		return false;

	const char *gap = *old == '\0' || g_str_has_suffix(old, "\n") ? "" : "\n";
	char *whole = g_strconcat(old, gap, role, " ", token, name != NULL ? " " : "", name ?: "",
	                          "\n", NULL);
	bool added = check_tokens(path, whole, error) && check_appendable(file, path, error) &&
	             ((dprintf(file, "%s", whole + strlen(old)) > 0 && fsync(file) == 0) ||
	              refuse(error, PROBLEM_FAILED, "%s: %s", path, g_strerror(errno)));

	secret_free(old);
	secret_free(whole);
	return added;
}

bool token_new(const struct invocation *call, GError **error)
{
	const char *path = call->arguments[0];
	const char *role = call->arguments[1];
	const char *name = call->options[OPTION_NAME];
	struct grant grant;

	if (!grant_parse(role, &grant, error))
		return false;
	if (name != NULL && !token_check_name(name, error))
		return blame_source("--name", error);
	if (strcmp(path, "-") == 0)
		return refuse(error, PROBLEM_INVALID, "FILE must name a file");
	if (sodium_init() < 0)
		return refuse(error, PROBLEM_FAILED, "cannot start libsodium");

	int file = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

	if (file < 0)
		return refuse(error, PROBLEM_FAILED, "%s: %s", path, g_strerror(errno));
	flock(file, LOCK_EX);

	g_autofree char *token = make_token();
	bool added = append_token(file, path, role, token, name, error);

	close(file);
	return added &&
	       show_sentence(call,
	                     json_pack("{ss ss ss?}", "token", token, "role", role, "name", name),
	                     "{token}\n");
}

static char *draw_job_key(GError **error)
{
	uint8_t key[JOB_KEY_SIZE];
	size_t size = 2 * sizeof(key) + 1;

	if (sodium_init() < 0) {
		refuse(error, PROBLEM_FAILED, "cannot start libsodium");
		return NULL;
	}
	randombytes_buf(key, sizeof(key));

	char *text = g_malloc(size);

	sodium_bin2hex(text, size, key, sizeof(key));
	return text;
}

bool job_rotate_key(const struct invocation *call, GError **error)
{
	const char *path = call->options[OPTION_FROM];
	char *key =
		path != NULL ? secret_file_read(path, TOKEN_FILE_MAX, error) : draw_job_key(error);

	if (key == NULL)
		return false;

	json_auto_t *body = json_pack("{ss}", "key", g_strstrip(key));

	secret_free(key);
	return show_sentence(call,
	                     client_call(call->client, "PUT", body, error, "/v1/jobs/%s/key",
	                                 call->arguments[0]),
	                     "{key}\n");
}
