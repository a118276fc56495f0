/* Escapes and quotes what people typed, and finds the word that they may have meant. */
#include "sched/spec/wording.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "sched/spec/problem.h"
#include "shm/base/invariant.h"

#define QUOTED_MAX 70
#define WORD_MAX 64

/* Format characters are unseen, or reorder the text around them; odd spaces pass for plain ones. */
static bool is_shown(gunichar character)
{
	GUnicodeType type = g_unichar_type(character);

	return character == ' ' || (type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
	                            !g_unichar_isspace(character));
}

/* Returns where the next character starts. */
static const char *append_character(GString *out, const char *text)
{
	gunichar character = g_utf8_get_char_validated(text, -1);

	if (!g_unichar_validate(character)) {
		g_string_append_printf(out, "\\x%02x", (unsigned char)*text);
		return text + 1;
	}
	if (is_shown(character))
		g_string_append_unichar(out, character);
	else if (character == '\n')
		g_string_append(out, "\\n");
	else if (character == '\r')
		g_string_append(out, "\\r");
	else if (character == '\t')
		g_string_append(out, "\\t");
	else
		g_string_append_printf(out, character < 0x80 ? "\\x%02x" : "\\u%04x", character);
	return g_utf8_next_char(text);
}

char *wording_escape(const char *text)
{
	GString *out = g_string_new(NULL);

	while (*text != '\0')
		text = append_character(out, text);
	return g_string_free(out, FALSE);
}

char *wording_quote(const char *text)
{
	GString *out = g_string_new("\"");

	while (*text != '\0' && out->len <= QUOTED_MAX)
		text = append_character(out, text);
	g_string_append(out, *text == '\0' ? "\"" : "...\"");
	return g_string_free(out, FALSE);
}

/* Edits between two words of up to WORD_MAX letters. Swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t rows = strlen(a);
	size_t columns = strlen(b);
	unsigned char cost[WORD_MAX + 1][WORD_MAX + 1] = {0};

	assert(rows <= WORD_MAX && columns <= WORD_MAX);
	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = i + j;
				continue;
			}
			int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;

			best = MIN(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	return cost[rows][columns];
}

/* It allows only a few edits, since wrong advice does harm: batch_size is four from gang_size. */
static bool resembles(const char *typed, const char *word, size_t distance)
{
	size_t length = strlen(typed);
	/* So that "rounds" finds total_round, and "policy" policies. */
	g_autofree char *stem = g_strndup(typed, length - (length > 4));

	if (distance <= 1U + (length > 4) + (length > 11) && distance < length)
		return true;
	if (length > 2 && g_str_has_prefix(word, typed))
		return true;
	return length > 3 && (strstr(word, stem) != NULL || strstr(typed, word) != NULL);
}

const char *wording_nearest(const char *typed, const char *const *words)
{
	g_autofree char *lower = g_ascii_strdown(typed, (gssize)strnlen(typed, WORD_MAX));
	const char *nearest = NULL;
	size_t least = SIZE_MAX;

	for (; *words != NULL; words++) {
		size_t distance =
			strlen(*words) > WORD_MAX ? SIZE_MAX : edit_distance(lower, *words);

		if (distance < least && resembles(lower, *words, distance)) {
			least = distance;
			nearest = *words;
		}
	}
	return nearest;
}

gboolean refuse_unknown(GError **error, const char *kind, const char *typed,
                        const char *const *words)
{
	g_autofree char *quoted = wording_quote(typed);
	g_autofree char *known = g_strjoinv(", ", (char **)words);
	const char *nearest = wording_nearest(typed, words);

	if (nearest != NULL) {
		return refuse(error, PROBLEM_INVALID, "unknown %s %s; did you mean \"%s\"?", kind,
		              quoted, nearest);
	}
	return refuse(error, PROBLEM_INVALID, "unknown %s %s; the known ones are: %s", kind, quoted,
	              words[0] == NULL ? "none" : known);
}

gboolean refuse_text(GError **error, const char *text, const char *complaint, ...)
{
	g_autofree char *quoted = wording_quote(text);
	g_autofree char *said = NULL;
	va_list arguments;

	va_start(arguments, complaint);
	said = g_strdup_vprintf(complaint, arguments);
	va_end(arguments);
	return refuse(error, PROBLEM_INVALID, "%s %s", quoted, said);
}
