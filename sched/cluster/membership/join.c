/* Chooses the etcd and fetches the secret, with retries: etcd may start later than its nodes. */
#include "sched/cluster/membership/join.h"

#include <poll.h>

#include "sched/cluster/membership/secret.h"
#include "sched/cluster/membership/survey.h"
#include "sched/spec/problem.h"

#define RETRY_MS 500
#define TRIES_PER_WARNING 20

static bool choose_etcd(struct etcd *etcd, const struct cluster_options *options, GError **error)
{
	return etcd_shared_of(etcd)->cluster_id != 0 || survey_choose_etcd(etcd, options, error);
}

bool join_check(const struct cluster_options *options, GError **error)
{
	struct etcd *etcd = etcd_open(&options->etcd);
	bool is_good = choose_etcd(etcd, options, error) && secret_check(etcd, options, error);

	etcd_close(etcd);
	return is_good;
}

static bool join_once(struct membership *membership, const struct cluster_options *options,
                      GError **error)
{
	struct etcd *etcd = etcd_open(&options->etcd);
	bool is_member =
		choose_etcd(etcd, options, error) && secret_fetch(membership, etcd, options, error);

	g_strlcpy(membership->address, etcd_local_address(etcd), sizeof(membership->address));
	/* A restore may have given etcd a new id since it was chosen. */
	if (!is_member && etcd_has_met_stranger(etcd))
		etcd_shared_of(etcd)->cluster_id = 0;
	etcd_close(etcd);
	return is_member;
}

bool join_await(struct membership *membership, const struct cluster_options *options,
                unsigned *tries, int interrupt, GError **error)
{
	do {
		g_autoptr(GError) failure = NULL;

		if (join_once(membership, options, &failure))
			return true;
		if (etcd_is_hopeless(failure))
			return refuse(error, PROBLEM_FAILED, "%s", failure->message);
		if ((*tries)++ % TRIES_PER_WARNING == 0)
			g_warning("waiting for etcd: %s", failure->message);
	} while (poll(&(struct pollfd){.fd = interrupt, .events = POLLIN}, 1, RETRY_MS) <= 0);
	return false;
}
