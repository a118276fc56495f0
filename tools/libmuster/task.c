/* Copies an ASSIGN out of its datagram, and keeps the task's result with it. */
#include "tools/libmuster/task.h"

#include <sodium.h>
#include <stdlib.h>

/* The texts follow it. */
struct kept_task {
	struct muster_task task;
	uint8_t *result;
	size_t result_size;
};

/* Copies `text` to `*end`, and moves that past its NUL. */
static const char *keep_text(char **end, struct wire_bytes text)
{
	char *copy = memcpy(*end, text.data, text.size);

	copy[text.size] = '\0';
	*end += text.size + 1;
	return copy;
}

struct muster_task *task_new(const struct wire_reply *reply)
{
	const struct wire_assign *assign = &reply->assign;
	size_t proof_size = 2 * reply->proof.size + 1;
	size_t text_size = reply->endpoint.size + 1 + reply->payload.size + 1 + proof_size;
	struct kept_task *kept = malloc(sizeof(*kept) + text_size);

	if (kept == NULL)
		return NULL;

	struct muster_task *task = &kept->task;
	char *end = (char *)(kept + 1);

	kept->result = NULL;
	kept->result_size = 0;
	*task = (struct muster_task){
		.job = assign->job,
		.round = assign->round,
		.seat = assign->seat,
		.attempt = assign->attempt,
		.gang = assign->gang,
		.rank = assign->rank,
		.gang_size = assign->gang_size,
		.heartbeat_timeout = assign->heartbeat_ms,
		.payload_size = reply->payload.size,
	};
	memcpy(task->lease, &assign->lease, sizeof(task->lease));
	task->endpoint = keep_text(&end, reply->endpoint);
	task->payload = keep_text(&end, reply->payload);
	task->proof = sodium_bin2hex(end, proof_size, reply->proof.data, reply->proof.size);
	return task;
}

void task_free(struct muster_task *task)
{
	struct kept_task *kept = (struct kept_task *)task;

	/* Most tasks have no result, and jemalloc takes its slow path for free(NULL). */
	if (kept->result != NULL)
		free(kept->result);
	free(kept);
}

bool task_set_result(struct muster_task *task, const void *result, size_t size)
{
	struct kept_task *kept = (struct kept_task *)task;

	if (size > 0) {
		if (kept->result == NULL && (kept->result = malloc(MUSTER_RESULT_MAX)) == NULL)
			return false;
		memcpy(kept->result, result, size);
	}
	kept->result_size = size;
	return true;
}

struct wire_bytes task_result(const struct muster_task *task)
{
	const struct kept_task *kept = (const struct kept_task *)task;

	return (struct wire_bytes){kept->result, kept->result_size};
}
