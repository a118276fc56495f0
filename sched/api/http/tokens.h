/* The API's bearer tokens, and what each may do. A set never changes, so threads may share it. */
#pragma once

#include "sched/spec/job_spec.h"

#define TOKENS_MAX 4096
#define TOKEN_LENGTH_MIN 16
#define TOKEN_LENGTH_MAX 256
#define TOKEN_FILE_MAX ((size_t)4 << 20)

enum role {
	ROLE_ADMIN,
	ROLE_READ,
	ROLE_TENANT,
};

struct grant {
	enum role role;
	char tenant[JOB_NAME_MAX + 1]; /* with ROLE_TENANT */
};

struct tokens;

/* No error of these three quotes the text: any word of it may be a secret. */

/* "admin", "read" or "tenant:NAME". */
bool grant_parse(const char *text, struct grant *grant, GError **error);

/* Whether the text could stand in an Authorization header. */
bool token_check_characters(const char *token, GError **error);

/* Lines of "ROLE TOKEN". With an error, `line` is the one at fault. It keeps only hashes. */
struct tokens *tokens_parse(const char *text, size_t *line, GError **error);
void tokens_free(struct tokens *tokens);

size_t tokens_count(const struct tokens *tokens);

/* Takes the same time whichever token it is, and however nearly it is one. */
bool tokens_find(const struct tokens *tokens, const char *token, struct grant *grant);
