/* muster-gen's two modes. Each returns its results, unless it could not start; an error that cuts
 * a run short comes with the results so far. */
#pragma once

#include <jansson.h>

#include "tools/fleet/fleet.h"
#include "tools/gen/transport.h"

json_t *flood_run(const struct options *options, const struct fleet_file *fleet,
                  struct transport *transport, GError **error);
json_t *emulation_run(const struct options *options, const struct fleet_file *fleet,
                      struct transport *transport, GError **error);
