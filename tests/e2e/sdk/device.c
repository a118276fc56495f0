/* An application of the SDK: does one task from the server that it is given, and says which. */
#include <muster.h>
#include <stdio.h>
#include <string.h>

#define PATIENCE_MS 30000
#define WORK_MS 3000

static int work(struct muster_client *client)
{
	const struct muster_task *task;
	int status = muster_client_join(client, PATIENCE_MS, &task);

	if (status != 0)
		return status;
	printf("%s %s %s\n", muster_version(), task->endpoint, task->payload);
	status = muster_client_keep_alive(client, WORK_MS);
	return status == 0 ? muster_client_report(client, MUSTER_DONE, PATIENCE_MS) : status;
}

int main(int argc, char **argv)
{
	const uint8_t id[MUSTER_ID_SIZE] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 7};
	struct muster_profile *profile = muster_profile_new();
	struct muster_client *client;
	int status;

	muster_profile_set_public(profile, "ram", 8);
	muster_profile_set_private(profile, "dataset_size", 200);
	status = muster_client_open(&client, argv[argc - 1], profile, id);
	if (status == 0)
		status = work(client);
	if (status != 0 && client != NULL)
		fprintf(stderr, "%s: %s\n", strerror(-status),
		        muster_device_reason(muster_client_device(client)));
	muster_client_close(client);
	muster_profile_free(profile);
	return status != 0;
}
