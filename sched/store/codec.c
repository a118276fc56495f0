/* The encodings: varints, little-endian doubles, and spans with a varint for their size. */
#include "sched/store/codec.h"

/* A number has seven bits to a byte, the lowest first. The top bit says that more follow. */
#define MORE 0x80
#define NUMBER_BYTES_MAX 10

static void fail(struct codec *codec)
{
	codec->failed = true;
	codec->at = codec->end;
}

static void write_number(GByteArray *out, uint64_t value)
{
	uint8_t bytes[NUMBER_BYTES_MAX];
	guint size = 0;

	for (; value >= MORE; value >>= 7)
		bytes[size++] = value | MORE;
	bytes[size++] = value;
	g_byte_array_append(out, bytes, size);
}

uint64_t code_number(struct codec *codec, uint64_t value, uint64_t most)
{
	if (codec->out != NULL) {
		write_number(codec->out, value);
		return value;
	}
	value = 0;
	for (unsigned shift = 0; shift < 64 && codec->at < codec->end; shift += 7) {
		uint8_t byte = *codec->at++;

		value |= (uint64_t)(byte & ~MORE) << shift;
		if (value > most)
			break;
		if ((byte & MORE) == 0)
			return value;
	}
	fail(codec);
	return 0;
}

void code_bytes(struct codec *codec, void *bytes, size_t size)
{
	if (codec->out != NULL) {
		g_byte_array_append(codec->out, bytes, size);
	} else if (size <= (size_t)(codec->end - codec->at)) {
		memcpy(bytes, codec->at, size);
		codec->at += size;
	} else {
		memset(bytes, 0, size);
		fail(codec);
	}
}

double code_real(struct codec *codec, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	bits = GUINT64_TO_LE(bits);
	CODE_BYTES(codec, bits);
	bits = GUINT64_FROM_LE(bits);
	memcpy(&value, &bits, sizeof(bits));
	return value;
}

struct span code_span(struct codec *codec, struct span span)
{
	CODE(codec, span.size);
	if (codec->out != NULL) {
		g_byte_array_append(codec->out, span.bytes, span.size);
		return span;
	}
	if (span.size > (size_t)(codec->end - codec->at)) {
		span.size = 0;
		fail(codec);
	}
	span.bytes = codec->at;
	codec->at += span.size;
	return span;
}
