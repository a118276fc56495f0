#include "tools/formats/yaml_text.h"

#include <jansson.h>
#include <stdbool.h>

#include "tools/formats/text_file.h"

/* The length of \ud83d\ude00, which is how JSON escapes a character past U+FFFF. */
#define SURROGATE_PAIR_LENGTH 12

static bool is_json(const char *text)
{
	json_auto_t *value = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);

	return value != NULL;
}

static gunichar2 read_escape(const char *escape)
{
	g_autofree char *digits = g_strndup(escape + 2, 4);

	return g_ascii_strtoull(digits, NULL, 16);
}

static bool starts_surrogate_pair(const char *text)
{
	return g_str_has_prefix(text, "\\u") && (read_escape(text) & 0xfc00) == 0xd800;
}

static size_t decode_surrogate_pair(const char *text, char *out)
{
	const gunichar2 pair[] = {read_escape(text), read_escape(text + SURROGATE_PAIR_LENGTH / 2)};
	g_autofree char *character = g_utf16_to_utf8(pair, 2, NULL, NULL, NULL);

	return g_unichar_to_utf8(g_utf8_get_char(character), out);
}

void yaml_text_adapt_json(char *text)
{
	char *out = text;

	if (!is_json(text))
		return;
	while (*text != '\0') {
		if (starts_surrogate_pair(text)) {
			out += decode_surrogate_pair(text, out);
			text += SURROGATE_PAIR_LENGTH;
			continue;
		}
		if (*text == '\\')
			*out++ = *text++;
		*out++ = *text == '\t' ? ' ' : *text;
		text++;
	}
	*out = '\0';
}

static char *copy_line(const char *text, size_t index)
{
	for (; index > 0 && *text != '\0'; text++)
		index -= *text == '\n';
	return g_strndup(text, strcspn(text, "\n"));
}

/* What is plainly wrong with a line, or NULL. */
static const char *fix_for_line(const char *text, size_t index)
{
	static const char *const fixes[][2] = {
		{"^[ -]*\\t", "indent with spaces, not tabs"},
		{"\\x{a0}", "this line has a no-break space; make it a plain one"},
		{"^```", "remove the ``` lines around the text"},
		{"(^|\\s)(//|/\\*)", "start a comment with #"},
		{":\\s+(-?[@(]|\\*(\\s|$))", "put quotes around a condition"},
		{"^[ -]*\\w+(:[^\\s]|\\s*=)", "write KEY: VALUE, with a space after the colon"},
	};
	g_autofree char *line = copy_line(text, index);

	for (size_t i = 0; i < G_N_ELEMENTS(fixes); i++)
		if (g_regex_match_simple(fixes[i][0], line, 0, 0))
			return fixes[i][1];
	return NULL;
}

/* The parser often notices a fault one line late. Then `line`, from 1, is moved back. */
static const char *suggest_fix(const yaml_parser_t *parser, const char *text, size_t *line)
{
	for (size_t back = 0; back < MIN(*line, 2); back++) {
		const char *fix = fix_for_line(text, *line - 1 - back);

		if (fix != NULL) {
			*line -= back;
			return fix;
		}
	}
	if (g_strcmp0(parser->context, "while scanning a quoted scalar") == 0)
		return "close the quotes";
	if (parser->context != NULL && strstr(parser->context, "flow") != NULL)
		return "check the commas and brackets";
	return "check the indentation, that each key has a colon and a space after it, and that a "
	       "title starts with #";
}

size_t yaml_text_explain(const yaml_parser_t *parser, const char *text, GError **error)
{
	size_t line = parser->problem_mark.line + 1;
	g_autofree char *context = NULL;

	if (parser->error == YAML_MEMORY_ERROR) {
		refuse(error, PROBLEM_FAILED, "no memory to read on");
		return parser->mark.line + 1;
	}
	if (parser->error == YAML_READER_ERROR) {
		refuse(error, PROBLEM_INVALID, "%s; remove U+%04X", parser->problem,
		       parser->problem_value);
		return text_line_at(text, parser->problem_offset);
	}

	const char *fix = suggest_fix(parser, text, &line);

	if (parser->context != NULL && parser->context_mark.line + 1 != line)
		context = g_strdup_printf(" (%s from line %zu)", parser->context,
		                          parser->context_mark.line + 1);
	refuse(error, PROBLEM_INVALID, "not valid YAML or JSON: %s%s; %s", parser->problem,
	       context == NULL ? "" : context, fix);
	return line;
}
