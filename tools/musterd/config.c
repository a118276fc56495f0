#include "tools/musterd/config.h"

#include <sched.h>

#include "sched/spec/attributes.h"
#include "sched/spec/value.h"
#include "sched/spec/wording.h"
#include "tools/formats/address.h"
#include "tools/formats/duration.h"
#include "tools/formats/text_file.h"
#include "tools/musterd/config_policies.h"
#include "tools/musterd/config_reading.h"

#define DEFAULT_LISTEN "127.0.0.1:7420"
#define DEFAULT_API "127.0.0.1:7421"
#define DEFAULT_STATE "muster-state"

#define DAY (INT64_C(24) * 3600 * 1000)
#define SECTION_KEYS_MAX 32

bool read_time(struct reading *reading, const struct key *key, json_t *value)
{
	int64_t *time = G_STRUCT_MEMBER_P(reading->config, key->offset);

	return value_duration(value, key->least, time, reading->error) &&
	       duration_check_most(*time, key->most, reading->error);
}

static bool read_count(struct reading *reading, const struct key *key, json_t *value)
{
	int64_t count = 0;

	if (!value_integer(value, key->least, key->most, &count, reading->error))
		return false;
	G_STRUCT_MEMBER(uint32_t, reading->config, key->offset) = count;
	return true;
}

static bool read_capacity(struct reading *reading, const struct key *key, json_t *value)
{
	int64_t capacity = 0;

	if (!value_integer(value, key->least, key->most, &capacity, reading->error))
		return false;
	reading->config->settings.waiting_room.capacity = capacity;
	return true;
}

bool read_flag(struct reading *reading, const struct key *key, json_t *value)
{
	return value_flag(value, G_STRUCT_MEMBER_P(reading->config, key->offset), reading->error);
}

bool read_list(struct reading *reading, json_t *list, bool (*read_item)(struct reading *, json_t *))
{
	size_t index;
	json_t *item;

	if (!json_is_array(list))
		return read_item(reading, list);
	json_array_foreach(list, index, item) {
		reading->line = yaml_item_line(reading->file, list, index);
		if (!read_item(reading, item))
			return false;
	}
	return true;
}

bool read_address(const json_t *value, struct sockaddr_storage *address, GError **error)
{
	g_autofree char *text = value_word(value, "HOST:PORT", error);

	return text != NULL && address_parse(text, address, error);
}

static bool read_device_address(const json_t *value, struct sockaddr_storage *address,
                                GError **error)
{
	return read_address(value, address, error) &&
	       (address_port(address) != 0 ||
	        refuse(error, PROBLEM_INVALID,
	               "devices need a port that they know; give one from 1 to 65535"));
}

static bool read_listen_http(struct reading *reading, G_GNUC_UNUSED const struct key *key,
                             json_t *value)
{
	reading->listen_http_line = reading->line;
	return read_device_address(value, &reading->config->listen_http, reading->error);
}

static bool add_listen(struct reading *reading, json_t *value)
{
	struct dataplane_config *dataplane = &reading->config->dataplane;
	struct sockaddr_storage address;

	if (dataplane->listen_count == LISTEN_MAX)
		return refuse(reading->error, PROBLEM_INVALID, "there can be %d addresses at most",
		              LISTEN_MAX);
	if (!read_device_address(value, &address, reading->error))
		return false;
	for (unsigned i = 0; i < dataplane->listen_count; i++)
		if (address_equal(&dataplane->listen[i], &address))
			return refuse_text(reading->error, json_string_value(value),
			                   "is listed twice");
	dataplane->listen[dataplane->listen_count++] = address;
	return true;
}

static bool read_listen(struct reading *reading, G_GNUC_UNUSED const struct key *key, json_t *value)
{
	reading->listen_line = reading->line;
	reading->config->dataplane.listen_count = 0;
	return read_list(reading, value, add_listen) &&
	       (reading->config->dataplane.listen_count > 0 ||
	        refuse(reading->error, PROBLEM_INVALID,
	               "give at least one address, such as " DEFAULT_LISTEN));
}

static bool read_api(struct reading *reading, G_GNUC_UNUSED const struct key *key, json_t *value)
{
	reading->api_line = reading->line;
	return read_address(value, &reading->config->api, reading->error);
}

static bool read_state(struct reading *reading, G_GNUC_UNUSED const struct key *key, json_t *value)
{
	g_autofree char *path = value_word(value, "a folder", reading->error);

	if (path == NULL)
		return false;
	if (*path == '\0')
		return refuse_type(reading->error, value, "a folder");
	g_free(reading->config->state);
	reading->config->state = config_resolve_path(reading->file, path);
	return true;
}

static bool add_attribute(struct reading *reading, json_t *value)
{
	g_autofree char *name = value_word(value, "an attribute's name", reading->error);

	return name != NULL &&
	       attribute_list_add(&reading->config->settings.attributes, name, reading->error);
}

static bool read_attributes(struct reading *reading, G_GNUC_UNUSED const struct key *key,
                            json_t *value)
{
	attribute_list_init(&reading->config->settings.attributes);
	return read_list(reading, value, add_attribute);
}

