/* An application of the SDK: reports one task with a result, and says whether that counted. */
#include <muster.h>
#include <stdio.h>

#define PATIENCE_MS 30000

int main(int argc, char **argv)
{
	const uint8_t id[MUSTER_ID_SIZE] = {7};
	struct muster_profile *profile = muster_profile_new();
	struct muster_client *client;
	const struct muster_task *task;
	int counted = 0;
	int status = muster_client_open(&client, argv[argc - 1], profile, id);

	if (status == 0)
		status = muster_client_join(client, PATIENCE_MS, &task);
	if (status == 0)
		status = muster_device_set_result(muster_client_device(client), task->payload,
		                                  task->payload_size);
	if (status == 0)
		status = muster_client_report(client, MUSTER_DONE, PATIENCE_MS);
	if (status == 0)
		status = muster_client_counted(client, PATIENCE_MS, &counted);
	printf("%d %d\n", status, counted);
	muster_client_close(client);
	muster_profile_free(profile);
	return 0;
}
