#include "tools/formats/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define UTF8_MARK "\xef\xbb\xbf"

const char *text_file_name(const char *path)
{
	return strcmp(path, "-") == 0 ? "standard input" : path;
}

gboolean text_file_blame(const char *path, size_t line, GError **error)
{
	g_prefix_error(error, "%s:%zu: ", text_file_name(path), line);
	return FALSE;
}

size_t text_line_at(const char *text, size_t offset)
{
	size_t line = 1;

	for (size_t i = 0; i < offset; i++)
		line += text[i] == '\n';
	return line;
}

/* Pipes have no size to ask for, so the limit is checked while reading. It is not by a stream,
 * since exit() waits for one that another thread is reading. */
static bool read_bytes(const char *path, size_t size_max, GString *bytes, GError **error)
{
	bool is_stdin = strcmp(path, "-") == 0;
	int file = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
	char chunk[BUFSIZ];
	ssize_t count = 0;

	if (file < 0)
		return refuse(error, PROBLEM_INVALID, "%s", g_strerror(errno));
	while (bytes->len <= size_max &&
	       (count = TEMP_FAILURE_RETRY(read(file, chunk, sizeof(chunk)))) > 0)
		g_string_append_len(bytes, chunk, count);

	bool is_read = count >= 0 || refuse(error, PROBLEM_INVALID, "%s", g_strerror(errno));

	if (!is_stdin)
		close(file);
	return is_read &&
	       (bytes->len <= size_max ||
	        refuse(error, PROBLEM_INVALID, "larger than the limit of %zu MiB", size_max >> 20));
}

/*
 * What the first bytes declare: a byte order mark, or the zero half of a first letter in UTF-16.
 * NULL if they declare nothing. Statistical detectors (ICU, uchardet) are no substitute: both take
 * UTF-8 with one accent for an 8-bit encoding, and would send devices a mangled payload.
 */
static const char *declared_encoding(const GString *bytes)
{
	const char *start = bytes->str;

	if (bytes->len >= 4 &&
	    (memcmp(start, "\xff\xfe\0\0", 4) == 0 || memcmp(start, "\0\0\xfe\xff", 4) == 0))
		return "UTF-32";
	if (g_str_has_prefix(start, "\xff\xfe") || g_str_has_prefix(start, "\xfe\xff"))
		return "UTF-16";
	if (bytes->len < 2 || (start[0] == '\0') == (start[1] == '\0'))
		return NULL;
	return start[0] == '\0' ? "UTF-16BE" : "UTF-16LE";
}

static bool convert(GString *bytes, const char *encoding, GError **error)
{
	gsize length = 0;
	g_autofree char *text =
		g_convert(bytes->str, (gssize)bytes->len, "UTF-8", encoding, NULL, &length, NULL);

	if (text == NULL)
		return refuse(error, PROBLEM_INVALID,
		              "neither UTF-8 nor whole %s; save it as UTF-8", encoding);
	g_string_truncate(bytes, 0);
	g_string_append_len(bytes, text, (gssize)length);
	return true;
}

static bool decode(GString *bytes, enum legacy_text legacy, GError **error)
{
	const char *encoding = declared_encoding(bytes);

	if (encoding != NULL && !convert(bytes, encoding, error))
		return false;
	/* Rich text has no zero bytes, and the rows in it would pass for those of a CSV file. */
	if (strlen(bytes->str) != bytes->len || g_str_has_prefix(bytes->str, "{\\rtf"))
		return refuse(error, PROBLEM_INVALID,
		              "it has zero bytes or rich text in it, as spreadsheets, archives and "
		              "documents do; save it as plain text");
	while (g_str_has_prefix(bytes->str, UTF8_MARK))
		g_string_erase(bytes, 0, strlen(UTF8_MARK));
	return legacy == LEGACY_REFUSED || g_utf8_validate(bytes->str, -1, NULL) ||
	       convert(bytes, "WINDOWS-1252", error);
}

static void unify_line_ends(char *text)
{
	char *out = text;

	for (; *text != '\0'; text++) {
		if (*text != '\r')
			*out++ = *text;
		else if (text[1] != '\n')
			*out++ = '\n';
	}
	*out = '\0';
}

char *text_file_read(const char *path, size_t size_max, enum legacy_text legacy, GError **error)
{
	g_autoptr(GString) bytes = g_string_new(NULL);
	const char *fault = NULL;

	if (!read_bytes(path, size_max, bytes, error) || !decode(bytes, legacy, error)) {
		g_prefix_error(error, "%s: ", text_file_name(path));
		return NULL;
	}
	unify_line_ends(bytes->str);
	if (!g_utf8_validate(bytes->str, -1, &fault)) {
		refuse(error, PROBLEM_INVALID,
		       "the byte 0x%02x is not UTF-8; save the file as UTF-8",
		       (unsigned char)*fault);
		text_file_blame(path, text_line_at(bytes->str, fault - bytes->str), error);
		return NULL;
	}
	return g_string_free(g_steal_pointer(&bytes), FALSE);
}

/* Root lends a file to a service by its group, as Kubernetes does, or by an ACL, as systemd does.
 * The mode shows either as the group's. */
bool secret_file_check(const char *path, GError **error)
{
	struct stat status;

	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return true;

	mode_t allowed = status.st_uid == 0 ? S_IRGRP : 0;

	return (status.st_mode & (S_IRWXG | S_IRWXO) & ~allowed) == 0 ||
	       refuse(error, PROBLEM_INVALID,
	              "%s: it holds a secret, and is open to other users; give it to root with "
	              "mode 440, or run: chmod 600 %s",
	              path, path);
}

char *secret_file_read(const char *path, size_t size_max, GError **error)
{
	return secret_file_check(path, error)
	               ? text_file_read(path, size_max, LEGACY_REFUSED, error)
	               : NULL;
}

void secret_free(char *text)
{
	if (text != NULL)
		explicit_bzero(text, strlen(text));
	g_free(text);
}
