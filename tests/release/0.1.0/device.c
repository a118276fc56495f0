/* A device of libmuster 0.1.0. It gives one task up, resumes one, and does one by hand. */
#include <errno.h>
#include <muster.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PATIENCE_MS 60000
#define CHECK(condition) check(condition, #condition)

static const uint8_t id[MUSTER_ID_SIZE] = {[15] = 7};

static void check(int holds, const char *condition)
{
	if (!holds) {
		fprintf(stderr, "not so: %s\n", condition);
		exit(1);
	}
}

static const struct muster_task *join(struct muster_client *client)
{
	const struct muster_task *task;

	CHECK(muster_client_join(client, PATIENCE_MS, &task) == 0);
	CHECK(task == muster_device_task(muster_client_device(client)));
	CHECK(task->deadline > muster_now() && task->deadline <= muster_now() + 600000);
	CHECK(task->gang == 0 && task->rank == 0 && strlen(task->proof) == 130);
	printf("job %u round %u seat %u attempt %u of %u heartbeat %u %s %.*s\n", task->job,
	       task->round, task->seat, task->attempt, task->gang_size, task->heartbeat_timeout,
	       task->endpoint, (int)task->payload_size, task->payload);
	return task;
}

static void await_event(struct muster_client *client, enum muster_event wanted)
{
	int event;

	do
		event = muster_client_step(client, PATIENCE_MS);
	while (event == MUSTER_EVENT_PROGRESS);
	CHECK(event == (int)wanted);
}

static void use_without_a_socket(const struct muster_profile *profile)
{
	struct muster_session *session = muster_session_new();
	struct muster_device *device = muster_device_new(session, profile, id, 1);
	uint8_t datagram[MUSTER_DATAGRAM_MAX];

	CHECK(muster_device_due(device) == MUSTER_NEVER);
	CHECK(muster_device_set_key(device, "no key") == -EINVAL);
	CHECK(muster_device_set_speed(device, 2) == 0 && muster_device_speed(device) == 2);
	CHECK(muster_device_report(device, 0, MUSTER_DONE) == -EINVAL);
	muster_device_stay_until(device, MUSTER_NEVER);
	CHECK(muster_device_join(device, 0) == 0);
	CHECK(muster_device_join(device, 0) == -EBUSY);
	CHECK(muster_device_state(device) == MUSTER_SEEKING);

	int64_t now = muster_device_due(device);
	size_t size = muster_device_send(device, now, datagram);

	CHECK(size > 0 && muster_datagram_device(datagram, size) == NULL);
	CHECK(muster_device_receive(device, now, datagram, size) == MUSTER_EVENT_IGNORED);
	muster_device_leave(device, now);
	CHECK(muster_device_state(device) == MUSTER_LEAVING);
	muster_device_free(device);
	muster_session_free(session);
}

int main(int argc, char **argv)
{
	struct muster_profile *profile = muster_profile_new();
	struct muster_client *client;
	uint8_t lease[MUSTER_LEASE_SIZE];

	CHECK(argc == 2 && *muster_version() != '\0');
	CHECK(muster_profile_set_public(profile, "ram", 8) == 0);
	CHECK(muster_profile_set_private(profile, "dataset_size", 200) == 0);
	CHECK(muster_profile_add_runtime(profile, "wasm") == 0);
	use_without_a_socket(profile);

	/* A device that has given a seat up gets no other in that round. */
	CHECK(muster_client_open(&client, argv[1], profile, (uint8_t[MUSTER_ID_SIZE]){1}) == 0);
	join(client);
	CHECK(strcmp(muster_session_attribute(muster_client_session(client), 1), "ram") == 0);
	CHECK(muster_client_leave(client, PATIENCE_MS) == 0);
	muster_client_close(client);

	CHECK(muster_client_open(&client, argv[1], profile, id) == 0);
	memcpy(lease, join(client)->lease, sizeof(lease));
	muster_client_close(client);
	CHECK(muster_client_open(&client, argv[1], profile, id) == 0);

	struct muster_device *device = muster_client_device(client);

	CHECK(muster_device_resume(device, muster_now(), lease) == 0);
	await_event(client, MUSTER_EVENT_ASSIGNED);
	CHECK(muster_client_keep_alive(client, 0) == 0);
	CHECK(muster_client_report(client, MUSTER_DONE, PATIENCE_MS) == 0);

	join(client);
	CHECK(muster_device_report(device, muster_now(), MUSTER_DONE) == 0);
	await_event(client, MUSTER_EVENT_REPORTED);
	CHECK(muster_device_state(device) == MUSTER_IDLE);
	CHECK(muster_device_resume(device, muster_now(), (uint8_t[MUSTER_LEASE_SIZE]){1}) == 0);
	await_event(client, MUSTER_EVENT_LOST);
	CHECK(*muster_device_reason(device) != '\0');
	muster_client_close(client);
	muster_profile_free(profile);
	return 0;
}
