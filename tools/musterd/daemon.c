#include "tools/musterd/daemon.h"

#include <errno.h>
#include <signal.h>
#include <sodium.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "sched/control.h"
#include "sched/store/sqlite_store.h"
#include "sched/store/state_folder.h"
#include "tools/formats/address.h"
#include "tools/formats/key_file.h"
#include "tools/musterd/config.h"

/* In the order that they start. */
struct daemon {
	const char *config_path;
	struct config config; /* as it was at the start */
	int signals;
	struct shm *shm;
	struct control *control;
	struct state_folder *folder;
	struct store *store;
	struct dataplane *dataplane;
};

/* The core knows no file. All that it can find invalid is the policies: the rest was checked. */
static bool place_refusal(const struct daemon *daemon, const struct config *config,
                          const GError *refusal, GError **error)
{
	const char *place = refusal->code == PROBLEM_INVALID || daemon->config_path == NULL
	                            ? config->policies_place
	                            : daemon->config_path;

	return refuse(error, refusal->code, "%s: %s", place, refusal->message);
}

static bool read_fleet_keys(struct config *config, GError **error)
{
	return key_files_read(config->auth.fleet_keys, config->auth.fleet_key_count,
	                      &config->settings.fleet_keys, error);
}

static bool apply_config(const struct daemon *daemon, const struct config *wanted,
                         struct core *core, GError **error)
{
	const char *fixed = config_restart_key(&daemon->config, wanted);
	g_autoptr(GError) refusal = NULL;

	if (fixed != NULL)
		return refuse(
			error, PROBLEM_CONFLICT,
			"%s: %s: only a restart can change it; restart musterd, or change it back",
			daemon->config_path, fixed);
	return core_configure(core, &wanted->settings, &refusal) ||
	       place_refusal(daemon, wanted, refusal, error);
}

static bool reread_config(const struct daemon *daemon, struct core *core, GError **error)
{
	struct config wanted;

	if (daemon->config_path == NULL)
		return refuse(error, PROBLEM_CONFLICT,
		              "there is no file to reload; start musterd with -c FILE");
	if (!config_load(&wanted, daemon->config_path, error))
		return false;

	bool applied =
		read_fleet_keys(&wanted, error) && apply_config(daemon, &wanted, core, error);

	config_clear(&wanted);
	return applied;
}

static bool reload(void *owner, struct core *core, GError **error)
{
	const struct daemon *daemon = owner;
	GError *failure = NULL;

	if (reread_config(daemon, core, &failure)) {
		g_message("reloaded %s", daemon->config_path);
		return true;
	}
	g_warning("not reloaded, so the old settings stay: %s", failure->message);
	g_propagate_error(error, failure);
	return false;
}

