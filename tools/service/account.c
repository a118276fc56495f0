/* Changes the user of the process. */
#include "tools/service/account.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "sched/spec/wording.h"
#include "sched/store/state_folder.h"
#include "tools/service/capabilities.h"

bool account_find(struct account *account, const char *name, GError **error)
{
	const struct passwd *record = name != NULL ? getpwnam(name) : NULL;

	*account = (struct account){0};
	if (name != NULL && record == NULL)
		return refuse_text(error, name, "is no user of this machine");
	if (record != NULL && record->pw_uid != geteuid())
		*account = (struct account){name, record->pw_uid, record->pw_gid};
	return true;
}

static bool cannot_change(const struct account *account, GError **error)
{
	return refuse(error, PROBLEM_FAILED,
	              "user: cannot become %s: %s; start musterd as root, or remove the key",
	              account->name, g_strerror(errno));
}

static bool join_groups(const struct account *account, GError **error)
{
	return initgroups(account->name, account->group) == 0 || cannot_change(account, error);
}

static bool take_ids(const struct account *account, GError **error)
{
	return (setegid(account->group) == 0 && seteuid(account->user) == 0) ||
	       cannot_change(account, error);
}

bool account_act_as(const struct account *account, GError **error)
{
	return account->name == NULL || (join_groups(account, error) && take_ids(account, error));
}

bool account_step_in(const struct account *account, const char *state, GError **error)
{
	return account->name == NULL ||
	       (join_groups(account, error) &&
	        state_folder_give(state, account->user, account->group, error) &&
	        take_ids(account, error));
}

bool account_step_back(const struct account *account, GError **error)
{
	return account->name == NULL || (seteuid(getuid()) == 0 && setegid(getgid()) == 0) ||
	       cannot_change(account, error);
}

bool account_become(const struct account *account, uint64_t capabilities, GError **error)
{
	if (account->name != NULL &&
	    (setresgid(account->group, account->group, account->group) != 0 ||
	     setresuid(account->user, account->user, account->user) != 0))
		return cannot_change(account, error);
	if (geteuid() != 0)
		capabilities_drop(capabilities);
	return account->name == NULL || setuid(0) != 0 ||
	       refuse(error, PROBLEM_FAILED, "user: %s could become root again", account->name);
}

const char *account_name_unless_root(const struct account *account)
{
	return account->name != NULL || geteuid() == 0 ? account->name : g_get_user_name();
}
