/*
 * Either end of a cluster's link. An input is a byte that chooses the story and the side, a step,
 * and the frame that the side gets in that step. The story's real frames come before and after it.
 */
#include "sched/cluster/link/messages.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pair/mutation.h"
#include "tests/fuzz/pair/pair.h"

#define AT_LEADER STORIES

#define STEPS_AFTER 4
#define HOUR_MS (3600 * 1000)

/* What is read must be written so that it reads, and is then written, the same. */
#define CHECK_MESSAGE(type, code)                                            \
	static void check_##code(struct codec *input)                        \
	{                                                                    \
		g_autoptr(GByteArray) first = g_byte_array_new();            \
		g_autoptr(GByteArray) second = g_byte_array_new();           \
		struct type read = {0};                                      \
		struct type again = {0};                                     \
                                                                             \
		code(input, &read);                                          \
		if (input->failed)                                           \
			return;                                              \
		code((struct codec[]){codec_writer(first)}, &read);          \
		*input = codec_reader(first->data, first->len);              \
		code(input, &again);                                         \
		REQUIRE(!input->failed && !codec_has_more(input));           \
		code((struct codec[]){codec_writer(second)}, &again);        \
		REQUIRE(first->len == second->len &&                         \
		        memcmp(first->data, second->data, first->len) == 0); \
	}

CHECK_MESSAGE(hello, code_hello)
CHECK_MESSAGE(plan_head, code_plan_head)
CHECK_MESSAGE(budget_share, code_budget_share)
CHECK_MESSAGE(device_head, code_device_head)
CHECK_MESSAGE(leader_status, code_leader_status)
CHECK_MESSAGE(answer, code_answer)
CHECK_MESSAGE(event, code_event)
CHECK_MESSAGE(sighting, code_sighting)
CHECK_MESSAGE(heartbeat, code_heartbeat)
CHECK_MESSAGE(offer_count, code_offer_count)
CHECK_MESSAGE(api_message, code_api_message)
CHECK_MESSAGE(node_status, code_node_status)
CHECK_MESSAGE(sent_lease, code_lease)
CHECK_MESSAGE(removed_lease, code_removed_lease)
CHECK_MESSAGE(sent_revocation, code_revocation)
CHECK_MESSAGE(closed_round, code_closed_round)
CHECK_MESSAGE(series_limits, code_series_limits)
CHECK_MESSAGE(sighting, code_spot_check)

/* Any byte that could be a message's kind is taken for one. */
static void check_messages(const uint8_t *frame, size_t size)
{
	static void (*const checks[MESSAGE_KINDS])(struct codec *) = {
		[MESSAGE_HELLO] = check_code_hello,
		[MESSAGE_PLAN] = check_code_plan_head,
		[MESSAGE_BUDGET_SHARE] = check_code_budget_share,
		[MESSAGE_DEVICE] = check_code_device_head,
		[MESSAGE_LEADER_STATUS] = check_code_leader_status,
		[MESSAGE_ANSWER] = check_code_answer,
		[MESSAGE_EVENT] = check_code_event,
		[MESSAGE_SIGHTING] = check_code_sighting,
		[MESSAGE_HEARTBEAT] = check_code_heartbeat,
		[MESSAGE_OFFER_COUNT] = check_code_offer_count,
		[MESSAGE_COMMAND] = check_code_api_message,
		[MESSAGE_NODE_STATUS] = check_code_node_status,
		[MESSAGE_LEASE] = check_code_lease,
		[MESSAGE_LEASE_REMOVED] = check_code_removed_lease,
		[MESSAGE_REVOCATION] = check_code_revocation,
		[MESSAGE_ROUND_CLOSED] = check_code_closed_round,
		[MESSAGE_SERIES_LIMITS] = check_code_series_limits,
		[MESSAGE_SPOT_CHECK] = check_code_spot_check,
	};

	/* Most zeros are parts of ids, so a HELLO is looked for only at the start. */
	for (size_t at = 0; at < size; at++)
		if (frame[at] < MESSAGE_KINDS && checks[frame[at]] != NULL &&
		    (frame[at] != MESSAGE_HELLO || at == 0))
			checks[frame[at]](
				(struct codec[]){codec_reader(frame + at + 1, size - at - 1)});
}

/* Whatever came, a new link must then work. */
static void play(struct pair *pair, GBytes *const *real, unsigned chosen, GBytes *frame)
{
	for (unsigned step = 0; step < MIN(chosen + 1 + STEPS_AFTER, STORY_STEPS); step++)
		pair_play(pair, step, step == chosen ? frame : real[step]);
	pair_interrupt(pair, HOUR_MS);
	pair_play(pair, 0, real[0]);
}

void fuzz_try(const uint8_t *data, size_t size)
{
	/* A backup starts a thread, and reads nothing of its request. */
	if (size < 2 || memmem(data, size, "backup", strlen("backup")) != NULL)
		return;

	unsigned story = data[0] % STORIES;
	const struct recording *recording = story_recording(story);
	g_autoptr(GBytes) frame = g_bytes_new(data + 2, size - 2);
	struct pair *pair = pair_create(story);
	struct log_store log;

	check_messages(data + 2, size - 2);
	if ((data[0] & AT_LEADER) == 0) {
		pair_start_node(pair);
		play(pair, recording->sent[LEADER], data[1] % STORY_STEPS, frame);
		REQUIRE(pair_node_serves(pair));
		pair_destroy(pair);
		return;
	}
	log_store_init(&log, story, 0);
	REQUIRE(pair_start_leader(pair, &log.store));
	play(pair, recording->sent[NODE], data[1] % STORY_STEPS, frame);
	REQUIRE(memory_link_is_open(LEADER));
	pair_destroy(pair);
	REQUIRE(story_can_resume(story, &log.store));
	log_store_free(&log);
}

/* Ids and addresses are mostly zeros, and are no numbers. */
static size_t choose_place(GRand *random, const uint8_t *data, size_t size)
{
	size_t at = 0;

	for (int tries = 0; tries < 20; tries++) {
		at = g_rand_int_range(random, 2, (gint32)size);
		if (data[at - 1] < CODEC_MORE && (data[at - 1] != 0 || data[at - 2] != 0))
			break;
	}
	return at;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);

	if (size < 3 || size + CODEC_NUMBER_MAX > most || g_rand_int(random) % 4 == 0)
		return LLVMFuzzerMutate(data, size, most);
	/* A frame may also come at another time than its own. */
	if (g_rand_int(random) % 16 == 0) {
		data[1] = g_rand_int(random) % STORY_STEPS;
		return size;
	}

	size_t at = choose_place(random, data, size);

	if (at + sizeof(double) <= size && g_rand_int(random) % 8 == 0) {
		codec_put_real(data + at, odd_real(random));
		return size;
	}

	struct codec rest = codec_reader(data + at, size - at);
	uint8_t number[CODEC_NUMBER_MAX];
	uint64_t value = odd_number(random, code_number(&rest, 0, UINT64_MAX));
	size_t length = codec_put_number(number, value) - number;

	memmove(data + at + length, rest.at, rest.end - rest.at);
	memcpy(data + at, number, length);
	return at + length + (rest.end - rest.at);
}

void fuzz_write_seeds(void)
{
	for (unsigned story = 0; story < STORIES; story++) {
		const struct recording *recording = story_recording(story);

		for (unsigned step = 0; step < STORY_STEPS; step++) {
			story_seed(story, step, recording->sent[LEADER][step]);
			story_seed(story | AT_LEADER, step, recording->sent[NODE][step]);
		}
	}
}
