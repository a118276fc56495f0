/* `token new`: adds a token to the file that musterd reads. It needs no server. */
#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/file.h>
#include <unistd.h>

#include "sched/api/tokens.h"
#include "tools/formats/secret_file.h"
#include "tools/formats/text_file.h"
#include "tools/musterctl/commands.h"

/* So that people and scanners can tell what a leaked one is. */
#define TOKEN_PREFIX "muster_"
#define RANDOM_BYTES 24

static char *make_token(void)
{
	uint8_t random[RANDOM_BYTES];
	char hex[2 * RANDOM_BYTES + 1];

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

static bool append(int file, const char *path, const char *role, const char *token, GError **error)
{
	char *old = secret_file_read(path, TOKEN_FILE_MAX, error);

	if (old == NULL)
		return false;

	const char *gap = *old == '\0' || g_str_has_suffix(old, "\n") ? "" : "\n";
	char *whole = g_strconcat(old, gap, role, " ", token, "\n", NULL);
	bool added = check_tokens(path, whole, error) && check_appendable(file, path, error) &&
	             ((dprintf(file, "%s", whole + strlen(old)) > 0 && fsync(file) == 0) ||
	              refuse(error, PROBLEM_FAILED, "%s: %s", path, g_strerror(errno)));

	secret_free(old);
	secret_free(whole);
	return added;
}

static void print_token(json_t *answer)
{
	puts(json_string_value(json_object_get(answer, "token")));
}

bool token_new(const struct invocation *call, GError **error)
{
	const char *path = call->arguments[0];
	const char *role = call->arguments[1];
	struct grant grant;

	if (!grant_parse(role, &grant, error))
		return false;
	if (strcmp(path, "-") == 0)
		return refuse(error, PROBLEM_INVALID, "FILE must name a file");
	if (sodium_init() < 0)
		return refuse(error, PROBLEM_FAILED, "cannot start libsodium");

	int file = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

	if (file < 0)
		return refuse(error, PROBLEM_FAILED, "%s: %s", path, g_strerror(errno));
	flock(file, LOCK_EX);

	g_autofree char *token = make_token();
	bool added = append(file, path, role, token, error);

	close(file);
	return added &&
	       show_answer(call, json_pack("{ss ss}", "token", token, "role", role), print_token);
}
