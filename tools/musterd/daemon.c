/* Starts the server's parts in order, hands each a reloaded configuration, and stops them. */
#include "tools/musterd/daemon.h"
#include "sched/store/etcd/shared.h"

#include <errno.h>
#include <sodium.h>
#include <sys/prctl.h>

#include "sched/cluster/membership/join.h"
#include "sched/cluster/membership/move.h"
#include "sched/control.h"
#include "sched/store/sqlite/sqlite_store.h"
#include "sched/store/state_folder.h"
#include "tools/musterd/check.h"
#include "tools/musterd/ports.h"
#include "tools/musterd/predecessor.h"
#include "tools/musterd/rereader.h"
#include "tools/musterd/successor.h"
#include "tools/service/background.h"
#include "tools/service/log.h"
#include "tools/service/supervisor.h"

/* The parts, in the order that they start. */
struct daemon {
	const char *config_path;
	struct config config; /* as it was at the start */
	int64_t started;      /* before any file was read, by g_get_monotonic_time() */
	struct supervisor *supervisor;
	struct rereader *rereader;
	_Atomic int64_t reload_asked;   /* last, by the same clock */
	_Atomic bool reload_is_refused; /* the latest */
	_Atomic bool is_ending;         /* so a backup waits for etcd no longer */
	struct account account;
	struct credentials credentials; /* until the ports have them */
	struct shm *shm;
	struct control *control;
	struct successor *successor; /* while this server takes over */
	struct sockets sockets;      /* until the ports have them */
	struct state_folder *folder;
	struct store *store;
	struct node *node; /* in a cluster, in place of the control loop and its store */
	struct ports ports;
	struct predecessor *predecessor;
};

/* Names the file in an error of the core's. Only the policies can be invalid: config_load() has
 * checked the rest. */
static bool place_refusal(const struct daemon *daemon, const struct config *config,
                          const GError *refusal, GError **error)
{
	const char *place = refusal->code == PROBLEM_INVALID || daemon->config_path == NULL
	                            ? config->policies_place
	                            : daemon->config_path;

	return refuse(error, refusal->code, "%s: %s", place, refusal->message);
}

static bool load_credentials(struct daemon *daemon, GError **error)
{
	if (credentials_load(&daemon->credentials, &daemon->config, error))
		return true;
	g_prefix_error(error, "%s: ", daemon->config_path);
	return false;
}

/* A node that does not lead has no core, so it tries the settings on an empty one. */
static bool configure(struct core *core, const struct settings *settings, GError **error)
{
	return core != NULL ? core_configure(core, settings, error)
	                    : control_check(settings, NULL, error);
}

static bool apply(const struct daemon *daemon, struct reread *reread, struct core *core)
{
	const struct config *wanted = &reread->config;
	const char *fixed = config_restart_key(&daemon->config, wanted);
	g_autoptr(GError) refusal = NULL;

	if (fixed != NULL)
		return refuse(
			&reread->error, PROBLEM_CONFLICT,
			"%s: %s: only a restart can change it; restart musterd, or change it back",
			daemon->config_path, fixed);
	if (!configure(core, &wanted->settings, &refusal))
		return place_refusal(daemon, wanted, refusal, &reread->error);
	ports_set_credentials(&daemon->ports, &reread->credentials);
	log_set_format(wanted->log_format);
	rereader_set_in_force(daemon->rereader, g_steal_pointer(&reread->description));
	if (config_has_cluster(wanted)) {
		etcd_shared_reload(daemon->config.cluster.etcd.shared,
		                   wanted->cluster.etcd.password);
		node_configure(daemon->node, &wanted->settings);
	}
	return true;
}

static bool reload(void *owner, int64_t asked, struct core *core, GError **error)
{
	struct daemon *daemon = owner;
	struct reread *reread = rereader_poll(daemon->rereader, asked);

	daemon->reload_asked = MAX(daemon->reload_asked, asked);
	if (reread == NULL)
		return false;
	supervisor_tell_reloading();
	if (daemon->node != NULL)
		node_note_reload(daemon->node, asked);
	daemon->reload_is_refused = reread->error != NULL || !apply(daemon, reread, core);
	if (!daemon->reload_is_refused) {
		supervisor_tell_ready("Reloaded");
		g_message("reloaded %s", daemon->config_path);
	} else {
		g_critical("not reloaded, so the old settings stay: %s", reread->error->message);
		supervisor_tell_ready("Serving on the old settings, since a reload failed");
		g_propagate_error(error, g_steal_pointer(&reread->error));
	}
	reread_free(reread);
	return true;
}

