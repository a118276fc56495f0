/* The user that musterd becomes once its ports are open. A change of user holds for all threads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "sched/spec/problem.h"

struct account {
	const char *name; /* NULL: musterd stays who it is */
	uid_t user;
	gid_t group;
};

/* `name` may be NULL, and must outlive the account. */
bool account_find(struct account *account, const char *name, GError **error);

/* Gives the user the state folder, and acts as them until account_step_back(). So root opens
 * nothing in a folder that another user can write to. */
bool account_step_in(const struct account *account, const char *state, GError **error);
bool account_step_back(const struct account *account, GError **error);

/* As account_step_in(), but leaves the folder alone. */
bool account_act_as(const struct account *account, GError **error);

/* Becomes the user for good, and checks that there is no way back to root. A user other than root,
 * even one that musterd was started as, keeps only `capabilities`: a bit for each CAP_ number. */
bool account_become(const struct account *account, uint64_t capabilities, GError **error);

/* Whom musterd runs as after that, or NULL for root. */
const char *account_name_unless_root(const struct account *account);
