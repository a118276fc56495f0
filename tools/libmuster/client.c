/* The blocking calls. They use the state machine as any application could. */
#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <time.h>

#include "tools/libmuster/client_socket.h"
#include "tools/libmuster/muster.h"

/* So that a stream of stray datagrams cannot hold off a timeout. */
#define RECEIVES_PER_TURN 64

struct muster_client {
	struct client_socket udp;
	struct muster_session *session;
	struct muster_device *device;
};

int64_t muster_now(void)
{
	struct timespec time;

	/* The server's deadlines run on while a phone sleeps, and CLOCK_MONOTONIC does not. */
	clock_gettime(CLOCK_BOOTTIME, &time);
	return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

static int equip(struct muster_client *client, const char *server,
                 const struct muster_profile *profile, const uint8_t id[MUSTER_ID_SIZE])
{
	int status = client_socket_open(&client->udp, server);
	uint64_t seed;

	if (status != 0)
		return status;
	if (sodium_init() < 0)
		return -EIO;
	randombytes_buf(&seed, sizeof(seed));
	client->session = muster_session_new();
	client->device = muster_device_new(client->session, profile, id, seed);
	return client->session != NULL && client->device != NULL ? 0 : -ENOMEM;
}

int muster_client_open(struct muster_client **client, const char *server,
                       const struct muster_profile *profile, const uint8_t id[MUSTER_ID_SIZE])
{
	int status;

	*client = calloc(1, sizeof(**client));
	if (*client == NULL)
		return -ENOMEM;
	status = equip(*client, server, profile, id);
	if (status != 0) {
		muster_client_close(*client);
		*client = NULL;
	}
	return status;
}

void muster_client_close(struct muster_client *client)
{
	if (client == NULL)
		return;
	muster_device_free(client->device);
	muster_session_free(client->session);
	client_socket_close(&client->udp);
	free(client);
}

struct muster_device *muster_client_device(struct muster_client *client)
{
	return client->device;
}

const struct muster_session *muster_client_session(const struct muster_client *client)
{
	return client->session;
}

int muster_client_trouble(const struct muster_client *client)
{
	return client->udp.trouble;
}

static enum muster_event receive(struct muster_client *client, int64_t now)
{
	uint8_t datagram[MUSTER_DATAGRAM_MAX];
	enum muster_event event = MUSTER_EVENT_IGNORED;

	for (int i = 0; i < RECEIVES_PER_TURN && event == MUSTER_EVENT_IGNORED; i++) {
		size_t size = client_socket_receive(&client->udp, datagram, sizeof(datagram));

		if (size == 0)
			break;
		event = muster_device_receive(client->device, now, datagram, size);
	}
	if (event != MUSTER_EVENT_IGNORED)
		client_socket_note_answer(&client->udp);
	return event;
}

static int step_until(struct muster_client *client, int64_t deadline)
{
	int status = 0;

	while (status == 0) {
		uint8_t datagram[MUSTER_DATAGRAM_MAX];
		int64_t now = muster_now();
		enum muster_event event = receive(client, now);
		int64_t due;
		size_t size;

		if (event != MUSTER_EVENT_IGNORED)
			return event;
		size = muster_device_send(client->device, now, datagram);
		if (size > 0) {
			client_socket_send(&client->udp, datagram, size);
			/* It may have waited long for the name service. */
			now = muster_now();
		}
		if (now >= deadline)
			return -ETIMEDOUT;
		due = muster_device_due(client->device);
		status = client_socket_wait(&client->udp, (due < deadline ? due : deadline) - now);
	}
	return status;
}

static int64_t deadline_after(int64_t timeout)
{
	int64_t now = muster_now();

	return timeout < 0 || timeout > MUSTER_NEVER - now ? MUSTER_NEVER : now + timeout;
}

int muster_client_step(struct muster_client *client, int64_t timeout)
{
	return step_until(client, deadline_after(timeout));
}

/* Steps until something happens that the application has to know of. */
static int next_event(struct muster_client *client, int64_t timeout)
{
	int64_t deadline = deadline_after(timeout);
	int event;

	do
		event = step_until(client, deadline);
	while (event == MUSTER_EVENT_PROGRESS || event == MUSTER_EVENT_MISSED);
	return event == MUSTER_EVENT_REFUSED ? -EPROTO : event;
}

static int run(struct muster_client *client, int64_t timeout)
{
	int event = next_event(client, timeout);

	if (event == MUSTER_EVENT_LOST)
		return -ECANCELED;
	return event < 0 ? event : 0;
}

int muster_client_join(struct muster_client *client, int64_t timeout,
                       const struct muster_task **task)
{
	enum muster_state state = muster_device_state(client->device);
	int status = 0;

	*task = NULL;
	if (state == MUSTER_REPORTING || state == MUSTER_LEAVING)
		return -EBUSY;
	if (state == MUSTER_IDLE || state == MUSTER_ASKING)
		muster_device_join(client->device, muster_now());
	if (state != MUSTER_RUNNING)
		status = run(client, timeout);
	if (status == 0)
		*task = muster_device_task(client->device);
	return status;
}

int muster_client_keep_alive(struct muster_client *client, int64_t duration)
{
	int status;

	if (muster_device_state(client->device) != MUSTER_RUNNING)
		return -EINVAL;
	status = run(client, duration);
	return status == -ETIMEDOUT ? 0 : status;
}

int muster_client_report(struct muster_client *client, enum muster_outcome outcome, int64_t timeout)
{
	int status = 0;

	if (muster_device_state(client->device) != MUSTER_REPORTING)
		status = muster_device_report(client->device, muster_now(), outcome);
	return status == 0 ? run(client, timeout) : status;
}

int muster_client_leave(struct muster_client *client, int64_t timeout)
{
	muster_device_leave(client->device, muster_now());
	return run(client, timeout);
}

int muster_client_counted(struct muster_client *client, int64_t timeout, int *counted)
{
	int event = 0;

	if (muster_device_state(client->device) != MUSTER_ASKING)
		event = muster_device_ask_counted(client->device, muster_now());
	if (event == 0)
		event = next_event(client, timeout);
	*counted = event == MUSTER_EVENT_COUNTED;
	if (event == MUSTER_EVENT_LOST)
		return -ENODATA;
	return event < 0 ? event : 0;
}
