#include "tools/config/credentials.h"

#include "tools/formats/secret_file.h"
#include "tools/formats/text_file.h"

#define PEM_SIZE_MAX ((size_t)1 << 20)

static bool load_tokens(const char *path, struct tokens **tokens, GError **error)
{
	if (path == NULL)
		return true;

	char *text = secret_file_read(path, TOKEN_FILE_MAX, error);
	size_t line = 0;

	if (text != NULL && (*tokens = tokens_parse(text, &line, error)) == NULL)
		text_file_blame(path, line, error);
	secret_free(text);
	if (*tokens == NULL) {
		g_prefix_error(error, "auth: api_tokens: ");
		return false;
	}
	/* Nobody could use the API, not even to reload. */
	return tokens_count(*tokens) > 0 ||
	       refuse(error, PROBLEM_INVALID,
	              "auth: api_tokens: %s has no token; run: musterctl token new %s admin", path,
	              path);
}

static bool load_identity(const char *name, const struct tls_files *files,
                          struct tls_identity **identity, GError **error)
{
	if (files->key == NULL)
		return true;

	g_autofree char *chain =
		text_file_read(files->certificate, PEM_SIZE_MAX, LEGACY_REFUSED, error);
	char *key = chain != NULL ? secret_file_read(files->key, PEM_SIZE_MAX, error) : NULL;

	if (key != NULL && (*identity = tls_identity_create(chain, key, error)) == NULL)
		g_prefix_error(error, "%s and %s: ", files->certificate, files->key);
	secret_free(key);
	if (*identity == NULL)
		g_prefix_error(error, "%s: ", name);
	return *identity != NULL;
}

bool credentials_load(struct credentials *credentials, const struct config *config, GError **error)
{
	*credentials = (struct credentials){0};
	return load_tokens(config->auth.api_tokens, &credentials->tokens, error) &&
	       load_identity("api_tls", &config->api_tls, &credentials->api_tls, error) &&
	       load_identity("listen_http_tls", &config->listen_http_tls,
	                     &credentials->listen_http_tls, error);
}

void credentials_clear(struct credentials *credentials)
{
	g_clear_pointer(&credentials->tokens, tokens_free);
	g_clear_pointer(&credentials->api_tls, tls_identity_release);
	g_clear_pointer(&credentials->listen_http_tls, tls_identity_release);
}
