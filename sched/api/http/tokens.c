/* Parses the file of tokens, and looks a token up by its hash. */
#include "sched/api/http/tokens.h"

#include <sodium.h>

#define TENANT_PREFIX "tenant:"
#define NO_BREAK_SPACE "\xc2\xa0"
#define LINE_FORM "write ROLE TOKEN or ROLE TOKEN NAME, where ROLE is admin, read or tenant:NAME"

struct token {
	uint8_t hash[crypto_generichash_BYTES];
	struct grant grant;
	size_t line;
};

struct tokens {
	GArray *list;
};

bool grant_parse(const char *text, struct grant *grant, GError **error)
{
	*grant = (struct grant){.role = ROLE_READ};
	if (g_ascii_strcasecmp(text, "read") == 0)
		return true;
	if (g_ascii_strcasecmp(text, "admin") == 0) {
		grant->role = ROLE_ADMIN;
		return true;
	}
	if (g_ascii_strncasecmp(text, TENANT_PREFIX, strlen(TENANT_PREFIX)) != 0)
		return refuse(error, PROBLEM_INVALID,
		              "the role must be admin, read or tenant:NAME");
	text += strlen(TENANT_PREFIX);
	if (!job_name_check(text, NULL))
		return refuse(error, PROBLEM_INVALID,
		              "a tenant's name is up to %d letters, digits and . _ -, straight "
		              "after \"" TENANT_PREFIX "\"",
		              JOB_NAME_MAX);
	grant->role = ROLE_TENANT;
	g_strlcpy(grant->tenant, text, sizeof(grant->tenant));
	return true;
}

bool token_check_characters(const char *token, GError **error)
{
	return token[strspn(token, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "-._~+/=")] == '\0' ||
	       refuse(error, PROBLEM_INVALID,
	              "a token has only letters, digits and - . _ ~ + / =, and no quotes");
}

bool token_check_name(const char *name, GError **error)
{
	size_t length = strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-@+");

	return (name[length] == '\0' && length > 0 && length <= TOKEN_NAME_MAX) ||
	       refuse(error, PROBLEM_INVALID,
	              "a token's name is 1 to %d of the letters A to Z, digits and . _ - @ +",
	              TOKEN_NAME_MAX);
}

static void hash_token(const char *token, uint8_t hash[crypto_generichash_BYTES])
{
	crypto_generichash(hash, crypto_generichash_BYTES, (const uint8_t *)token, strlen(token),
	                   NULL, 0);
}

static const struct token *find_token(const struct tokens *tokens, const char *token)
{
	uint8_t hash[crypto_generichash_BYTES];
	size_t found = 0;

	hash_token(token, hash);
	for (size_t i = 0; i < tokens->list->len; i++) {
		const struct token *each = &g_array_index(tokens->list, struct token, i);

		/* The mask is all ones where the hashes are equal, and else 0: no branch. */
		found |= ~(size_t)crypto_verify_32(hash, each->hash) & (i + 1);
	}
	return found == 0 ? NULL : &g_array_index(tokens->list, struct token, found - 1);
}

/* A hash would be steadier than the line, but lets whoever reads it try guesses at a weak token. */
static bool name_token(struct token *token, const char *name, GError **error)
{
	if (name == NULL)
		g_snprintf(token->grant.name, sizeof(token->grant.name), "line %zu", token->line);
	else if (token_check_name(name, error))
		g_strlcpy(token->grant.name, name, sizeof(token->grant.name));
	return token->grant.name[0] != '\0';
}

