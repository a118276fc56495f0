#include "sched/api/backup.h"

#include "sched/api/http/listener.h"

static void *copy_store(void *argument)
{
	struct backup *backup = argument;
	struct command *command = backup->command;
	g_autoptr(GError) error = NULL;

	command->file = backup->copier.copy(backup->copier.owner, &error);
	command->status = MHD_HTTP_OK;
	if (command->file < 0) {
		g_warning("no backup was made: %s", error->message);
		command_fail(command, error);
	}
	backup->copying = false;
	http_answer(command);
	return NULL;
}

void backup_start(struct backup *backup, struct copier copier, struct command *command)
{
	g_autoptr(GError) error = NULL;

	if (backup->copying) {
		command_refuse(command, MHD_HTTP_SERVICE_UNAVAILABLE,
		               "another backup is being made; try again later");
		http_answer(command);
		return;
	}
	backup_finish(backup);
	backup->copier = copier;
	backup->command = command;
	backup->copying = true;
	backup->thread = g_thread_try_new("backup", copy_store, backup, &error);
	if (backup->thread == NULL) {
		backup->copying = false;
		command_fail(command, error);
		http_answer(command);
	}
}

void backup_finish(struct backup *backup)
{
	if (backup->thread != NULL)
		g_thread_join(g_steal_pointer(&backup->thread));
}
