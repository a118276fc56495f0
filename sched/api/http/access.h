/*
 * Who may send what, judged on the HTTP thread before any body is read. A function that fails has
 * refused the command. Private to the API.
 */
#pragma once

#include "sched/api/routes/command.h"

/* Refuses what a page in a browser sent. `check_host`: nothing else would stop a page whose own
 * name points at this machine. */
bool access_check_sender(struct command *command, bool check_host);

/* Sets the command's grant from its token. `tokens` NULL: everyone is an admin. */
bool access_identify(struct command *command, const struct tokens *tokens);

/* Needs the command's route and grant. Whose job it is, command_job() checks later. */
bool access_check_role(struct command *command);

bool access_is_loopback(const struct sockaddr *address);