static json_t *describe_in_force(void *owner)
{
	return rereader_in_force(((struct daemon *)owner)->rereader);
}

static struct reloader reloader_of(struct daemon *daemon)
{
	return (struct reloader){reload, daemon, &daemon->reload_is_refused, describe_in_force};
}

static bool check_machine(const struct daemon *daemon, GError **error)
{
	g_autoptr(GError) misfit = NULL;

	/* The defaults fit any machine, so only a file can be at fault. */
	return dataplane_check(&daemon->config.dataplane, &misfit) ||
	       refuse(error, PROBLEM_INVALID, "%s: %s", daemon->config_path, misfit->message);
}

static bool find_account(struct daemon *daemon, GError **error)
{
	if (account_find(&daemon->account, daemon->config.user, error))
		return true;
	g_prefix_error(error, "%s: user: ", daemon->config_path);
	return false;
}

static bool reserve_memory(struct daemon *daemon, uint64_t hash_seed, GError **error)
{
	daemon->shm = shm_create(&(struct shm_options){
		.workers = ports_worker_count(&daemon->config), .hash_seed = hash_seed});
	return daemon->shm != NULL ||
	       refuse(error, PROBLEM_FAILED, "cannot reserve memory: %s", g_strerror(errno));
}

/* The part of the start that needs neither state nor ports, which --check does too. */
static bool build(struct daemon *daemon, GError **error)
{
	uint64_t hash_seed;
	g_autoptr(GError) refusal = NULL;

	if (sodium_init() < 0)
		return refuse(error, PROBLEM_FAILED, "cannot start libsodium");
	if (!check_machine(daemon, error) || !find_account(daemon, error) ||
	    !config_read_fleet_keys(&daemon->config, error) ||
	    !config_read_etcd_files(&daemon->config, error) || !load_credentials(daemon, error))
		return false;
	daemon->config.cluster.etcd.shared =
		etcd_shared_create(daemon->config.cluster.etcd.password);
	daemon->config.cluster.has_joined = state_folder_was_a_nodes(daemon->config.state);
	randombytes_buf(&hash_seed, sizeof(hash_seed));
	if (!reserve_memory(daemon, hash_seed, error))
		return false;
	daemon->control = control_create(daemon->shm, &daemon->config.settings, reloader_of(daemon),
	                                 &refusal);
	return daemon->control != NULL || place_refusal(daemon, &daemon->config, refusal, error);
}

/* The control loop that build() made served only to check the settings. A node replaces it, and the
 * shared memory too, since every node must hash devices with the cluster's seed. */
static bool join_cluster(struct daemon *daemon, GError **error)
{
	const struct config *config = &daemon->config;
	int orders = supervisor_descriptor(daemon->supervisor);
	struct membership membership;
	unsigned tries = 0;

	while (!join_await(&membership, &config->cluster, &tries, orders, error))
		if (*error != NULL ||
		    supervisor_attend(daemon->supervisor, daemon->shm) == ORDER_STOP)
			return false;
	g_clear_pointer(&daemon->control, control_destroy);
	g_clear_pointer(&daemon->shm, shm_destroy);
	if (reserve_memory(daemon, membership.hash_seed, error))
		daemon->node =
			node_create(&config->cluster, &membership, daemon->shm, &config->settings,
		                    reloader_of(daemon),
		                    g_steal_fd(&daemon->sockets.listeners[LISTENER_LINK]), error);
	return daemon->node != NULL;
}

static bool open_store(struct daemon *daemon, GError **error)
{
	const char *database = state_folder_database(daemon->folder);

	if (daemon->successor != NULL)
		daemon->store = sqlite_store_open_tentative(database, error);
	else if (!state_folder_was_used(daemon->config.state) ||
	         sqlite_store_check(database, true, error))
		daemon->store = sqlite_store_open(database, error);
	return daemon->store != NULL;
}

static bool open_state(struct daemon *daemon, GError **error)
{
	bool is_node = config_has_cluster(&daemon->config);

	if (daemon->folder == NULL)
		daemon->folder = state_folder_open(daemon->config.state, error);
	if (daemon->folder == NULL ||
	    !(is_node ? move_check_done(state_folder_database(daemon->folder), error)
	              : open_store(daemon, error)))
		return false;
	if (daemon->successor == NULL) {
		state_folder_sign(daemon->folder, is_node);
		sqlite_backup_clean(state_folder_database(daemon->folder));
	}
	return is_node || control_start(daemon->control, daemon->store, error);
}

