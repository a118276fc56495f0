/* Restores a copy of the stored state into a core that is then thrown away. */
#include "tools/musterd/check.h"

#include <sys/stat.h>
#include <unistd.h>

#include "sched/cluster/leader/upgrade.h"
#include "sched/cluster/membership/join.h"
#include "sched/cluster/membership/move.h"
#include "sched/control.h"
#include "sched/store/etcd/etcd_store.h"
#include "sched/store/sqlite/sqlite_store.h"
#include "sched/store/state_folder.h"

/* Returns true, for the check goes on. */
static bool pass_over(const GError *cause)
{
	g_warning("the state was not checked: %s", cause->message);
	return true;
}

static bool check_store(struct store *copy, const struct settings *settings, GError **error)
{
	if (copy->lacks_bulk)
		g_message("the store is large, so its leases, participants and audit trail were "
		          "not checked");
	return control_check(settings, copy, error);
}

/* Without `user`, whoever owns the folder is taken to be the one who runs the server. */
static bool has_servers_rights(const char *state, const struct account *account)
{
	struct stat status;

	return geteuid() == 0 ||
	       (account->name == NULL && stat(state, &status) == 0 && status.st_uid == geteuid());
}

/* Leaves `copy` NULL if the folder has no store, or is closed to whoever runs the check. */
static bool copy_file(const struct config *config, const struct account *account,
                      struct store **copy, GError **error)
{
	const char *state = config->state;
	g_autofree char *database = NULL;
	g_autoptr(GError) failure = NULL;

	if (account->name != NULL && geteuid() != 0) {
		refuse(&failure, PROBLEM_FAILED, "run this as root, or as %s", account->name);
		return pass_over(failure);
	}

	bool is_judge = has_servers_rights(state, account);
	bool is_given_over = false;

	if (account->name != NULL &&
	    !state_folder_check_gift(state, account->user, account->group, &is_given_over, error))
		return false;
	if (is_given_over)
		return true;
	if (!account_act_as(account, error))
		return false;
	if (state_folder_check(state, &database, &failure) &&
	    sqlite_store_check(database,
	                       !config_has_cluster(config) && state_folder_was_used(state),
	                       &failure) &&
	    g_file_test(database, G_FILE_TEST_EXISTS))
		*copy = sqlite_store_copy(database, false, &failure);
	if (!account_step_back(account, error))
		return false;
	if (failure == NULL)
		return true;
	if (database == NULL && !is_judge)
		return pass_over(failure);
	g_propagate_error(error, g_steal_pointer(&failure));
	return false;
}

bool check_cluster(const struct config *config, GError **error)
{
	g_autofree char *prefix = cluster_key(&config->cluster, "");
	g_autoptr(GError) failure = NULL;
	bool is_unanswered = false;

	if (!join_check(&config->cluster, &failure))
		return etcd_is_hopeless(failure)
		               ? refuse(error, PROBLEM_FAILED, "%s", failure->message)
		               : pass_over(failure);

	struct store *copy =
		etcd_store_copy(&config->cluster.etcd, prefix, false, &is_unanswered, &failure);

	if (copy == NULL)
		return is_unanswered && !etcd_is_hopeless(failure)
		               ? pass_over(failure)
		               : refuse(error, PROBLEM_FAILED, "%s", failure->message);

	struct settings settings = settings_copy(&config->settings);

	upgrade_withhold_types(copy, &settings);

	bool is_good = check_store(copy, &settings, error);

	settings_clear(&settings);
	store_close(copy);
	return is_good;
}

/* The check comes before `musterd --move-to etcd` too, so jobs that await that do not fail it. */
static bool check_file_of_node(struct store *copy, GError **error)
{
	g_autoptr(GError) failure = NULL;

	if (move_check_empty(copy, &failure))
		return true;
	if (failure->code != PROBLEM_CONFLICT)
		return refuse(error, failure->code, "%s", failure->message);
	g_warning("this node will not start yet: %s", failure->message);
	return true;
}

bool check_state(const struct config *config, const struct account *account, GError **error)
{
	struct store *file = NULL;
	bool is_good = copy_file(config, account, &file, error);

	if (is_good && file != NULL)
		is_good = config_has_cluster(config) ? check_file_of_node(file, error)
		                                     : check_store(file, &config->settings, error);
	g_clear_pointer(&file, store_close);
	return is_good && (!config_has_cluster(config) || check_cluster(config, error));
}
