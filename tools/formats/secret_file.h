/* A text file that holds a key or tokens. */
#pragma once

#include "sched/spec/problem.h"

/* As text_file_read(), but refuses a file that anyone but its owner can read or write. */
char *secret_file_read(const char *path, size_t size_max, GError **error);

/* Wipes the text first. NULL is ignored. */
void secret_free(char *text);
