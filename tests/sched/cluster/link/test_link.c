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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_long_backlog_arrives_whole_in_bounded_steps),
		cmocka_unit_test(many_links_move_no_more_in_a_turn_than_a_few),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
