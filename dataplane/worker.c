/* The worker's loop: receive a burst, answer it, send the replies, and back off when idle. */
#include "dataplane/worker.h"

#include <pthread.h>
#include <signal.h>
#include <sodium.h>
#include <sys/prctl.h>

#include "dataplane/wire/message.h"
#include "shm/base/clock.h"
#include "shm/base/thread_signals.h"
#include "shm/memory/rcu.h"

#define SHORTEST_WAIT_NS (20 * NS_PER_US)

/* The longest sleep while answers are owed. It is well under a commit, so it adds little delay. */
#define ANSWER_WAIT_NS (200 * NS_PER_US)

/* A core can take milliseconds to wake, in which a busy queue overflows. So each poll with work
 * earns a little more polling, and a worker under load rides out a pause in its traffic. */
#define SPIN_CREDIT_NS (5 * NS_PER_US)
#define SPIN_CREDIT_MAX_NS (10 * NS_PER_MS)

#define HELD_WAIT_NS NS_PER_MS

enum worker_order {
	WORKER_SERVE,
	WORKER_FINISH,
	WORKER_STOP,
};

struct worker {
	alignas(64) struct worker_options options;
	pthread_t thread;
	_Atomic enum worker_order order;
	_Atomic bool has_finished;
	void *queue;
	struct answerer *answerer;
	struct worker_counters *counters;
	int64_t idle_since;     /* 0 while there is work */
	int64_t idle_counted;   /* idle time up to here is in the counters */
	int64_t spin_credit_ns; /* polling that it has earned, beyond the driver's */
	uint8_t decided[BURST_MAX][WIRE_PAYLOAD_MAX];
};

static bool worker_running(const struct worker *worker)
{
	return atomic_load_explicit(&worker->order, memory_order_relaxed) == WORKER_SERVE;
}

/* While the port is down, answers stay in their ring, so that no ASSIGN goes into a dead link. */
static bool can_send(const struct worker *worker)
{
	const struct io_driver *driver = worker->options.driver;

	return driver->can_send == NULL || driver->can_send(worker->queue);
}

static bool send_decided(struct worker *worker, int64_t now)
{
	struct datagram replies[BURST_MAX];
	struct return_path paths[BURST_MAX];
	size_t count = 0;

	for (; count < BURST_MAX; count++) {
		uint8_t *payload = worker->decided[count];
		size_t size = answer_next_decided(worker->answerer, payload, &paths[count], now);

		if (size == 0)
			break;
		replies[count] = (struct datagram){.payload = payload, .size = size};
	}
	if (count > 0)
		worker->options.driver->send_deferred(worker->queue, replies, paths, count);
	return count > 0;
}

/* A transmit queue that is nearly full drops what comes last, so the order is: what the control
 * thread has decided, replies to holders, the rest. Returns whether there was anything to do. */
static bool poll_once(struct worker *worker, int64_t now)
{
	const struct io_driver *driver = worker->options.driver;
	const struct path_source paths = {.save = driver->save_path, .context = worker->queue};
	struct datagram burst[BURST_MAX];
	size_t heard;
	size_t count = driver->receive(worker->queue, burst, &heard);

	if (__builtin_expect(heard != count, false))
		answerer_note_others(worker->answerer, heard - count, count, now);

	uint32_t holders = answer_requests(worker->answerer, burst, count, &paths, now);
	uint32_t others = ((UINT64_C(1) << count) - 1) & ~holders;
	/* A frame proves the link, whatever the card says of it. */
	bool decided = (heard || can_send(worker)) && send_decided(worker, now);

	debug_assert((holders & ~((UINT64_C(1) << count) - 1)) == 0);
	if (holders != 0)
		driver->send(worker->queue, burst, holders);
	if (others != 0)
		driver->send(worker->queue, burst, others);
	counter_add(&worker->counters->counts[COUNT_POLLS], 1);
	counter_add(&worker->counters->counts[COUNT_EMPTY_POLLS], heard == 0);
	return heard > 0 || decided;
}

/*
 * Sleeps for a quarter of the time that the worker has been idle. It goes offline in RCU's sense
 * meanwhile, so that it delays no grace period.
 */
static void sleep_offline(struct worker *worker, int64_t idle_ns)
{
	const struct io_driver *driver = worker->options.driver;
	bool has_answers_due = answerer_expects_answers(worker->answerer) && can_send(worker);
	int64_t longest = has_answers_due ? ANSWER_WAIT_NS : driver->longest_wait_ns;
	/* A driver that does not spin is woken by packets, so it loses nothing by a long sleep. */
	int64_t span = driver->spin_ns == 0 ? longest : idle_ns / 4;

	rcu_thread_offline();
	driver->wait(worker->queue, CLAMP(span, SHORTEST_WAIT_NS, longest));
	rcu_thread_online();
}

