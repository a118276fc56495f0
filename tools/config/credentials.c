/* Reads the keys, tokens, certificates and password in the files that a configuration names. */
#include "tools/config/credentials.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "sched/api/routes/audit.h"
#include "sched/api/routes/context.h"
#include "sched/config/table.h"
#include "tools/formats/address.h"
#include "tools/formats/key_file.h"
#include "tools/formats/text_file.h"

#define PASSWORD_SIZE_MAX 4096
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
	/* Without a token nobody could use the API, not even to reload. */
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
	if (*identity == NULL) {
		g_prefix_error(error, "%s: ", name);
		return false;
	}
	(*identity)->name = name;
	tls_identity_review(*identity);
	return true;
}

/* libcurl reads these files itself. Release 0.1.0 took any, so this only warns. */
static struct tls_validity review_etcd_identity(const struct etcd_access *etcd)
{
	g_autoptr(GError) exposure = NULL;

	if (etcd->key == NULL || etcd->certificate == NULL)
		return (struct tls_validity){0};
	if (!secret_file_check(etcd->key, &exposure))
		g_warning("cluster: etcd_tls: %s", exposure->message);

	g_autofree char *chain =
		text_file_read(etcd->certificate, PEM_SIZE_MAX, LEGACY_REFUSED, NULL);
	struct tls_validity validity = tls_validity_of(chain ?: "");

	tls_validity_review(validity, "cluster: etcd_tls");
	return validity;
}

