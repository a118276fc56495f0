#include "dataplane/io/dpdk/memif_guard.h"

#include <glib.h>
#include <pthread.h>
#include <rte_alarm.h>
#include <rte_ethdev.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <unistd.h>

#include "shm/base/clock.h"
#include "dataplane/io/dpdk/memif_rings.h"

/* How long the interrupt thread is held, and then let out. With a peer there is only its leaving
 * to notice; without one, a handshake needs many turns and the pollers have nothing to do. */
#define HELD_CONNECTED_NS (20 * NS_PER_MS)
#define OUT_CONNECTED_US 50
#define HELD_ALONE_NS NS_PER_MS
#define OUT_ALONE_US 10000

/* Long enough for a handshake on a loaded machine. */
#define REDIAL_NS NS_PER_SECOND

struct memif_gate {
	/* Pollers share it. The interrupt thread has it alone whenever it is out. Readers go first,
	 * so that waiting for it never holds a poller up. */
	pthread_rwlock_t lock;
	uint16_t port;
	unsigned queues;
	bool server;
	bool started;
	int64_t dial_at;
	unsigned connected_queues;
	_Atomic bool closing;
	sem_t held; /* posted when the thread is first caught, and when it is held for good */
};

static bool link_is_up(const struct memif_gate *gate)
{
	struct rte_eth_link link;

	return gate->started && rte_eth_link_get_nowait(gate->port, &link) == 0 &&
	       link.link_status == RTE_ETH_LINK_UP;
}

/* A client connects only when its port starts. */
static void dial(struct memif_gate *gate)
{
	if (gate->started)
		rte_eth_dev_stop(gate->port);
	gate->started = rte_eth_dev_start(gate->port) == 0;
	gate->dial_at = clock_ns() + (gate->started ? REDIAL_NS : REDIAL_NS / 4);
}

static void follow_link(struct memif_gate *gate)
{
	if (!link_is_up(gate)) {
		gate->connected_queues = 0;
		if (!gate->server && clock_ns() >= gate->dial_at)
			dial(gate);
	} else if (gate->connected_queues == 0) {
		unsigned offered = gate->server ? memif_queue_pairs() : gate->queues;

		gate->connected_queues = CLAMP(offered, 1, gate->queues);
	}
}

static void hold(void *argument)
{
	struct memif_gate *gate = argument;

	follow_link(gate);

	bool connected = gate->connected_queues > 0;

	pthread_rwlock_unlock(&gate->lock);
	sleep_ns(connected ? HELD_CONNECTED_NS : HELD_ALONE_NS);
	pthread_rwlock_wrlock(&gate->lock);
	if (gate->closing) {
		sem_post(&gate->held);
		for (;;)
			pause();
	}
	if (rte_eal_alarm_set(connected ? OUT_CONNECTED_US : OUT_ALONE_US, hold, gate) != 0)
		g_error("cannot set an alarm to guard the memif port");
}

static void catch_thread(void *argument)
{
	struct memif_gate *gate = argument;

	pthread_rwlock_wrlock(&gate->lock);
	dial(gate);
	sem_post(&gate->held);
	hold(gate);
}

static void wait_until_held(struct memif_gate *gate)
{
	while (sem_wait(&gate->held) != 0)
		continue;
}

struct memif_gate *memif_gate_open(uint16_t port, unsigned queues, bool server)
{
	struct memif_gate *gate = g_new0(struct memif_gate, 1);

	gate->port = port;
	gate->queues = queues;
	gate->server = server;
	pthread_rwlock_init(&gate->lock, NULL);
	sem_init(&gate->held, 0, 0);
	if (rte_eal_alarm_set(1, catch_thread, gate) != 0)
		g_error("cannot set an alarm to guard the memif port");
	wait_until_held(gate);
	return gate;
}

/* The gate is not freed: the held thread is still inside it. */
void memif_gate_close(struct memif_gate *gate)
{
	gate->closing = true;
	wait_until_held(gate);
}

unsigned memif_gate_enter(struct memif_gate *gate)
{
	pthread_rwlock_rdlock(&gate->lock);
	return gate->connected_queues;
}

unsigned memif_gate_queues(const struct memif_gate *gate)
{
	return gate->connected_queues;
}

void memif_gate_leave(struct memif_gate *gate)
{
	pthread_rwlock_unlock(&gate->lock);
}
