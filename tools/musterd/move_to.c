/* Opens the state folder as the configured user, and has the cluster move the records. */
#include "tools/musterd/move_to.h"

#include "sched/cluster/membership/join.h"
#include "sched/cluster/membership/move.h"
#include "sched/store/state_folder.h"
#include "tools/config/credentials.h"
#include "tools/service/account.h"

/* Calls to etcd time out by the election's TTL, and a move has no lease to keep. */
#define PATIENT_TTL_MS 30000

static bool move_folder(const struct config *config, bool to_etcd, struct move *move,
                        GError **error)
{
	struct state_folder *folder = state_folder_open(config->state, error);

	if (folder == NULL)
		return false;

	const char *database = state_folder_database(folder);
	bool moved =
		(to_etcd ? move_to_etcd : move_to_sqlite)(database, &config->cluster, move, error);

	if (moved)
		state_folder_sign(folder, to_etcd);
	if (moved && !to_etcd)
		printf("Moved %zu records to %s. Remove the key cluster, and start musterd.\n",
		       move->count, database);
	state_folder_close(folder);
	return moved;
}

/* From here on, no client writes to an endpoint of another etcd. */
static bool choose_etcd(struct cluster_options *options, GError **error)
{
	options->etcd.shared = etcd_shared_create(options->etcd.password);
	return join_check(options, error);
}

bool move_to(const char *config_path, const char *target, const char *backup, bool replaces,
             GError **error)
{
	bool to_etcd = target != NULL && g_ascii_strcasecmp(target, "etcd") == 0;
	struct move move = {.replaces = replaces};
	struct account account = {0};
	struct config config;

	if (!to_etcd && (backup != NULL || replaces))
		return refuse(error, PROBLEM_INVALID, "%s needs --move-to etcd",
		              replaces ? "--replace" : "--from");
	if (!to_etcd && g_ascii_strcasecmp(target, "sqlite") != 0)
		return refuse(error, PROBLEM_INVALID, "--move-to is etcd or sqlite, not \"%s\"",
		              target);
	if (!config_load(&config, config_path, error))
		return false;
	config.cluster.election_ttl = MAX(config.cluster.election_ttl, PATIENT_TTL_MS);

	bool moved = (config_has_cluster(&config) ||
	              refuse(error, PROBLEM_INVALID,
	                     "--move-to needs -c FILE with the keys cluster and state")) &&
	             config_read_etcd_files(&config, error) &&
	             choose_etcd(&config.cluster, error) &&
	             (backup != NULL ? move_backup_to_etcd(backup, &config.cluster, &move, error)
	                             : account_find(&account, config.user, error) &&
	                                       account_step_in(&account, config.state, error) &&
	                                       move_folder(&config, to_etcd, &move, error));

	if (moved && to_etcd)
		printf("Moved %zu records to the cluster %s, which has version %u. Start its "
		       "nodes.\n",
		       move.count, config.cluster.name, move.version);
	g_clear_pointer(&config.cluster.etcd.shared, etcd_shared_destroy);
	config_clear(&config);
	return moved;
}
