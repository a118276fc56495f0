/* Copies the store for a command, on a thread of its own. For the control thread. Private to the
 * API. */
#pragma once

#include "sched/api/routes/command.h"

/* All zeros to begin with. */
struct backup {
	struct copier copier;
	GThread *thread;
	struct command *command;
	_Atomic bool copying;
};

/* Sees to the command's answer. */
void backup_start(struct backup *backup, struct copier copier, struct command *command);

/* Waits for one that is under way. */
void backup_finish(struct backup *backup);
