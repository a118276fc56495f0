/*
 * Reads a request into its command, on the HTTP thread. A function that fails has refused the
 * command. Private to the API.
 */
#pragma once

#include "sched/api/routes/command.h"

bool request_check_type(struct command *command);

/* These need the command's route. */
bool request_read_query(struct command *command);
bool request_read_forwarded_query(struct command *command, json_t *query);
bool request_check_size(struct command *command, uint64_t size);
bool request_read_body(struct command *command);

/* Undoes percent-encoding. A new string of UTF-8, or NULL. */
char *request_decode(struct command *command, const char *encoded);

bool request_number(struct command *command, const char *what, const char *text, uint32_t least,
                    uint32_t most, uint32_t *number);
