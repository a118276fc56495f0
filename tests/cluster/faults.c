/* The cluster's steps through time, and the faults that strike its hosts and the ways between them.
 */
#include "tests/cluster/cluster.h"

#define STEP_MAX (50 * MS)

/* Of etcd. It is so small that the leader compacts it several times in a storm. */
#define QUOTA 100000

/* A fault may be over within a TTL, or last several. */
int64_t draw_end(struct cluster *cluster)
{
	static const int longest[] = {300, 1500, 4000, 7000};

	return cluster->now + 1 + draw(cluster->world, DRAW_FROM(cluster->world, longest) * MS);
}

static void cut(struct cluster *cluster, unsigned from, unsigned to, int64_t until)
{
	if (from != to)
		tell(cluster->world, "host %u cannot reach %u until %.3f", from, to,
		     (double)until / 1e6);
	cluster->cut_until[from][to] = MAX(cluster->cut_until[from][to], until);
}

static void cut_off(struct cluster *cluster, unsigned host, int64_t until)
{
	for (unsigned other = 0; other < HOSTS; other++) {
		cut(cluster, host, other, until);
		cut(cluster, other, host, until);
	}
}

static bool leads(const struct process *process)
{
	return process->leader != NULL && process->leader == process->cluster->last_writer;
}

/* An old node that goes down may come back upgraded. */
static void plan_restart(struct process *process)
{
	struct cluster *cluster = process->cluster;
	struct host *host = &cluster->hosts[process->host];

	host->down_until = draw_end(cluster);
	host->is_old &= draw(cluster->world, 2) == 0;
}

static void crash(struct process *process)
{
	struct cluster *cluster = process->cluster;

	tell(cluster->world, "node %u crashes", process->host);
	cluster->met[MET_CRASH]++;
	cluster->met[MET_CRASH_OF_LEADER] += leads(process);
	plan_restart(process);
	process_crash(process);
}

/* Then nobody is told that its sockets are gone. */
static void lose_power(struct process *process)
{
	struct cluster *cluster = process->cluster;

	crash(process);
	cut_off(cluster, process->host, cluster->hosts[process->host].down_until);
	cluster->met[MET_POWER_LOSS]++;
}

static void stop(struct process *process)
{
	tell(process->cluster->world, "node %u is stopped", process->host);
	process->cluster->met[MET_HANDOVER] += leads(process);
	plan_restart(process);
	process_stop(process);
}

/* The clock of a machine that is suspended stands still, so a leader wakes sure of its lease. */
static void pause_process(struct process *process)
{
	struct cluster *cluster = process->cluster;
	bool stops_clock = draw(cluster->world, 2) == 0;

	if (cluster->now < process->paused_until)
		return;
	process->paused_until = draw_end(cluster);
	tell(cluster->world, "node %u is paused until %.3f%s", process->host,
	     (double)process->paused_until / 1e6, stops_clock ? ", and so is its clock" : "");
	if (stops_clock)
		process->clock_offset -=
			(process->paused_until - cluster->now) * process->clock_rate / 1000;
	cluster->met[stops_clock ? MET_STOPPED_CLOCK : MET_PAUSE]++;
}

static void isolate(struct process *process)
{
	cut_off(process->cluster, process->host, draw_end(process->cluster));
	process->cluster->met[MET_ISOLATION]++;
}

/* From some of so many hosts, both ways or one. Returns whether it is both. */
static bool cut_from_some(struct process *process, unsigned first, unsigned count)
{
	struct cluster *cluster = process->cluster;
	int64_t until = draw_end(cluster);
	int ways = draw(cluster->world, 3);
	int spared = draw(cluster->world, 2 * (int)count);

	for (unsigned other = first; other < first + count; other++) {
		if (other != first + spared && ways != 1)
			cut(cluster, process->host, other, until);
		if (other != first + spared && ways != 2)
			cut(cluster, other, process->host, until);
	}
	return ways == 0;
}

static void cut_from_nodes(struct process *process)
{
	bool is_both_ways = cut_from_some(process, 0, NODES);

	process->cluster->met[is_both_ways ? MET_PARTITION : MET_ONE_WAY_PARTITION]++;
}

static void cut_from_etcd(struct process *process)
{
	bool is_both_ways = cut_from_some(process, NODES, MEMBERS);

	process->cluster->met[is_both_ways ? MET_CUT_FROM_ETCD : MET_ONE_WAY_CUT_FROM_ETCD]++;
}

static void strike(struct process *process)
{
	static void (*const faults[])(struct process * process) = {
		crash,          lose_power,    stop,         stop,
		pause_process,  pause_process, isolate,      cut_from_nodes,
		cut_from_nodes, cut_from_etcd, cut_from_etcd};

	DRAW_FROM(process->cluster->world, faults)(process);
}

/* A commit is on its way, which is when a fault has most to spoil. */
void strike_in_commit(struct process *process)
{
	if (!mishap(process->cluster->world, 200))
		return;
	strike(process);
	process->cluster->met[MET_CRASH_IN_COMMIT] += process->is_dead;
}

static void regain_quorum(void *context)
{
	struct cluster *cluster = context;

	etcd_model_renew_leases(cluster->etcd, cluster->now);
}

void stop_member(struct cluster *cluster, unsigned member, int64_t until)
{
	cluster->hosts[member].down_until = MAX(cluster->hosts[member].down_until, until);
}

