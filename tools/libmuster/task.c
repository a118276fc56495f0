#include "tools/libmuster/task.h"

#include <sodium.h>
#include <stdlib.h>

/* Copies `text` to `*room`, and moves that past its NUL. */
static const char *keep_text(char **room, struct wire_bytes text)
{
	char *copy = memcpy(*room, text.data, text.size);

	copy[text.size] = '\0';
	*room += text.size + 1;
	return copy;
}

struct muster_task *task_new(const struct wire_reply *reply)
{
	const struct wire_assign *assign = &reply->assign;
	size_t proof_room = 2 * reply->proof.size + 1;
	size_t text_room = reply->endpoint.size + 1 + reply->payload.size + 1 + proof_room;
	struct muster_task *task = malloc(sizeof(*task) + text_room);
	char *room;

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
	room = (char *)(task + 1);
	task->endpoint = keep_text(&room, reply->endpoint);
	task->payload = keep_text(&room, reply->payload);
	task->proof = sodium_bin2hex(room, proof_room, reply->proof.data, reply->proof.size);
	return task;
}
