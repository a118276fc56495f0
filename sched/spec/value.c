/* Reads one JSON value as the type that its key has. */
#include "sched/spec/value.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "sched/spec/duration.h"
#include "sched/spec/number.h"
#include "sched/spec/wording.h"

static char *describe(const json_t *value)
{
	switch (json_typeof(value)) {
	case JSON_OBJECT:
		return g_strdup("keys with values");
	case JSON_ARRAY:
		return g_strdup("a list");
	case JSON_STRING:
		return wording_quote(json_string_value(value));
	case JSON_INTEGER:
	case JSON_REAL:
		return g_strdup("a number");
	case JSON_TRUE:
		return g_strdup("true");
	case JSON_FALSE:
		return g_strdup("false");
	default:
		return g_strdup("nothing");
	}
}

bool refuse_type(GError **error, const json_t *value, const char *wanted)
{
	g_autofree char *found = describe(value);

	return refuse(error, PROBLEM_INVALID, "expected %s, but found %s", wanted, found);
}

char *value_text(const json_t *value, const char *wanted, GError **error)
{
	char number[NUMBER_TEXT_SIZE];

	if (json_is_integer(value))
		return g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
	if (json_is_real(value))
		return g_strdup(number_format(json_real_value(value), number));
	if (!json_is_string(value)) {
		refuse_type(error, value, wanted);
		return NULL;
	}
	if (strlen(json_string_value(value)) != json_string_length(value)) {
		refuse(error, PROBLEM_INVALID, "text cannot hold a zero byte");
		return NULL;
	}
	return g_strdup(json_string_value(value));
}

char *value_word(const json_t *value, const char *wanted, GError **error)
{
	char *text = value_text(value, wanted, error);

	return text == NULL ? NULL : g_strstrip(text);
}

bool value_number(const json_t *value, double *number, GError **error)
{
	g_autofree char *word = value_word(value, "a number", error);

	return word != NULL && number_parse(word, number, error);
}

/* True for a word like 1.000, which is one in some countries and a thousand in others. */
static bool looks_grouped(const char *word)
{
	size_t whole = strspn(word, G_CSET_DIGITS);

	return whole >= 1 && whole <= 3 && strcmp(word + whole, ".000") == 0;
}

bool value_integer(const json_t *value, int64_t least, int64_t most, int64_t *integer,
                   GError **error)
{
	g_autofree char *word = value_word(value, "a whole number", error);
	double number = 0;

	if (word == NULL || !number_parse(word, &number, error))
		return false;
	if (looks_grouped(word))
		return refuse_text(error, word,
		                   "is ambiguous: write a whole number without a point");
	if (number != floor(number) || number < (double)least || number > (double)most) {
		return refuse_text(error, word,
		                   "is not a whole number from %" PRId64 " to %" PRId64, least,
		                   most);
	}
	*integer = (int64_t)number;
	return true;
}

bool value_duration(const json_t *value, int64_t least, int64_t *milliseconds, GError **error)
{
	g_autofree char *word = value_word(value, "a time such as 90 or 1.5s", error);

	if (word == NULL || !duration_parse(word, milliseconds, error))
		return false;
	if (*milliseconds >= least)
		return true;

	g_autofree char *shortest = duration_format(least);

	return refuse_text(error, word, "is too short: the least is %s", shortest);
}

static int find_choice(const json_t *value, const char *const *choices)
{
	for (int i = 0; json_is_string(value) && choices[i] != NULL; i++)
		if (key_matches(json_string_value(value), choices[i]))
			return i;
	return -1;
}

bool value_size(const json_t *value, int64_t most, int64_t *bytes, GError **error)
{
	static const struct {
		const char *name;
		double bytes;
	} units[] = {{"", 1},      {"B", 1},        {"kB", 1e3}, {"KiB", 0x1p10},
	             {"MB", 1e6},  {"MiB", 0x1p20}, {"GB", 1e9}, {"GiB", 0x1p30},
	             {"TB", 1e12}, {"TiB", 0x1p40}};
	g_autofree char *text = value_word(value, "a size such as 4GiB", error);

	if (text == NULL)
		return false;

	size_t digits = number_length(text);
	g_autofree char *number = g_strndup(text, digits);

	for (size_t i = 0; i < G_N_ELEMENTS(units) && digits > 0 && text[0] != '-'; i++) {
		double size = g_ascii_strtod(number, NULL) * units[i].bytes;

		if (!key_matches(text + digits, units[i].name))
			continue;
		if (size > (double)most) {
			g_autofree char *largest =
				g_format_size_full(most, G_FORMAT_SIZE_IEC_UNITS);

			return refuse_text(error, text, "is too large: the most is %s", largest);
		}
		*bytes = (int64_t)size;
		return true;
	}
	return refuse_text(error, text, "is not a size such as 500MB or 4GiB");
}

bool value_flag(const json_t *value, bool *flag, GError **error)
{
	static const char *const words[] = {"false", "true", "no", "yes", "off", "on", NULL};
	int choice = json_is_boolean(value) ? json_is_true(value) : find_choice(value, words);

	if (choice < 0)
		return refuse_type(error, value, "true or false");
	/* The words alternate, with the false ones at even places. */
	*flag = choice % 2 == 1;
	return true;
}

int value_choice(const json_t *value, const char *const *choices, GError **error)
{
	int choice = find_choice(value, choices);

	if (choice < 0) {
		g_autofree char *wanted = g_strjoinv(" or ", (char **)choices);

		refuse_type(error, value, wanted);
	}
	return choice;
}

bool key_matches(const char *key, const char *name)
{
	size_t length = strlen(name);

	key += strspn(key, " \t");
	return g_ascii_strncasecmp(key, name, length) == 0 &&
	       key[length + strspn(key + length, " \t")] == '\0';
}
