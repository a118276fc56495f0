/* Each kind of message, with the values of the test vectors in docs/protocol.md. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "dataplane/wire/reply.h"
#include "dataplane/wire/request.h"

#define SAMPLE_LIST 0x761380f4    /* of cpu_f and ram */
#define SAMPLE_RUNTIME 0xa5f6cd4d /* wasm */

struct sample {
	const char *name;
	uint8_t bytes[WIRE_PAYLOAD_MAX];
	size_t size;
};

#define SAMPLE_COUNT 14

/* The requests, and then the replies. */
void write_samples(struct sample samples[SAMPLE_COUNT]);
struct sample sample_named(const char *name);
struct sample sample_retry(const char *name, struct attribute_list list, bool knows_types);

/* Reads a datagram as the side that it is meant for would, from memory of just its size. If it is
 * valid, `again` is what writing it out again gives. */
enum wire_verdict read_request(const struct sample *sample, struct sample *again);
enum wire_verdict read_reply(const struct sample *sample, struct sample *again);

static inline bool is_reply(const struct sample *sample)
{
	return (wire_header_of(sample->bytes)->type & WIRE_REPLY_BIT) != 0;
}

void assert_same_bytes(const struct sample *a, const struct sample *b);
