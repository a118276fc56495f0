/* The secrets in the files that a configuration names. No error quotes what a file holds. */
#pragma once

#include "sched/api/http/tls.h"
#include "sched/api/http/tokens.h"
#include "tools/config/config_file.h"

/* Those of the HTTP ports. Each is NULL unless the configuration asks for it. */
struct credentials {
	struct tokens *tokens;
	struct tls_identity *api_tls;
	struct tls_identity *listen_http_tls;
	struct tls_validity etcd_tls; /* of the certificate that etcd is shown */
};

/* An error names the key and its file. The caller clears them after an error too. */
bool credentials_load(struct credentials *credentials, const struct config *config, GError **error);
void credentials_clear(struct credentials *credentials);

/* All that a reload can change, as the audit trail compares it. */
json_t *config_describe(const struct config *config, const struct credentials *credentials);

/* Fills in `settings.fleet_keys`. */
bool config_read_fleet_keys(struct config *config, GError **error);

/* Fills in etcd's password, and checks that its TLS files can be read. */
bool config_read_etcd_files(struct config *config, GError **error);

/* The same for a reload, which also tries the certificate with its key. A password that only root
 * can read is left NULL. */
bool config_reread_etcd_files(struct config *config, GError **error);

/* Each connection to etcd reads the TLS files anew, so check again once privileges are gone. */
bool config_check_etcd_files(const struct config *config, GError **error);

/* Logs a warning if tokens travel in the clear, and for each file that a reload could not read.
 * `path` is the configuration's own. `user` is the one that the process has become, or NULL. */
void config_warn_of_access(const struct config *config, const char *path, const char *user);