static void strike_etcd(struct cluster *cluster)
{
	struct world *world = cluster->world;

	if (mishap(world, 1000)) {
		unsigned member = NODES + draw(world, MEMBERS);

		tell(world, "host %u, a member of etcd, is down", member);
		stop_member(cluster, member, draw_end(cluster));
		cluster->met[MET_MEMBER_DOWN]++;
	}
	if (cluster->now >= cluster->no_quorum_until && mishap(world, 2000)) {
		tell(world, "etcd has no quorum");
		cluster->no_quorum_until = draw_end(cluster);
		call_at(cluster->no_quorum_until, regain_quorum, cluster);
		cluster->met[MET_NO_QUORUM]++;
	}
}

/* What its operator and its clients do. A node that is not reloaded keeps the former settings. */
static void use_node(struct process *process)
{
	struct cluster *cluster = process->cluster;
	struct world *world = cluster->world;
	bool is_drained = shm_is_drained(process->shm);

	if (mishap(world, 1500)) {
		settings_draw(world);
		process_reload(process);
	}
	if (is_drained ? draw(world, 60) == 0 : mishap(world, 3000)) {
		tell(world, "node %u is %s", process->host, is_drained ? "put back" : "drained");
		enter_process(process);
		shm_set_drained(process->shm, !is_drained);
		cluster->met[MET_DRAIN]++;
	}
	if (process->listener != NULL && mishap(world, 600))
		client_submit(process);
	if (process->uplink != NULL && mishap(world, 1500)) {
		tell(world, "node %u: its link is reset", process->host);
		socket_reset(process->uplink);
		cluster->met[MET_LINK_RESET]++;
	}
}

static void step_node(struct cluster *cluster, unsigned number)
{
	struct host *host = &cluster->hosts[number];
	struct world *world = cluster->world;

	if (host->process == NULL && cluster->now >= host->down_until)
		process_start(cluster, number);
	if (host->process != NULL && mishap(world, leads(host->process) ? 230 : 600))
		strike(host->process);
	if (host->process != NULL && host->process->answerers[0] != NULL) {
		if (cluster->now >= host->process->paused_until)
			use_node(host->process);
		process_run_workers(host->process);
		return;
	}
	for (unsigned worker = number * WORKERS; worker < (number + 1) * WORKERS; worker++)
		for (struct packet *lost; (lost = network_take_request(world, worker)) != NULL;)
			g_free(lost);
}

/* Returns how many have yet to end. */
static unsigned join_processes(struct cluster *cluster)
{
	unsigned left = 0;

	for (guint i = 0; i < cluster->processes->len; i++) {
		struct process *process = cluster->processes->pdata[i];

		if (process->main_thread != NULL && thread_has_ended(process->main_thread))
			g_thread_join(g_steal_pointer(&process->main_thread));
		left += process->main_thread != NULL;
	}
	return left;
}

void cluster_step(struct cluster *cluster)
{
	struct world *world = cluster->world;

	threads_run_until(cluster->now + draw(world, STEP_MAX));
	join_processes(cluster);
	phones_step(world);
	for (unsigned node = 0; node < NODES; node++)
		step_node(cluster, node);
	strike_etcd(cluster);
	restores_step(cluster);
	/* Without that, no storm would last until anything is pruned. */
	if (mishap(world, 2000)) {
		tell(world, "the service clock races");
		cluster->races_left = 250;
		cluster->met[MET_CLOCK_RACE]++;
	}
}

struct cluster *cluster_create(unsigned seed, enum defect defect)
{
	struct cluster *cluster = g_new0(struct cluster, 1);
	struct world *world = cluster->world = world_create(seed);

	world->is_cluster = true;
	world->workers = NODES * WORKERS;
	world->is_sticky = draw(world, 3) == 0;
	cluster->defect = defect;
	cluster->election_ttl = draw(world, 8) == 0 ? 5000 : 2000;
	cluster->processes = g_ptr_array_new_with_free_func(g_free);
	cluster->leaders = g_ptr_array_new_with_free_func(g_free);
	cluster->sockets = g_ptr_array_new_with_free_func(socket_free);
	cluster->etcd = etcd_model_create(QUOTA);
	/* Else its last old node has just been upgraded. */
	cluster->hosts[draw(world, NODES)].is_old = world->keeps_old_format && draw(world, 3) > 0;
	commits_init(cluster);
	descriptors_init();
	threads_init(cluster);
	return cluster;
}

void cluster_destroy(struct cluster *cluster)
{
	int64_t limit = cluster->now + 60 * G_TIME_SPAN_SECOND;

	for (unsigned node = 0; node < NODES; node++)
		if (cluster->hosts[node].process != NULL)
			process_stop(cluster->hosts[node].process);
	while (join_processes(cluster) > 0 && cluster->now < limit)
		threads_run_until(cluster->now + STEP_MAX);
	threads_free();
	descriptors_free();
	g_hash_table_unref(cluster->records);
	g_array_unref(cluster->commits);
	etcd_model_destroy(cluster->etcd);
	g_clear_pointer(&cluster->snapshot, etcd_model_destroy);
	g_ptr_array_unref(cluster->sockets);
	g_ptr_array_unref(cluster->leaders);
	g_ptr_array_unref(cluster->processes);
	world_destroy(cluster->world);
	g_free(cluster);
}
