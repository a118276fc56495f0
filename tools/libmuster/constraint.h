/* Runs the private constraints that offers carry. */
#pragma once

#include "tools/libmuster/profile.h"

/* Empty code is always met. Code that is damaged, or from a newer server, never is. */
bool constraint_met(struct wire_bytes code, const struct muster_profile *profile);
