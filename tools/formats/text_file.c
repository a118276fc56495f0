#include "tools/formats/text_file.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define UTF8_MARK "\xef\xbb\xbf"

struct signature {
	const char *bytes;
	size_t length;
	const char *meaning;
};

static const struct signature byte_order_marks[] = {
	{"\xff\xfe\0\0", 4, "UTF-32LE"},
	{"\0\0\xfe\xff", 4, "UTF-32BE"},
	{"\xff\xfe", 2, "UTF-16LE"},
	{"\xfe\xff", 2, "UTF-16BE"},
	{NULL, 0, NULL},
};

static const struct signature binary_formats[] = {
	{"PK\3\4", 4, "a zip archive or a spreadsheet"},
	{"\xd0\xcf\x11\xe0", 4, "an Office document"},
	{"\x1f\x8b", 2, "compressed with gzip"},
	{"{\\rtf", 5, "rich text"},
	{NULL, 0, NULL},
};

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

/* Pipes have no size to ask for, so the limit is checked while reading. */
static bool read_stream(FILE *stream, size_t size_max, GString *bytes, GError **error)
{
	char chunk[BUFSIZ];
	size_t count;

	while ((count = fread(chunk, 1, sizeof(chunk), stream)) > 0) {
		if (bytes->len + count > size_max)
			return refuse(error, PROBLEM_INVALID, "larger than the limit of %zu MiB",
			              size_max >> 20);
		g_string_append_len(bytes, chunk, (gssize)count);
	}
	return !ferror(stream) || refuse(error, PROBLEM_INVALID, "%s", g_strerror(errno));
}

static bool read_bytes(const char *path, size_t size_max, GString *bytes, GError **error)
{
	if (strcmp(path, "-") == 0)
		return read_stream(stdin, size_max, bytes, error);

	FILE *stream = fopen(path, "rbe");

	if (stream == NULL)
		return refuse(error, PROBLEM_INVALID, "%s", g_strerror(errno));

	bool complete = read_stream(stream, size_max, bytes, error);

	fclose(stream);
	return complete;
}

static const char *recognise(const GString *bytes, const struct signature *signatures)
{
	for (; signatures->bytes != NULL; signatures++)
		if (bytes->len >= signatures->length &&
		    memcmp(bytes->str, signatures->bytes, signatures->length) == 0)
			return signatures->meaning;
	return NULL;
}

/* Without a mark, UTF-16 shows in the zero half of its first letter. */
static const char *wide_encoding(const GString *bytes)
{
	const char *marked = recognise(bytes, byte_order_marks);

	if (marked != NULL || bytes->len < 2 || (bytes->str[0] == '\0') == (bytes->str[1] == '\0'))
		return marked;
	return bytes->str[0] == '\0' ? "UTF-16BE" : "UTF-16LE";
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
	const char *format = recognise(bytes, binary_formats);
	const char *encoding = wide_encoding(bytes);

	if (format != NULL)
		return refuse(error, PROBLEM_INVALID, "this file is %s; save it as plain text",
		              format);
	if (encoding != NULL && !convert(bytes, encoding, error))
		return false;
	if (strlen(bytes->str) != bytes->len)
		return refuse(error, PROBLEM_INVALID,
		              "this file has zero bytes in it, so it is not text");
	while (g_str_has_prefix(bytes->str, UTF8_MARK))
		g_string_erase(bytes, 0, strlen(UTF8_MARK));
	if (legacy == LEGACY_WINDOWS_1252 && !g_utf8_validate(bytes->str, -1, NULL))
		return convert(bytes, "WINDOWS-1252", error);
	return true;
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
