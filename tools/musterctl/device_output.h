/* Replies as JSON, and that JSON for people. */
#pragma once

#include <jansson.h>

#include "dataplane/wire/reply.h"
#include "tools/musterctl/device_options.h"

/* Any reply but RETRY. */
json_t *describe_reply(const struct wire_reply *reply, const struct device_options *options);

/* As the ASSIGN that it came from. */
json_t *describe_task(const struct muster_task *task, int64_t now,
                      const struct device_options *options);

/* Nothing but the kind of reply, and whom it was for. */
json_t *describe_kind(const char *kind, const struct device_options *options);

void print_description(json_t *description, bool as_json);
