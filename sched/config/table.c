/*
 * Every setting, once. Defaults, reading, freeing, the check of a reload, the JSON of a trace and
 * the hash that a cluster's nodes compare all follow this table, and its order.
 */
#include "sched/config/table.h"

#include <sched.h>

#include "sched/spec/duration.h"
#include "shm/base/invariant.h"

#define DAY (INT64_C(24) * 3600 * 1000)

#define AT(member) \
	.offset = offsetof(struct config, member), .size = sizeof(((struct config *)NULL)->member)
#define COUNT_AT(member) .count_offset = offsetof(struct config, member)
#define IN_LINK_1 .always_compared = true
#define RANGE(from, to) .least = (from), .most = (to)

static_assert(offsetof(struct config, settings) == 0, "one offset serves both structs");

static const char *const modes[] = {[MODE_ONLINE] = "online", [MODE_OFFLINE] = "offline", NULL};
static const char *const encryptions[] = {
	[ENCRYPTION_OPTIONAL] = "optional", [ENCRYPTION_REQUIRED] = "required", NULL};
static const char *const drivers[] = {[DRIVER_SOCKET] = "socket", [DRIVER_DPDK] = "dpdk", NULL};
static const char *const log_formats[] = {[LOG_TEXT] = "text", [LOG_JSON] = "json", NULL};

const char *const quota_names[] = {[QUOTA_JOBS] = "max_jobs",
                                   [QUOTA_LEASES] = "max_leases",
                                   [QUOTA_PRIORITY] = "max_priority",
                                   NULL};

