/* Steps through the conversation of handover.h, and serves on if it breaks off. */
#include "tools/musterd/predecessor.h"

#include <errno.h>
#include <sys/pidfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "sched/spec/duration.h"
#include "sched/store/sqlite/sqlite_store.h"
#include "shm/base/clock.h"
#include "tools/musterd/handover.h"

/* During a takeover, how often the connection and the workers are looked at. */
#define TICK_NS NS_PER_MS

#define HELLO_MS 5000

/* For the workers to read what the XDP program has given them last. */
#define BYPASS_MS 20

/* For the last answers, and for devices that are sending a request over HTTP. */
#define FINISH_MS 1000

enum stage {
	STAGE_ALONE,
	STAGE_CONNECTED,
	STAGE_WELCOMED,
	STAGE_PAUSED,
	STAGE_ENDING_BYPASS, /* these two only with XDP */
	STAGE_LEAVING_CARD,
	STAGE_PROMISED, /* `go` is sent, so the successor may commit at any moment */
	STAGE_FINISHING,
};

struct predecessor {
	struct predecessor_options server;
	int listener;
	int timer;
	enum stage stage;

	/* Of the takeover that is under way. */
	int connection;
	pid_t successor;
	int64_t deadline; /* of the stage, by g_get_monotonic_time() */
	bool shares_service;
	bool has_left_card;
};

static void enter(struct predecessor *self, enum stage stage)
{
	struct timespec tick = timespec_from_ns(stage == STAGE_ALONE ? 0 : TICK_NS);

	self->stage = stage;
	timerfd_settime(self->timer, 0, &(struct itimerspec){tick, tick}, NULL);
}

static void allow(struct predecessor *self, int64_t milliseconds)
{
	self->deadline = g_get_monotonic_time() + milliseconds * G_TIME_SPAN_MILLISECOND;
}

static bool is_late(const struct predecessor *self)
{
	return g_get_monotonic_time() >= self->deadline;
}

static void turn_away(int connection, const char *reason)
{
	g_autofree char *text = g_utf8_make_valid(reason, -1);

	handover_send(connection, "refusal", json_pack("{ss}", "reason", text));
	close(connection);
}

static void serve_on(struct predecessor *self, const char *reason)
{
	turn_away(g_steal_fd(&self->connection), reason);
	if (self->stage >= STAGE_PAUSED && self->server.control != NULL)
		control_resume(self->server.control);
	g_warning("serving on, since the takeover by pid %d has failed: %s", self->successor,
	          reason);
	if (self->has_left_card)
		g_warning("requests go through the kernel, and not XDP, until the next takeover or "
		          "restart");
	enter(self, STAGE_ALONE);
}

