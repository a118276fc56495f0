/* Catches signals, and feeds systemd's watchdog for as long as every worker runs. */
#include "tools/service/supervisor.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "shm/base/clock.h"

/* The watchdog is fed this often in its timeout, so that one missed beat does no harm. */
#define BEATS_PER_TIMEOUT 4

struct supervisor {
	int either; /* an epoll of the next two */
	int signals;
	int beat;
	uint64_t polls[WORKERS_MAX]; /* as of the last beat */
};

static int catch_signals(void)
{
	sigset_t caught;

	/* A closed pipe and a file that may not grow are errors to handle, not reasons to die. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&caught);
	sigaddset(&caught, SIGHUP);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &caught, NULL);
	return signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Without a watchdog the timer is never set, and so never fires. */
static int start_beat(void)
{
	int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	uint64_t timeout_us = 0;

	if (timer >= 0 && sd_watchdog_enabled(0, &timeout_us) > 0) {
		struct timespec period =
			timespec_from_ns((int64_t)timeout_us * NS_PER_US / BEATS_PER_TIMEOUT);

		timerfd_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
	}
	return timer;
}

static bool watch(const struct supervisor *supervisor, int descriptor)
{
	return descriptor >= 0 && epoll_ctl(supervisor->either, EPOLL_CTL_ADD, descriptor,
	                                    &(struct epoll_event){.events = EPOLLIN}) == 0;
}

struct supervisor *supervisor_create(GError **error)
{
	struct supervisor *supervisor = g_new0(struct supervisor, 1);

	supervisor->either = epoll_create1(EPOLL_CLOEXEC);
	supervisor->signals = catch_signals();
	supervisor->beat = start_beat();
	if (watch(supervisor, supervisor->signals) && watch(supervisor, supervisor->beat))
		return supervisor;
	refuse(error, PROBLEM_FAILED, "cannot catch signals: %s", g_strerror(errno));
	supervisor_destroy(supervisor);
	return NULL;
}

void supervisor_destroy(struct supervisor *supervisor)
{
	close(supervisor->either);
	close(supervisor->signals);
	close(supervisor->beat);
	g_free(supervisor);
}

int supervisor_descriptor(const struct supervisor *supervisor)
{
	return supervisor->either;
}

/* Even an idle worker polls several times a second, so a count that stands still is a stall. */
static void feed_watchdog(struct supervisor *supervisor, const struct shm *shm)
{
	bool all_run = true;

	for (unsigned i = 0; i < shm->worker_count; i++) {
		uint64_t polls = shm->channels[i].counters->counts[COUNT_POLLS];

		if (polls == supervisor->polls[i] && polls > 0) {
			g_warning("the watchdog goes unfed, since worker %u has stalled", i);
			all_run = false;
		}
		supervisor->polls[i] = polls;
	}
	if (all_run)
		sd_notify(0, "WATCHDOG=1");
}

enum order supervisor_attend(struct supervisor *supervisor, const struct shm *shm)
{
	struct signalfd_siginfo caught;
	uint64_t beats;

	if (read(supervisor->beat, &beats, sizeof(beats)) == sizeof(beats))
		feed_watchdog(supervisor, shm);
	if (read(supervisor->signals, &caught, sizeof(caught)) != sizeof(caught))
		return ORDER_CARRY_ON;
	if (caught.ssi_signo == SIGHUP)
		return ORDER_RELOAD;
	sd_notify(0, "STOPPING=1");
	return ORDER_STOP;
}

void supervisor_tell_ready(const char *status)
{
	sd_notifyf(0, "READY=1\nSTATUS=%s", status);
}

void supervisor_tell_reloading(void)
{
	sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" G_GINT64_FORMAT, g_get_monotonic_time());
}
