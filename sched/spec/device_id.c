/* Reads and writes a device's id as text. */
#include "sched/spec/device_id.h"

#include "sched/spec/wording.h"

static bool dash_comes_before(size_t byte)
{
	return byte == 4 || byte == 6 || byte == 8 || byte == 10;
}

static bool parse_uuid(const char *text, struct device_id *id)
{
	if (!g_uuid_string_is_valid(text))
		return false;
	for (size_t i = 0; i < sizeof(id->bytes); i++, text += 2) {
		text += dash_comes_before(i);
		id->bytes[i] = g_ascii_xdigit_value(text[0]) * 16 + g_ascii_xdigit_value(text[1]);
	}
	return true;
}

/* False if it overflows. */
static bool parse_decimal(const char *digits, struct device_id *id)
{
	memset(id, 0, sizeof(*id));
	for (; *digits != '\0'; digits++) {
		unsigned carry = *digits - '0';

		for (size_t i = sizeof(id->bytes); i-- > 0; carry >>= 8) {
			carry += id->bytes[i] * 10U;
			id->bytes[i] = carry & 0xff;
		}
		if (carry != 0)
			return false;
	}
	return true;
}

bool device_id_parse(const char *text, struct device_id *id, GError **error)
{
	if (parse_uuid(text, id))
		return true;
	if (*text == '\0' || text[strspn(text, G_CSET_DIGITS)] != '\0')
		return refuse_text(error, text,
		                   "is not a device id: give a UUID or a decimal number");
	return parse_decimal(text, id) ||
	       refuse_text(error, text, "is too large: a device id has 128 bits");
}

const char *device_id_format(const struct device_id *id, char text[DEVICE_ID_TEXT_SIZE])
{
	static const char digits[] = "0123456789abcdef";
	char *out = text;

	for (size_t i = 0; i < sizeof(id->bytes); i++) {
		if (dash_comes_before(i))
			*out++ = '-';
		*out++ = digits[id->bytes[i] >> 4];
		*out++ = digits[id->bytes[i] & 0xf];
	}
	*out = '\0';
	return text;
}