static bool read_mode(struct reading *reading, G_GNUC_UNUSED const struct key *key, json_t *value)
{
	static const char *const modes[] = {
		[MODE_ONLINE] = "online", [MODE_OFFLINE] = "offline", NULL};
	int choice = value_choice(value, modes, reading->error);

	reading->config->settings.mode = choice;
	return choice >= 0;
}

static bool read_log_format(struct reading *reading, G_GNUC_UNUSED const struct key *key,
                            json_t *value)
{
	static const char *const formats[] = {[LOG_TEXT] = "text", [LOG_JSON] = "json", NULL};
	int choice = value_choice(value, formats, reading->error);

	reading->config->log_format = choice;
	return choice >= 0;
}

static bool read_policies(struct reading *reading, G_GNUC_UNUSED const struct key *key,
                          json_t *value)
{
	struct config *config = reading->config;

	g_free(config->policies_place);
	config->policies_place = g_strdup_printf(
		"%s:%zu: policies", text_file_name(reading->file->path), reading->line);
	json_decref(config->settings.policies);
	config->settings.policies =
		config_read_policies(reading->file, value, &reading->line, reading->error);
	return config->settings.policies != NULL;
}

static bool read_driver(struct reading *reading, G_GNUC_UNUSED const struct key *key, json_t *value)
{
	static const char *const drivers[] = {
		[DRIVER_SOCKET] = "socket", [DRIVER_DPDK] = "dpdk", NULL};
	int choice = value_choice(value, drivers, reading->error);

	reading->config->dataplane.driver = choice;
	return choice >= 0;
}

static bool read_workers(struct reading *reading, const struct key *key, json_t *value)
{
	reading->workers_line = reading->line;
	return read_count(reading, key, value);
}

static bool add_cpu(struct reading *reading, json_t *value)
{
	struct dataplane_config *dataplane = &reading->config->dataplane;
	int64_t cpu = 0;

	if (dataplane->cpu_count == WORKERS_MAX)
		return refuse(reading->error, PROBLEM_INVALID, "there can be %d workers at most",
		              WORKERS_MAX);
	if (!value_integer(value, 0, CPU_SETSIZE - 1, &cpu, reading->error))
		return false;
	dataplane->cpus[dataplane->cpu_count++] = cpu;
	return true;
}

static bool read_cpus(struct reading *reading, G_GNUC_UNUSED const struct key *key, json_t *value)
{
	reading->cpus_line = reading->line;
	return read_list(reading, value, add_cpu);
}

static bool read_eal(struct reading *reading, G_GNUC_UNUSED const struct key *key, json_t *value)
{
	g_autofree char *eal = value_word(value, "arguments in one string", reading->error);

	reading->eal_line = reading->line;
	if (eal == NULL || *eal == '\0')
		return eal != NULL;
	if (!g_shell_parse_argv(eal, NULL, NULL, NULL))
		return refuse_text(reading->error, eal,
		                   "cannot be split into arguments; check its quotes");
	reading->config->dataplane.eal = g_steal_pointer(&eal);
	return true;
}

static bool read_interface(struct reading *reading, G_GNUC_UNUSED const struct key *key,
                           json_t *value)
{
	reading->interface_line = reading->line;
	reading->config->dataplane.interface =
		value_word(value, "an interface's name, such as eth0", reading->error);
	return reading->config->dataplane.interface != NULL;
}

/* Of the sections within `section`, the one that has this key, or NULL. */
static const char *section_with(const struct key *section, const char *typed)
{
	for (; section->name != NULL; section++)
		for (const struct key *key = section->section; key != NULL && key->name != NULL;
		     key++)
			if (key_matches(typed, key->name))
				return section->name;
	return NULL;
}

/* `seen` has a bit for each key of the section that was met before. */
static const struct key *find_key(const struct key *section, const char *typed, uint32_t *seen,
                                  GError **error)
{
	const char *names[SECTION_KEYS_MAX + 1] = {NULL};

	for (unsigned i = 0; section[i].name != NULL; i++) {
		names[i] = section[i].name;
		if (!key_matches(typed, names[i]))
			continue;
		if (*seen & (1U << i)) {
			refuse_text(error, typed, "is given twice (keys ignore case)");
			return NULL;
		}
		*seen |= 1U << i;
		return &section[i];
	}
	if (section_with(section, typed) != NULL)
		refuse_text(error, typed, "belongs under \"%s\"; indent it there",
		            section_with(section, typed));
	else
		refuse_unknown(error, "key", typed, names);
	return NULL;
}

bool read_section(struct reading *reading, const struct key *key, json_t *object)
{
	uint32_t seen = 0;
	const char *typed;
	json_t *value;

	if (!json_is_object(object))
		return refuse_type(reading->error, object, "keys with values");
	json_object_foreach(object, typed, value) {
		const struct key *inner = find_key(key->section, typed, &seen, reading->error);

		reading->line = yaml_key_line(reading->file, object, typed);
		if (inner == NULL)
			return false;
		if (!json_is_null(value) && !inner->read(reading, inner, value)) {
			g_prefix_error(reading->error, "%s: ", inner->name);
			return false;
		}
	}
	return true;
}

