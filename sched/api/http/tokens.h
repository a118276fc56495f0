/* The API's bearer tokens, and what each may do. A set never changes, so threads may share it. */
#pragma once

#include "sched/api/routes/grant.h"

#define TOKENS_MAX 4096
#define TOKEN_LENGTH_MIN 16
#define TOKEN_LENGTH_MAX 256
#define TOKEN_FILE_MAX ((size_t)4 << 20)

struct tokens;

/* No error of these three quotes the text: any word of it may be a secret. */

/* Reads "admin", "read" or "tenant:NAME". */
bool grant_parse(const char *text, struct grant *grant, GError **error);

/* Whether the text could stand in an Authorization header. */
bool token_check_characters(const char *token, GError **error);

/* Reads lines of "ROLE TOKEN", and keeps only hashes. With an error, `line` is the one at fault. */
struct tokens *tokens_parse(const char *text, size_t *line, GError **error);
void tokens_free(struct tokens *tokens);

size_t tokens_count(const struct tokens *tokens);

/* Runs in constant time, so that timing tells nothing of which token matched, or how nearly. */
bool tokens_find(const struct tokens *tokens, const char *token, struct grant *grant);
