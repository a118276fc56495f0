/* Putting settings into effect, at the start and on a reload. */
#pragma once

#include "sched/core/model/objects.h"

/* The stack and the waiting room for the settings that the core was made with. */
bool configure_first(struct core *core, GError **error);

/* Puts every unfinished job before the present stack. An error names the job. */
bool configure_jobs(struct core *core, GError **error);

/* Brings the values kept with leases into the order of the present attribute list. */
void configure_attributes(struct core *core);

/* Frees the core's waiting room, unless the plan that serves has it. */
void configure_drop_room(struct core *core);
