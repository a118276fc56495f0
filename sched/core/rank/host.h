/* The core's side of the policy interface. */
#pragma once

#include "sched/core/model/objects.h"

/* For a stack that serves the present settings and whose owner is the core. */
struct muster_host host_services(struct core *core);
