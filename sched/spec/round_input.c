/* Packs a round's input from JSON, and finds its parts again. */
#include "sched/spec/round_input.h"

#include <string.h>

#include "sched/spec/value.h"
#include "shm/plan/plan.h"

/* The bits of the first byte. */
#define HAS_ENDPOINT 1
#define HAS_PAYLOAD 2

/* A number is spelt out, as in a job. */
static bool pack_text(GString *packed, const json_t *value, size_t most, GError **error)
{
	g_autofree char *text = value_text(value, "text", error);

	if (text == NULL)
		return false;

	size_t size = strlen(text);

	if (size > most)
		return refuse(error, PROBLEM_INVALID, "it has %zu bytes, and the most is %zu", size,
		              most);
	g_string_append_len(packed, text, (gssize)size + 1);
	return true;
}

static bool pack_key(GString *packed, const char *key, const json_t *value, size_t most,
                     GError **error)
{
	if (value == NULL || pack_text(packed, value, most, error))
		return true;
	g_prefix_error(error, "%s: ", key);
	return false;
}

static bool pack_payloads(GString *packed, const json_t *list, GError **error)
{
	size_t count = json_array_size(list);

	if (count == 0 || count > ROUND_PAYLOADS_MAX)
		return refuse(error, PROBLEM_INVALID,
		              "payloads must be a list of 1 to %d texts, one for each seat",
		              ROUND_PAYLOADS_MAX);
	for (size_t seat = 0; seat < count; seat++) {
		if (!pack_text(packed, json_array_get(list, seat), JOB_PAYLOAD_MAX, error)) {
			g_prefix_error(error, "payloads: seat %zu: ", seat);
			return false;
		}
	}
	return true;
}

/* A key whose value is null counts as left out. */
static json_t *take_key(json_t *body, const char *key)
{
	json_t *value = json_object_get(body, key);

	value = json_is_null(value) ? NULL : json_incref(value);
	json_object_del(body, key);
	return value;
}

bool round_input_from_json(json_t *body, struct round_input **input, GError **error)
{
	json_auto_t *endpoint = take_key(body, "endpoint");
	json_auto_t *payload = take_key(body, "payload");
	json_auto_t *payloads = take_key(body, "payloads");
	g_autoptr(GString) packed = g_string_new(NULL);

	*input = NULL;
	if (endpoint == NULL && payload == NULL && payloads == NULL)
		return true;
	if (payload != NULL && payloads != NULL)
		return refuse(error, PROBLEM_INVALID,
		              "give payload, for all seats, or payloads, but not both");
	g_string_append_c(packed, (endpoint != NULL ? HAS_ENDPOINT : 0) |
	                                  (payload != NULL ? HAS_PAYLOAD : 0));
	if (!pack_key(packed, "endpoint", endpoint, JOB_ENDPOINT_MAX, error) ||
	    !pack_key(packed, "payload", payload, JOB_PAYLOAD_MAX, error) ||
	    (payloads != NULL && !pack_payloads(packed, payloads, error)))
		return false;

	size_t size = packed->len;

	/* A string has up to twice the space that it needs. */
	*input = round_input_unpack(g_realloc(g_string_free(g_steal_pointer(&packed), FALSE), size),
	                            size);
	return true;
}

/* The input ends in a NUL, so a text that begins within it ends there too. */
static bool find_text(const struct round_input *input, size_t *at, size_t most, const char **text)
{
	if (*at == input->size)
		return false;
	*text = input->packed + *at;

	size_t size = strlen(*text);

	*at += size + 1;
	return size <= most;
}

static bool find_parts(struct round_input *input)
{
	size_t at = 1;
	const char *payload;

	if (input->size < 2 || input->size > UINT32_MAX || input->packed[input->size - 1] != '\0' ||
	    (input->packed[0] & ~(HAS_ENDPOINT | HAS_PAYLOAD)) != 0)
		return false;
	if ((input->packed[0] & HAS_ENDPOINT) != 0 &&
	    !find_text(input, &at, JOB_ENDPOINT_MAX, &input->endpoint))
		return false;
	if ((input->packed[0] & HAS_PAYLOAD) != 0)
		return find_text(input, &at, JOB_PAYLOAD_MAX, &input->payload) && at == input->size;

	struct seat_payloads *payloads = &input->payloads;
	size_t most = MIN(input->size - at, ROUND_PAYLOADS_MAX);

	payloads->text = input->packed;
	payloads->starts = g_new(uint32_t, most + 1);
	payloads->starts[0] = at;
	while (at < input->size) {
		if (payloads->count == most || !find_text(input, &at, JOB_PAYLOAD_MAX, &payload))
			return false;
		payloads->starts[++payloads->count] = at;
	}
	payloads->starts = g_renew(uint32_t, payloads->starts, payloads->count + 1);
	return true;
}

struct round_input *round_input_unpack(char *packed, size_t size)
{
	struct round_input *input = g_atomic_rc_box_new0(struct round_input);

	input->packed = packed;
	input->size = size;
	if (find_parts(input))
		return input;
	round_input_unref(input);
	return NULL;
}

struct round_input *round_input_ref(struct round_input *input)
{
	return input != NULL ? g_atomic_rc_box_acquire(input) : NULL;
}

static void clear(void *data)
{
	struct round_input *input = data;

	g_free(input->payloads.starts);
	g_free(input->packed);
}

void round_input_unref(struct round_input *input)
{
	if (input != NULL)
		g_atomic_rc_box_release_full(input, clear);
}

bool round_input_equal(const struct round_input *a, const struct round_input *b)
{
	return a->size == b->size && memcmp(a->packed, b->packed, a->size) == 0;
}
