#include "tools/musterctl/device_strings.h"

#include <sodium.h>

/* The fields of a ticket string, between dots. The last three are in hexadecimal. */
enum ticket_field {
	FIELD_JOB,
	FIELD_ROUND,
	FIELD_ATTRIBUTES,
	FIELD_RUNTIMES,
	FIELD_TICKET,
	TICKET_FIELDS,
};

char *hex_format(const void *bytes, size_t size)
{
	return sodium_bin2hex(g_strnfill(2 * size, '0'), 2 * size + 1, bytes, size);
}

/* With a NUL after the bytes. NULL unless all of `text` is pairs of digits. */
static char *hex_parse(const char *text, size_t *size)
{
	size_t length = strlen(text);
	g_autofree char *bytes = g_strnfill(length / 2, '\0');

	if (sodium_hex2bin((uint8_t *)bytes, length / 2, text, length, NULL, size, NULL) != 0)
		return NULL;
	return g_steal_pointer(&bytes);
}

bool lease_parse(const char *text, uint8_t lease[MUSTER_LEASE_SIZE])
{
	size_t size;
	g_autofree char *bytes = hex_parse(text, &size);

	if (bytes == NULL || size != MUSTER_LEASE_SIZE)
		return false;
	memcpy(lease, bytes, size);
	return true;
}

static char *pack_words(char **words)
{
	g_autofree char *joined = words != NULL ? g_strjoinv("\n", words) : g_strdup("");

	return hex_format(joined, strlen(joined));
}

static bool unpack_words(const char *text, char ***words)
{
	size_t size;
	g_autofree char *joined = hex_parse(text, &size);

	*words = joined != NULL ? g_strsplit(joined, "\n", -1) : NULL;
	return *words != NULL;
}

static bool unpack_number(const char *text, uint32_t *number)
{
	guint64 value;

	if (!g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX, &value, NULL))
		return false;
	*number = value;
	return true;
}

char *ticket_pack(const struct wire_entry *entry, const struct device_flags *flags)
{
	g_autofree char *attributes = pack_words(flags->attributes);
	g_autofree char *runtimes = pack_words(flags->runtimes);
	g_autofree char *ticket = hex_format(entry->ticket.data, entry->ticket.size);

	return g_strdup_printf("%u.%u.%s.%s.%s", entry->job, entry->round, attributes, runtimes,
	                       ticket);
}

bool ticket_unpack(const char *text, struct device_options *options)
{
	g_auto(GStrv) fields = g_strsplit(text, ".", -1);
	g_autofree char *ticket = NULL;
	size_t size;

	if (g_strv_length(fields) != TICKET_FIELDS)
		return false;
	ticket = hex_parse(fields[FIELD_TICKET], &size);
	if (ticket == NULL || size > WIRE_TICKET_MAX)
		return false;
	options->ticket = g_bytes_new(ticket, size);
	return unpack_number(fields[FIELD_JOB], &options->job) &&
	       unpack_number(fields[FIELD_ROUND], &options->round) &&
	       unpack_words(fields[FIELD_ATTRIBUTES], &options->flags.attributes) &&
	       unpack_words(fields[FIELD_RUNTIMES], &options->flags.runtimes);
}
