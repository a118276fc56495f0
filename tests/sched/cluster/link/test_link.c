/* Both ends of a link, on loopback and in one thread. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <poll.h>
#include <unistd.h>

#include "sched/cluster/link/link.h"

#define TLS_RECORD_BYTES 16384
#define FRAMES 400

/* Every hundredth is larger than a read or a write. */
static GByteArray *numbered_frame(unsigned number)
{
	size_t size = number % 100 == 50 ? 3 * LINK_WRITE_BYTES : 1 + number * number % 40000;
	GByteArray *frame = g_byte_array_set_size(g_byte_array_new(), size);

	for (size_t i = 0; i < size; i++)
		frame->data[i] = number + i / 251;
	return frame;
}

/* Each call may move that part of what a link moves alone. */
static void move_a_long_backlog(unsigned sharers, size_t part)
{
	static const uint8_t key[LINK_KEY_SIZE] = {1};
	uint16_t port = 0;
	int listener = link_listen("127.0.0.1", &port, NULL);
	struct link *node = link_connect("127.0.0.1", port, key, NULL);

	assert_int_equal(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1), 1);

	struct link *leader = link_accept(listener, key);

	link_set_sharers(leader, sharers);
	link_set_sharers(node, sharers);
	for (unsigned i = 0; i < FRAMES; i++) {
		g_autoptr(GByteArray) frame = numbered_frame(i);

		link_send(leader, frame);
	}

	size_t backlog = link_backlog(leader);

	for (unsigned arrived = 0; arrived < FRAMES;) {
		uint64_t written = link_traffic(leader);
		uint64_t read = link_traffic(node);
		struct codec frame;

		assert_true(link_write(leader, NULL) && link_read(node, NULL));
		assert_in_range(link_traffic(leader) - written, 0,
		                LINK_WRITE_BYTES / part + TLS_RECORD_BYTES);
		assert_in_range(link_traffic(node) - read, 0,
		                LINK_READ_BYTES / part + TLS_RECORD_BYTES);
		assert_int_equal(link_backlog(leader), backlog - link_traffic(leader));
		while (link_next_frame(node, &frame)) {
			g_autoptr(GByteArray) expected = numbered_frame(arrived++);

			assert_int_equal(frame.end - frame.at, expected->len);
			assert_memory_equal(frame.at, expected->data, expected->len);
		}
	}
	assert_int_equal(link_backlog(leader), 0);
	link_close(leader);
	link_close(node);
	close(listener);
}

static void a_long_backlog_arrives_whole_in_bounded_steps(void **state G_GNUC_UNUSED)
{
	move_a_long_backlog(1, 1);
}

static void many_links_move_no_more_in_a_turn_than_a_few(void **state G_GNUC_UNUSED)
{
	move_a_long_backlog(4 * LINKS_AT_FULL_PACE, 4);
}

static const uint8_t old_key[LINK_KEY_SIZE] = {1};
static const uint8_t new_key[LINK_KEY_SIZE] = {2};

struct pair {
	struct link *node;
	struct link *leader;
};

/* Whether a frame gets from the leader to the node, and neither end fails. */
static bool carries(struct pair pair)
{
	g_autoptr(GByteArray) sent = numbered_frame(1);
	struct codec frame;

	link_send(pair.leader, sent);
	while (link_read(pair.leader, NULL) && link_write(pair.leader, NULL) &&
	       link_read(pair.node, NULL))
		if (link_next_frame(pair.node, &frame))
			return true;
	return false;
}

static struct pair open_pair(const uint8_t *node_key, const uint8_t *leader_key)
{
	uint16_t port = 0;
	int listener = link_listen("127.0.0.1", &port, NULL);
	struct pair pair = {.node = link_connect("127.0.0.1", port, node_key, NULL)};

	assert_int_equal(poll(&(struct pollfd){.fd = listener, .events = POLLIN}, 1, -1), 1);
	pair.leader = link_accept(listener, leader_key);
	close(listener);
	return pair;
}

static void close_pair(struct pair pair)
{
	link_close(pair.node);
	link_close(pair.leader);
}

static void a_link_outlasts_its_key_if_both_ends_have_the_next(void **state G_GNUC_UNUSED)
{
	struct pair pair = open_pair(old_key, old_key);
	uint8_t token[LINK_TOKEN_SIZE];

	assert_true(carries(pair));
	link_change_key(pair.leader, new_key, INT32_MAX, token);
	link_take_token(pair.node, token);
	assert_true(carries(pair));
	link_change_key(pair.node, new_key, 0, token);
	link_take_token(pair.leader, token);
	link_change_key(pair.leader, new_key, 0, token);
	assert_true(carries(pair));
	close_pair(pair);
}

static void an_end_without_the_new_key_is_shut_out(void **state G_GNUC_UNUSED)
{
	struct pair other = open_pair(old_key, old_key);
	struct pair late = open_pair(old_key, new_key);
	struct pair pair = open_pair(old_key, old_key);
	uint8_t tokens[4][LINK_TOKEN_SIZE] = {0};

	assert_false(carries(late));
	assert_true(carries(pair) && carries(other));
	/* None, one for the old key, one of another link, and the leader's own. */
	link_change_key(pair.node, old_key, INT32_MAX, tokens[1]);
	link_change_key(other.node, new_key, INT32_MAX, tokens[2]);
	link_change_key(pair.leader, new_key, 0, tokens[3]);
	for (size_t i = 0; i < G_N_ELEMENTS(tokens); i++) {
		link_take_token(pair.leader, tokens[i]);
		assert_false(link_read(pair.leader, NULL));
	}
	close_pair(pair);
	close_pair(late);
	close_pair(other);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_backlog_arrives_whole_in_bounded_steps),
		cmocka_unit_test(many_links_move_no_more_in_a_turn_than_a_few),
		cmocka_unit_test(a_link_outlasts_its_key_if_both_ends_have_the_next),
		cmocka_unit_test(an_end_without_the_new_key_is_shut_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
