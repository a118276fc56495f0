/* The keys that say who may reach musterd, and as whom it runs. */
#include "sched/spec/value.h"
#include "sched/spec/wording.h"
#include "tools/formats/address.h"
#include "tools/musterd/config_policies.h"
#include "tools/musterd/config_reading.h"

#define SECRET_LENGTH_MIN 24

static bool says_none(const json_t *value)
{
	return json_is_string(value) && key_matches(json_string_value(value), "none");
}

/* A message about the missing file would put it in the log. */
static bool is_pasted_secret(const char *word, const char *path)
{
	size_t length = strlen(word);
	bool is_random = length >= SECRET_LENGTH_MIN && strpbrk(word, G_CSET_DIGITS) != NULL &&
	                 word[0] != '/' && strchr(word, '.') == NULL;

	return (is_random || strstr(word, "-----BEGIN") != NULL) &&
	       !g_file_test(path, G_FILE_TEST_EXISTS);
}

static char *path_of(const struct reading *reading, const json_t *value)
{
	g_autofree char *word = value_word(value, "a file", reading->error);
	g_autofree char *path = word != NULL ? config_resolve_path(reading->file, word) : NULL;

	if (word == NULL)
		return NULL;
	if (*word == '\0')
		refuse_type(reading->error, value, "a file");
	else if (is_pasted_secret(word, path))
		refuse(reading->error, PROBLEM_INVALID,
		       "there is no such file; give the name of a file, not the secret in it");
	else
		return g_steal_pointer(&path);
	return NULL;
}

bool read_path(struct reading *reading, const struct key *key, json_t *value)
{
	char **path = G_STRUCT_MEMBER_P(reading->config, key->offset);

	*path = path_of(reading, value);
	return *path != NULL;
}

static bool add_fleet_key(struct reading *reading, json_t *value)
{
	struct config *config = reading->config;

	if (says_none(value))
		return refuse(reading->error, PROBLEM_INVALID, "\"none\" cannot stand in a list");
	if (config->auth.fleet_key_count == CONFIG_FLEET_KEYS_MAX)
		return refuse(reading->error, PROBLEM_INVALID, "there can be %d keys at most",
		              CONFIG_FLEET_KEYS_MAX);

	char *path = path_of(reading, value);

	if (path != NULL)
		config->auth.fleet_keys[config->auth.fleet_key_count++] = path;
	return path != NULL;
}

static bool read_fleet_keys(struct reading *reading, G_GNUC_UNUSED const struct key *key,
                            json_t *value)
{
	reading->open_to_devices = says_none(value);
	if (reading->open_to_devices)
		return true;
	return read_list(reading, value, add_fleet_key) &&
	       (reading->config->auth.fleet_key_count > 0 ||
	        refuse(reading->error, PROBLEM_INVALID, "give at least one file, or \"none\""));
}

static bool read_api_tokens(struct reading *reading, const struct key *key, json_t *value)
{
	reading->open_to_owners = says_none(value);
	return reading->open_to_owners || read_path(reading, key, value);
}

const struct key auth_keys[] = {
	{"fleet_key", .read = read_fleet_keys},
	{"api_tokens", read_api_tokens, .offset = AT(auth.api_tokens)},
	{0},
};

const struct key listen_http_tls_keys[] = {
	{"certificate", read_path, .offset = AT(listen_http_tls.certificate)},
	{"key", read_path, .offset = AT(listen_http_tls.key)},
	{0},
};

const struct key api_tls_keys[] = {
	{"certificate", read_path, .offset = AT(api_tls.certificate)},
	{"key", read_path, .offset = AT(api_tls.key)},
	{0},
};

/* A wrong value is not quoted, since it may be a key that was pasted in. */
bool read_auth(struct reading *reading, const struct key *key, json_t *value)
{
	if (json_is_object(value))
		return read_section(reading, key, value);
	reading->open_to_devices = reading->open_to_owners = says_none(value);
	return says_none(value) || refuse(reading->error, PROBLEM_INVALID,
	                                  "give \"none\", or {fleet_key: FILE, api_tokens: FILE}");
}

bool read_tls(struct reading *reading, const struct key *key, json_t *value)
{
	const struct tls_files *files = G_STRUCT_MEMBER_P(reading->config, key->offset);

	return read_section(reading, key, value) &&
	       ((files->certificate != NULL && files->key != NULL) ||
	        refuse(reading->error, PROBLEM_INVALID, "give both certificate and key"));
}

bool read_user(struct reading *reading, G_GNUC_UNUSED const struct key *key, json_t *value)
{
	reading->config->user = value_word(value, "a user's name", reading->error);
	return reading->config->user != NULL;
}

static bool refuse_exposure(struct reading *reading, const char *key, size_t line,
                            const struct sockaddr_storage *address, const char *guard)
{
	char text[ADDRESS_TEXT_SIZE];

	reading->line = line;
	return refuse(reading->error, PROBLEM_INVALID,
	              "%s: %s is not a loopback address, and nothing would check who connects; add "
	              "\"auth: {%s: FILE}\" or, if you trust its network, \"auth: none\"",
	              key, address_format(address, text), guard);
}

bool check_exposure(struct reading *reading)
{
	const struct config *config = reading->config;
	const struct dataplane_config *dataplane = &config->dataplane;
	bool listen_settled = reading->open_to_devices || config->auth.fleet_key_count > 0;

	for (unsigned i = 0; i < dataplane->listen_count; i++)
		if (!listen_settled && !address_is_loopback(&dataplane->listen[i]))
			return refuse_exposure(reading, "listen", reading->listen_line,
			                       &dataplane->listen[i], "fleet_key");
	if (!listen_settled && config_has_listen_http(config) &&
	    !address_is_loopback(&config->listen_http))
		return refuse_exposure(reading, "listen_http", reading->listen_http_line,
		                       &config->listen_http, "fleet_key");
	return reading->open_to_owners || config->auth.api_tokens != NULL ||
	       address_is_loopback(&config->api) ||
	       refuse_exposure(reading, "api", reading->api_line, &config->api, "api_tokens");
}
