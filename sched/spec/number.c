/* Reads and writes decimal numbers, without losing a digit unseen. */
#include "sched/spec/number.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "sched/spec/wording.h"
#include "shm/base/invariant.h"

#define DIGITS "0123456789"

static size_t sign_length(const char *text)
{
	return *text == '+' || *text == '-';
}

size_t number_length(const char *text)
{
	size_t length = sign_length(text);
	size_t digits = strspn(text + length, DIGITS);

	length += digits;
	if (text[length] == '.') {
		size_t decimals = strspn(text + length + 1, DIGITS);

		digits += decimals;
		length += 1 + decimals;
	}
	if (digits == 0)
		return 0;
	if (g_ascii_tolower(text[length]) == 'e') {
		size_t exponent = length + 1 + sign_length(text + length + 1);

		if (g_ascii_isdigit(text[exponent]))
			return exponent + strspn(text + exponent, DIGITS);
	}
	return length;
}

bool number_parse(const char *text, double *value, GError **error)
{
	size_t length = number_length(text);

	if (length > 0 && text[length] == ',') {
		return refuse_text(error, text,
		                   "is not a number: write a decimal point, and no commas");
	}
	if (length == 0 || text[length] != '\0')
		return refuse_text(error, text, "is not a number");
	/* Adding zero turns -0 into 0. */
	*value = g_ascii_strtod(text, NULL) + 0.0;
	if (!isfinite(*value))
		return refuse_text(error, text, "is too large a number");
	return true;
}

/* A number's digits without the zeros at either end. */
static char *significant_digits(const char *text)
{
	GString *digits = g_string_new(NULL);

	for (; *text != '\0' && g_ascii_tolower(*text) != 'e'; text++)
		if (g_ascii_isdigit(*text) && (digits->len > 0 || *text != '0'))
			g_string_append_c(digits, *text);
	while (digits->len > 0 && digits->str[digits->len - 1] == '0')
		g_string_truncate(digits, digits->len - 1);
	return g_string_free(digits, FALSE);
}

bool number_parse_exact(const char *text, double *value, GError **error)
{
	char kept[NUMBER_TEXT_SIZE];

	if (!number_parse(text, value, error))
		return false;
	if (strcmp(text, number_format(*value, kept)) == 0)
		return true;

	g_autofree char *typed_digits = significant_digits(text);
	g_autofree char *kept_digits = significant_digits(kept);

	if (strcmp(typed_digits, kept_digits) == 0)
		return true;
	return refuse_text(error, text,
	                   "would be rounded to %s: a 64-bit float is sure to keep only 15 digits",
	                   kept);
}

/* Writes the fewest digits, from `digits` up, that read back as `value`. Returns how many. */
static int format_shortest(double value, int digits, char text[NUMBER_TEXT_SIZE])
{
	static const char *const formats[] = {"%.15g", "%.16g", "%.17g"};

	assert(digits >= DBL_DIG && digits <= DBL_DECIMAL_DIG);
	for (;; digits++) {
		g_ascii_formatd(text, NUMBER_TEXT_SIZE, formats[digits - DBL_DIG], value);
		if (digits == DBL_DECIMAL_DIG || g_ascii_strtod(text, NULL) == value)
			return digits;
	}
}

const char *number_format(double value, char text[NUMBER_TEXT_SIZE])
{
	/* The same text, far sooner: a long condition has thousands of bounds, mostly whole. */
	if (value >= 1 && value <= G_MAXUINT && value == floor(value))
		snprintf(text, NUMBER_TEXT_SIZE, "%u", (unsigned)value);
	else
		format_shortest(value, DBL_DIG, text);
	return text;
}

json_t *number_to_json(double value)
{
	if (value == floor(value) && fabs(value) < NUMBER_WHOLE_LIMIT)
		return json_integer((json_int_t)value);
	return json_real(value);
}

static int digits_needed(json_t *value, int digits)
{
	char text[NUMBER_TEXT_SIZE];
	const char *key;
	size_t index;
	json_t *member;

	if (json_is_real(value))
		return format_shortest(json_real_value(value), digits, text);
	json_object_foreach(value, key, member)
		digits = digits_needed(member, digits);
	json_array_foreach(value, index, member)
		digits = digits_needed(member, digits);
	return digits;
}

size_t number_dump_flag(json_t *value)
{
	/* A few numbers that read back with 15 digits do not with 16, so ask again. */
	return JSON_REAL_PRECISION(digits_needed(value, digits_needed(value, DBL_DIG)));
}

/* Of the string, the number or else the one character at the start of valid JSON. */
static size_t token_length(const char *json)
{
	size_t length = 1;

	if (*json != '"')
		return MAX(number_length(json), length);
	while (json[length] != '"')
		length += json[length] == '\\' ? 2 : 1;
	return length + 1;
}

GString *number_dump(const json_t *value)
{
	g_autofree char *json = json_dumps(value, JSON_ENCODE_ANY);
	GString *text = g_string_new(NULL);
	char digits[NUMBER_TEXT_SIZE];

	for (const char *at = json; at != NULL && *at != '\0';) {
		size_t length = token_length(at);
		bool is_real = *at != '"' && strspn(at, "-" DIGITS) < length && length > 1;
		double real = is_real ? g_ascii_strtod(at, NULL) : 0;

		if (is_real && fabs(real) < NUMBER_WHOLE_LIMIT)
			g_string_append(text, number_format(real, digits));
		else
			g_string_append_len(text, at, (gssize)length);
		at += length;
	}
	return text;
}
