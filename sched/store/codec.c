/* The encodings: varints, little-endian doubles, and spans with a varint for their size. */
#include "sched/store/codec.h"

#define NUMBER_BYTES_MAX 10

void codec_fail(struct codec *codec)
{
	codec->failed = true;
	codec->at = codec->end;
}

void codec_write_number(GByteArray *out, uint64_t value)
{
	uint8_t bytes[NUMBER_BYTES_MAX];
	guint size = 0;

	for (; value >= CODEC_MORE; value >>= 7)
		bytes[size++] = value | CODEC_MORE;
	bytes[size++] = value;
	g_byte_array_append(out, bytes, size);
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
		codec_fail(codec);
	}
	span.bytes = codec->at;
	codec->at += span.size;
	return span;
}
