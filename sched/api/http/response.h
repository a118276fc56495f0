/* Writes a command's response, on the HTTP thread. Private to the API. */
#pragma once

#include "sched/api/routes/command.h"

enum MHD_Result response_send(struct command *command);
