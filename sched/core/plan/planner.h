/* Puts the open rounds in order and builds the plan from that. The core keeps the plan's entries.
 */
#pragma once

#include "sched/core/model/objects.h"

struct planner {
	struct plan *plan; /* the latest that was built; NULL before the first */
	bool published;
	bool stale;
	bool hurried;
	bool failing;
	GArray *entries;        /* struct entry, best first */
	GArray *boxes;          /* struct box, by term */
	uint32_t *term_entries; /* each term's place among them */
};

void planner_init(struct planner *planner);
void planner_free(struct core *core);

/* Something that goes into a plan has changed, other than the order. */
void planner_invalidate(struct core *core);

/* An owner waits for the outcome, so a small plan is not left until the tick. */
void planner_hurry(struct core *core);
bool planner_is_hurried(const struct core *core);

/* Builds a plan if the latest is stale or out of order. If it cannot, the old one serves on. */
void planner_update(struct core *core);

bool planner_is_published(const struct core *core);

/* Whether the latest plan reads devices as the present settings do. */
bool planner_fits_settings(const struct core *core);

static inline const struct entry *planner_entry(const struct planner *planner, uint32_t term)
{
	return &g_array_index(planner->entries, struct entry, planner->term_entries[term]);
}

/* The first of the job's entries that holds the device, or else its last. */
const struct entry *planner_entry_for(const struct planner *planner, const struct job *job,
                                      const struct device_profile *profile);
