/* The job groups that policies publish. */
#pragma once

#include "sched/core/model/objects.h"

/* Replaces the policy's groups, or fails and keeps them. */
bool groups_replace(struct core *core, struct policy *policy, const struct muster_group *given,
                    size_t count, GError **error);

/* The first policy of the stack that has groups, or NULL. */
const struct policy *groups_owner(const struct core *core);

/* The devices that meet a condition, as a policy or a user typed it. For g_free(). */
struct device_set *devices_meeting(const struct core *core, const char *text, GError **error);
