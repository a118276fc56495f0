/* How the leader merges the nodes' nominees. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sched/cluster/leader/nomination.h"

static void send_walk(struct nomination *nomination, unsigned node, unsigned count)
{
	g_autoptr(GByteArray) frame = g_byte_array_new();
	struct codec codec = codec_writer(frame);

	for (unsigned i = 0; i < count; i++)
		code_nominee(&codec,
		             &(struct nominee){{.id = {{node}}}, .position = (i + 0.5) / count},
		             &nomination->attribute_list);
	for (codec = codec_reader(frame->data, frame->len); codec_has_more(&codec);)
		nomination_read_nominee(nomination, node, &codec);
}

static void many_nodes_give_a_bounded_and_fair_draw(void **state G_GNUC_UNUSED)
{
	unsigned drawn[CLUSTER_NODES_MAX] = {0};
	struct nomination nomination;
	double latest = 0;

	nomination_init(&nomination);
	nomination.awaited = UINT32_MAX;
	for (unsigned node = 0; node < CLUSTER_NODES_MAX; node++)
		send_walk(&nomination, node, 1000 * node);

	g_autoptr(GPtrArray) merged = nomination_merge(&nomination);
	double share = (double)MERGED_NOMINEES_MAX / (double)nomination.count;

	assert_int_equal(merged->len, MERGED_NOMINEES_MAX);
	for (guint i = 0; i < merged->len; i++) {
		const struct nominee *nominee = merged->pdata[i];

		assert_true(nominee->position >= latest);
		latest = nominee->position;
		drawn[nominee->device.id.bytes[0]]++;
	}
	for (unsigned node = 0; node < CLUSTER_NODES_MAX; node++)
		assert_true(fabs(drawn[node] - 1000 * node * share) < 2);
	nomination_free(&nomination);
}

static void a_nominee_keeps_its_appointment(void **state G_GNUC_UNUSED)
{
	struct nominee sent = {.device.appointment = {PUNCTUALITY_LATE, (1 << 30) - 1}};
	struct nominee read = {0};
	uint32_t list = UINT32_MAX;
	g_autoptr(GByteArray) frame = g_byte_array_new();
	struct codec codec = codec_writer(frame);

	code_nominee(&codec, &sent, &list);
	codec = codec_reader(frame->data, frame->len);
	list = 0;
	code_nominee(&codec, &read, &list);
	assert_int_equal(list, UINT32_MAX);
	assert_int_equal(read.device.appointment.punctuality, PUNCTUALITY_LATE);
	assert_int_equal(read.device.appointment.delay_ms, (1 << 30) - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(many_nodes_give_a_bounded_and_fair_draw),
		cmocka_unit_test(a_nominee_keeps_its_appointment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
