/* Packs a version, or the hash of a text, into the bits of a double. */
#include "shm/typed/typed_value.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define DIGITS "0123456789"
#define LABEL_CHARACTERS DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz.-_"

/*
 * A version's code has each part's length in bits, and then the part without its leading one. So a
 * longer part sorts higher, and zeros at the end take no room. Below the code is one bit that is
 * set unless it is a pre-release.
 */
#define CODE_BITS 62
#define LENGTH_BITS 5
#define LONG_LENGTH 31 /* this length is followed by what to add to it */
#define EXTRA_LENGTH_BITS 4
#define PART_BITS_MAX 45 /* with one more, a first part could make the double infinite */

/* These are added to the bits, since some devices flush a subnormal number to zero. */
#define VERSION_BIAS (UINT64_C(1) << 52)
#define HASH_BIAS (UINT64_C(1) << 61)

#define NFKD (UTF8PROC_STABLE | UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT)

struct version_code {
	uint64_t bits;
	int left; /* how many of them lie below the next field; negative past the end */
	bool overflowed;
};

static double double_of(uint64_t bits)
{
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* Writes the low `width` bits of `field`. Only zeros may fall off the code's end. */
static void put_field(struct version_code *code, uint64_t field, int width)
{
	while (width-- > 0) {
		code->left--;
		if ((field >> width & 1) == 0)
			continue;
		if (code->left < 0)
			code->overflowed = true;
		else
			code->bits |= UINT64_C(1) << code->left;
	}
}

static uint64_t take_field(struct version_code *code, int width)
{
	uint64_t field = 0;

	while (width-- > 0) {
		code->left--;
		field = field << 1 | (code->left >= 0 ? code->bits >> code->left & 1 : 0);
	}
	return field;
}

static void put_part(struct version_code *code, uint64_t part)
{
	int length = part > 0 ? 64 - __builtin_clzll(part) : 0;

	code->overflowed |= length > PART_BITS_MAX;
	put_field(code, length < LONG_LENGTH ? length : LONG_LENGTH, LENGTH_BITS);
	if (length >= LONG_LENGTH)
		put_field(code, length - LONG_LENGTH, EXTRA_LENGTH_BITS);
	put_field(code, part, length - 1);
}

static uint64_t take_part(struct version_code *code)
{
	int length = (int)take_field(code, LENGTH_BITS);

	if (length == LONG_LENGTH)
		length += (int)take_field(code, EXTRA_LENGTH_BITS);
	return length > 0 ? UINT64_C(1) << (length - 1) | take_field(code, length - 1) : 0;
}

/* Passes over a pre-release's or a build's label, if the text has one behind this mark. */
static bool skip_label(const char **text, char mark)
{
	size_t length = **text == mark ? strspn(*text + 1, LABEL_CHARACTERS) : 0;

	if (length > 0)
		*text += 1 + length;
	return length > 0;
}

int version_parse(const char *text, double *value)
{
	struct version_code code = {.left = CODE_BITS};
	bool is_prerelease;

	text += strspn(text, VALUE_SPACES);
	text += *text == 'v' || *text == 'V';
	for (int parts = 1;; parts++) {
		size_t digits = strspn(text, DIGITS);

		if (digits == 0 || parts > VERSION_PARTS)
			return -EINVAL;
		put_part(&code, strtoull(text, NULL, 10));
		text += digits;
		if (*text != '.')
			break;
		text++;
	}
	is_prerelease = skip_label(&text, '-');
	skip_label(&text, '+');
	if (text[strspn(text, VALUE_SPACES)] != '\0')
		return -EINVAL;
	if (code.overflowed)
		return -ERANGE;
	*value = double_of((code.bits << 1 | !is_prerelease) + VERSION_BIAS);
	return 0;
}

const char *version_fault(int error)
{
	return error == -ERANGE ? "is too long for a version, whose parts share about 14 digits"
	                        : "is not a version, which has up to four numbers, as in 3.10.1 or "
	                          "3.10-beta";
}

bool version_format(double value, char text[VERSION_TEXT_SIZE])
{
	uint64_t parts[VERSION_PARTS];
	int count = 1;
	int length = 0;
	uint64_t bits;
	double again;

	memcpy(&bits, &value, sizeof(bits));
	bits -= VERSION_BIAS;

	struct version_code code = {.bits = bits >> 1, .left = CODE_BITS};

	for (int i = 0; i < VERSION_PARTS; i++) {
		parts[i] = take_part(&code);
		if (parts[i] != 0)
			count = i + 1;
	}
	for (int i = 0; i < count; i++)
		length += snprintf(text + length, VERSION_TEXT_SIZE - length, "%s%" PRIu64,
		                   i > 0 ? "." : "", parts[i]);
	snprintf(text + length, VERSION_TEXT_SIZE - length, "%s", (bits & 1) == 0 ? "-pre" : "");
	return version_parse(text, &again) == 0 && again == value;
}

/* Phones and word processors write U+2018 or U+2019 where a keyboard writes '. */
static utf8proc_int32_t straighten_apostrophe(utf8proc_int32_t character, void *context)
{
	(void)context;
	return character == 0x2018 || character == 0x2019 ? '\'' : character;
}

/* Returns the size of `*folded`, which the caller frees, or an error. */
static ptrdiff_t fold(const char *text, size_t size, uint8_t **folded)
{
	uint8_t *decomposed = NULL;
	/* Folding turns one combining mark into a letter, so the marks must be in order first. */
	ptrdiff_t length = utf8proc_map((const uint8_t *)text, (ptrdiff_t)size, &decomposed, NFKD);

	if (length >= 0)
		length = utf8proc_map_custom(decomposed, length, folded, NFKD | UTF8PROC_CASEFOLD,
		                             straighten_apostrophe, NULL);
	free(decomposed);
	if (length < 0)
		return length == UTF8PROC_ERROR_INVALIDUTF8 ? -EILSEQ : -ENOMEM;
	return length;
}

static double hash(const char *attribute, const uint8_t *folded, size_t size)
{
	crypto_generichash_state state;
	uint64_t digest[2];

	crypto_generichash_init(&state, NULL, 0, sizeof(digest));
	do {
		/* Not tolower(), which follows the application's locale. */
		uint8_t letter =
			*attribute + (*attribute >= 'A' && *attribute <= 'Z' ? 'a' - 'A' : 0);

		crypto_generichash_update(&state, &letter, 1);
	} while (*attribute++ != '\0');
	crypto_generichash_update(&state, folded, size);
	crypto_generichash_final(&state, (uint8_t *)digest, sizeof(digest));
	return double_of((le64toh(digest[0]) >> 2) + HASH_BIAS);
}

int text_hash(const char *attribute, const char *text, size_t size, double *value)
{
	uint8_t *folded = NULL;
	ptrdiff_t end = fold(text, size, &folded);
	ptrdiff_t start;

	if (end < 0)
		return (int)end;
	start = (ptrdiff_t)strspn((const char *)folded, VALUE_SPACES);
	while (end > start && folded[end - 1] != 0 && strchr(VALUE_SPACES, folded[end - 1]) != NULL)
		end--;
	if (end > start)
		*value = hash(attribute, folded + start, end - start);
	free(folded);
	return end > start ? 0 : -EINVAL;
}

int tags_hash(const char *attribute, const char *list, double *tags, size_t room)
{
	size_t count = 0;

	for (; *list != '\0'; list += strspn(list, TAG_SEPARATORS)) {
		size_t size = strcspn(list, TAG_SEPARATORS);
		size_t place = 0;
		double tag;
		int status = text_hash(attribute, list, size, &tag);

		list += size;
		if (status == -EINVAL)
			continue;
		if (status != 0)
			return status;
		while (place < count && tags[place] != tag)
			place++;
		if (place == room)
			return -E2BIG;
		tags[place] = tag;
		count += place == count;
	}
	return (int)count;
}