static bool restore(struct daemon *daemon, GError **error)
{
	return account_step_in(&daemon->account, daemon->config.state, error) &&
	       open_state(daemon, error) && account_step_back(&daemon->account, error);
}

static int copy_store(void *owner, GError **error)
{
	const struct daemon *daemon = owner;
	const char *database = state_folder_database(daemon->folder);

	return config_has_cluster(&daemon->config)
	               ? move_back_up(database, &daemon->config.cluster, &daemon->is_ending, error)
	               : sqlite_backup(database, error);
}

static bool open_ports(struct daemon *daemon, GError **error)
{
	struct port_options options = {
		.config = &daemon->config,
		.credentials = &daemon->credentials,
		.account = &daemon->account,
		.shm = daemon->shm,
		.control = daemon->control,
		.node = daemon->node,
		.copier = {copy_store, daemon},
		.sockets = &daemon->sockets,
		.are_held = daemon->successor != NULL,
	};

	rereader_set_in_force(daemon->rereader,
	                      config_describe(&daemon->config, &daemon->credentials));

	bool opened = ports_open(&daemon->ports, &options, error) &&
	              config_check_etcd_files(&daemon->config, error);

	sockets_close(&daemon->sockets);
	return opened;
}

static void await_successors(struct daemon *daemon, int listener)
{
	daemon->predecessor = predecessor_create(
		&(struct predecessor_options){daemon->config.state, daemon->folder,
	                                      daemon->supervisor, &daemon->ports, daemon->shm,
	                                      daemon->control, daemon->store, daemon->node,
	                                      &daemon->reload_asked},
		listener);
}

static bool start_alone(struct daemon *daemon, GError **error)
{
	if ((config_has_cluster(&daemon->config) && !join_cluster(daemon, error)) ||
	    !restore(daemon, error) || !open_ports(daemon, error))
		return false;
	await_successors(daemon, -1);
	return true;
}

/* A DPDK port is opened only once the running server is gone for good, so it is checked first. */
static bool prepare_takeover(struct daemon *daemon, GError **error)
{
	const struct config *config = &daemon->config;
	struct successor *successor = daemon->successor;

	if (!successor_inherit(successor, daemon->supervisor, &daemon->sockets, &daemon->folder,
	                       error) ||
	    !sockets_fit(&daemon->sockets, config, error) ||
	    ((successor_meets_dpdk(successor) || config->dataplane.interface != NULL) &&
	     !dataplane_check_port(&config->dataplane, error)))
		return false;
	return !config_has_cluster(config) ||
	       (check_cluster(config, error) && join_cluster(daemon, error) &&
	        successor_catch_up(successor, daemon->node, error));
}

/* Only the store's commit cannot be undone, so all that can fail comes before it. */
static bool take_over(struct daemon *daemon, GError **error)
{
	if (!prepare_takeover(daemon, error) || !successor_pause(daemon->successor, error) ||
	    !restore(daemon, error) || !successor_await_go(daemon->successor, daemon->shm, error) ||
	    !open_ports(daemon, error) ||
	    (daemon->store != NULL && !sqlite_store_confirm(daemon->store, error)))
		return false;
	if (daemon->control != NULL)
		control_resume(daemon->control);
	ports_release(&daemon->ports);
	await_successors(daemon, successor_serve(daemon->successor, daemon->shm));
	state_folder_sign(daemon->folder, daemon->node != NULL);
	g_clear_pointer(&daemon->successor, successor_destroy);
	return true;
}

/* The running server knows its successor by the user, who must be its own. */
static bool find_server(struct daemon *daemon, int64_t timeout_ms, GError **error)
{
	const char *state = daemon->config.state;

	if (!account_step_in(&daemon->account, state, error) ||
	    !config_check_etcd_files(&daemon->config, error))
		return false;
	daemon->successor = successor_connect(&daemon->config, daemon->started, timeout_ms, error);
	if (daemon->successor == NULL && *error == NULL) {
		daemon->folder = state_folder_open(state, error);
		if (g_error_matches(*error, PROBLEM, PROBLEM_CONFLICT))
			g_prefix_error(error,
			               "a server that is starting or stopping, or of release "
			               "0.1.0, cannot hand over: ");
		else if (*error == NULL)
			g_message("no server is running on %s, so this is a plain start", state);
	}
	return *error == NULL && account_step_back(&daemon->account, error);
}

