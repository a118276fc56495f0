/* What config.c shares with the files that read its sections. */
#pragma once

#include "tools/formats/yaml_file.h"
#include "tools/musterd/config.h"

/* One file being read. A line is 0 for a key that it lacks. */
struct reading {
	struct config *config;
	const struct yaml_file *file;
	size_t line; /* of the key or item in hand, and so of an error */
	size_t listen_line;
	size_t api_line;
	size_t listen_http_line;
	size_t workers_line;
	size_t cpus_line;
	size_t eal_line;
	size_t interface_line;
	bool open_to_devices; /* no fleet key, and it says so */
	bool open_to_owners;  /* the same of tokens */
	GError **error;
};

struct key {
	const char *name;
	bool (*read)(struct reading *reading, const struct key *key, json_t *value);
	size_t offset; /* in struct config, for readers that serve several keys */
	int64_t least;
	int64_t most;
	const struct key *section;
};

#define AT(member) offsetof(struct config, member)

/* config.c */
bool read_section(struct reading *reading, const struct key *key, json_t *object);

bool read_time(struct reading *reading, const struct key *key, json_t *value);
bool read_flag(struct reading *reading, const struct key *key, json_t *value);
bool read_address(const json_t *value, struct sockaddr_storage *address, GError **error);

/* A lone value is a list of one. */
bool read_list(struct reading *reading, json_t *list,
               bool (*read_item)(struct reading *, json_t *));

/* config_checks.c */
bool check_combination(struct reading *reading);

/* config_access.c */
extern const struct key auth_keys[];
extern const struct key api_tls_keys[];
extern const struct key listen_http_tls_keys[];
bool read_path(struct reading *reading, const struct key *key, json_t *value);
bool read_auth(struct reading *reading, const struct key *key, json_t *value);
bool read_tls(struct reading *reading, const struct key *key, json_t *value);
bool read_user(struct reading *reading, const struct key *key, json_t *value);

/* Refuses an address off loopback that nothing guards, unless the file says to leave it so. */
bool check_exposure(struct reading *reading);

/* config_cluster.c */
extern const struct key cluster_keys[];
bool read_cluster(struct reading *reading, const struct key *key, json_t *value);
void config_clear_cluster(struct config *config);
bool config_same_cluster(const struct config *first, const struct config *second);
