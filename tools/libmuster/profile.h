/* What the rest of the library asks of a profile. */
#pragma once

#include "dataplane/wire/request.h"
#include "tools/libmuster/muster.h"

/* The most tags that one attribute has. Only a private one can use so many. */
#define ATTRIBUTE_TAGS_MAX 1024

/* An attribute as each type reads it: NaN, or no tags, where it is not of that type. */
struct readings {
	double number;
	double version;
	double text;
	double *tags;
	size_t tag_count;
};

/* The public side of a profile, laid out by `list`. It points into `values` and the profile. */
struct wire_profile profile_for_list(const struct muster_profile *profile,
                                     const struct attribute_list *list,
                                     double values[WIRE_VALUES_MAX]);

/* See muster_session_attribute_fault(). */
const char *profile_fault(const struct muster_profile *profile, const struct attribute_list *list,
                          size_t position);

/* An attribute, public or private, by its name in lower case. One that it lacks is of no type. */
const struct readings *profile_readings(const struct muster_profile *profile,
                                        struct wire_bytes name);