static const struct key waiting_room_keys[] = {
	{"capacity", read_capacity, .least = 1, .most = 1000000000},
	{"ttl", read_time, AT(settings.waiting_room.ttl), .least = 1, .most = DAY},
	{0},
};

static const struct key pacing_keys[] = {
	{"wanted", read_time, AT(settings.pacing.wanted), .least = 1, .most = DAY},
	{"idle", read_time, AT(settings.pacing.idle), .least = 1, .most = DAY},
	{"rate", read_count, AT(settings.pacing.rate), .least = 1, .most = UINT32_MAX},
	{0},
};

static const struct key keep_keys[] = {
	{"seats", read_time, AT(settings.keep.seats), .most = DURATION_MAX},
	{"jobs", read_time, AT(settings.keep.jobs), .most = DURATION_MAX},
	{0},
};

static const struct key dataplane_keys[] = {
	{"driver", .read = read_driver},
	{"workers", read_workers, AT(dataplane.workers), .least = 1, .most = WORKERS_MAX},
	{"cpus", .read = read_cpus},
	{"eal", .read = read_eal},
	{"interface", .read = read_interface},
	{0},
};

static const struct key top_keys[] = {
	{"listen", .read = read_listen},
	{"api", .read = read_api},
	{"state", .read = read_state},
	{"attributes", .read = read_attributes},
	{"mode", .read = read_mode},
	{"policies", .read = read_policies},
	{"tick", read_time, AT(settings.tick), .least = 1, .most = DAY},
	{"offer_ttl", read_time, AT(settings.offer_ttl), .least = 1, .most = DAY},
	{"offer_budget", read_flag, .offset = AT(settings.offer_budget)},
	{"hold_timeout", read_time, AT(settings.hold_timeout), .least = 1, .most = DAY},
	{"waiting_room", read_section, .section = waiting_room_keys},
	{"pacing", read_section, .section = pacing_keys},
	{"keep", read_section, .section = keep_keys},
	{"dataplane", read_section, .section = dataplane_keys},
	{"auth", read_auth, .section = auth_keys},
	{"api_tls", read_tls, AT(api_tls), .section = api_tls_keys},
	{"user", .read = read_user},
	{"log_format", .read = read_log_format},
	{"listen_http", .read = read_listen_http},
	{"listen_http_tls", read_tls, AT(listen_http_tls), .section = listen_http_tls_keys},
	{"cluster", read_cluster, .section = cluster_keys},
	{0},
};

G_STATIC_ASSERT(G_N_ELEMENTS(top_keys) <= SECTION_KEYS_MAX);

static bool read_documents(struct reading *reading)
{
	static const struct key top = {.section = top_keys};
	const json_t *documents = reading->file->documents;

	if (json_array_size(documents) == 0)
		return true;
	if (json_array_size(documents) > 1) {
		reading->line = yaml_item_line(reading->file, documents, 1);
		return refuse(reading->error, PROBLEM_INVALID,
		              "a configuration is one document; remove the --- above");
	}
	reading->line = yaml_item_line(reading->file, documents, 0);
	return read_section(reading, &top, json_array_get(documents, 0)) &&
	       check_combination(reading) && check_exposure(reading);
}

static void set_defaults(struct config *config, const struct yaml_file *file)
{
	*config = (struct config){
		.dataplane = {.driver = DRIVER_SOCKET, .workers = 1, .listen_count = 1},
		.state = config_resolve_path(file, DEFAULT_STATE),
		.policies_place = g_strdup("policies"),
	};
	settings_init(&config->settings);
	address_parse(DEFAULT_LISTEN, &config->dataplane.listen[0], NULL);
	address_parse(DEFAULT_API, &config->api, NULL);
}

bool config_load(struct config *config, const char *path, GError **error)
{
	struct yaml_file *file = path == NULL ? NULL : yaml_file_read(path, error);
	struct reading reading = {.config = config, .file = file, .error = error};

	if (path != NULL && file == NULL)
		return false;
	set_defaults(config, file);

	bool loaded = file == NULL || read_documents(&reading) ||
	              text_file_blame(path, reading.line, error);

	if (!loaded)
		config_clear(config);
	yaml_file_free(file);
	return loaded;
}

void config_clear(struct config *config)
{
	settings_clear(&config->settings);
	g_clear_pointer(&config->dataplane.eal, g_free);
	g_clear_pointer(&config->dataplane.interface, g_free);
	g_clear_pointer(&config->state, g_free);
	g_clear_pointer(&config->policies_place, g_free);
	for (unsigned i = 0; i < config->auth.fleet_key_count; i++)
		g_free(g_steal_pointer(&config->auth.fleet_keys[i]));
	g_clear_pointer(&config->auth.api_tokens, g_free);
	g_clear_pointer(&config->api_tls.certificate, g_free);
	g_clear_pointer(&config->api_tls.key, g_free);
	g_clear_pointer(&config->listen_http_tls.certificate, g_free);
	g_clear_pointer(&config->listen_http_tls.key, g_free);
	g_clear_pointer(&config->user, g_free);
	config_clear_cluster(config);
}
