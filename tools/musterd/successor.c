/* Steps through the conversation of handover.h, within a time that the kernel enforces. */
#include "tools/musterd/successor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "shm/base/clock.h"
#include "tools/musterd/handover.h"

/* How often a wait looks for a signal to stop. */
#define LOOK_MS 20

/* A server that has given way and then does not answer or exit for so long is killed. */
#define PARTING_MS 10000

static_assert(HANDED_API == (int)LISTENER_API && HANDED_DEVICES == (int)LISTENER_DEVICES &&
                      HANDED_LINK == (int)LISTENER_LINK,
              "a listener is handed over under its own role");

struct successor {
	const struct config *config;
	int connection;
	int64_t files_read;
	int64_t timeout_ms;
	timer_t timers[2]; /* SIGALRM says why the process ends; SIGKILL ends even a stopped one */
	unsigned timer_count;
	int listener;
	int process;

	/* What the server has said. */
	json_t *welcome;
	int64_t drained_at;
	bool has_left;
};

static void give_up(int number G_GNUC_UNUSED)
{
	static const char words[] = "musterd: the takeover was not ready in time, so the running "
				    "server serves on; a large store may need a longer --timeout\n";

	(void)!write(STDERR_FILENO, words, sizeof(words) - 1);
	_exit(EXIT_FAILURE);
}

/* With 0, the process has all the time that it needs. */
static void set_timers(const struct successor *self, int64_t milliseconds)
{
	for (unsigned i = 0; i < self->timer_count; i++) {
		int64_t length =
			milliseconds > 0 ? milliseconds + (int64_t)i * HANDOVER_KILL_MS : 0;

		timer_settime(
			self->timers[i], 0,
			&(struct itimerspec){.it_value = timespec_from_ns(length * NS_PER_MS)},
			NULL);
	}
}

/* A successor that hung would keep the store locked, and the server may lack the right to kill it.
 */
static bool start_timers(struct successor *self, GError **error)
{
	static const int signals[] = {SIGALRM, SIGKILL};

	signal(SIGALRM, give_up);
	for (; self->timer_count < G_N_ELEMENTS(signals); self->timer_count++) {
		struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
		                         .sigev_signo = signals[self->timer_count]};

		if (timer_create(CLOCK_MONOTONIC, &event, &self->timers[self->timer_count]) != 0)
			return refuse(error, PROBLEM_FAILED, "cannot set a timer: %s",
			              g_strerror(errno));
	}
	set_timers(self, self->timeout_ms);
	return true;
}

struct successor *successor_connect(const struct config *config, int64_t files_read,
                                    int64_t timeout_ms, GError **error)
{
	int connection = handover_connect(config->state);

	if (connection < 0) {
		if (errno != ENOENT && errno != ECONNREFUSED)
			refuse(error, PROBLEM_FAILED, "cannot reach the server in %s: %s",
			       config->state, g_strerror(errno));
		return NULL;
	}

	struct successor *self = g_new(struct successor, 1);

	*self = (struct successor){config,     connection,     files_read,
	                           timeout_ms, .listener = -1, .process = -1};
	if (!start_timers(self, error)) {
		successor_destroy(self);
		return NULL;
	}
	handover_send(connection, "hello",
	              json_pack("{si sI sb sb so}", "protocol", HANDOVER_PROTOCOL, "timeout_ms",
	                        (json_int_t)timeout_ms, "is_node", config_has_cluster(config),
	                        "is_supervised", supervisor_address() != NULL, "cgroup",
	                        handover_cgroup()));
	return self;
}

static bool is_readable(int descriptor, int milliseconds)
{
	return poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, milliseconds) > 0;
}

static bool check_not_stopped(GError **error)
{
	return !supervisor_will_stop() ||
	       refuse(error, PROBLEM_FAILED, "told to stop, so the running server serves on");
}

/* Returns the next message that is no refusal. */
static json_t *hear(const struct successor *self, GArray *descriptors, GError **error)
{
	json_auto_t *message = NULL;
	bool has_ended = false;

	while (message == NULL && !has_ended) {
		if (is_readable(self->connection, LOOK_MS))
			message = handover_receive(self->connection, descriptors, &has_ended);
		else if (!check_not_stopped(error))
			return NULL;
	}
	if (has_ended)
		refuse(error, PROBLEM_FAILED, "the running server has stopped during the takeover");
	else if (handover_is(message, "refusal"))
		refuse(error, PROBLEM_CONFLICT, "the running server does not hand over: %s",
		       json_string_value(json_object_get(message, "reason")) ?: "");
	else
		return json_incref(message);
	return NULL;
}

static bool refuse_nonsense(GError **error)
{
	return refuse(error, PROBLEM_FAILED, "the running server has sent what makes no sense");
}

static json_t *ask(const struct successor *self, const char *step, const char *reply,
                   GError **error)
{
	if (!check_not_stopped(error))
		return NULL;
	handover_send(self->connection, step, NULL);

	json_auto_t *message = hear(self, NULL, error);

	if (message == NULL || (!handover_is(message, reply) && !refuse_nonsense(error)))
		return NULL;
	return json_incref(message);
}

