/*
 * A snapshot of etcd, and its restore under running nodes. What came after it is lost, so the
 * ledger goes back too. Until every node has followed, replies may come from either history.
 */
#include "tests/cluster/cluster.h"
#include "tests/system/ledger.h"

static void take_snapshot(struct cluster *cluster)
{
	tell(cluster->world, "a snapshot of etcd is taken");
	cluster->snapshot = etcd_model_snapshot(cluster->etcd);
	cluster->snapshot_commit = cluster->last_commit;
}

static void restore(struct cluster *cluster)
{
	struct world *world = cluster->world;
	bool has_new_id = draw(world, 2) == 0;

	cluster->restored_at = draw_end(cluster);
	for (unsigned member = NODES; member < HOSTS; member++)
		stop_member(cluster, member, cluster->restored_at);
	etcd_model_destroy(cluster->etcd);
	cluster->etcd = g_steal_pointer(&cluster->snapshot);
	etcd_model_restore(cluster->etcd, has_new_id, cluster->restored_at);

	world->lost_serial = world->ledger->server.next_lease;
	world->has_two_histories = true;
	cluster->lost_submissions = cluster->submissions;
	for (unsigned node = 0; node < NODES; node++)
		if (cluster->hosts[node].process != NULL)
			cluster->hosts[node].process->commit_audited = 0;
	tell(world, "the ledger begins again, up to the snapshot");
	commits_go_back(cluster, cluster->snapshot_commit);
	tell(world, "etcd is restored%s, and down until %.3f", has_new_id ? " with a new id" : "",
	     (double)cluster->restored_at / 1e6);
	cluster->met[has_new_id ? MET_RESTORE_WITH_NEW_ID : MET_RESTORE]++;
}

/* A node that is not paused has sent the last answers that it had from the lost history. */
static bool all_have_followed(const struct cluster *cluster)
{
	for (unsigned node = 0; node < NODES; node++) {
		const struct process *process = cluster->hosts[node].process;

		if (process != NULL && (process->commit_audited <= cluster->snapshot_commit ||
		                        cluster->now < process->paused_until))
			return false;
	}
	return cluster->last_commit > cluster->snapshot_commit;
}

void restores_step(struct cluster *cluster)
{
	struct world *world = cluster->world;

	if (world->has_two_histories && all_have_followed(cluster))
		world->has_two_histories = false;
	if (cluster->snapshot != NULL && mishap(world, 150))
		restore(cluster);
	else if (cluster->snapshot_commit == 0 && cluster->last_writer != NULL &&
	         mishap(world, 2500))
		take_snapshot(cluster);
}
