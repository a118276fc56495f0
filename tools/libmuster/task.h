/* An ASSIGN as the application sees it. */
#pragma once

#include "dataplane/wire/reply.h"
#include "tools/libmuster/muster.h"

/* One allocation, strings included, for free(). The deadline is left to the caller. */
struct muster_task *task_new(const struct wire_reply *reply);
