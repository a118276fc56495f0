/* The user that musterd becomes once its ports are open. A change of user holds for all threads. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "sched/spec/problem.h"

struct account {
	const char *name; /* NULL: musterd stays who it is, and the functions below do nothing */
	uid_t user;
	gid_t group;
};

/* `name` may be NULL, and must outlive the account. */
bool account_find(struct account *account, const char *name, GError **error);

/* Gives the user the state folder, and acts as them until account_step_back(). So root opens
 * nothing in a folder that another user can write to. */
bool account_step_in(const struct account *account, const char *state, GError **error);
bool account_step_back(const struct account *account, GError **error);

/* Becomes the user for good, and checks that there is no way back to root. */
bool account_become(const struct account *account, GError **error);
