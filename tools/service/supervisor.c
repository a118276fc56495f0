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
	int either; /* an epoll of the next two, and of what else is watched */
	int signals;
	int beat;
	uint64_t watchdog_us;
	bool has_passed_on;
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

/* Without a watchdog the timeout is 0, and so the timer never fires. */
static void set_beat(struct supervisor *supervisor, uint64_t timeout_us)
{
	struct timespec period =
		timespec_from_ns((int64_t)timeout_us * NS_PER_US / BEATS_PER_TIMEOUT);

	supervisor->watchdog_us = timeout_us;
	timerfd_settime(supervisor->beat, 0, &(struct itimerspec){period, period}, NULL);
}

bool supervisor_watch(const struct supervisor *supervisor, int descriptor)
{
	return descriptor >= 0 && epoll_ctl(supervisor->either, EPOLL_CTL_ADD, descriptor,
	                                    &(struct epoll_event){.events = EPOLLIN}) == 0;
}

void supervisor_unwatch(const struct supervisor *supervisor, int descriptor)
{
	epoll_ctl(supervisor->either, EPOLL_CTL_DEL, descriptor, NULL);
}

struct supervisor *supervisor_create(GError **error)
{
	struct supervisor *supervisor = g_new0(struct supervisor, 1);
	uint64_t watchdog_us = 0;

	supervisor->either = epoll_create1(EPOLL_CLOEXEC);
	supervisor->signals = catch_signals();
	supervisor->beat = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (supervisor_watch(supervisor, supervisor->signals) &&
	    supervisor_watch(supervisor, supervisor->beat)) {
		set_beat(supervisor, sd_watchdog_enabled(0, &watchdog_us) > 0 ? watchdog_us : 0);
		return supervisor;
	}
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
	if (!supervisor->has_passed_on)
		sd_notify(0, "STOPPING=1");
	return ORDER_STOP;
}

bool supervisor_will_stop(void)
{
	sigset_t pending;

	sigpending(&pending);
	return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM);
}

const char *supervisor_address(void)
{
	return g_getenv("NOTIFY_SOCKET");
}

uint64_t supervisor_watchdog_us(const struct supervisor *supervisor)
{
	return supervisor->watchdog_us;
}

void supervisor_join(struct supervisor *supervisor, const char *address, uint64_t watchdog_us)
{
	g_setenv("NOTIFY_SOCKET", address, TRUE);
	set_beat(supervisor, watchdog_us);
}

/* The watchdog is fed once more, so that the successor has a whole timeout to open a card. */
void supervisor_pass_to(struct supervisor *supervisor, pid_t successor)
{
	sd_notifyf(0, "MAINPID=%d%s", successor, supervisor->watchdog_us > 0 ? "\nWATCHDOG=1" : "");
	set_beat(supervisor, 0);
	supervisor->has_passed_on = true;
}

void supervisor_tell_ready(const char *status)
{
	sd_notifyf(0, "READY=1\nSTATUS=%s", status);
}

void supervisor_tell_reloading(void)
{
	sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" G_GINT64_FORMAT, g_get_monotonic_time());
}
