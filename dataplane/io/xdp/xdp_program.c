#include "dataplane/io/xdp/program.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/if_link.h>
#include <unistd.h>

#include "dataplane/io/io.h"
#include "dataplane/io/xdp/xdp_filter.h"

/* These return a descriptor, or a negative errno. */
static int load_filter(const struct net_host *host, int socket_map)
{
	g_autoptr(GArray) code = xdp_filter_assemble(host, socket_map);

	return bpf_prog_load(BPF_PROG_TYPE_XDP, "muster", "MIT", (const void *)code->data,
	                     code->len, NULL);
}

static int link_filter(int filter, const struct interface *interface, unsigned mode)
{
	const struct bpf_link_create_opts options = {.sz = sizeof(options), .flags = mode};

	return bpf_link_create(filter, interface->index, BPF_XDP, &options);
}

static bool is_taken(int result)
{
	return result == -EBUSY || result == -EEXIST;
}

static int attach(struct xdp_program *program, const struct interface *interface,
                  const struct net_host *host)
{
	int filter = load_filter(host, program->socket_map);

	if (filter < 0)
		return filter;

	int native = link_filter(filter, interface, XDP_FLAGS_DRV_MODE);

	program->generic = native < 0 && !is_taken(native);

	int link = program->generic ? link_filter(filter, interface, XDP_FLAGS_SKB_MODE) : native;

	if (program->generic && link >= 0)
		g_warning("the driver of %s does not run XDP (%s), so the kernel does, which is "
		          "slower; some drivers need a smaller MTU, or fewer queues",
		          interface->name, g_strerror(-native));
	close(filter);
	return link;
}

struct xdp_program *xdp_program_attach(const struct interface *interface,
                                       const struct net_host *host, GError **error)
{
	struct xdp_program program = {0};
	int map = bpf_map_create(BPF_MAP_TYPE_XSKMAP, "muster_sockets", sizeof(int), sizeof(int),
	                         interface->queues, NULL);

	program.socket_map = map;
	program.link = map < 0 ? map : attach(&program, interface, host);
	if (program.link >= 0)
		return g_memdup2(&program, sizeof(program));
	if (map >= 0)
		close(map);
	if (is_taken(program.link))
		g_set_error(error, IO_ERROR, EBUSY,
		            "%s has an XDP program already, which muster leaves alone; `ip link "
		            "show %s` names it. Stop its owner, or remove dataplane.interface",
		            interface->name, interface->name);
	else
		g_set_error(error, IO_ERROR, -program.link,
		            "cannot attach an XDP program to %s: %s", interface->name,
		            g_strerror(-program.link));
	return NULL;
}

void xdp_program_detach(struct xdp_program *program)
{
	close(program->link);
	close(program->socket_map);
	g_free(program);
}
