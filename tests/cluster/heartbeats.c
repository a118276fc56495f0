/*
 * Tells the ledger of each PING that the leader must have heard of, so that its rules allow no
 * lease to end sooner than a timeout after that. One that a fault has overtaken does not count.
 */
#include "tests/cluster/cluster.h"
#include "tests/system/ledger.h"

/* A node relays within an eighth of the timeout, which is 1.5 s for every job here. */
#define RELAY_TIME (188 * MS)

void heartbeats_note(struct process *process)
{
	const struct leader *leader = socket_leader(process->uplink);

	for (unsigned i = 0; i < PHONES; i++) {
		struct phone *phone = &process->cluster->world->phones[i];

		/* The node's service clock may be ahead of the leader's. */
		if (phone->pinged != 0 && leader != NULL)
			process->pings[i] = (struct ping){
				phone->pinged, MIN(shm_now(process->shm), leader->stepped_at),
				process->uplink, g_get_monotonic_time() + RELAY_TIME, false};
		phone->pinged = 0;
	}
}

void heartbeats_after_node_turn(struct process *process)
{
	int64_t now = g_get_monotonic_time();

	for (struct ping *ping = process->pings; ping < process->pings + PHONES; ping++)
		ping->is_relayed |= ping->serial != 0 && now >= ping->due;
}

void heartbeats_after_leader_turn(struct cluster *cluster, const struct leader *leader)
{
	for (unsigned node = 0; node < NODES; node++) {
		struct process *process = cluster->hosts[node].process;

		if (process == NULL || socket_leader(process->uplink) != leader ||
		    !socket_has_delivered(process->uplink))
			continue;
		for (struct ping *ping = process->pings; ping < process->pings + PHONES; ping++) {
			if (!ping->is_relayed || ping->link != process->uplink)
				continue;

			struct stored_lease *lease =
				ledger_lease(cluster->world->ledger, ping->serial);

			if (lease != NULL && stored_is_live(lease)) {
				lease->heard = MAX(lease->heard, ping->heard);
				cluster->met[MET_RELAYED_PING]++;
			}
			*ping = (struct ping){0};
		}
	}
}
