#include "tools/musterd/membership.h"

#include <poll.h>

#include "sched/cluster/election.h"
#include "sched/cluster/move.h"
#include "sched/store/state_folder.h"
#include "tools/config/credentials.h"
#include "tools/service/account.h"

#define RETRY_MS 500
#define TRIES_PER_WARNING 20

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
	             config_read_etcd_files(&config, error) &&
	             account_find(&account, config.user, error) &&
	             account_step_in(&account, config.state, error) &&
	             move_state(&config, to_etcd, error);

	config_clear(&config);
	return moved;
}
