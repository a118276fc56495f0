/* The encodings: varints, little-endian doubles, and spans with a varint for their size. */
#include "sched/store/codec.h"

void codec_fail(struct codec *codec)
{
	codec->failed = true;
	codec->at = codec->end;
}

void codec_write_number(GByteArray *out, uint64_t value)
{
	uint8_t bytes[CODEC_NUMBER_MAX];

	g_byte_array_append(out, bytes, codec_put_number(bytes, value) - bytes);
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
