/* A policy's options, as its host hands them out. */
#pragma once

#include "sched/policy/stack.h"

/* `item` is the policy's entry in the configuration. */
void options_open(struct policy *policy, json_t *item);
void options_close(struct policy *policy);

/* After create(): an option that it never asked for is a failure. */
void options_check_all_read(struct policy *policy);
