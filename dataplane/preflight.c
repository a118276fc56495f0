/*
 * Finds what this machine or this user lacks for the configured CPUs and port, and says how to
 * supply it. It opens nothing, and ignores whatever a running server would hold. Each check_*()
 * adds a line to `missing` for each thing that it finds.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dataplane/dataplane.h"
#include "dataplane/io/dpdk/eal.h"
#include "dataplane/io/io.h"
#include "dataplane/io/xdp/socket.h"

#define PCI_DEVICES "/sys/bus/pci/devices"
#define PCI_CLASS_NETWORK "0x02"
#define VFIO_MODULE "/sys/module/vfio"
#define NOIOMMU_MODE "enable_unsafe_noiommu_mode"
#define RESERVE_HUGEPAGES                                                                   \
	"reserve some with NR_2M_PAGES or NR_1G_PAGES in /etc/dpdk/dpdk.conf, and restart " \
	"dpdk.service"

#define AMONG(name, ...) \
	((name) != NULL && g_strv_contains((const char *const[]){__VA_ARGS__, NULL}, name))

/* Says each thing once, though two cards may lack it or one card be named twice. */
static G_GNUC_PRINTF(2, 3) void add_line(GString *missing, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *line = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	if (strstr(missing->str, line) == NULL)
		g_string_append_printf(missing, "\n  %s", line);
}

static bool capable(unsigned capability)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};

	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(capability)].effective & (1U << capability % 32);
}

static void check_capability(GString *missing, bool held, const char *name, const char *purpose)
{
	if (!held)
		add_line(missing, "permissions: %s needs %s; run as root, or grant it", purpose,
		         name);
}

#define CHECK_CAPABILITY(missing, name, purpose) \
	check_capability(missing, capable(name), #name, purpose)

static void check_locked_memory(GString *missing, uint64_t bytes, const char *purpose)
{
	struct rlimit limit;

	if (!capable(CAP_IPC_LOCK) && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
	    limit.rlim_cur < bytes)
		add_line(missing,
		         "permissions: %s locks at least %u MiB, but the limit is %u KiB; raise "
		         "`ulimit -l`, or grant CAP_IPC_LOCK",
		         purpose, (unsigned)(bytes >> 20), (unsigned)(limit.rlim_cur >> 10));
}

static void check_device_file(GString *missing, const char *path)
{
	if (access(path, F_OK) != 0)
		add_line(missing,
		         "driver: there is no %s; bind the card again, or give the service or "
		         "container that device",
		         path);
	else if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) != 0)
		add_line(missing,
		         "permissions: this user may not open %s; run as root, or chown it", path);
}

/* Returns how many queues the interface has, or 1 if there is no such interface. */
static unsigned check_interface(GString *missing, const char *name)
{
	g_autoptr(GError) error = NULL;
	struct interface interface;

	if (interface_find(&interface, name, &error))
		return interface.queues;
	add_line(missing, "interface: %s", error->message);
	return 1;
}

static void check_xdp(GString *missing, unsigned queues)
{
	CHECK_CAPABILITY(missing, CAP_NET_RAW, "AF_XDP");
	CHECK_CAPABILITY(missing, CAP_NET_ADMIN, "an XDP program");
	check_capability(missing, capable(CAP_BPF) || capable(CAP_SYS_ADMIN), "CAP_BPF",
	                 "an XDP program");
	check_locked_memory(missing, (uint64_t)queues * XDP_SOCKET_BYTES, "AF_XDP");
}

/* `port` is as in --vdev=net_af_xdp0,iface=eth1. */
static void check_virtual_port(GString *missing, const char *port)
{
	g_auto(GStrv) parts = g_strsplit(port, ",", 0);
	bool af_packet =
		g_str_has_prefix(port, "net_af_packet") || g_str_has_prefix(port, "eth_af_packet");
	bool af_xdp = g_str_has_prefix(port, "net_af_xdp");

	for (char **part = parts; (af_packet || af_xdp) && *part != NULL; part++)
		if (g_str_has_prefix(*part, "iface="))
			check_interface(missing, *part + strlen("iface="));
	if (af_xdp)
		check_xdp(missing, 1);
	if (af_packet)
		CHECK_CAPABILITY(missing, CAP_NET_RAW, "af_packet");
	if (g_str_has_prefix(port, "net_tap"))
		CHECK_CAPABILITY(missing, CAP_NET_ADMIN, "a tap port");
}

