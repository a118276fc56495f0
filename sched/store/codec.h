/*
 * Values to bytes and back, the same on every machine. One function that calls these describes a
 * format for both directions, so its writer and its reader cannot differ.
 */
#pragma once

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

/* Each writes the value that it is given, or else reads one. Either way it returns the value. */
uint64_t code_number(struct codec *codec, uint64_t value, uint64_t most);
double code_real(struct codec *codec, double value);

/* Bytes whose size both sides know, so it is not written. */
void code_bytes(struct codec *codec, void *bytes, size_t size);

/* Bytes that are written after their size. A span that was read points into the input. */
struct span {
	const uint8_t *bytes;
	size_t size;
};

struct span code_span(struct codec *codec, struct span span);

/* The span of a string, without its NUL. */
#define TEXT_SPAN(text) ((struct span){(const uint8_t *)(text), strlen(text)})

/* These code a variable in place. CODE takes any integer type, enum or bool, but a signed variable
 * must have 64 bits. */
#define CODE_UP_TO(codec, variable, most) ((variable) = code_number(codec, variable, most))
#define CODE(codec, variable) CODE_UP_TO(codec, variable, UINT64_MAX >> (64 - 8 * sizeof(variable)))
#define CODE_REAL(codec, variable) ((variable) = code_real(codec, variable))
#define CODE_BYTES(codec, variable) code_bytes(codec, &(variable), sizeof(variable))