static void announce(struct daemon *daemon)
{
	g_autofree char *places = ports_describe(&daemon->ports, &daemon->config);

	credentials_clear(&daemon->credentials);
	config_warn_of_access(&daemon->config, daemon->config_path,
	                      account_name_unless_root(&daemon->account));
	if (config_has_cluster(&daemon->config))
		g_message("ready: %s, node %s of the cluster %s", places,
		          daemon->config.cluster.node, daemon->config.cluster.name);
	else
		g_message("ready: %s, state in %s", places, daemon->config.state);
	supervisor_tell_ready("Serving");
}

/* Takes turns until the supervisor or a successor needs attention. */
static void run(const struct daemon *daemon, bool reloads)
{
	int interrupt = supervisor_descriptor(daemon->supervisor);

	if (daemon->node != NULL) {
		if (reloads)
			node_request_reload(daemon->node);
		node_run(daemon->node, interrupt);
	} else {
		if (reloads)
			control_request_reload(daemon->control);
		control_run(daemon->control, interrupt);
	}
}

static bool serve(struct daemon *daemon, GError **error)
{
	for (enum order order = ORDER_CARRY_ON; order != ORDER_STOP;) {
		run(daemon, order == ORDER_RELOAD);
		if (!predecessor_attend(daemon->predecessor, error))
			return *error == NULL;
		order = supervisor_attend(daemon->supervisor, daemon->shm);
		if (order == ORDER_RELOAD)
			daemon->reload_asked = g_get_monotonic_time();
	}
	g_message("stopping");
	return daemon->node != NULL || control_finish(daemon->control, error);
}

static void take_apart(struct daemon *daemon)
{
	daemon->is_ending = true;
	g_clear_pointer(&daemon->predecessor, predecessor_destroy);
	if (daemon->node != NULL)
		node_finish(daemon->node);
	ports_close(&daemon->ports);
	g_clear_pointer(&daemon->node, node_destroy);
	g_clear_pointer(&daemon->control, control_destroy);
	g_clear_pointer(&daemon->shm, shm_destroy);
	g_clear_pointer(&daemon->store, store_close);
	g_clear_pointer(&daemon->folder, state_folder_close);
	g_clear_pointer(&daemon->successor, successor_destroy);
	sockets_close(&daemon->sockets);
	g_clear_pointer(&daemon->rereader, rereader_destroy);
	g_clear_pointer(&daemon->supervisor, supervisor_destroy);
	g_clear_pointer(&daemon->config.cluster.etcd.shared, etcd_shared_destroy);
	/* A failed start may have left two user ids, with which a leak checker cannot run. */
	account_step_back(&daemon->account, NULL);
	credentials_clear(&daemon->credentials);
	config_clear(&daemon->config);
}

bool daemon_check(const char *config_path, char **settings, GError **error)
{
	struct daemon daemon = {.config_path = config_path};

	if (!config_load(&daemon.config, config_path, error))
		return false;
	daemon.sockets = sockets_none();

	bool good = build(&daemon, error) &&
	            dataplane_check_port(&daemon.config.dataplane, error) &&
	            check_state(&daemon.config, &daemon.account, error);

	if (good)
		*settings = config_print(&daemon.config);
	take_apart(&daemon);
	return good;
}

bool daemon_serve(const char *config_path, const struct start_options *start, GError **error)
{
	struct daemon daemon = {.config_path = config_path, .started = g_get_monotonic_time()};

	if (!config_load(&daemon.config, config_path, error))
		return false;
	daemon.sockets = sockets_none();
	log_set_format(daemon.config.log_format);
	/* The flag belongs to a thread and is inherited, so it is set before any other starts. */
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	dataplane_leave_cpus(&daemon.config.dataplane);
	daemon.supervisor = supervisor_create(error);
	daemon.rereader = rereader_create(config_path);

	bool served = daemon.supervisor != NULL && build(&daemon, error) &&
	              (!start->takes_over || find_server(&daemon, start->timeout_ms, error)) &&
	              (daemon.successor != NULL ? take_over : start_alone)(&daemon, error);

	if (served) {
		announce(&daemon);
		background_report(start->report, EXIT_SUCCESS);
		served = serve(&daemon, error);
	}
	take_apart(&daemon);
	/* It may have been told to stop while it waited for etcd. */
	return served || *error == NULL;
}