/* Returns the last part of what a symbolic link in the card's sysfs folder points to, or NULL. */
static char *card_symlink(const char *card, const char *link)
{
	g_autofree char *path = g_build_filename(PCI_DEVICES, card, link, NULL);
	g_autofree char *target = g_file_read_link(path, NULL);

	return target != NULL ? g_path_get_basename(target) : NULL;
}

static bool shares_with_dpdk(const char *driver)
{
	return AMONG(driver, "mlx4_core", "mlx5_core", "mana");
}

static bool is_uio(const char *driver)
{
	return AMONG(driver, "uio_pci_generic", "igb_uio");
}

static bool serves_dpdk(const char *driver)
{
	return AMONG(driver, "vfio-pci") || is_uio(driver) || shares_with_dpdk(driver);
}

enum noiommu_mode {
	NOIOMMU_NOT_BUILT,
	NOIOMMU_OFF,
	NOIOMMU_ON
};

/* Until VFIO is loaded, nothing shows whether the kernel has the mode. */
static enum noiommu_mode noiommu_mode(void)
{
	g_autofree char *text = NULL;

	if (g_file_get_contents(VFIO_MODULE "/parameters/" NOIOMMU_MODE, &text, NULL, NULL))
		return text[0] == 'Y' ? NOIOMMU_ON : NOIOMMU_OFF;
	return access(VFIO_MODULE, F_OK) == 0 ? NOIOMMU_NOT_BUILT : NOIOMMU_OFF;
}

/* Only hugepages keep their physical addresses. `reason` is why the card is given those. */
static void check_physical_memory(GString *missing, const char *card, const char *reason,
                                  char *const *arguments)
{
	CHECK_CAPABILITY(missing, CAP_SYS_ADMIN, "reading physical addresses");
	if (g_strv_contains((const char *const *)arguments, "--no-huge"))
		add_line(missing, "hugepages: %s needs them, since %s; remove --no-huge", card,
		         reason);
	else if (eal_hugepages("Total") == 0)
		add_line(missing, "hugepages: %s needs them, since %s; " RESERVE_HUGEPAGES, card,
		         reason);
}

static void check_vfio(GString *missing, const char *card, char *const *arguments)
{
	g_autofree char *group = card_symlink(card, "iommu_group");
	g_autofree char *guarded = g_strconcat("/dev/vfio/", group, NULL);
	g_autofree char *unguarded = g_strconcat("/dev/vfio/noiommu-", group, NULL);
	bool iommu = access(unguarded, F_OK) != 0;

	check_device_file(missing, "/dev/vfio/vfio");
	check_device_file(missing, iommu ? guarded : unguarded);
	if (iommu)
		check_locked_memory(missing, (uint64_t)EAL_BASE_MEGABYTES << 20, "vfio-pci");
	else
		CHECK_CAPABILITY(missing, CAP_SYS_RAWIO, "vfio-pci without an IOMMU");
	/* DPDK goes by the module's mode, even for a card that has an IOMMU. */
	if (!iommu || noiommu_mode() == NOIOMMU_ON)
		check_physical_memory(missing, card,
		                      iommu ? "VFIO's " NOIOMMU_MODE " is on" : "it has no IOMMU",
		                      arguments);
}

/* Checks the file under `devices` for each of the card's devices of a class, and counts them. */
static unsigned check_class(GString *missing, const char *card, const char *class,
                            const char *devices)
{
	g_autofree char *path = g_build_filename(PCI_DEVICES, card, class, NULL);
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
	unsigned count = 0;

	for (const char *name; folder != NULL && (name = g_dir_read_name(folder)) != NULL;
	     count++) {
		g_autofree char *file = g_build_filename(devices, name, NULL);

		check_device_file(missing, file);
	}
	return count;
}

static void check_verbs(GString *missing, const char *card, const char *driver)
{
	/* mlx5_core goes with mlx5_ib, and mana with mana_ib. */
	if (check_class(missing, card, "infiniband_verbs", "/dev/infiniband") == 0)
		add_line(missing,
		         "driver: %s has no verbs device; run `modprobe -a ib_uverbs %.*s_ib`",
		         card, (int)strcspn(driver, "_"), driver);
	CHECK_CAPABILITY(missing, CAP_NET_RAW, driver);
}

