/* Where a policy's definition comes from: built in, or a shared object. */
#pragma once

#include "sched/policy/policy.h"
#include "sched/spec/problem.h"

struct definition {
	struct muster_policy hooks; /* those that an older policy never knew of are NULL */
	void *library;              /* NULL if built in */
	int image;                  /* the copy of the file that `library` is mapped from */
};

bool definition_find(struct definition *definition, const char *name, GError **error);
bool definition_load(struct definition *definition, const char *path, GError **error);
void definition_close(struct definition *definition);
