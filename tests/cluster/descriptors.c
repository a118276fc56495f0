/* Descriptors, and the ways to wait for them: eventfd, epoll and poll. */
#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/cluster/cluster.h"

/* Above any real one. No number is used twice. */
#define FIRST_NUMBER (1 << 24)

struct eventfd {
	struct descriptor descriptor;
	eventfd_t count;
};

struct poller {
	struct descriptor descriptor;
	GArray *watched; /* their numbers */
};

struct nap {
	struct pollfd *watched;
	nfds_t count;
	const bool *ends_early;
};

static GPtrArray *table;

void descriptors_init(void)
{
	table = g_ptr_array_new();
}

void descriptors_free(void)
{
	for (guint i = 0; i < table->len; i++)
		require(table->pdata[i] == NULL);
	g_clear_pointer(&table, g_ptr_array_unref);
}

int descriptor_add(struct descriptor *descriptor)
{
	g_ptr_array_add(table, descriptor);
	return FIRST_NUMBER + (int)table->len - 1;
}

void *descriptor_find(int number)
{
	require(number >= FIRST_NUMBER && table->pdata[number - FIRST_NUMBER] != NULL);
	return table->pdata[number - FIRST_NUMBER];
}

static bool is_readable(int number)
{
	const struct descriptor *descriptor =
		number < 0 ? NULL : table->pdata[number - FIRST_NUMBER];

	return descriptor != NULL && descriptor->is_readable(descriptor);
}

WRAPS(close);
int __wrap_close(int number)
{
	if (number < FIRST_NUMBER)
		return __real_close(number);

	struct descriptor *descriptor = descriptor_find(number);

	table->pdata[number - FIRST_NUMBER] = NULL;
	descriptor->close(descriptor);
	return 0;
}

static bool has_counted(const void *counter)
{
	return ((const struct eventfd *)counter)->count > 0;
}

WRAPS(eventfd);
int __wrap_eventfd(unsigned count, int flags UNUSED)
{
	struct eventfd *counter = g_new(struct eventfd, 1);

	*counter = (struct eventfd){{has_counted, g_free}, count};
	return descriptor_add(&counter->descriptor);
}

WRAPS(eventfd_write);
int __wrap_eventfd_write(int number, eventfd_t count)
{
	((struct eventfd *)descriptor_find(number))->count += count;
	return 0;
}

WRAPS(eventfd_read);
int __wrap_eventfd_read(int number, eventfd_t *count)
{
	struct eventfd *counter = descriptor_find(number);

	*count = counter->count;
	counter->count = 0;
	errno = EAGAIN;
	return *count > 0 ? 0 : -1;
}

static bool watches_a_readable(const void *poller)
{
	const GArray *watched = ((const struct poller *)poller)->watched;

	for (guint i = 0; i < watched->len; i++)
		if (is_readable(g_array_index(watched, int, i)))
			return true;
	return false;
}

static void close_poller(void *poller)
{
	g_array_unref(((struct poller *)poller)->watched);
	g_free(poller);
}

WRAPS(epoll_create1);
int __wrap_epoll_create1(int flags UNUSED)
{
	struct poller *poller = g_new(struct poller, 1);

	*poller = (struct poller){{watches_a_readable, close_poller},
	                          g_array_new(FALSE, FALSE, sizeof(int))};
	return descriptor_add(&poller->descriptor);
}

WRAPS(epoll_ctl);
int __wrap_epoll_ctl(int poller, int operation, int number, struct epoll_event *event)
{
	assert(operation == EPOLL_CTL_ADD && event->events == EPOLLIN);
	g_array_append_val(((struct poller *)descriptor_find(poller))->watched, number);
	return 0;
}

static bool is_over(const void *subject)
{
	const struct nap *nap = subject;

	for (nfds_t i = 0; i < nap->count; i++)
		if (is_readable(nap->watched[i].fd))
			return true;
	return nap->ends_early != NULL && *nap->ends_early;
}

static int take_nap(struct nap nap, int64_t length)
{
	int count = 0;

	thread_nap(is_over, &nap, length);
	for (nfds_t i = 0; i < nap.count; i++) {
		nap.watched[i].revents = is_readable(nap.watched[i].fd) ? POLLIN : 0;
		count += nap.watched[i].revents != 0;
	}
	return count;
}

WRAPS(poll);
int __wrap_poll(struct pollfd *watched, nfds_t count, int milliseconds)
{
	return take_nap((struct nap){watched, count, NULL},
	                milliseconds < 0 ? FOREVER : milliseconds * MS);
}

/* A node's main thread polls its workers' rings, so its nap is long only while they are idle. */
WRAPS(ppoll);
int __wrap_ppoll(struct pollfd *watched, nfds_t count, const struct timespec *length,
                 const sigset_t *mask UNUSED)
{
	struct process *process = this_process();
	struct nap nap = {watched, count, NULL};

	if (on_main_thread()) {
		audit_node(process);
		heartbeats_after_node_turn(process);
		process->workers_had_requests = false;
		nap.ends_early = &process->workers_had_requests;
	}
	return take_nap(nap, length->tv_sec * G_TIME_SPAN_SECOND + length->tv_nsec / 1000);
}
