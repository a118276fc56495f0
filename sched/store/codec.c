/* The encodings: varints, little-endian doubles, and spans with a varint for their size. */
#include "sched/store/codec.h"

void codec_write_number(GByteArray *out, uint64_t value)
{
	uint8_t bytes[CODEC_NUMBER_MAX];

	g_byte_array_append(out, bytes, codec_put_number(bytes, value) - bytes);
}
