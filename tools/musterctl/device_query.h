/* The two ways that `musterctl device` talks to a server. Each gives the reply to print, or NULL.
 */
#pragma once

#include <jansson.h>

#include "tools/musterctl/device_options.h"

/* One request, repeated until it is answered. RETRY is followed. */
json_t *device_query(const struct device_options *options, GError **error);

/* The whole loop. Anything short of ASSIGN is an error, though there may be a reply as well. */
json_t *device_join(const struct device_options *options, GError **error);
