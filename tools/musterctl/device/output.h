/* Replies as JSON, and that JSON for people. */
#pragma once

#include "tools/musterctl/device/options.h"

/* Any reply but RETRY. */
json_t *describe_refusal(const char *cause, const struct device_options *options);
json_t *describe_reply(const struct wire_reply *reply, const struct device_options *options);

/* As the ASSIGN that it came from. */
json_t *describe_task(const struct muster_task *task, int64_t now,
                      const struct device_options *options);

/* The kind of reply, whom it was for, and then `details`, which it takes over and may be NULL. */
json_t *describe_kind(const char *kind, const struct device_options *options, json_t *details);

void print_description(json_t *description, bool as_json);
