/* One run of musterd, as tools/musterd/daemon.c puts a node together and takes it apart. */
#include <sys/eventfd.h>
#include <unistd.h>

#include "sched/cluster/link/messages.h"
#include "sched/cluster/membership/join.h"
#include "sched/store/etcd/shared.h"
#include "tests/cluster/cluster.h"

static char *endpoints[] = {"http://127.0.0.4", "http://127.0.0.5", "http://127.0.0.6",
                            "http://127.0.0.4", "http://127.0.0.5"};
static char *names[NODES] = {"0", "1", "2"};

static bool reload(void *owner, int64_t asked UNUSED, struct core *core, GError **error UNUSED)
{
	struct process *process = owner;
	const struct settings *settings = &process->cluster->world->server.settings;

	require(core == NULL || core_configure(core, settings, NULL));
	node_configure(process->node, settings);
	process->cluster->met[MET_RELOAD]++;
	return true;
}

/* An old node is today's, but for what it says as it joins. That holds the cluster at version 1. */
WRAPS(code_hello);
void __wrap_code_hello(struct codec *codec, struct hello *hello)
{
	const struct process *process = this_process();

	if (process->is_old && process->cluster->format == 1 && on_main_thread())
		hello->version = MIN(hello->version, 1);
	__real_code_hello(codec, hello);
}

static void serve(struct process *process, const struct membership *membership)
{
	struct world *world = process->cluster->world;
	eventfd_t count;

	process->shm = shm_create(&(struct shm_options){
		.workers = WORKERS, .hash_seed = membership->hash_seed, .single_threaded = true});
	require(process->shm != NULL);
	process->node =
		node_create(&process->options, membership, process->shm, &world->server.settings,
	                    (struct reloader){reload, .owner = process}, -1, NULL);
	require(process->node != NULL);
	require(node_listen(process->node, &(struct api_options){.connections = 64}, NULL) != NULL);
	for (int i = 0; i < WORKERS; i++)
		process->answerers[i] = answerer_create(process->shm, i, g_rand_int(world->random));
	while (!process->should_stop) {
		if (process->should_reload)
			node_request_reload(process->node);
		process->should_reload = false;
		node_run(process->node, process->interrupt);
		eventfd_read(process->interrupt, &count);
	}
	node_finish(process->node);
	for (int i = 0; i < WORKERS; i++)
		answerer_destroy(g_steal_pointer(&process->answerers[i]));
	node_destroy(process->node);
	g_clear_pointer(&process->shm, shm_destroy);
}

static void *run(void *context)
{
	struct process *process = context;
	struct host *host = &process->cluster->hosts[process->host];
	struct membership membership;
	g_autoptr(GError) error = NULL;
	unsigned tries = 0;

	while (!process->should_stop) {
		eventfd_t count;

		eventfd_read(process->interrupt, &count);
		if (join_await(&membership, &process->options, &tries, process->interrupt, &error))
			serve(process, &membership);
		require(error == NULL);
	}
	close(process->interrupt);
	process->interrupt = -1;
	g_strfreev(process->options.etcd.endpoints);
	etcd_shared_destroy(process->options.etcd.shared);
	if (host->process == process)
		host->process = NULL;
	return NULL;
}

void process_start(struct cluster *cluster, unsigned host)
{
	static const int rates[] = {1000, 1000, 1000, 1000, 999, 1001, 900, 1100, 500, 2000};
	struct world *world = cluster->world;
	struct process *process = g_new(struct process, 1);
	char **first = endpoints + draw(world, MEMBERS);

	*process = (struct process){
		.cluster = cluster,
		.host = host,
		.clock_offset = (1 + draw(world, 1000000)) * G_TIME_SPAN_SECOND,
		.clock_rate = DRAW_FROM(world, rates),
		.is_old = cluster->hosts[host].is_old,
		.interrupt = eventfd(0, 0),
		.options = {.etcd.endpoints =
	                            g_strdupv((char *[]){first[0], first[1], first[2], NULL}),
	                    .etcd.shared = etcd_shared_create(NULL),
	                    .name = "seeds",
	                    .node = names[host],
	                    .election_ttl = cluster->election_ttl,
	                    .compacts = true},
	};
	tell(world, "node %u starts%s, and its clock runs at %" PRId64 " per thousand", host,
	     process->is_old ? " as an old one" : "", process->clock_rate);
	cluster->met[MET_SKEWED_CLOCK] += process->clock_rate != 1000;
	process->main_thread = thread_start(process, "main", run, process);
	g_ptr_array_add(cluster->processes, process);
	cluster->hosts[host].process = process;
}

void process_stop(struct process *process)
{
	process->should_stop = true;
	eventfd_write(process->interrupt, 1);
}

void process_crash(struct process *process)
{
	process->is_dead = true;
	process->cluster->hosts[process->host].process = NULL;
	sockets_reset(process);
	process_stop(process);
}

void process_reload(struct process *process)
{
	process->should_reload = true;
	eventfd_write(process->interrupt, 1);
}

void process_run_workers(struct process *process)
{
	struct cluster *cluster = process->cluster;

	if (cluster->now < process->paused_until)
		return;
	enter_process(process);
	for (unsigned i = 0; i < WORKERS; i++)
		process->workers_had_requests |=
			worker_answer(cluster->world, process->answerers[i],
		                      process->host * WORKERS + i, shm_now(process->shm));
	heartbeats_note(process);
}
