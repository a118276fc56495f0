/* Keeps the passwords, and wipes each copy as it is freed. */
#include "sched/store/etcd/shared.h"

#include <string.h>

static void wipe(char *password)
{
	if (password != NULL)
		explicit_bzero(password, strlen(password));
	g_free(password);
}

struct etcd_shared *etcd_shared_create(const char *password)
{
	struct etcd_shared *shared = g_new0(struct etcd_shared, 1);

	g_mutex_init(&shared->lock);
	shared->password = g_strdup(password ?: "");
	return shared;
}

void etcd_shared_destroy(struct etcd_shared *shared)
{
	wipe(shared->password);
	wipe(shared->accepted);
	g_mutex_clear(&shared->lock);
	g_free(shared);
}

static void replace(struct etcd_shared *shared, char **kept, const char *password)
{
	g_mutex_lock(&shared->lock);
	wipe(*kept);
	*kept = g_strdup(password);
	g_mutex_unlock(&shared->lock);
}

void etcd_shared_reload(struct etcd_shared *shared, const char *password)
{
	if (password != NULL)
		replace(shared, &shared->password, password);
	shared->reloads++;
}

char **etcd_shared_passwords(struct etcd_shared *shared)
{
	char **passwords = g_new0(char *, 3);

	g_mutex_lock(&shared->lock);
	passwords[0] = g_strdup(shared->password);
	if (g_strcmp0(shared->accepted, shared->password) != 0)
		passwords[1] = g_strdup(shared->accepted);
	g_mutex_unlock(&shared->lock);
	return passwords;
}

void etcd_passwords_free(char **passwords)
{
	for (char **password = passwords; *password != NULL; password++)
		wipe(*password);
	g_free(passwords);
}

void etcd_shared_note_accepted(struct etcd_shared *shared, const char *password)
{
	replace(shared, &shared->accepted, password);
}
