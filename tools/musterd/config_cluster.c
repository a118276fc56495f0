/* The keys that make musterd a node of a cluster. */
#include "sched/spec/value.h"
#include "sched/spec/wording.h"
#include "tools/formats/secret_file.h"
#include "tools/musterd/config_reading.h"

#define NAME_LENGTH_MAX 63
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-"

/* etcd lengthens a shorter lease to about this. */
#define ELECTION_TTL_MIN_MS 2000
#define ELECTION_TTL_MAX_MS 600000

static bool add_endpoint(struct reading *reading, json_t *value)
{
	char ***endpoints = &reading->config->cluster.etcd.endpoints;
	g_autofree char *word = value_word(value, "a URL", reading->error);

	if (word == NULL)
		return false;

	g_autoptr(GUri) url = g_uri_parse(word, G_URI_FLAGS_NONE, NULL);
	const char *scheme = url != NULL ? g_uri_get_scheme(url) : "";

	/* It is not quoted, since it may have a password in it. */
	if (url != NULL && g_uri_get_userinfo(url) != NULL)
		return refuse(
			reading->error, PROBLEM_INVALID,
			"a URL may have no user or password; use etcd_user and etcd_password");
	if (!(g_str_equal(scheme, "http") || g_str_equal(scheme, "https")) ||
	    g_uri_get_host(url) == NULL || strlen(g_uri_get_path(url)) > 1)
		return refuse(reading->error, PROBLEM_INVALID,
		              "\"%s\" is no URL such as http://10.0.0.1:2379", word);

	guint count = *endpoints != NULL ? g_strv_length(*endpoints) : 0;

	*endpoints = g_renew(char *, *endpoints, count + 2);
	(*endpoints)[count] = g_uri_join(G_URI_FLAGS_NONE, scheme, NULL, g_uri_get_host(url),
	                                 g_uri_get_port(url), "", NULL, NULL);
	(*endpoints)[count + 1] = NULL;
	return true;
}

static bool read_endpoints(struct reading *reading, G_GNUC_UNUSED const struct key *key,
                           json_t *value)
{
	return read_list(reading, value, add_endpoint);
}

static bool read_word(struct reading *reading, const struct key *key, json_t *value)
{
	char **word = G_STRUCT_MEMBER_P(reading->config, key->offset);

	*word = value_word(value, "a name", reading->error);
	return *word != NULL;
}

static bool read_name(struct reading *reading, const struct key *key, json_t *value)
{
	if (!read_word(reading, key, value))
		return false;

	const char *name = G_STRUCT_MEMBER(char *, reading->config, key->offset);
	size_t length = strspn(name, NAME_CHARACTERS);

	return (length > 0 && length <= NAME_LENGTH_MAX && name[length] == '\0') ||
	       refuse(reading->error, PROBLEM_INVALID,
	              "a name is up to %d letters, digits and . _ -", NAME_LENGTH_MAX);
}

static bool read_link(struct reading *reading, G_GNUC_UNUSED const struct key *key, json_t *value)
{
	return read_address(value, &reading->config->cluster.link, reading->error);
}

static const struct key etcd_tls_keys[] = {
	{"ca", read_path, .offset = AT(cluster.etcd.ca)},
	{"certificate", read_path, .offset = AT(cluster.etcd.certificate)},
	{"key", read_path, .offset = AT(cluster.etcd.key)},
	{0},
};

const struct key cluster_keys[] = {
	{"etcd", .read = read_endpoints},
	{"name", read_name, .offset = AT(cluster.name)},
	{"node", read_name, .offset = AT(cluster.node)},
	{"link", .read = read_link},
	{"election_ttl", read_time, AT(cluster.election_ttl), .least = ELECTION_TTL_MIN_MS,
         .most = ELECTION_TTL_MAX_MS},
	{"compact", read_flag, .offset = AT(cluster.compacts)},
	{"etcd_tls", read_section, .section = etcd_tls_keys},
	{"etcd_user", read_word, .offset = AT(cluster.etcd.user)},
	{"etcd_password", read_path, .offset = AT(etcd_password)},
	{0},
};

bool read_cluster(struct reading *reading, const struct key *key, json_t *value)
{
	struct config *config = reading->config;
	struct cluster_options *cluster = &config->cluster;
	const struct etcd_access *etcd = &cluster->etcd;
	size_t line = reading->line;

	cluster->election_ttl = 5000;
	cluster->compacts = true;
	if (!read_section(reading, key, value))
		return false;
	reading->line = line;
	cluster->name = cluster->name ?: g_strdup("default");
	cluster->node = cluster->node ?: g_strndup(g_get_host_name(), NAME_LENGTH_MAX);
	if (etcd->endpoints == NULL)
		return refuse(reading->error, PROBLEM_INVALID,
		              "give etcd, with the URL of each of its members");
	if ((etcd->certificate == NULL) != (etcd->key == NULL))
		return refuse(reading->error, PROBLEM_INVALID,
		              "etcd_tls: give both certificate and key, or neither");
	if ((etcd->user == NULL) != (config->etcd_password == NULL))
		return refuse(reading->error, PROBLEM_INVALID,
		              "give both etcd_user and etcd_password, the file with its password");
	for (char **url = etcd->endpoints; *url != NULL; url++)
		if ((etcd->ca != NULL || etcd->key != NULL) && !g_str_has_prefix(*url, "https:"))
			return refuse(reading->error, PROBLEM_INVALID,
			              "etcd_tls would not be used for %s; make that https", *url);
	return true;
}

void config_clear_cluster(struct config *config)
{
	struct cluster_options *cluster = &config->cluster;

	g_strfreev(cluster->etcd.endpoints);
	g_free(cluster->etcd.ca);
	g_free(cluster->etcd.certificate);
	g_free(cluster->etcd.key);
	g_free(cluster->etcd.user);
	secret_free(cluster->etcd.password);
	g_free(cluster->name);
	g_free(cluster->node);
	g_free(config->etcd_password);
	*cluster = (struct cluster_options){0};
	config->etcd_password = NULL;
}

bool config_same_cluster(const struct config *first, const struct config *second)
{
	const struct cluster_options *a = &first->cluster;
	const struct cluster_options *b = &second->cluster;
	const char *const texts[][2] = {
		{a->name, b->name},
		{a->node, b->node},
		{a->etcd.ca, b->etcd.ca},
		{a->etcd.certificate, b->etcd.certificate},
		{a->etcd.key, b->etcd.key},
		{a->etcd.user, b->etcd.user},
		{first->etcd_password, second->etcd_password},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		if (g_strcmp0(texts[i][0], texts[i][1]) != 0)
			return false;
	return !config_has_cluster(first) ||
	       (g_strv_equal((const char *const *)a->etcd.endpoints,
	                     (const char *const *)b->etcd.endpoints) &&
	        memcmp(&a->link, &b->link, sizeof(a->link)) == 0 &&
	        a->election_ttl == b->election_ttl && a->compacts == b->compacts);
}
