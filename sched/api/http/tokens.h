/* The API's bearer tokens, and what each may do. A set never changes, so threads may share it. */
#pragma once

#include "sched/api/routes/grant.h"

#define TOKENS_MAX 4096
#define TOKEN_LENGTH_MIN 16
#define TOKEN_LENGTH_MAX 256
#define TOKEN_FILE_MAX ((size_t)4 << 20)

struct tokens;

/* No error of these four quotes the text: any word of it may be a secret. */

/* Reads "admin", "read" or "tenant:NAME". */
bool grant_parse(const char *text, struct grant *grant, GError **error);

/* Whether the text could stand in an Authorization header. */
bool token_check_characters(const char *token, GError **error);

bool token_check_name(const char *name, GError **error);

/* Reads lines of "ROLE TOKEN" or "ROLE TOKEN NAME", and keeps only hashes of the tokens. One
 * without a name is called by its line. With an error, `line` is the one at fault. */
struct tokens *tokens_parse(const char *text, size_t *line, GError **error);
void tokens_free(struct tokens *tokens);

size_t tokens_count(const struct tokens *tokens);

/* An object with "NAME (ROLE)" for each token. Its key changes with the token, the role or the name
 * that the file gives, and must stay secret. `tokens` may be NULL. */
json_t *tokens_describe(const struct tokens *tokens);

/* Runs in constant time, so that timing tells nothing of which token matched, or how nearly. */
bool tokens_find(const struct tokens *tokens, const char *token, struct grant *grant);
