/* The `device` commands, which speak the device protocol as dig does DNS. */
#include <errno.h>

#include "sched/spec/duration.h"
#include "tools/libmuster/client_socket.h"
#include "tools/libmuster/device.h"
#include "tools/musterctl/device/output.h"

#define RESEND_FIRST_MS 250
#define RESEND_MAX_MS 2000
#define RETRIES_MAX 8
#define LEAVE_TIMEOUT_MS 1000

struct query {
	const struct device_options *options;
	struct client_socket udp;
	int64_t deadline;
	uint32_t serial;
	uint32_t clock;
	struct attribute_list attributes;
	uint8_t received[WIRE_PAYLOAD_MAX];
	uint8_t opened[WIRE_PAYLOAD_MAX];
	struct wire_reply reply;
};

static bool check_opened(int status, const char *server, GError **error)
{
	if (status == -EINVAL)
		return refuse(error, PROBLEM_INVALID,
		              "'%s' is not a server; write HOST:PORT or [IPV6]:PORT", server);
	if (status == -ENXIO || status == -EAGAIN)
		return refuse(error, PROBLEM_FAILED, "cannot find the address of %s", server);
	return status == 0 ||
	       refuse(error, PROBLEM_FAILED, "cannot reach %s: %s", server, g_strerror(-status));
}

static bool time_out(const struct device_options *options, const char *what, GError **error)
{
	g_autofree char *timeout = duration_format(options->timeout_ms);

	return refuse(error, PROBLEM_FAILED, "%s from %s within %s", what, options->server,
	              timeout);
}

/* Always padded in full, so that an offer is as long as it can be and a reply is never too long. */
static size_t write_request(const struct query *query, uint8_t *datagram)
{
	struct wire_request request = query->options->request;
	double values[WIRE_VALUES_MAX];

	request.header.flags = WIRE_FLAG_TYPES;
	request.header.clock = query->clock;
	request.header.serial = query->serial;
	if (request.header.type == WIRE_CHECKIN || request.header.type == WIRE_ACCEPT)
		request.profile =
			profile_for_list(query->options->profile, &query->attributes, values);
	return wire_request_write(&request, WIRE_PAYLOAD_MAX, datagram);
}

static bool receive_until(struct query *query, int64_t until)
{
	for (int64_t now = muster_now(); now < until; now = muster_now()) {
		size_t size;

		client_socket_wait(&query->udp, until - now);
		size = client_socket_receive(&query->udp, query->received, sizeof(query->received));
		if (wire_reply_open(query->received, size, &query->options->key, query->opened,
		                    &query->reply) == WIRE_VALID &&
		    query->reply.header.serial == query->serial)
			return true;
	}
	return false;
}

static bool exchange(struct query *query, GError **error)
{
	uint8_t datagram[WIRE_PAYLOAD_MAX];
	size_t size;

	query->serial = g_random_int();
	size = wire_seal_request(datagram, write_request(query, datagram), &query->options->key,
	                         query->options->encrypts);
	for (int64_t pause = RESEND_FIRST_MS; muster_now() < query->deadline;
	     pause = MIN(2 * pause, RESEND_MAX_MS)) {
		int64_t resend = muster_now() + pause;

		client_socket_send(&query->udp, datagram, size);
		if (receive_until(query, MIN(resend, query->deadline))) {
			client_socket_note_answer(&query->udp);
			return true;
		}
	}
	return time_out(query->options, "no reply", error);
}

static bool learn_attributes(struct query *query, GError **error)
{
	if (query->reply.retry.attribute_list == 0)
		return true;
	wire_retry_list(&query->reply, &query->attributes);
	return query->options->request.header.type != WIRE_CHECKIN ||
	       device_options_check_listed(query->options, &query->attributes, error);
}

static bool follow_retries(struct query *query, GError **error)
{
	for (int i = 0; i < RETRIES_MAX; i++) {
		if (!exchange(query, error))
			return false;
		if (query->reply.header.type != WIRE_RETRY)
			return true;
		query->clock = query->reply.header.clock;
		if (!learn_attributes(query, error))
			return false;
	}
	return refuse(error, PROBLEM_FAILED, "%s answers nothing but RETRY",
	              query->options->server);
}

