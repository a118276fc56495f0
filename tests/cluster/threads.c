/* Threads as coroutines under one seeded scheduler, with their clocks, locks and randomness. */
#include <sodium.h>

#include "tests/cluster/cluster.h"
#include "tests/cluster/coroutine.h"

#define THREADS_MAX 64

/* Waits that are shorter than this are those of loops that poll. */
#define SHORT_NAP (20 * MS)
#define LONG_NAP (60 * MS)

/* A loop that never waits still takes time. */
#define TURN_TIME 20

struct thread {
	struct coroutine *coroutine;
	struct process *process;
	const char *name;
	GThreadFunc run;
	void *argument;
	void *result;
	bool has_ended;

	/* What it waits for. */
	condition *holds;
	const void *subject;
	int64_t deadline; /* on its process's clock */
	int64_t stalled_until;
	const GCond *cond; /* until that is signalled */
};

struct alarm {
	int64_t time;
	void (*call)(void *argument);
	void *argument;
};

/* The wrapped calls carry no context. */
static struct scheduler {
	struct cluster *cluster;
	struct thread *threads[THREADS_MAX];
	int count;
	struct thread *running;
	struct process *process;
	GArray *alarms; /* the latest first */
} scheduler;

void threads_init(struct cluster *cluster)
{
	scheduler = (struct scheduler){.cluster = cluster,
	                               .alarms = g_array_new(FALSE, FALSE, sizeof(struct alarm))};
	g_random_set_seed(g_rand_int(cluster->world->random));
}

void threads_free(void)
{
	require(scheduler.count == 0);
	threads_run_until(FOREVER);
	g_array_unref(scheduler.alarms);
	scheduler = (struct scheduler){0};
}

struct process *this_process(void)
{
	assert(scheduler.process != NULL);
	return scheduler.process;
}

void enter_process(struct process *process)
{
	scheduler.process = process;
}

bool on_main_thread(void)
{
	return (GThread *)scheduler.running == this_process()->main_thread;
}

static int64_t clock_of(const struct process *process)
{
	return process->clock_offset + process->cluster->now * process->clock_rate / 1000;
}

void call_at(int64_t time, void (*call)(void *argument), void *argument)
{
	GArray *alarms = scheduler.alarms;
	guint place = alarms->len;

	while (place > 0 && g_array_index(alarms, struct alarm, place - 1).time <= time)
		place--;
	g_array_insert_vals(alarms, place, &(struct alarm){time, call, argument}, 1);
}

/* Makes the calls that are due, and returns the time of the next. */
static int64_t ring_alarms(void)
{
	GArray *alarms = scheduler.alarms;

	while (alarms->len > 0) {
		struct alarm alarm = g_array_index(alarms, struct alarm, alarms->len - 1);

		if (alarm.time > scheduler.cluster->now)
			return alarm.time;
		g_array_set_size(alarms, alarms->len - 1);
		if (alarm.call != NULL)
			alarm.call(alarm.argument);
	}
	return FOREVER;
}

/* When it may go on, unless something else happens first. */
static int64_t wake_time(const struct thread *thread)
{
	const struct process *process = thread->process;
	int64_t soonest = MAX(process->paused_until, thread->stalled_until);

	if (thread->has_ended)
		return FOREVER;
	if (thread->holds != NULL && thread->holds(thread->subject))
		return soonest;
	if (thread->deadline == FOREVER)
		return FOREVER;
	return MAX(soonest,
	           ((thread->deadline - process->clock_offset) * 1000 + process->clock_rate - 1) /
	                   process->clock_rate);
}

static void run_thread(void *argument)
{
	struct thread *thread = argument;

	thread->result = thread->run(thread->argument);
	thread->has_ended = true;
}

static void resume(struct thread *thread)
{
	scheduler.running = thread;
	scheduler.process = thread->process;
	coroutine_resume(thread->coroutine);
	scheduler.running = NULL;
	scheduler.process = NULL;
}

void threads_run_until(int64_t time)
{
	struct cluster *cluster = scheduler.cluster;

	for (;;) {
		struct thread *ready[THREADS_MAX];
		int count = 0;
		int64_t next = ring_alarms();

		for (int i = 0; i < scheduler.count; i++) {
			int64_t wakes = wake_time(scheduler.threads[i]);

			if (wakes <= cluster->now)
				ready[count++] = scheduler.threads[i];
			next = MIN(next, wakes);
		}
		if (count > 0) {
			resume(ready[count > 1 ? draw(cluster->world, count) : 0]);
			continue;
		}
		cluster->now = MIN(next, time);
		cluster->world->now = cluster->now / MS;
		if (next >= time)
			return;
	}
}

bool thread_wait(condition *holds, const void *subject, int64_t length)
{
	struct cluster *cluster = scheduler.cluster;
	struct thread *thread = scheduler.running;

	assert(thread != NULL);
	thread->holds = holds;
	thread->subject = subject;
	thread->deadline = length == FOREVER ? FOREVER : clock_of(thread->process) + length;
	if (mishap(cluster->world, 8000)) {
		tell(cluster->world, "node %u: its %s thread stalls", thread->process->host,
		     thread->name);
		thread->stalled_until = cluster->now + draw(cluster->world, 4000 * MS);
		cluster->met[MET_STALL]++;
	}
	coroutine_yield();
	return holds != NULL && holds(subject);
}

