/* Retries the first call to etcd, which may start later than its nodes. */
#include "sched/cluster/membership/join.h"

#include <poll.h>

#include "sched/cluster/membership/election.h"
#include "sched/spec/problem.h"

#define RETRY_MS 500
#define TRIES_PER_WARNING 20

bool join_await(struct membership *membership, const struct cluster_options *options,
                unsigned *tries, int interrupt, GError **error)
{
	do {
		g_autoptr(GError) failure = NULL;

		if (membership_fetch(membership, options, &failure))
			return true;
		if (etcd_is_hopeless(failure))
			return refuse(error, PROBLEM_FAILED, "%s", failure->message);
		if ((*tries)++ % TRIES_PER_WARNING == 0)
			g_warning("waiting for etcd: %s", failure->message);
	} while (poll(&(struct pollfd){.fd = interrupt, .events = POLLIN}, 1, RETRY_MS) <= 0);
	return false;
}
