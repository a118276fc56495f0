/* Runs the private constraints that offers carry. */
#pragma once

#include "tools/libmuster/profile.h"

/* Empty code is always met. Code that is damaged, or from a newer server, never is. */
bool constraint_met(struct wire_bytes code, const struct muster_profile *profile);

/* Steps `code` past its next test, and gives the attribute and type that the test reads. "One of"
 * reads text. Returns false at the end of the code, or of what can be understood. */
bool constraint_next_attribute(struct wire_bytes *code, char name[ATTRIBUTE_NAME_MAX + 1],
                               enum attribute_type *type);