static void accept_successor(struct predecessor *self)
{
	int connection = accept4(self->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ucred peer = {.uid = -1};

	if (connection < 0)
		return;
	getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
	if (peer.uid != geteuid()) {
		turn_away(connection, "it runs as another user; start this one as that user, or "
		                      "name it in `user`");
	} else if (self->stage != STAGE_ALONE) {
		turn_away(connection, "another takeover is under way");
	} else {
		self->connection = connection;
		self->successor = peer.pid;
		self->has_left_card = false;
		allow(self, HELLO_MS);
		enter(self, STAGE_CONNECTED);
	}
}

/* Returns why this successor cannot take over, or NULL. */
static const char *find_objection(const struct predecessor *self, const json_t *hello)
{
	if (json_integer_value(json_object_get(hello, "protocol")) != HANDOVER_PROTOCOL)
		return "it hands over in another way; restart it";
	if (json_is_true(json_object_get(hello, "is_node")) != (self->server.node != NULL))
		return "only one of the two is a node of a cluster; stop it, and use --move-to";
	if (getpid() == 1)
		return "it is the first process of a container, which would end with it; replace "
		       "the container";
	if (supervisor_address() != NULL && !self->shares_service &&
	    !json_is_true(json_object_get(hello, "is_supervised")))
		return "it is a service of systemd's, and this process is not; for the package's "
		       "service, run /usr/libexec/muster/takeover";
	return NULL;
}

static void send_descriptors(const struct predecessor *self)
{
	const struct ports *ports = self->server.ports;
	g_autoptr(GArray) udp = g_array_new(FALSE, FALSE, sizeof(int));
	const int single[HANDED_ROLES] = {
		[HANDED_API] = ports->api_socket,
		[HANDED_DEVICES] = ports->devices_socket,
		[HANDED_LINK] =
			self->server.node != NULL ? node_link_socket(self->server.node) : -1,
		[HANDED_UDP] = -1,
		[HANDED_LOCK] = state_folder_lock(self->server.folder),
		[HANDED_SOCKET] = self->listener,
		[HANDED_PROCESS] = pidfd_open(getpid(), 0),
	};

	for (enum handed role = 0; role < HANDED_ROLES; role++)
		handover_send_descriptors(self->connection, role, &single[role], 1);
	if (single[HANDED_PROCESS] >= 0)
		close(single[HANDED_PROCESS]);
	dataplane_list_sockets(ports->dataplane, udp);
	handover_send_descriptors(self->connection, HANDED_UDP, (const int *)udp->data, udp->len);
}

static void welcome(struct predecessor *self, const json_t *hello)
{
	const struct predecessor_options *server = &self->server;
	json_auto_t *cgroup = handover_cgroup();
	int64_t timeout = json_integer_value(json_object_get(hello, "timeout_ms"));

	self->shares_service = supervisor_address() != NULL &&
	                       json_equal(cgroup, json_object_get(hello, "cgroup"));

	const char *objection = find_objection(self, hello);

	if (objection != NULL) {
		serve_on(self, objection);
		return;
	}
	send_descriptors(self);
	handover_send(self->connection, "welcome",
	              json_pack("{si sb sb ss* sI}", "pid", getpid(), "serves",
	                        server->node == NULL || node_serves(server->node), "has_dpdk",
	                        server->ports->config.driver == DRIVER_DPDK, "notify_socket",
	                        self->shares_service ? supervisor_address() : NULL, "watchdog_us",
	                        (json_int_t)supervisor_watchdog_us(server->supervisor)));
	/* By then the successor is dead, and so holds no lock on the store. */
	allow(self, CLAMP(timeout, 0, DURATION_MAX) + INT64_C(2) * HANDOVER_KILL_MS);
	enter(self, STAGE_WELCOMED);
}

/* A node has nothing to pause: its successor joins the cluster beside it. */
static void pause_deciding(struct predecessor *self)
{
	const struct predecessor_options *server = &self->server;
	g_autoptr(GError) error = NULL;

	if (server->control != NULL && !control_pause(server->control, &error)) {
		serve_on(self, error->message);
		return;
	}
	enter(self, STAGE_PAUSED);
	g_message("handing over to pid %d", self->successor);
	handover_send(self->connection, "paused", NULL);
}

/* What is only in memory, and must outlast this process. */
static json_t *describe_state(const struct predecessor *self, bool leaves)
{
	return json_pack("{sI sb sI}", "drained_at", (json_int_t)self->server.shm->drained_at,
	                 "leaves", leaves, "reload_asked", (json_int_t)*self->server.reload_asked);
}

/* There is no way back from here. systemd hears first, since it heeds only the main process. */
static void retire(struct predecessor *self, const char *step)
{
	if (self->shares_service)
		supervisor_pass_to(self->server.supervisor, self->successor);
	supervisor_unwatch(self->server.supervisor, self->listener);
	close(g_steal_fd(&self->listener));
	ports_hand_over(self->server.ports);
	handover_send(self->connection, step, describe_state(self, true));
	allow(self, FINISH_MS);
	enter(self, STAGE_FINISHING);
}

static void promise(struct predecessor *self)
{
	handover_send(self->connection, "go", describe_state(self, false));
	enter(self, STAGE_PROMISED);
}

/* Two processes can share a socket. They cannot share a DPDK port, nor an interface's queues. */
static void give_way(struct predecessor *self)
{
	struct ports *ports = self->server.ports;

	if (ports->config.driver == DRIVER_DPDK) {
		retire(self, "go");
	} else if (ports->config.interface != NULL) {
		dataplane_end_bypass(ports->dataplane);
		allow(self, BYPASS_MS);
		enter(self, STAGE_ENDING_BYPASS);
	} else {
		promise(self);
	}
}

/* New workers take up the same rings, so no answer to the former ones may be left to come. */
static void leave_card(struct predecessor *self)
{
	struct ports *ports = self->server.ports;
	g_autoptr(GError) error = NULL;

	if (!dataplane_has_finished(ports->dataplane)) {
		if (is_late(self) && self->server.node != NULL)
			node_drop_link(self->server.node);
		return;
	}
	self->has_left_card = true;
	if (ports_leave_card(ports, self->server.shm, &error)) {
		promise(self);
		return;
	}
	g_warning("devices go unanswered until the successor serves: %s", error->message);
	retire(self, "go");
}

/* What this server has in memory is good only if the successor has committed nothing. */
static bool outlive_successor(struct predecessor *self, GError **error)
{
	if (self->stage >= STAGE_PAUSED && self->server.store != NULL &&
	    !sqlite_store_take_back(self->server.store, error)) {
		if (g_error_matches(*error, PROBLEM, PROBLEM_CONFLICT))
			g_prefix_error(error,
			               "the successor, pid %d, has ended just after it took the "
			               "store; start its musterd again: ",
			               self->successor);
		return false;
	}
	serve_on(self, "that process has ended");
	return true;
}

static bool converse(struct predecessor *self, GError **error)
{
	bool has_ended;
	json_auto_t *message = handover_receive(self->connection, NULL, &has_ended);

	if (has_ended)
		return outlive_successor(self, error);
	if (self->stage == STAGE_PROMISED) {
		if (handover_is(message, "serving"))
			retire(self, "done");
	} else if (is_late(self)) {
		serve_on(self, "the successor was not ready in time");
	} else if (self->stage == STAGE_CONNECTED && handover_is(message, "hello")) {
		welcome(self, message);
	} else if (self->stage == STAGE_WELCOMED && handover_is(message, "pause")) {
		pause_deciding(self);
	} else if (self->stage == STAGE_PAUSED && handover_is(message, "ready")) {
		give_way(self);
	} else if (message != NULL) {
		serve_on(self, "the successor has sent what makes no sense");
	}
	return true;
}

bool predecessor_attend(struct predecessor *self, GError **error)
{
	uint64_t ticks;
	bool has_ticked = read(self->timer, &ticks, sizeof(ticks)) == sizeof(ticks);

	if (self->listener >= 0)
		accept_successor(self);
	if (!has_ticked || self->stage == STAGE_ALONE)
		return true;
	switch (self->stage) {
	case STAGE_ENDING_BYPASS:
		if (is_late(self)) {
			dataplane_finish(self->server.ports->dataplane);
			allow(self, FINISH_MS);
			enter(self, STAGE_LEAVING_CARD);
		}
		return true;
	case STAGE_LEAVING_CARD:
		leave_card(self);
		return true;
	case STAGE_FINISHING:
		if (!ports_have_finished(self->server.ports) && !is_late(self))
			return true;
		g_message("handed over to pid %d", self->successor);
		return false;
	default:
		return converse(self, error);
	}
}

/* A server that cannot be taken over is still of use, so that is only a warning. */
struct predecessor *predecessor_create(const struct predecessor_options *options, int listener)
{
	struct predecessor *self = g_new(struct predecessor, 1);

	*self = (struct predecessor){.server = *options, .listener = listener, .connection = -1};
	self->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

	bool has_timer = supervisor_watch(options->supervisor, self->timer);

	if (has_timer && self->listener < 0)
		self->listener = handover_listen(options->state);
	if (has_timer && supervisor_watch(options->supervisor, self->listener))
		return self;
	g_warning("only a restart can replace this server, since it cannot listen in %s: %s",
	          options->state, g_strerror(errno));
	if (self->listener >= 0)
		close(g_steal_fd(&self->listener));
	return self;
}

void predecessor_destroy(struct predecessor *self)
{
	if (self->listener >= 0)
		close(self->listener);
	if (self->connection >= 0)
		close(self->connection);
	if (self->timer >= 0)
		close(self->timer);
	g_free(self);
}
