/* Copies an ASSIGN out of its datagram. */
#include "tools/libmuster/task.h"

#include <sodium.h>
#include <stdlib.h>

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
	struct muster_task *task = malloc(sizeof(*task) + text_size);
	char *end;

	if (task == NULL)
		return NULL;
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
	end = (char *)(task + 1);
	task->endpoint = keep_text(&end, reply->endpoint);
	task->payload = keep_text(&end, reply->payload);
	task->proof = sodium_bin2hex(end, proof_size, reply->proof.data, reply->proof.size);
	return task;
}