const struct setting setting_table[] = {
	{"listen", SETTING_ADDRESSES, AT(dataplane.listen), "127.0.0.1:7420", NEEDS_RESTART,
         .least = 1, COUNT_AT(dataplane.listen_count), .wanted = "address, such as 127.0.0.1:7420"},
	{"api", SETTING_ADDRESS, AT(api), "127.0.0.1:7421", NEEDS_RESTART},
	{"state", SETTING_FOLDER, AT(state), "muster-state", NEEDS_RESTART},

	{"attributes", SETTING_ATTRIBUTES, AT(settings.attributes),
         "cpu_f, ram, fp16_mem, android_os", IN_LINK_1},
	{"mode", SETTING_CHOICE, AT(settings.mode), "online", .choices = modes, IN_LINK_1},
	{"policies", SETTING_POLICIES, AT(settings.policies), "priority, gang"},
	{"tick", SETTING_TIME, AT(settings.tick), "100ms", RANGE(1, DAY), IN_LINK_1},
	{"offer_ttl", SETTING_TIME, AT(settings.offer_ttl), "10s", RANGE(1, DAY), IN_LINK_1},
	{"offer_budget", SETTING_FLAG, AT(settings.offer_budget), "true", IN_LINK_1},
	{"hold_timeout", SETTING_TIME, AT(settings.hold_timeout), "30s", RANGE(1, DAY), IN_LINK_1},

	{"waiting_room", .type = SETTING_SECTION},
	{"waiting_room.capacity", SETTING_COUNT, AT(settings.waiting_room.capacity), "1000000",
         RANGE(1, 1000000000), IN_LINK_1},
	{"waiting_room.ttl", SETTING_TIME, AT(settings.waiting_room.ttl), "25s", RANGE(1, DAY),
         IN_LINK_1},

	{"pacing", .type = SETTING_SECTION},
	{"pacing.wanted", SETTING_TIME, AT(settings.pacing.wanted), "500ms", RANGE(1, DAY),
         IN_LINK_1},
	{"pacing.idle", SETTING_TIME, AT(settings.pacing.idle), "5s", RANGE(1, DAY), IN_LINK_1},
	{"pacing.rate", SETTING_COUNT, AT(settings.pacing.rate), "1000000", RANGE(1, UINT32_MAX),
         IN_LINK_1},

	{"keep", .type = SETTING_SECTION},
	{"keep.seats", SETTING_TIME, AT(settings.keep.seats), "24h", RANGE(0, DURATION_MAX),
         .is_untraced = true, IN_LINK_1},
	{"keep.jobs", SETTING_TIME, AT(settings.keep.jobs), "7d", RANGE(0, DURATION_MAX),
         .is_untraced = true, IN_LINK_1},
	{"keep.finished_jobs", SETTING_COUNT, AT(settings.keep.finished_jobs), "100000",
         RANGE(0, UINT32_MAX), .is_untraced = true},
	{"keep.audit", SETTING_TIME, AT(settings.keep.audit), "90d", RANGE(0, DURATION_MAX),
         .is_untraced = true},
	{"keep.audit_memory", SETTING_SIZE, AT(settings.keep.audit_memory), "256MiB",
         RANGE(0, INT64_C(1) << 44), .is_untraced = true},

	{"series", .type = SETTING_SECTION},
	{"series.max_memory", SETTING_SIZE, AT(settings.series.max_memory), "4GiB",
         RANGE(0, INT64_C(1) << 44), .is_untraced = true},

	{"tenants", SETTING_TENANTS, AT(settings.tenants)},

	{"dataplane", .type = SETTING_SECTION},
	{"dataplane.driver", SETTING_CHOICE, AT(dataplane.driver), "socket", NEEDS_RESTART,
         .choices = drivers},
	{"dataplane.workers", SETTING_COUNT, AT(dataplane.workers), "1", NEEDS_RESTART,
         RANGE(1, WORKERS_MAX)},
	{"dataplane.cpus", SETTING_CPUS, AT(dataplane.cpus), NULL, NEEDS_RESTART,
         RANGE(0, CPU_SETSIZE - 1), COUNT_AT(dataplane.cpu_count)},
	{"dataplane.eal", SETTING_ARGUMENTS, AT(dataplane.eal), NULL, NEEDS_RESTART},
	{"dataplane.interface", SETTING_WORD, AT(dataplane.interface), NULL, NEEDS_RESTART,
         .wanted = "an interface's name, such as eth0"},

	{"auth", SETTING_SECTION, .takes_none = true},
	{"auth.fleet_key", SETTING_KEY_FILES, AT(auth.fleet_keys), .takes_none = true,
         COUNT_AT(auth.fleet_key_count), .wanted = "file, or \"none\""},
	{"auth.encrypt", SETTING_CHOICE, AT(settings.encryption), "optional",
         .choices = encryptions, .is_untraced = true},
	{"auth.api_tokens", SETTING_FILE, AT(auth.api_tokens), .takes_none = true},

	{"api_tls", SETTING_SECTION, .reload = RESTART_TO_SWITCH},
	{"api_tls.certificate", SETTING_FILE, AT(api_tls.certificate)},
	{"api_tls.key", SETTING_FILE, AT(api_tls.key)},

	{"user", SETTING_WORD, AT(user), NULL, NEEDS_RESTART, .wanted = "a user's name"},
	{"log_format", SETTING_CHOICE, AT(log_format), "text", .choices = log_formats},

	{"listen_http", SETTING_ADDRESS, AT(listen_http), NULL, NEEDS_RESTART, .least = 1},
	{"listen_http_tls", SETTING_SECTION, .reload = RESTART_TO_SWITCH},
	{"listen_http_tls.certificate", SETTING_FILE, AT(listen_http_tls.certificate)},
	{"listen_http_tls.key", SETTING_FILE, AT(listen_http_tls.key)},

	{"cluster", SETTING_SECTION, .reload = NEEDS_RESTART},
	{"cluster.etcd", SETTING_URLS, AT(cluster.etcd.endpoints)},
	{"cluster.name", SETTING_NAME, AT(cluster.name), "default"},
	{"cluster.node", SETTING_NAME, AT(cluster.node)},
	{"cluster.link", SETTING_ADDRESS, AT(cluster.link)},
	/* etcd lengthens a lease that is shorter than about two seconds. */
	{"cluster.election_ttl", SETTING_TIME, AT(cluster.election_ttl), "5s", RANGE(2000, 600000)},
	{"cluster.compact", SETTING_FLAG, AT(cluster.compacts), "true"},
	{"cluster.etcd_tls", .type = SETTING_SECTION},
	{"cluster.etcd_tls.ca", SETTING_FILE, AT(cluster.etcd.ca)},
	{"cluster.etcd_tls.certificate", SETTING_FILE, AT(cluster.etcd.certificate)},
	{"cluster.etcd_tls.key", SETTING_FILE, AT(cluster.etcd.key)},
	{"cluster.etcd_user", SETTING_WORD, AT(cluster.etcd.user), .wanted = "a name"},
	{"cluster.etcd_password", SETTING_FILE, AT(etcd_password)},
	{0},
};

const size_t setting_count = G_N_ELEMENTS(setting_table) - 1;

const struct setting *setting_named(const char *name)
{
	const struct setting *setting = setting_table;

	while (setting->name != NULL && strcmp(setting->name, name) != 0)
		setting++;
	assert(setting->name != NULL);
	return setting;
}

const char *mode_name(enum mode mode)
{
	assert(mode < G_N_ELEMENTS(modes) - 1);
	return modes[mode];
}
