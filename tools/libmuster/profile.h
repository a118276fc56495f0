/* What the rest of the library asks of a profile. */
#pragma once

#include "dataplane/wire/request.h"
#include "tools/libmuster/muster.h"

/* The public side of a profile, laid out by `list`. It points into `values` and the profile. */
struct wire_profile profile_for_list(const struct muster_profile *profile,
                                     const struct attribute_list *list,
                                     double values[DEVICE_ATTRIBUTES_MAX]);

/* An attribute, public or private, by its name in lower case. NaN if the profile lacks it. */
double profile_value(const struct muster_profile *profile, struct wire_bytes name);
