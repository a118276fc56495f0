/* Opens the one DPDK port, and lets pollers in and out. */
#include "dataplane/io/dpdk/port.h"

#include <signal.h>

#include "dataplane/io/dpdk/keeper.h"
#include "dataplane/io/dpdk/memif_guard.h"
#include "shm/base/clock.h"
#include "shm/base/thread_signals.h"

/* A memif peer that pauses for less is still there, and its next frames should not find a poller
 * waiting to get back in. */
#define LULL_NS (10 * NS_PER_MS)

struct port *port_open(const struct eal_options *options, const struct net_host *host,
                       struct port_status *status, GError **error)
{
	struct port *port = g_new0(struct port, 1);
	sigset_t blocked = thread_blocked_signals();
	sigset_t before;

	assert(options->queues > 0);
	/* EAL's threads inherit this mask, and so never take the program's signals. */
	pthread_sigmask(SIG_BLOCK, &blocked, &before);
	port->queues = options->queues;
	port->host = *host;
	if (eal_start(options, error))
		port->keeper = keeper_start(port, status, error);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (port->keeper != NULL)
		return port;
	/* A port that is left open can leave an XDP program or a socket file behind. */
	uint16_t id;

	RTE_ETH_FOREACH_DEV(id)
	{
		rte_eth_dev_close(id);
	}
	g_free(port);
	return NULL;
}

void port_close(struct port *port)
{
	if (keeper_stop(port->keeper))
		rte_eal_cleanup();
	g_free(port);
}

/* The keeper clears `is_open` and then reads `pollers`, so one of the two sees the other. */
unsigned port_enter(struct port *port)
{
	if (port->guard != NULL)
		return memif_guard_enter(port->guard);
	if (!port_is_open(port))
		return 0;
	port->pollers++;
	if (port->is_open)
		return port->queues;
	port->pollers--;
	return 0;
}

void port_leave(struct port *port, unsigned usable)
{
	if (port->guard != NULL)
		memif_guard_leave(port->guard);
	else if (usable > 0)
		port->pollers--;
}

unsigned port_sleep(struct port *port, unsigned usable, int64_t span_ns, int64_t quiet_ns)
{
	if (usable > 0 && quiet_ns < LULL_NS && port_is_open(port)) {
		sleep_ns(span_ns);
		return usable;
	}
	port_leave(port, usable);
	sleep_ns(span_ns);
	return port_enter(port);
}