static void back_off(struct worker *worker)
{
	int64_t spin_ns = worker->options.driver->spin_ns;
	int64_t now = clock_ns();

	if (worker->idle_since == 0)
		worker->idle_since = worker->idle_counted = now;
	if (now - worker->idle_since >= spin_ns) {
		if (spin_ns > 0 && worker->spin_credit_ns > 0) {
			worker->spin_credit_ns -= now - worker->idle_counted;
		} else {
			sleep_offline(worker, now - worker->idle_since);
			now = clock_ns();
		}
	}
	counter_add(&worker->counters->counts[COUNT_IDLE_NS], now - worker->idle_counted);
	worker->idle_counted = now;
}

static void note_work(struct worker *worker)
{
	worker->idle_since = 0;
	worker->spin_credit_ns =
		CLAMP(worker->spin_credit_ns, 0, SPIN_CREDIT_MAX_NS) + SPIN_CREDIT_NS;
}

static void serve(struct worker *worker)
{
	while (worker_running(worker)) {
		bool busy = poll_once(worker, shm_now(worker->options.shm));

		rcu_quiescent_state();
		if (busy)
			note_work(worker);
		else
			back_off(worker);
	}
}

/* A driver's wait would end at once, since requests are left in its queue. */
static void finish(struct worker *worker)
{
	while (worker->order == WORKER_FINISH && answerer_expects_answers(worker->answerer) &&
	       can_send(worker)) {
		bool has_sent = send_decided(worker, shm_now(worker->options.shm));

		rcu_thread_offline();
		if (!has_sent)
			sleep_ns(ANSWER_WAIT_NS);
		rcu_thread_online();
	}
	worker->has_finished = true;
}

static void *run(void *argument)
{
	struct worker *worker = argument;
	const struct worker_options *options = &worker->options;
	char name[16];

	g_snprintf(name, sizeof(name), "worker-%u", options->index);
	pthread_setname_np(pthread_self(), name);
	/* By default the kernel may stretch a sleep by 50 us, in which a fast queue overflows. */
	prctl(PR_SET_TIMERSLACK, 5 * NS_PER_US);

	while (options->is_held != NULL && *options->is_held && worker_running(worker))
		sleep_ns(HELD_WAIT_NS);
	worker->queue = options->driver->attach(options->io, options->index);
	rcu_register_thread();
	serve(worker);
	finish(worker);
	rcu_unregister_thread();
	if (options->driver->detach != NULL)
		options->driver->detach(worker->queue);
	return NULL;
}

/* Returns 0 or an errno. Signals are the daemon's, so the thread starts with them blocked. */
static int spawn(struct worker *worker)
{
	pthread_attr_t attributes;
	sigset_t signals = thread_blocked_signals();
	cpu_set_t cpus;

	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &signals);
	if (worker->options.cpu != WORKER_UNPINNED) {
		CPU_ZERO(&cpus);
		CPU_SET(worker->options.cpu, &cpus);
		pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus);
	}
	int failure = pthread_create(&worker->thread, &attributes, run, worker);

	pthread_attr_destroy(&attributes);
	return failure;
}

static void worker_free(struct worker *worker)
{
	if (worker->answerer != NULL)
		answerer_destroy(worker->answerer);
	g_aligned_free(worker);
}

struct worker *worker_start(const struct worker_options *options, GError **error)
{
	assert(options->index < options->shm->worker_count);
	/* Each worker has cache lines of its own, so that no two write the same one. */
	struct worker *worker = g_aligned_alloc0(1, sizeof(*worker), alignof(struct worker));
	uint64_t seed;

	randombytes_buf(&seed, sizeof(seed));
	worker->options = *options;
	worker->counters = options->shm->channels[options->index].counters;
	worker->answerer = answerer_create(options->shm, options->index, seed);

	int failure = worker->answerer == NULL ? ENOMEM : spawn(worker);

	if (failure != 0) {
		g_set_error(error, IO_ERROR, failure, "cannot start worker %u: %s", options->index,
		            g_strerror(failure));
		worker_free(worker);
		return NULL;
	}
	return worker;
}

void worker_ask_to_finish(struct worker *worker)
{
	assert(worker->order != WORKER_STOP);
	worker->order = WORKER_FINISH;
}

bool worker_has_finished(const struct worker *worker)
{
	return worker->has_finished;
}

void worker_ask_to_stop(struct worker *worker)
{
	worker->order = WORKER_STOP;
}

void worker_join(struct worker *worker)
{
	assert(worker->order == WORKER_STOP && !on_thread(worker->thread));
	pthread_join(worker->thread, NULL);
	worker_free(worker);
}
