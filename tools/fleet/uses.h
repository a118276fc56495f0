/*
 * Which columns of a devices file are used, and as what: by the server's list, and by private
 * constraints. Only those can have faults. The rest are labels.
 */
#pragma once

#include "dataplane/wire/message.h"
#include "tools/fleet/fleet.h"
#include "tools/formats/csv_faults.h"
#include "tools/libmuster/muster.h"

struct fleet_uses;

/* `fleet` must outlive it. */
struct fleet_uses *fleet_uses_new(const struct fleet_file *fleet);
void fleet_uses_free(struct fleet_uses *uses);

/* Each of these ignores a name that is no column, and returns whether it added a use. */
bool fleet_use_public(struct fleet_uses *uses, const char *name, enum attribute_type type);
bool fleet_use_list(struct fleet_uses *uses, const struct attribute_list *list);
bool fleet_use_private(struct fleet_uses *uses, struct wire_bytes constraint);
bool fleet_use_work_times(struct fleet_uses *uses);

/* Adds the faults of every used column. */
void fleet_uses_list_faults(const struct fleet_uses *uses, struct csv_faults *faults);

/* Refuses with all those faults. */
bool fleet_uses_check(const struct fleet_uses *uses, GError **error);

/* Logs that no column has a name in the list, which is most likely a mistake in the header. */
void fleet_warn_if_unlisted(const struct fleet_file *fleet, const struct attribute_list *list);

/* A row as an application would give it to libmuster, with every column of numbers. The library
 * sends only what the server lists, so the rest stays private. */
struct muster_profile *fleet_numbers_profile(const struct fleet_file *fleet, size_t row);

/* Adds the row's cells that are used as versions, text or tags. */
void fleet_uses_add_texts(const struct fleet_uses *uses, size_t row,
                          struct muster_profile *profile);
