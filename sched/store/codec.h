/*
 * Values to bytes and back, the same on every machine. One function that calls these describes a
 * format for both directions, so its writer and its reader cannot differ.
 */
#pragma once

#include <assert.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct codec {
	GByteArray *out; /* NULL while reading */
	const uint8_t *at;
	const uint8_t *end;
	bool failed; /* the input was short or out of range, and reads as zeros from there on */
};

static inline struct codec codec_writer(GByteArray *out)
{
	assert(out != NULL);
	return (struct codec){.out = out};
}

static inline struct codec codec_reader(const void *bytes, size_t size)
{
	return (struct codec){.at = bytes, .end = (const uint8_t *)bytes + size};
}

static inline bool codec_has_more(const struct codec *codec)
{
	return !codec->failed && codec->at < codec->end;
}

/* A number has seven bits to a byte, the lowest first. The top bit says that more follow. */
#define CODEC_MORE 0x80
#define CODEC_NUMBER_MAX 10

/* These two write where the caller has made space, and return the end. */
static inline uint8_t *codec_put_number(uint8_t *at, uint64_t value)
{
	for (; value >= CODEC_MORE; value >>= 7)
		*at++ = value | CODEC_MORE;
	*at++ = value;
	return at;
}

static inline uint8_t *codec_put_real(uint8_t *at, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	bits = GUINT64_TO_LE(bits);
	return mempcpy(at, &bits, sizeof(bits));
}

/* Only for the functions below, which are inline because a restart calls them for every field of
 * every lease. */
static inline void codec_fail(struct codec *codec)
{
	codec->failed = true;
	codec->at = codec->end;
}

void codec_write_number(GByteArray *out, uint64_t value);

/* This and code_real() write the value that they are given, or else read one. They return it. */
static inline uint64_t code_number(struct codec *codec, uint64_t value, uint64_t most)
{
	if (codec->out != NULL) {
		codec_write_number(codec->out, value);
		return value;
	}
	value = 0;
	for (unsigned shift = 0; shift < 64 && codec->at < codec->end; shift += 7) {
		uint8_t byte = *codec->at++;

		value |= (uint64_t)(byte & ~CODEC_MORE) << shift;
		if (value > most)
			break;
		if ((byte & CODEC_MORE) == 0)
			return value;
	}
	codec_fail(codec);
	return 0;
}

/* Bytes whose size both sides know, so it is not written. */
static inline void code_bytes(struct codec *codec, void *bytes, size_t size)
{
	if (codec->out != NULL) {
		g_byte_array_append(codec->out, bytes, size);
	} else if (size <= (size_t)(codec->end - codec->at)) {
		memcpy(bytes, codec->at, size);
		codec->at += size;
	} else {
		memset(bytes, 0, size);
		codec_fail(codec);
	}
}

static inline double code_real(struct codec *codec, double value)
{
	uint64_t bits;

	codec_put_real((uint8_t *)&bits, value);
	code_bytes(codec, &bits, sizeof(bits));
	bits = GUINT64_FROM_LE(bits);
	memcpy(&value, &bits, sizeof(bits));
	return value;
}

/* Bytes that are written after their size. A span that was read points into the input. */
struct span {
	const uint8_t *bytes;
	size_t size;
};

static inline struct span code_span(struct codec *codec, struct span span)
{
	span.size = code_number(codec, span.size, SIZE_MAX);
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

/* The span of a string, without its NUL. */
#define TEXT_SPAN(text) ((struct span){(const uint8_t *)(text), strlen(text)})

/* These code a variable in place. CODE takes any integer type, enum or bool, but a signed variable
 * must have 64 bits. */
#define CODE_UP_TO(codec, variable, most) ((variable) = code_number(codec, variable, most))
#define CODE(codec, variable) CODE_UP_TO(codec, variable, UINT64_MAX >> (64 - 8 * sizeof(variable)))
#define CODE_REAL(codec, variable) ((variable) = code_real(codec, variable))
#define CODE_BYTES(codec, variable) code_bytes(codec, &(variable), sizeof(variable))