static void check_unbound_card(GString *missing, const char *card, const char *driver,
                               char *const *arguments)
{
	g_autofree char *group = card_symlink(card, "iommu_group");
	enum noiommu_mode mode = noiommu_mode();

	if (group == NULL && mode == NOIOMMU_OFF)
		add_line(missing,
		         "driver: %s has no IOMMU, so vfio-pci needs `options vfio " NOIOMMU_MODE
		         "=1` in /etc/modprobe.d; if the kernel lacks that mode, use "
		         "uio_pci_generic",
		         card);
	add_line(missing,
	         "driver: %s is bound to %s; add `pci %s %s` to /etc/dpdk/interfaces and restart "
	         "dpdk.service, which takes the card from the kernel",
	         card, driver != NULL ? driver : "no driver", card,
	         group == NULL && mode == NOIOMMU_NOT_BUILT ? "uio_pci_generic" : "vfio-pci");
	if (group == NULL)
		check_physical_memory(missing, card, "it has no IOMMU", arguments);
}

static void check_card(GString *missing, const char *card, char *const *arguments)
{
	g_autofree char *folder = g_build_filename(PCI_DEVICES, card, NULL);
	g_autofree char *driver = card_symlink(card, "driver");

	if (access(folder, F_OK) != 0) {
		add_line(missing,
		         "card: there is none at %s; `dpdk-devbind.py --status` lists them", card);
	} else if (!serves_dpdk(driver)) {
		check_unbound_card(missing, card, driver, arguments);
	} else if (shares_with_dpdk(driver)) {
		check_verbs(missing, card, driver);
	} else if (is_uio(driver)) {
		check_class(missing, card, "uio", "/dev");
		check_physical_memory(missing, card, "UIO uses no IOMMU", arguments);
	} else {
		check_vfio(missing, card, arguments);
	}
}

/* `given` is as in -a 3b:00.0,key=value, where the domain may be left out. */
static void check_named_card(GString *missing, const char *given, char *const *arguments)
{
	g_autofree char *address = g_ascii_strdown(given, (gssize)strcspn(given, ","));
	bool whole = strchr(address, ':') != strrchr(address, ':');
	g_autofree char *card = g_strconcat(whole ? "" : "0000:", address, NULL);

	/* DPDK has other buses, with other names. */
	if (g_regex_match_simple("^[0-9a-f]{4,}(:[0-9a-f]{2}){2}\\.[0-7]$", card, 0, 0))
		check_card(missing, card, arguments);
}

static bool is_network_card(const char *card)
{
	g_autofree char *path = g_build_filename(PCI_DEVICES, card, "class", NULL);
	g_autofree char *class = NULL;

	return g_file_get_contents(path, &class, NULL, NULL) &&
	       g_str_has_prefix(class, PCI_CLASS_NETWORK);
}

/* Told of no port, DPDK takes whichever cards it can. */
static void check_any_card(GString *missing, char *const *arguments)
{
	g_autoptr(GDir) folder = g_dir_open(PCI_DEVICES, 0, NULL);
	g_autofree char *found = NULL;
	unsigned count = 0;

	for (const char *card; folder != NULL && (card = g_dir_read_name(folder)) != NULL;) {
		g_autofree char *driver = card_symlink(card, "driver");

		if (is_network_card(card) && serves_dpdk(driver) && count++ == 0)
			found = g_strdup(card);
	}
	if (count == 0)
		add_line(missing,
		         "driver: no card is bound to vfio-pci, and dataplane.eal names no port; "
		         "bind one with `dpdk-devbind.py`, or give a --vdev");
	else if (count == 1)
		check_card(missing, found, arguments);
}

/* Returns the value at `*argument` if that is this option in any of getopt's forms, or NULL. */
static const char *option_value(char *const *argument, const char *option)
{
	if (!g_str_has_prefix(*argument, option))
		return NULL;

	const char *rest = *argument + strlen(option);

	if (*rest == '\0')
		return argument[1];
	if (option[1] != '-')
		return rest;
	return *rest == '=' ? rest + 1 : NULL;
}

static void check_hugepages(GString *missing, char *const *argument)
{
	const char *folder = option_value(argument, "--huge-dir");

	if (eal_hugepages("Total") == 0)
		add_line(missing,
		         "hugepages: none are reserved, but dataplane.eal has "
		         "%s; " RESERVE_HUGEPAGES,
		         *argument);
	if (folder != NULL && faccessat(AT_FDCWD, folder, W_OK, AT_EACCESS) != 0)
		add_line(missing, "hugepages: cannot write to %s: %s", folder, g_strerror(errno));
}

