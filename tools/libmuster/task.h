/* An ASSIGN as the application sees it. */
#pragma once

#include "dataplane/wire/reply.h"
#include "tools/libmuster/muster.h"

/* One allocation, strings included. The deadline is left to the caller. */
struct muster_task *task_new(const struct wire_reply *reply);
void task_free(struct muster_task *task);

/* `size` is at most MUSTER_RESULT_MAX. False if there is no memory. */
bool task_set_result(struct muster_task *task, const void *result, size_t size);
struct wire_bytes task_result(const struct muster_task *task);
