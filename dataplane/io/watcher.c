#include "dataplane/io/watcher.h"

#include <signal.h>

#include "shm/base/invariant.h"
#include "shm/base/thread_signals.h"

/* A look can cost a virtual function a few messages to its host, so they are not more frequent. */
#define PERIOD_US (200 * G_TIME_SPAN_MILLISECOND)

struct watcher {
	void (*look)(void *context, bool is_last);
	void *context;
	GThread *thread;

	GMutex lock; /* guards the rest */
	GCond changed;
	bool has_looked;
	bool is_woken;
	bool is_stopping;
};

/* Returns false once it is to stop. */
static bool await_next_look(struct watcher *watcher)
{
	int64_t due = g_get_monotonic_time() + PERIOD_US;

	g_mutex_lock(&watcher->lock);
	watcher->has_looked = true;
	g_cond_broadcast(&watcher->changed);
	while (!watcher->is_woken && !watcher->is_stopping &&
	       g_cond_wait_until(&watcher->changed, &watcher->lock, due))
		continue;
	watcher->is_woken = false;

	bool goes_on = !watcher->is_stopping;

	g_mutex_unlock(&watcher->lock);
	return goes_on;
}

static void *run(void *argument)
{
	struct watcher *watcher = argument;

	do
		watcher->look(watcher->context, false);
	while (await_next_look(watcher));
	watcher->look(watcher->context, true);
	return NULL;
}

struct watcher *watcher_start(void (*look)(void *context, bool is_last), void *context)
{
	struct watcher *watcher = g_new(struct watcher, 1);
	sigset_t blocked = thread_blocked_signals();
	sigset_t before;

	*watcher = (struct watcher){.look = look, .context = context};
	g_mutex_init(&watcher->lock);
	g_cond_init(&watcher->changed);
	/* The thread inherits this mask, and so never takes the program's signals. */
	pthread_sigmask(SIG_BLOCK, &blocked, &before);
	watcher->thread = g_thread_new("port", run, watcher);
	pthread_sigmask(SIG_SETMASK, &before, NULL);

	g_mutex_lock(&watcher->lock);
	while (!watcher->has_looked)
		g_cond_wait(&watcher->changed, &watcher->lock);
	g_mutex_unlock(&watcher->lock);
	return watcher;
}

static void raise_flag(struct watcher *watcher, bool *flag)
{
	g_mutex_lock(&watcher->lock);
	*flag = true;
	g_cond_broadcast(&watcher->changed);
	g_mutex_unlock(&watcher->lock);
}

void watcher_wake(struct watcher *watcher)
{
	raise_flag(watcher, &watcher->is_woken);
}

void watcher_stop(struct watcher *watcher)
{
	raise_flag(watcher, &watcher->is_stopping);
	g_thread_join(watcher->thread);
	g_cond_clear(&watcher->changed);
	g_mutex_clear(&watcher->lock);
	g_free(watcher);
}

static void publish(struct port_report *report, const struct port_condition *next)
{
	struct port_condition former = port_status_get(report->status);

	if (port_state_is_down(next->state) && strcmp(next->cause, former.cause) != 0)
		g_warning("%s", next->cause);
	else if (next->state == PORT_UP && port_state_is_down(former.state) && next->speed > 0)
		g_message("the port is up, at %u Mbit/s", next->speed);
	else if (next->state == PORT_UP && port_state_is_down(former.state))
		g_message("the port is up");
	if (report->has_condition && (next->state == PORT_UP) != (former.state == PORT_UP))
		report->status->events[PORT_LINK_CHANGE]++;
	report->has_condition = true;
	port_status_set(report->status, next);
}

void report_up(struct port_report *report, uint32_t speed)
{
	publish(report, &(struct port_condition){.state = PORT_UP, .speed = speed});
}

void report_no_peer(struct port_report *report)
{
	publish(report, &(struct port_condition){.state = PORT_NO_PEER});
}

void report_down(struct port_report *report, enum port_state state, const char *format, ...)
{
	struct port_condition condition = {.state = state};
	const char *end;
	va_list arguments;

	va_start(arguments, format);
	g_vsnprintf(condition.cause, sizeof(condition.cause), format, arguments);
	va_end(arguments);
	/* It goes into JSON, and may have been cut inside a character. */
	g_utf8_validate(condition.cause, -1, &end);
	condition.cause[end - condition.cause] = '\0';
	publish(report, &condition);
}

void report_counter(struct port_report *report, enum port_drop drop, uint64_t reading)
{
	assert(drop < PORT_DROPS);
	if (report->has_reading[drop] && reading > report->readings[drop])
		report->status->drops[drop] += reading - report->readings[drop];
	report->readings[drop] = reading;
	report->has_reading[drop] = true;
}

void report_forget_readings(struct port_report *report)
{
	memset(report->has_reading, 0, sizeof(report->has_reading));
}
