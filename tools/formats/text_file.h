/* A text file as people save it, made plain: UTF-8 with no byte order mark, and "\n" line ends. */
#pragma once

#include <stdbool.h>

#include "sched/spec/problem.h"

/* What to make of bytes that are not UTF-8, UTF-16 or UTF-32. */
enum legacy_text {
	LEGACY_REFUSED,
	LEGACY_WINDOWS_1252, /* for what spreadsheets save */
};

/* The path "-" is standard input. An error names the file. The caller frees the text. */
char *text_file_read(const char *path, size_t size_max, enum legacy_text legacy, GError **error);

/* Refuses a file that anyone but its owner may use, except that a group may read one of root's. */
bool secret_file_check(const char *path, GError **error);

/* Checks the file so, and reads it. */
char *secret_file_read(const char *path, size_t size_max, GError **error);

/* Wipes the text first. NULL is ignored. */
void secret_free(char *text);

/* What to call the file in a message. */
const char *text_file_name(const char *path);

/* Puts "FILE:LINE: " before an error that is set already, and returns false. */
gboolean text_file_blame(const char *path, size_t line, GError **error);

/* The line, from 1, that holds this byte. */
size_t text_line_at(const char *text, size_t offset);