/* Before any other thread starts, so that all inherit the mask. */
static bool catch_signals(struct daemon *daemon, GError **error)
{
	sigset_t caught;

	/* A closed pipe and a file that may not grow are errors to handle, not reasons to die. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&caught);
	sigaddset(&caught, SIGHUP);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &caught, NULL);
	daemon->signals = signalfd(-1, &caught, SFD_CLOEXEC);
	return daemon->signals >= 0 ||
	       refuse(error, PROBLEM_FAILED, "cannot catch signals: %s", g_strerror(errno));
}

/* Every client that waits on a round holds a descriptor, and the usual soft limit is 1,024. */
static void allow_many_clients(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

static bool check_machine(const struct daemon *daemon, GError **error)
{
	g_autoptr(GError) misfit = NULL;

	/* The defaults fit any machine, so only a file can be at fault. */
	return dataplane_check(&daemon->config.dataplane, &misfit) ||
	       refuse(error, PROBLEM_INVALID, "%s: %s", daemon->config_path, misfit->message);
}

/* All of the start that needs neither state nor ports. */
static bool build(struct daemon *daemon, GError **error)
{
	struct shm_options options = {.workers = daemon->config.dataplane.workers};
	g_autoptr(GError) refusal = NULL;

	if (!check_machine(daemon, error) || !read_fleet_keys(&daemon->config, error))
		return false;
	if (sodium_init() < 0)
		return refuse(error, PROBLEM_FAILED, "cannot start libsodium");
	randombytes_buf(&options.hash_seed, sizeof(options.hash_seed));
	daemon->shm = shm_create(&options);
	if (daemon->shm == NULL)
		return refuse(error, PROBLEM_FAILED, "cannot reserve memory: %s",
		              g_strerror(errno));
	daemon->control = control_create(daemon->shm, &daemon->config.settings,
	                                 (struct reloader){reload, daemon}, &refusal);
	return daemon->control != NULL || place_refusal(daemon, &daemon->config, refusal, error);
}

static bool restore(struct daemon *daemon, GError **error)
{
	daemon->folder = state_folder_open(daemon->config.state, error);
	if (daemon->folder == NULL ||
	    !state_folder_link_counters(daemon->folder, daemon->shm->counters_fd, error))
		return false;
	daemon->store = sqlite_store_open(state_folder_database(daemon->folder), error);
	return daemon->store != NULL && control_start(daemon->control, daemon->store, error);
}

static void announce(const struct daemon *daemon, const struct sockaddr_storage *api)
{
	const struct dataplane_config *dataplane = &daemon->config.dataplane;
	g_autoptr(GString) devices = g_string_new(NULL);
	char text[ADDRESS_TEXT_SIZE];

	for (unsigned i = 0; i < dataplane->listen_count; i++)
		g_string_append_printf(devices, "%s ", address_format(&dataplane->listen[i], text));
	g_message(
		"ready: devices at %s(UDP, %s driver, %u worker%s), API at http://%s, state in %s",
		devices->str, dataplane->driver == DRIVER_DPDK ? "dpdk" : "socket",
		dataplane->workers, dataplane->workers == 1 ? "" : "s", address_format(api, text),
		daemon->config.state);
}

static bool open_ports(struct daemon *daemon, GError **error)
{
	struct sockaddr_storage api = daemon->config.api;
	char text[ADDRESS_TEXT_SIZE];

	allow_many_clients();
	if (!control_listen(daemon->control, &api, error)) {
		g_prefix_error(error, "api %s: ", address_format(&api, text));
		return false;
	}
	daemon->dataplane = dataplane_start(&daemon->config.dataplane, daemon->shm, error);
	if (daemon->dataplane != NULL)
		announce(daemon, &api);
	return daemon->dataplane != NULL;
}

static int next_signal(const struct daemon *daemon)
{
	struct signalfd_siginfo caught;

	control_run(daemon->control, daemon->signals);
	if (read(daemon->signals, &caught, sizeof(caught)) != sizeof(caught))
		return SIGTERM;
	return (int)caught.ssi_signo;
}

static bool serve(const struct daemon *daemon, GError **error)
{
	while (next_signal(daemon) == SIGHUP)
		control_request_reload(daemon->control);
	g_message("stopping");
	return control_finish(daemon->control, error);
}

static void take_apart(struct daemon *daemon)
{
	g_clear_pointer(&daemon->dataplane, dataplane_stop);
	g_clear_pointer(&daemon->control, control_destroy);
	g_clear_pointer(&daemon->shm, shm_destroy);
	g_clear_pointer(&daemon->store, store_close);
	g_clear_pointer(&daemon->folder, state_folder_close);
	if (daemon->signals >= 0)
		close(daemon->signals);
	config_clear(&daemon->config);
}

bool daemon_check(const char *config_path, GError **error)
{
	struct daemon daemon = {.config_path = config_path, .signals = -1};

	if (!config_load(&daemon.config, config_path, error))
		return false;

	bool good = build(&daemon, error);

	take_apart(&daemon);
	return good;
}

bool daemon_serve(const char *config_path, GError **error)
{
	struct daemon daemon = {.config_path = config_path, .signals = -1};

	if (!config_load(&daemon.config, config_path, error))
		return false;

	bool served = catch_signals(&daemon, error) && build(&daemon, error) &&
	              restore(&daemon, error) && open_ports(&daemon, error) &&
	              serve(&daemon, error);

	take_apart(&daemon);
	return served;
}
