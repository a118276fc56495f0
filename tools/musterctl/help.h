/* musterctl's help, at each level. */
#pragma once

#include <stdio.h>

#include "tools/musterctl/commands.h"

/* The commands of one group, or with NULL all of them. */
void help_commands(FILE *stream, const char *group);
void help_command(const struct command *command);

/* Such as "round confirm JOB SEAT". The caller frees it. */
char *help_synopsis(const struct command *command);