bool thread_nap(condition *holds, const void *subject, int64_t length)
{
	struct cluster *cluster = scheduler.cluster;
	bool races = cluster->races_left > 0 && !on_main_thread();

	scheduler.running->stalled_until = cluster->now + TURN_TIME;
	if (length > 0 && length < SHORT_NAP && !races)
		length += draw(cluster->world, LONG_NAP);
	return thread_wait(holds, subject, length);
}

GThread *thread_start(struct process *process, const char *name, GThreadFunc run, void *argument)
{
	struct thread *thread = g_new(struct thread, 1);

	require(scheduler.count < THREADS_MAX);
	*thread = (struct thread){coroutine_create(run_thread, thread), process, name, run,
	                          .argument = argument};
	scheduler.threads[scheduler.count++] = thread;
	return (GThread *)thread;
}

bool thread_has_ended(const void *thread)
{
	return ((const struct thread *)thread)->has_ended;
}

WRAPS(g_thread_new);
GThread *__wrap_g_thread_new(const char *name, GThreadFunc run, void *argument)
{
	return thread_start(this_process(), name, run, argument);
}

WRAPS(g_thread_try_new);
GThread *__wrap_g_thread_try_new(const char *name, GThreadFunc run, void *argument,
                                 GError **error UNUSED)
{
	return thread_start(this_process(), name, run, argument);
}

WRAPS(g_thread_join);
void *__wrap_g_thread_join(GThread *handle)
{
	g_autofree struct thread *thread = (struct thread *)handle;
	int place = 0;

	if (!thread->has_ended)
		thread_wait(thread_has_ended, thread, FOREVER);
	while (scheduler.threads[place] != thread)
		place++;
	scheduler.threads[place] = scheduler.threads[--scheduler.count];
	coroutine_destroy(thread->coroutine);
	return thread->result;
}

/* So the product's assertions of which thread owns what still hold it to that. */
WRAPS(pthread_self);
pthread_t __wrap_pthread_self(void)
{
	return (pthread_t)scheduler.running;
}

static bool is_unlocked(const void *mutex)
{
	return ((const GMutex *)mutex)->p == NULL;
}

WRAPS(g_mutex_lock);
void __wrap_g_mutex_lock(GMutex *mutex)
{
	/* Another thread may get there first. */
	if (!is_unlocked(mutex) ||
	    (scheduler.running != NULL && mishap(scheduler.cluster->world, 30)))
		thread_wait(is_unlocked, mutex, FOREVER);
	mutex->p = mutex;
}

WRAPS(g_mutex_unlock);
void __wrap_g_mutex_unlock(GMutex *mutex)
{
	require(!is_unlocked(mutex));
	mutex->p = NULL;
}

static bool is_signalled(const void *thread)
{
	return ((const struct thread *)thread)->cond == NULL;
}

static bool await_signal(GCond *cond, GMutex *mutex, int64_t length)
{
	struct thread *thread = scheduler.running;

	thread->cond = cond;
	g_mutex_unlock(mutex);

	bool was_signalled = thread_nap(is_signalled, thread, length);

	thread->cond = NULL;
	g_mutex_lock(mutex);
	return was_signalled;
}

WRAPS(g_cond_wait);
void __wrap_g_cond_wait(GCond *cond, GMutex *mutex)
{
	await_signal(cond, mutex, FOREVER);
}

WRAPS(g_cond_wait_until);
gboolean __wrap_g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 until)
{
	return await_signal(cond, mutex, until - clock_of(this_process()));
}

static void wake_waiters(const GCond *cond, int most)
{
	for (int i = 0; i < scheduler.count && most > 0; i++) {
		if (scheduler.threads[i]->cond == cond) {
			scheduler.threads[i]->cond = NULL;
			most--;
		}
	}
}

WRAPS(g_cond_signal);
void __wrap_g_cond_signal(GCond *cond)
{
	wake_waiters(cond, 1);
}

WRAPS(g_cond_broadcast);
void __wrap_g_cond_broadcast(GCond *cond)
{
	wake_waiters(cond, THREADS_MAX);
}

WRAPS(g_usleep);
void __wrap_g_usleep(gulong microseconds)
{
	thread_wait(NULL, NULL, (int64_t)microseconds);
}

WRAPS(g_get_monotonic_time);
gint64 __wrap_g_get_monotonic_time(void)
{
	return clock_of(this_process());
}

WRAPS(g_get_real_time);
gint64 __wrap_g_get_real_time(void)
{
	return 1800000000 * G_TIME_SPAN_SECOND + clock_of(this_process());
}

/* Computing takes no time. */
WRAPS(clock_gettime);
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	int64_t now = clock == CLOCK_MONOTONIC ? clock_of(this_process()) : 0;

	*time = (struct timespec){now / G_TIME_SPAN_SECOND, now % G_TIME_SPAN_SECOND * 1000};
	return 0;
}

WRAPS(randombytes_buf);
void __wrap_randombytes_buf(void *const bytes, const size_t size)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] = draw(scheduler.cluster->world, 256);
}
