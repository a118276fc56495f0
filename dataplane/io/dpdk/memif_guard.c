/* Holds EAL's interrupt thread, and follows the memif link from it. memif_guard.h says why. */
#include "dataplane/io/dpdk/memif_guard.h"

#include <dlfcn.h>
#include <errno.h>
#include <glib.h>
#include <pthread.h>
#include <rte_alarm.h>
#include <rte_ethdev.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "shm/base/clock.h"
#include "shm/base/invariant.h"

/* How long the interrupt thread is held, and then free. With a peer there is only its leaving
 * to notice; without one, a handshake needs many turns and the pollers have nothing to do. */
#define HELD_CONNECTED_NS (20 * NS_PER_MS)
#define FREE_CONNECTED_US 50
#define HELD_ALONE_NS NS_PER_MS
#define FREE_ALONE_US 10000

/* A client waits this long for its handshake, enough on a loaded machine, before it starts anew. */
#define RESTART_NS NS_PER_SECOND

struct memif_guard {
	/* Pollers share the lock, and the interrupt thread has it alone whenever it is free to run.
	 * Readers go first, so that its waiting never delays a poller. */
	pthread_rwlock_t lock;
	uint16_t port;
	unsigned queues;
	bool server;
	bool started;
	int64_t restart_at;
	_Atomic unsigned connected_queues;
	_Atomic bool closing;
	sem_t held; /* posted when the thread is first captured, and when it is held for good */
};

static _Thread_local bool is_interrupt_thread;

/*
 * Takes the place of libc's. If a client has left before the driver can greet it, the driver closes
 * the connection and goes on watching it, and EAL aborts. So it is told that the greeting was sent.
 * It then reads the end of the connection, which it handles well.
 */
ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	static _Thread_local __typeof__(sendmsg) *next;

	if (next == NULL)
		next = (__typeof__(next))dlsym(RTLD_NEXT, "sendmsg");

	ssize_t sent = next(fd, message, flags);

	return sent < 0 && errno == EPIPE && is_interrupt_thread
	               ? (ssize_t)message->msg_iov->iov_len
	               : sent;
}

/* From the memif protocol: a ring is a header that starts with the cookie, and then a power of two
 * of descriptors. A client lays its rings end to end at the start of its first region. */
#define RING_COOKIE 0x3e31f20
#define RING_HEADER_SIZE 128
#define DESCRIPTOR_SIZE 16
#define DESCRIPTORS_MAX (1 << 14)

static size_t count_rings(const uint8_t *region, size_t size, size_t ring_size)
{
	size_t count = 0;

	while ((count + 1) * ring_size <= size &&
	       *(const uint32_t *)(region + count * ring_size) == RING_COOKIE)
		count++;
	return count;
}

static unsigned pairs_in_region(const uint8_t *region, size_t size)
{
	for (size_t descriptors = 1; descriptors <= DESCRIPTORS_MAX; descriptors *= 2) {
		size_t ring_size = RING_HEADER_SIZE + descriptors * DESCRIPTOR_SIZE;
		size_t rings = count_rings(region, size, ring_size);

		if (rings >= 2)
			return rings / 2;
	}
	return 0;
}

/* A line of /proc/self/maps starts with "START-END". */
static unsigned pairs_in_mapping(const char *line)
{
	char *rest;
	uintptr_t start = g_ascii_strtoull(line, &rest, 16);
	uintptr_t end = g_ascii_strtoull(rest + 1, NULL, 16);

	return pairs_in_region((const uint8_t *)start, end - start);
}

/*
 * Returns how many queues the connected client has brought, or 0 if its rings can't be found. DPDK
 * does not tell, yet a server must know: a queue that the client left out points at the first
 * queue's ring, and polling it would ruin both. The process must have only one memif port.
 */
static unsigned client_queue_pairs(void)
{
	g_autofree char *maps = NULL;

	if (!g_file_get_contents("/proc/self/maps", &maps, NULL, NULL))
		return 0;

	g_auto(GStrv) lines = g_strsplit(maps, "\n", -1);
	unsigned pairs = 0;

	for (char **line = lines; *line != NULL && pairs == 0; line++)
		if (strstr(*line, "/memfd:memif") != NULL)
			pairs = pairs_in_mapping(*line);
	return pairs;
}

static bool link_is_up(const struct memif_guard *guard)
{
	struct rte_eth_link link;

	return guard->started && rte_eth_link_get_nowait(guard->port, &link) == 0 &&
	       link.link_status == RTE_ETH_LINK_UP;
}

/* A client connects only when its port starts. */
static void start_port(struct memif_guard *guard)
{
	if (guard->started)
		rte_eth_dev_stop(guard->port);
	guard->started = rte_eth_dev_start(guard->port) == 0;
	guard->restart_at = clock_ns() + (guard->started ? RESTART_NS : RESTART_NS / 4);
}

static void follow_link(struct memif_guard *guard)
{
	if (!link_is_up(guard)) {
		guard->connected_queues = 0;
		if (!guard->server && clock_ns() >= guard->restart_at)
			start_port(guard);
	} else if (guard->connected_queues == 0) {
		unsigned offered = guard->server ? client_queue_pairs() : guard->queues;

		guard->connected_queues = CLAMP(offered, 1, guard->queues);
	}
}

/* An alarm callback on the interrupt thread, which has the lock for writing on entry and exit. */
static void hold_thread(void *argument)
{
	struct memif_guard *guard = argument;

	follow_link(guard);

	bool connected = guard->connected_queues > 0;

	pthread_rwlock_unlock(&guard->lock);
	sleep_ns(connected ? HELD_CONNECTED_NS : HELD_ALONE_NS);
	pthread_rwlock_wrlock(&guard->lock);
	if (guard->closing) {
		sem_post(&guard->held);
		for (;;)
			pause();
	}
	if (rte_eal_alarm_set(connected ? FREE_CONNECTED_US : FREE_ALONE_US, hold_thread, guard) !=
	    0)
		g_error("cannot set an alarm to guard the memif port");
}

static void capture_thread(void *argument)
{
	struct memif_guard *guard = argument;

	is_interrupt_thread = true;
	pthread_rwlock_wrlock(&guard->lock);
	start_port(guard);
	sem_post(&guard->held);
	hold_thread(guard);
}

static void wait_until_held(struct memif_guard *guard)
{
	while (sem_wait(&guard->held) != 0)
		continue;
}

struct memif_guard *memif_guard_open(uint16_t port, unsigned queues, bool server)
{
	struct memif_guard *guard = g_new0(struct memif_guard, 1);

	assert(queues > 0);
	guard->port = port;
	guard->queues = queues;
	guard->server = server;
	pthread_rwlock_init(&guard->lock, NULL);
	sem_init(&guard->held, 0, 0);
	if (rte_eal_alarm_set(1, capture_thread, guard) != 0)
		g_error("cannot set an alarm to guard the memif port");
	wait_until_held(guard);
	return guard;
}

/* The guard is not freed: the held thread is still inside it. */
void memif_guard_close(struct memif_guard *guard)
{
	guard->closing = true;
	wait_until_held(guard);
}

unsigned memif_guard_enter(struct memif_guard *guard)
{
	pthread_rwlock_rdlock(&guard->lock);
	return guard->connected_queues;
}

unsigned memif_guard_queues(const struct memif_guard *guard)
{
	return guard->connected_queues;
}

void memif_guard_leave(struct memif_guard *guard)
{
	pthread_rwlock_unlock(&guard->lock);
}
