/* Where a policy's definition comes from: built in, or a shared object. */
#pragma once

#include "sched/policy/policy.h"
#include "sched/spec/problem.h"

struct policy_definition {
	struct muster_policy hooks; /* those that an older policy never knew of are NULL */
	void *library;              /* NULL if built in */
	int image;                  /* the copy of the file that `library` is mapped from */
};

/* A built-in policy, by its name in any letter case. Any thread may call it. */
bool catalog_find(struct policy_definition *definition, const char *name, GError **error);

/* The caller unloads a definition that it loaded. Unloading a built-in one does nothing. */
bool catalog_load(struct policy_definition *definition, const char *path, GError **error);
void catalog_unload(struct policy_definition *definition);
