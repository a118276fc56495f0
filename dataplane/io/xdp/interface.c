/* Looks a network interface up with ioctl() and in sysfs. */
#include "dataplane/io/xdp/interface.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "dataplane/io/io.h"

/* The names in an interface's folder in sysfs that start with `prefix`, each without it. */
static GPtrArray *list_folder(const char *interface, const char *folder, const char *prefix)
{
	g_autofree char *path = g_build_filename("/sys/class/net", interface, folder, NULL);
	g_autoptr(GDir) listing = g_dir_open(path, 0, NULL);
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

	for (const char *name; listing != NULL && (name = g_dir_read_name(listing)) != NULL;)
		if (g_str_has_prefix(name, prefix))
			g_ptr_array_add(names, g_strdup(name + strlen(prefix)));
	return names;
}

/* A card whose driver does not report its queues has one. A frame keeps its card's queue on the
 * way up, if the interface above has one of that number. */
static unsigned count_queues(int fd, const char *name)
{
	struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
	struct ifreq request = {.ifr_data = (char *)&channels};
	g_autoptr(GPtrArray) lowers = list_folder(name, NULL, "lower_");
	g_autoptr(GPtrArray) own = list_folder(name, "queues", "rx-");

	g_strlcpy(request.ifr_name, name, IF_NAMESIZE);
	ioctl(fd, SIOCETHTOOL, &request);

	unsigned count = MAX(channels.combined_count + channels.rx_count, 1);

	for (guint i = 0; i < lowers->len; i++) {
		unsigned beneath = count_queues(fd, lowers->pdata[i]);

		count = MAX(count, MIN(beneath, own->len));
	}
	return count;
}

static bool find_lower(struct interface *interface)
{
	g_autoptr(GPtrArray) lowers = list_folder(interface->name, NULL, "lower_");

	return lowers->len > 0 && g_strlcpy(interface->lower, lowers->pdata[0], IF_NAMESIZE) > 0;
}

/* A bond may get its members later, and Hyper-V adds and removes a virtual function at will. */
static bool may_get_lower(int fd, struct ifreq request)
{
	struct ethtool_drvinfo about = {.cmd = ETHTOOL_GDRVINFO};

	request.ifr_data = (char *)&about;
	return ioctl(fd, SIOCETHTOOL, &request) == 0 &&
	       (strcmp(about.driver, "bonding") == 0 || strcmp(about.driver, "hv_netvsc") == 0);
}

/* Returns 0 or an errno. */
static int describe(int fd, struct interface *interface)
{
	struct ifreq request = {0};

	memcpy(request.ifr_name, interface->name, IF_NAMESIZE);
	if (ioctl(fd, SIOCGIFINDEX, &request) != 0)
		return errno;
	interface->index = request.ifr_ifindex;
	if (ioctl(fd, SIOCGIFHWADDR, &request) != 0)
		return errno;
	memcpy(interface->mac.bytes, request.ifr_hwaddr.sa_data, sizeof(interface->mac.bytes));
	interface->queues = count_queues(fd, interface->name);
	interface->stacked = find_lower(interface) || may_get_lower(fd, request);
	return request.ifr_hwaddr.sa_family == ARPHRD_ETHER ? 0 : EMEDIUMTYPE;
}

bool interface_find(struct interface *interface, const char *name, GError **error)
{
	int failure = ENODEV;

	*interface = (struct interface){0};
	if (g_strlcpy(interface->name, name, IF_NAMESIZE) < IF_NAMESIZE) {
		int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

		failure = fd < 0 ? errno : describe(fd, interface);
		if (fd >= 0)
			close(fd);
	}
	if (failure == ENODEV)
		g_set_error(error, IO_ERROR, failure,
		            "there is no interface \"%s\"; `ip link` lists them", name);
	else if (failure == EMEDIUMTYPE)
		g_set_error(error, IO_ERROR, failure, "%s is not an Ethernet interface", name);
	else if (failure != 0)
		g_set_error(error, IO_ERROR, failure, "cannot look up %s: %s", name,
		            g_strerror(failure));
	return failure == 0;
}
