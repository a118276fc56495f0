#include "sched/cluster/leader/upgrade.h"

#include "sched/cluster/link/messages.h"
#include "sched/spec/attributes.h"
#include "sched/store/etcd/etcd_store.h"

static_assert(LINK_VERSION == LOG_FORMAT, "a change to either is a new version of the cluster");

/* A running node links to a new leader within a second. The wait is counted in checks, so that it
 * does not pass while the leader is paused. */
#define CHECKS_FOR_NODES_TO_JOIN (5000 / UPGRADE_CHECK_MS)

bool upgrade_withhold_types(struct store *store, struct settings *settings)
{
	if (!attribute_list_is_typed(&settings->attributes) || etcd_store_format(store) > 1)
		return false;
	g_warning(
		"attributes with a type are left out until every node of the cluster is newer than "
		"release 0.1.0");
	settings->attributes = attribute_list_numbers(&settings->attributes);
	return true;
}

void upgrade_init(struct upgrade *upgrade, struct store *store, struct core *core)
{
	*upgrade = (struct upgrade){etcd_store_format(store), store, core, 0, NULL};
	core_keep_old_format(core, upgrade->version == 1);
}

void upgrade_check(struct upgrade *upgrade, unsigned spoken)
{
	if (upgrade->checks < CHECKS_FOR_NODES_TO_JOIN) {
		upgrade->checks++;
		return;
	}
	if (spoken <= upgrade->version)
		return;
	/* The store comes first, so that no commit has newer records than its head says. */
	etcd_store_raise_format(upgrade->store, spoken);
	core_keep_old_format(upgrade->core, false);
	upgrade->version = spoken;
	if (upgrade->withheld_from != NULL)
		control_request_reload_for(g_steal_pointer(&upgrade->withheld_from), "upgrade");
}