static void check_dpdk_port(GString *missing, const char *eal)
{
	g_auto(GStrv) arguments = NULL;
	unsigned ports = 0;

	if (!eal_split_arguments(eal, &arguments, NULL))
		return;
	for (char **argument = arguments; *argument != NULL; argument++) {
		const char *virtual = option_value(argument, "--vdev");
		const char *card = option_value(argument, "-a");

		if (card == NULL)
			card = option_value(argument, "--allow");
		if (card != NULL)
			check_named_card(missing, card, arguments);
		if (virtual != NULL) {
			g_auto(GStrv) members = eal_cards_in(virtual);

			check_virtual_port(missing, virtual);
			for (char **member = members; *member != NULL; member++)
				check_named_card(missing, *member, arguments);
		}
		if (g_str_has_prefix(*argument, "--huge") ||
		    g_str_has_prefix(*argument, "--socket-mem"))
			check_hugepages(missing, argument);
		ports += card != NULL || virtual != NULL;
	}
	if (ports == 0)
		check_any_card(missing, arguments);
}

bool dataplane_check_port(const struct dataplane_config *config, GError **error)
{
	g_autoptr(GString) missing = g_string_new(NULL);

	if (config->driver == DRIVER_DPDK)
		check_dpdk_port(missing, config->eal);
	else if (config->interface != NULL)
		check_xdp(missing, check_interface(missing, config->interface));
	if (missing->len > 0)
		g_set_error(error, IO_ERROR, ENODEV, "the data plane lacks:%s", missing->str);
	return missing->len == 0;
}

#define BIT(capability) (UINT64_C(1) << (capability))

/* DPDK locks the memory of a port's queues each time that it sets them up. */
#define FOR_INTERFACE (BIT(CAP_IPC_LOCK) | BIT(CAP_NET_ADMIN) | BIT(CAP_NET_RAW))
#define FOR_XDP (FOR_INTERFACE | BIT(CAP_BPF) | BIT(CAP_PERFMON) | BIT(CAP_SYS_ADMIN))
/* A card may come back on another driver, so this is what any needs. */
#define FOR_CARD (FOR_INTERFACE | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_SYS_ADMIN) | BIT(CAP_SYS_RAWIO))

static uint64_t virtual_port_capabilities(const char *port)
{
	if (g_regex_match_simple("^(net|eth)_(memif|null|ring)", port, 0, 0))
		return 0;
	if (g_regex_match_simple("^(net|eth)_(af_packet|pcap|tap)", port, 0, 0))
		return FOR_INTERFACE;
	/* Any other, such as failsafe, may have a card beneath it. */
	return g_str_has_prefix(port, "net_af_xdp") ? FOR_XDP : FOR_CARD;
}

/* Only DPDK opens a port again. A shared card that comes back is served by the ordinary sockets. */
uint64_t dataplane_recovery_capabilities(const struct dataplane_config *config)
{
	g_auto(GStrv) arguments = NULL;
	uint64_t needed = 0;
	bool names_port = false;

	if (config->driver != DRIVER_DPDK || !eal_split_arguments(config->eal, &arguments, NULL))
		return 0;
	for (char **argument = arguments; *argument != NULL; argument++) {
		const char *virtual = option_value(argument, "--vdev");

		if (option_value(argument, "-a") != NULL ||
		    option_value(argument, "--allow") != NULL)
			needed |= FOR_CARD;
		if (virtual != NULL)
			needed |= virtual_port_capabilities(virtual);
		names_port |= virtual != NULL;
	}
	return names_port ? needed : FOR_CARD;
}

bool dataplane_check(const struct dataplane_config *config, GError **error)
{
	long present = MIN(sysconf(_SC_NPROCESSORS_CONF), CPU_SETSIZE);

	for (unsigned i = 0; i < config->cpu_count; i++) {
		if (config->cpus[i] >= present) {
			g_set_error(error, IO_ERROR, EINVAL,
			            "dataplane.cpus: there is no CPU %u; this machine has 0 to %ld",
			            config->cpus[i], present - 1);
			return false;
		}
	}
	return true;
}
