/* The secrets of the HTTP ports, read from the files that the configuration names. */
#pragma once

#include "sched/api/tls.h"
#include "sched/api/tokens.h"
#include "tools/config/config_file.h"

/* Each is NULL unless the configuration asks for it. */
struct credentials {
	struct tokens *tokens;
	struct tls_identity *api_tls;
	struct tls_identity *listen_http_tls;
};

/* An error names the key and its file, and quotes nothing of it. Clear them in either case. */
bool credentials_load(struct credentials *credentials, const struct config *config, GError **error);
void credentials_clear(struct credentials *credentials);