static bool add_token(struct tokens *tokens, const char *role, const char *text, const char *name,
                      size_t line, GError **error)
{
	struct token token = {.line = line};
	const struct token *twin = find_token(tokens, text);

	if (!grant_parse(role, &token.grant, error) || !token_check_characters(text, error))
		return false;
	if (strlen(text) < TOKEN_LENGTH_MIN || strlen(text) > TOKEN_LENGTH_MAX)
		return refuse(error, PROBLEM_INVALID,
		              "a token has %d to %d characters; musterctl token new makes one",
		              TOKEN_LENGTH_MIN, TOKEN_LENGTH_MAX);
	if (!name_token(&token, name, error))
		return false;
	if (twin != NULL)
		return refuse(error, PROBLEM_INVALID, "line %zu has the same token", twin->line);
	if (tokens->list->len == TOKENS_MAX)
		return refuse(error, PROBLEM_INVALID, "there can be %d tokens at most", TOKENS_MAX);
	hash_token(text, token.hash);
	g_array_append_val(tokens->list, token);
	return true;
}

static bool read_line(struct tokens *tokens, char *text, size_t line, GError **error)
{
	static const char blanks[] = " \t";
	char *rest = NULL;

	text[strcspn(text, "#")] = '\0';
	if (strstr(text, NO_BREAK_SPACE) != NULL)
		return refuse(
			error, PROBLEM_INVALID,
			"this line has a no-break space, as from a web page; type a plain one");

	const char *role = strtok_r(text, blanks, &rest);
	const char *token = role != NULL ? strtok_r(NULL, blanks, &rest) : NULL;
	const char *name = token != NULL ? strtok_r(NULL, blanks, &rest) : NULL;

	if (role == NULL)
		return true;
	if (token == NULL || (name != NULL && strtok_r(NULL, blanks, &rest) != NULL))
		return refuse(error, PROBLEM_INVALID,
		              "this line is not two or three words; " LINE_FORM);
	return add_token(tokens, role, token, name, line, error);
}

/* The audit trail shows names to all who may read it. */
static bool check_names_are_no_tokens(const struct tokens *tokens, size_t *line, GError **error)
{
	for (size_t i = 0; i < tokens->list->len; i++) {
		const struct token *token = &g_array_index(tokens->list, struct token, i);
		const char *name = token->grant.name;

		if (strlen(name) >= TOKEN_LENGTH_MIN && find_token(tokens, name) != NULL) {
			*line = token->line;
			return refuse(error, PROBLEM_INVALID,
			              "this name is also a token, and names are no secret");
		}
	}
	return true;
}

struct tokens *tokens_parse(const char *text, size_t *line, GError **error)
{
	struct tokens *tokens = g_new(struct tokens, 1);
	g_autofree char *copy = g_strdup(text);
	bool good = true;

	tokens->list = g_array_new(FALSE, FALSE, sizeof(struct token));
	*line = 0;
	for (char *rest = copy; good && rest != NULL;)
		good = read_line(tokens, strsep(&rest, "\n"), ++*line, error);
	sodium_memzero(copy, strlen(text));
	if (good && check_names_are_no_tokens(tokens, line, error))
		return tokens;
	tokens_free(tokens);
	return NULL;
}

void tokens_free(struct tokens *tokens)
{
	if (tokens != NULL)
		g_array_unref(tokens->list);
	g_free(tokens);
}

size_t tokens_count(const struct tokens *tokens)
{
	return tokens->list->len;
}

json_t *tokens_describe(const struct tokens *tokens)
{
	static const char *const roles[] = {
		[ROLE_ADMIN] = "admin", [ROLE_READ] = "read", [ROLE_TENANT] = TENANT_PREFIX};
	json_t *described = json_object();

	for (size_t i = 0; tokens != NULL && i < tokens->list->len; i++) {
		const struct token *token = &g_array_index(tokens->list, struct token, i);
		const struct grant *grant = &token->grant;
		g_autofree char *hash = g_base64_encode(token->hash, sizeof(token->hash));
		g_autofree char *key =
			g_strjoin(" ", hash, roles[grant->role], grant->tenant, grant->name, NULL);

		json_object_set_new(
			described, key,
			json_sprintf("%s (%s%s)", grant->name, roles[grant->role], grant->tenant));
	}
	return described;
}

bool tokens_find(const struct tokens *tokens, const char *token, struct grant *grant)
{
	const struct token *found = find_token(tokens, token);

	if (found != NULL)
		*grant = found->grant;
	return found != NULL;
}