/* One request, repeated until it is answered. RETRY is followed. */
static json_t *ask(const struct device_options *options, GError **error)
{
	struct query query = {.options = options, .deadline = muster_now() + options->timeout_ms};
	int status = client_socket_open(&query.udp, options->server);
	bool answered =
		check_opened(status != 0 ? status : query.udp.trouble, options->server, error) &&
		follow_retries(&query, error);

	client_socket_close(&query.udp);
	return answered ? describe_reply(&query.reply, options) : NULL;
}

static json_t *refused(const struct device_options *options, const char *reason, GError **error)
{
	if (g_str_equal(reason, wire_refusal_name(REFUSED_REVOKED)))
		refuse(error, PROBLEM_FAILED, "%s has revoked the device", options->server);
	else if (g_str_equal(reason, wire_refusal_name(REFUSED_KEY)))
		refuse(error, PROBLEM_FAILED, "%s refused the device's key", options->server);
	else
		refuse(error, PROBLEM_FAILED, "%s refused the device: %s", options->server,
		       wire_refusal_advice(reason));
	return describe_refusal(reason, options);
}

/* Leaves, so that no gang or binding waits for a device that is gone. */
static json_t *give_up(const struct device_options *options, struct muster_client *client,
                       GError **error)
{
	bool held = muster_device_state(muster_client_device(client)) == MUSTER_HELD;

	muster_client_leave(client, LEAVE_TIMEOUT_MS);
	time_out(options, held ? "no whole gang" : "no task", error);
	return describe_kind(held ? "hold" : "wait", options, NULL);
}

static json_t *seek(const struct device_options *options, struct muster_client *client,
                    GError **error)
{
	struct muster_device *device = muster_client_device(client);
	int64_t deadline = muster_now() + options->timeout_ms;
	bool answered = false;

	muster_device_join(device, muster_now());
	for (;;) {
		int64_t now = muster_now();
		int event =
			now < deadline ? muster_client_step(client, deadline - now) : -ETIMEDOUT;

		if (event == MUSTER_EVENT_ASSIGNED)
			return describe_task(muster_device_task(device), muster_now(), options);
		if (event == MUSTER_EVENT_REFUSED)
			return refused(options, muster_device_reason(device), error);
		if (event < 0 && answered)
			return give_up(options, client, error);
		if (event < 0) {
			time_out(options, "no reply", error);
			return NULL;
		}
		/* The first reply brings the attribute list. */
		if (!answered &&
		    !device_options_check_listed(options,
		                                 &muster_client_session(client)->attributes, error))
			return NULL;
		answered = true;
	}
}

/* The whole loop. Anything short of ASSIGN is an error, though there may be a reply as well. */
static json_t *join(const struct device_options *options, GError **error)
{
	struct muster_client *client;
	int status = muster_client_open(&client, options->server, options->profile,
	                                options->request.header.device.bytes);
	char key[DEVICE_KEY_TEXT_SIZE];
	json_t *description;

	/* Someone is watching, who would rather hear of a mistyped name than wait for it. */
	if (!check_opened(status != 0 ? status : muster_client_trouble(client), options->server,
	                  error)) {
		muster_client_close(client);
		return NULL;
	}
	if (options->key.number != 0)
		muster_device_set_key(muster_client_device(client),
		                      device_key_format(&options->key, key));
	muster_device_set_encryption(muster_client_device(client), options->encrypts);
	if (options->request.checkin.stay_ms != STAY_UNLIMITED)
		muster_device_stay_until(muster_client_device(client),
		                         muster_now() + options->request.checkin.stay_ms);
	description = seek(options, client, error);
	muster_client_close(client);
	return description;
}

static bool play(const struct invocation *call,
                 json_t *(*speak)(const struct device_options *, GError **), GError **error)
{
	struct device_options options;
	json_auto_t *reply =
		device_options_read(&options, call, error) ? speak(&options, error) : NULL;

	if (reply != NULL)
		print_description(reply, call->json);
	device_options_clear(&options);
	return *error == NULL;
}

bool device_send(const struct invocation *call, GError **error)
{
	return play(call, ask, error);
}

bool device_join(const struct invocation *call, GError **error)
{
	return play(call, join, error);
}
