/* A round from its opening to its close. The owners' commands on rounds are in core.h. */
#pragma once

#include "sched/core/model/objects.h"

/* Opens the job's next round. */
struct round *round_open(struct core *core, struct job *job, uint32_t demand);

/* After any change to an open round's seats: closes it if that is due, sets its timers, and lets
 * the policies and the workers know. */
void round_review(struct core *core, struct round *round);

/* Ends its leases. The job then finishes, opens its next round or waits, as its spec says. */
void round_close(struct core *core, struct round *round, enum round_state state,
                 enum round_failure failure);

void round_set_demand(struct round *round, uint32_t demand);
void round_drop_bindings(struct core *core, struct round *round);

/* Its record is to be written. */
void round_store(struct core *core, struct round *round);

/* A stored round, before its leases; and the same again once they are in. */
struct round *round_restore(struct core *core, struct job *job, const struct round_record *record);
void round_resume(struct core *core, struct round *round);

/* Frees its memory and nothing else. */
void round_free_memory(struct round *round);

/* How long it has been short of devices. */
int64_t round_waited(const struct round *round, int64_t now);