/* A descriptor whose role a later release has added is closed. */
static void keep(struct successor *self, struct sockets *sockets, int *lock, json_int_t role,
                 int descriptor)
{
	int *place = role >= 0 && role < LISTENER_ROLES ? &sockets->listeners[role]
	             : role == HANDED_LOCK              ? lock
	             : role == HANDED_SOCKET            ? &self->listener
	             : role == HANDED_PROCESS           ? &self->process
	                                                : NULL;

	if (role == HANDED_UDP)
		g_array_append_val(sockets->udp, descriptor);
	else if (place != NULL && *place < 0)
		*place = descriptor;
	else
		close(descriptor);
}

static json_t *hear_welcome(struct successor *self, struct sockets *sockets, int *lock,
                            GError **error)
{
	for (;;) {
		g_autoptr(GArray) descriptors = g_array_new(FALSE, FALSE, sizeof(int));
		json_t *message = hear(self, descriptors, error);

		for (guint i = 0; i < descriptors->len; i++)
			keep(self, sockets, lock,
			     json_integer_value(json_object_get(message, "role")),
			     g_array_index(descriptors, int, i));
		if (!handover_is(message, "descriptors"))
			return message;
		json_decref(message);
	}
}

bool successor_inherit(struct successor *self, struct supervisor *supervisor,
                       struct sockets *sockets, struct state_folder **folder, GError **error)
{
	int lock = -1;

	sockets_allow_many();
	self->welcome = hear_welcome(self, sockets, &lock, error);
	if (lock >= 0)
		*folder = state_folder_share(self->config->state, lock);
	if (self->welcome == NULL)
		return false;
	if (!handover_is(self->welcome, "welcome") || lock < 0 || self->listener < 0)
		return refuse_nonsense(error);

	const char *address = json_string_value(json_object_get(self->welcome, "notify_socket"));

	if (address != NULL)
		supervisor_join(supervisor, address,
		                json_integer_value(json_object_get(self->welcome, "watchdog_us")));
	return true;
}

bool successor_meets_dpdk(const struct successor *self)
{
	return json_is_true(json_object_get(self->welcome, "has_dpdk"));
}

bool successor_catch_up(struct successor *self, struct node *node, GError **error)
{
	node_note_takeover(node);
	if (!json_is_true(json_object_get(self->welcome, "serves")))
		return true;
	/* The server says nothing unasked, unless it breaks off. The next step finds out why. */
	while (!node_catch_up(node, LOOK_MS) && !is_readable(self->connection, 0))
		if (!check_not_stopped(error))
			return false;
	return true;
}

bool successor_pause(struct successor *self, GError **error)
{
	json_auto_t *paused = ask(self, "pause", "paused", error);

	return paused != NULL;
}

static void kill_server(const struct successor *self)
{
	g_warning("killing the former server, which has hung");
	pidfd_send_signal(self->process, SIGKILL, NULL, 0);
}

/* The connection closes a moment before the process has ended, and with it its hold on the card. */
static void await_exit(const struct successor *self)
{
	int sign = self->process >= 0 ? self->process : self->connection;

	if (is_readable(sign, PARTING_MS))
		return;
	kill_server(self);
	is_readable(sign, PARTING_MS);
}

static void copy_state(struct successor *self, const json_t *message, struct shm *shm)
{
	int64_t drained_at = json_integer_value(json_object_get(message, "drained_at"));

	/* Only a change counts, since this server may have been drained itself meanwhile. */
	if (drained_at != self->drained_at)
		shm->drained_at = self->drained_at = drained_at;
	if (json_is_true(json_object_get(message, "leaves")) &&
	    json_integer_value(json_object_get(message, "reload_asked")) > self->files_read)
		kill(getpid(), SIGHUP);
}

bool successor_await_go(struct successor *self, struct shm *shm, GError **error)
{
	json_auto_t *go = ask(self, "ready", "go", error);

	if (go == NULL)
		return false;
	copy_state(self, go, shm);
	self->has_left = json_is_true(json_object_get(go, "leaves"));
	/* The time starts again, so that it does not run out just as the store is committed. */
	set_timers(self, self->has_left ? 0 : self->timeout_ms);
	if (self->has_left)
		await_exit(self);
	return self->has_left || check_not_stopped(error);
}

int successor_serve(struct successor *self, struct shm *shm)
{
	bool has_ended = self->has_left;
	json_auto_t *done = NULL;

	set_timers(self, 0);
	handover_send(self->connection, "serving", NULL);
	while (done == NULL && !has_ended && is_readable(self->connection, PARTING_MS))
		done = handover_receive(self->connection, NULL, &has_ended);
	if (done != NULL)
		copy_state(self, done, shm);
	else if (!has_ended)
		kill_server(self);
	g_message("took over from pid %d",
	          (int)json_integer_value(json_object_get(self->welcome, "pid")));
	return g_steal_fd(&self->listener);
}

void successor_destroy(struct successor *self)
{
	for (unsigned i = 0; i < self->timer_count; i++)
		timer_delete(self->timers[i]);
	if (self->listener >= 0)
		close(self->listener);
	if (self->process >= 0)
		close(self->process);
	close(self->connection);
	json_decref(self->welcome);
	g_free(self);
}
