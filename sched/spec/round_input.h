/*
 * What an owner gives one round in place of its job's endpoint and payload. It is one run of bytes,
 * which the link and the store carry as it is, so that the control thread never parses its JSON.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "sched/spec/problem.h"
#include "shm/plan/briefing.h"

#define ROUND_PAYLOADS_MAX 1000000

struct round_input {
	/* Stored and sent. A byte says which of the endpoint and the payload follow. Then come
	 * those, and the seats' payloads, each with a NUL. */
	char *packed;
	size_t size;
	const char *endpoint;          /* NULL: the job's */
	const char *payload;           /* the same */
	struct seat_payloads payloads; /* its count is 0 if there are none */
};

/* Takes the keys "endpoint", "payload" and "payloads" out of `body`. With none of them, `input`
 * becomes NULL. */
bool round_input_from_json(json_t *body, struct round_input **input, GError **error);

/* Takes over `packed`, which is from g_malloc(). Returns NULL if it is damaged. */
struct round_input *round_input_unpack(char *packed, size_t size);

/* Any thread may call these, and both take NULL. */
struct round_input *round_input_ref(struct round_input *input);
void round_input_unref(struct round_input *input);

bool round_input_equal(const struct round_input *a, const struct round_input *b);

static inline uint32_t round_input_seats(const struct round_input *input)
{
	return input != NULL ? input->payloads.count : 0;
}
