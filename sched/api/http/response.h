/* Sends a command's response. Only the HTTP thread calls this. */
#pragma once

#include "sched/api/routes/command.h"

enum MHD_Result response_send(struct command *command);
