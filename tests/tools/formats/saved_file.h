/* Files for a reader to read, in each way that editors save the same text. */
#pragma once

#include <glib/gstdio.h>
#include <stdbool.h>

#include "tests/sched/spec/refusal.h"

struct saving {
	const char *name;
	const char *encoding;
	const char *mark;
	const char *line_end;
};

static const struct saving savings[] = {
	{"plain", "UTF-8", "", "\n"},
	{"a byte order mark", "UTF-8", "\ufeff", "\n"},
	{"CRLF", "UTF-8", "", "\r\n"},
	{"CR", "UTF-8", "", "\r"},
	{"spaces after each line, and empty lines", "UTF-8", "", "  \n\n"},
	{"UTF-16LE", "UTF-16LE", "\ufeff", "\r\n"},
	{"UTF-16BE", "UTF-16BE", "\ufeff", "\n"},
	{"UTF-16LE with no mark", "UTF-16LE", "", "\r\n"},
	{"UTF-16BE with no mark", "UTF-16BE", "", "\n"},
	{"UTF-32LE", "UTF-32LE", "\ufeff", "\n"},
	{"UTF-32BE", "UTF-32BE", "\ufeff", "\n"},
	{"two byte order marks", "UTF-16LE", "\ufeff\ufeff", "\n"},
};

/* A group's setup and teardown: its tests run in an empty folder. */
static inline int enter_scratch_folder(void **folder)
{
	*folder = g_dir_make_tmp("muster-test-XXXXXX", NULL);
	return *folder == NULL ? -1 : g_chdir(*folder);
}

static inline int remove_scratch_folder(void **state)
{
	g_autofree char *folder = *state;
	g_autoptr(GDir) files = g_dir_open(folder, 0, NULL);

	for (const char *name; (name = g_dir_read_name(files)) != NULL;)
		g_unlink(name);
	return g_rmdir(folder);
}

/* These return `path`. */
static inline const char *save_bytes(const char *path, const char *bytes, size_t size)
{
	/* GLib would wait for the disk before it replaced a file. */
	g_unlink(path);
	assert_true(g_file_set_contents(path, bytes, (gssize)size, NULL));
	return path;
}

static inline const char *save(const char *path, const char *text)
{
	return save_bytes(path, text, strlen(text));
}

static inline const char *save_as(const char *path, const char *text, const struct saving *saving)
{
	g_autoptr(GString) saved = g_string_new(saving->mark);
	gsize size = 0;

	g_string_replace(g_string_append(saved, text), "\n", saving->line_end, 0);

	g_autofree char *bytes =
		g_convert(saved->str, -1, saving->encoding, "UTF-8", NULL, &size, NULL);

	assert_non_null(bytes);
	return save_bytes(path, bytes, size);
}
