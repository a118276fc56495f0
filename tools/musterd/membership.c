#include "tools/musterd/membership.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "sched/cluster/election.h"
#include "sched/cluster/move.h"
#include "sched/store/state_folder.h"
#include "tools/formats/secret_file.h"
#include "tools/service/account.h"

#define PASSWORD_SIZE_MAX 4096
#define RETRY_MS 500
#define TRIES_PER_WARNING 20

bool membership_check_files(const struct config *config, GError **error)
{
	const struct etcd_access *etcd = &config->cluster.etcd;
	const char *const files[] = {etcd->ca, etcd->certificate, etcd->key};

	for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
		if (files[i] != NULL && access(files[i], R_OK) != 0)
			return refuse(error, PROBLEM_INVALID, "cluster: etcd_tls: %s: %s", files[i],
			              g_strerror(errno));
	return true;
}

bool membership_read_files(struct config *config, GError **error)
{
	struct etcd_access *etcd = &config->cluster.etcd;

	if (!membership_check_files(config, error))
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

/* Waiting mends neither a wrong password nor a user without rights. */
static bool is_final(const GError *error)
{
	return g_error_matches(error, ETCD_REFUSAL, ETCD_INVALID) ||
	       g_error_matches(error, ETCD_REFUSAL, ETCD_DENIED) ||
	       g_error_matches(error, PROBLEM, PROBLEM_INVALID);
}

bool membership_await(struct membership *membership, const struct config *config,
                      struct supervisor *supervisor, const struct shm *shm, GError **error)
{
	struct pollfd orders = {.fd = supervisor_descriptor(supervisor), .events = POLLIN};

	for (unsigned tries = 0;; tries++) {
		g_autoptr(GError) failure = NULL;

		if (membership_fetch(membership, &config->cluster, &failure))
			return true;
		if (is_final(failure))
			return refuse(error, PROBLEM_FAILED, "%s", failure->message);
		if (tries % TRIES_PER_WARNING == 0)
			g_warning("waiting for etcd: %s", failure->message);
		if (poll(&orders, 1, RETRY_MS) > 0 &&
		    supervisor_attend(supervisor, shm) == ORDER_STOP)
			return false;
	}
}

static bool move_state(const struct config *config, bool to_etcd, GError **error)
{
	struct state_folder *folder = state_folder_open(config->state, error);
	size_t count;

	if (folder == NULL)
		return false;

	const char *database = state_folder_database(folder);
	bool moved = (to_etcd ? move_to_etcd : move_to_sqlite)(database, &config->cluster, &count,
	                                                       error);

	if (moved && to_etcd)
		printf("Moved %zu records to the cluster %s. Start its nodes.\n", count,
		       config->cluster.name);
	else if (moved)
		printf("Moved %zu records to %s. Remove the key cluster, and start musterd.\n",
		       count, database);
	state_folder_close(folder);
	return moved;
}

bool membership_move(const char *config_path, const char *target, GError **error)
{
	bool to_etcd = g_ascii_strcasecmp(target, "etcd") == 0;
	struct account account = {0};
	struct config config;

	if (!to_etcd && g_ascii_strcasecmp(target, "sqlite") != 0)
		return refuse(error, PROBLEM_INVALID, "--move-to is etcd or sqlite, not \"%s\"",
		              target);
	if (!config_load(&config, config_path, error))
		return false;

	bool moved = (config_has_cluster(&config) ||
	              refuse(error, PROBLEM_INVALID,
	                     "--move-to needs -c FILE with the keys cluster and state")) &&
	             membership_read_files(&config, error) &&
	             account_find(&account, config.user, error) &&
	             account_step_in(&account, config.state, error) &&
	             move_state(&config, to_etcd, error);

	config_clear(&config);
	return moved;
}