bool credentials_load(struct credentials *credentials, const struct config *config, GError **error)
{
	*credentials =
		(struct credentials){.etcd_tls = review_etcd_identity(&config->cluster.etcd)};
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

static json_t *describe_fleet_keys(const struct fleet_keys *keys)
{
	json_t *numbers = json_object();

	for (size_t i = 0; i < keys->count; i++) {
		g_autofree char *digest = g_compute_checksum_for_data(
			G_CHECKSUM_SHA256, (const guchar *)&keys->keys[i], sizeof(keys->keys[i]));

		json_object_set_new(numbers, digest, json_integer(keys->keys[i].number));
	}
	return numbers;
}

/* Takes over the value. An object's members are compared one by one. */
static void put_setting(json_t *state, const char *name, json_t *value)
{
	const char *key;
	json_t *member;

	if (!json_is_object(value)) {
		json_object_set_new(state, name, value);
		return;
	}
	json_object_foreach(value, key, member) {
		g_autofree char *inner = g_strconcat(name, ".", key, NULL);

		json_object_set(state, inner, member);
	}
	json_decref(value);
}

static void put_validity(json_t *state, const char *name, struct tls_validity validity)
{
	g_autofree char *key = g_strconcat(name, VALIDITY_SUFFIX, NULL);

	if (validity.until != 0)
		json_object_set_new(
			state, key,
			json_pack("[II]", (json_int_t)validity.from, (json_int_t)validity.until));
}

json_t *config_describe(const struct config *config, const struct credentials *credentials)
{
	json_t *state = json_object();

	for (const struct setting *setting = setting_table; setting->name != NULL; setting++)
		if (config_has_cluster(config) || !g_str_has_prefix(setting->name, "cluster"))
			put_setting(state, setting->name, config_describe_setting(setting, config));
	/* What is shown of them hides a loaded policy's options. */
	json_object_set_new(state, "policies",
	                    audit_secret(json_deep_copy(config->settings.policies),
	                                 json_incref(json_object_get(state, "policies"))));
	json_object_set_new(state, "fleet_keys",
	                    audit_secret_set(describe_fleet_keys(&config->settings.fleet_keys)));
	json_object_set_new(state, "tokens",
	                    audit_secret_set(tokens_describe(credentials->tokens)));
	if (credentials->api_tls != NULL)
		put_validity(state, "api_tls", credentials->api_tls->validity);
	if (credentials->listen_http_tls != NULL)
		put_validity(state, "listen_http_tls", credentials->listen_http_tls->validity);
	put_validity(state, "cluster.etcd_tls", credentials->etcd_tls);
	return state;
}

bool config_read_fleet_keys(struct config *config, GError **error)
{
	return key_files_read(config->auth.fleet_keys, config->auth.fleet_key_count,
	                      &config->settings.fleet_keys, error);
}

bool config_check_etcd_files(const struct config *config, GError **error)
{
	const struct etcd_access *etcd = &config->cluster.etcd;
	const char *const files[] = {etcd->ca, etcd->certificate, etcd->key};

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		if (files[i] != NULL && faccessat(AT_FDCWD, files[i], R_OK, AT_EACCESS) != 0)
			return refuse(error, PROBLEM_INVALID, "cluster: etcd_tls: %s: %s", files[i],
			              g_strerror(errno));
	return true;
}

bool config_read_etcd_files(struct config *config, GError **error)
{
	struct etcd_access *etcd = &config->cluster.etcd;

	if (!config_check_etcd_files(config, error))
		return false;
	if (config->etcd_password == NULL)
		return true;
	etcd->password = secret_file_read(config->etcd_password, PASSWORD_SIZE_MAX, error);
	if (etcd->password == NULL) {
		g_prefix_error(error, "cluster: etcd_password: ");
		return false;
	}
	etcd->password[strcspn(etcd->password, "\r\n")] = '\0';
	return true;
}

/* Every client connects anew after a reload, so half a rotation would cut the node off. */
static bool check_etcd_identity(const struct etcd_access *etcd, GError **error)
{
	g_autofree char *chain =
		text_file_read(etcd->certificate, PEM_SIZE_MAX, LEGACY_REFUSED, error);
	char *key = chain != NULL ? text_file_read(etcd->key, PEM_SIZE_MAX, LEGACY_REFUSED, error)
	                          : NULL;
	struct tls_identity *identity = key != NULL ? tls_identity_create(chain, key, error) : NULL;

	secret_free(key);
	if (identity == NULL) {
		g_prefix_error(error, "cluster: etcd_tls: ");
		return false;
	}
	tls_identity_release(identity);
	return true;
}

bool config_reread_etcd_files(struct config *config, GError **error)
{
	const char *password = config->etcd_password;

	if (config->cluster.etcd.key != NULL && !check_etcd_identity(&config->cluster.etcd, error))
		return false;
	if (password == NULL || access(password, R_OK) == 0 || errno != EACCES)
		return config_read_etcd_files(config, error);
	g_warning("etcd's password stays as it was, since musterd may no longer read %s", password);
	return config_check_etcd_files(config, error);
}

static void check_readable(const char *user, const char *path)
{
	if (path != NULL && access(path, R_OK) != 0)
		g_warning("a reload will fail, since %s cannot read %s", user, path);
}

/* A loopback address needs no key, but a DPDK port has no loopback. No network reaches memif. */
static void warn_of_open_port(const struct config *config)
{
	const struct dataplane_config *dataplane = &config->dataplane;
	char text[ADDRESS_TEXT_SIZE];

	if (dataplane->driver != DRIVER_DPDK || config->auth.fleet_key_count > 0 ||
	    (dataplane->eal != NULL && strstr(dataplane->eal, "net_memif") != NULL))
		return;
	for (unsigned i = 0; i < dataplane->listen_count; i++) {
		if (address_is_loopback(&dataplane->listen[i]))
			g_warning(
				"%s is not private on a DPDK port: any host on the link can send "
				"to "
				"it, and nothing checks who does; add \"auth: {fleet_key: FILE}\"",
				address_format(&dataplane->listen[i], text));
	}
}

void config_warn_of_access(const struct config *config, const char *path, const char *user)
{
	if (config->auth.api_tokens != NULL && config->api_tls.key == NULL &&
	    !address_is_loopback(&config->api))
		g_warning("the API's tokens cross the network in the clear; add api_tls");
	warn_of_open_port(config);
	if (user == NULL)
		return;
	check_readable(user, path);
	check_readable(user, config->auth.api_tokens);
	check_readable(user, config->api_tls.certificate);
	check_readable(user, config->api_tls.key);
	check_readable(user, config->listen_http_tls.certificate);
	check_readable(user, config->listen_http_tls.key);
	for (unsigned i = 0; i < config->auth.fleet_key_count; i++)
		check_readable(user, config->auth.fleet_keys[i]);
	if (config->etcd_password != NULL && access(config->etcd_password, R_OK) != 0)
		g_warning("a reload will bring no new password for etcd, since %s cannot read %s",
		          user, config->etcd_password);
}
