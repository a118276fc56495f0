/* A million devices return in one instant, to a worker that loses what it has no time for. */
#include "tests/dataplane/answer/fixture.h"

#include <glib.h>

#include "tools/libmuster/muster.h"

#define DEVICES 1000000
#define SLOT_MS 10
#define SLOTS 3000
#define SERVED_PER_SLOT 2048

struct crowd {
	struct muster_device *devices[DEVICES];
	bool answered[DEVICES];
	size_t answered_count;
	GArray *due[SLOTS];
	size_t sent[SLOTS];
};

static void schedule(struct crowd *crowd, uint32_t device, size_t earliest)
{
	size_t slot = (muster_device_due(crowd->devices[device]) + SLOT_MS - 1) / SLOT_MS;

	if (MAX(slot, earliest) < SLOTS)
		g_array_append_val(crowd->due[MAX(slot, earliest)], device);
}

static void serve(struct fixture *fixture, struct crowd *crowd, const uint32_t *senders,
                  struct datagram *burst, size_t count, int64_t now)
{
	answer_requests(fixture->answerers[0], burst, count, &numbered_paths, fixture->now + now);
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(muster_device_receive(crowd->devices[senders[i]], now,
		                                       burst[i].payload, burst[i].size),
		                 MUSTER_EVENT_PROGRESS);
		if (wire_header_of(burst[i].payload)->type == WIRE_WAIT &&
		    !crowd->answered[senders[i]]) {
			crowd->answered[senders[i]] = true;
			crowd->answered_count++;
		}
	}
}

static void play_slot(struct fixture *fixture, struct crowd *crowd, size_t slot)
{
	const GArray *due = crowd->due[slot];
	uint8_t payloads[BURST_MAX][WIRE_PAYLOAD_MAX];
	int64_t now = (int64_t)slot * SLOT_MS;

	crowd->sent[slot] = due->len;
	for (size_t first = 0; first < due->len; first += BURST_MAX) {
		const uint32_t *senders = &g_array_index(due, uint32_t, first);
		size_t count = MIN(due->len - first, BURST_MAX);
		struct datagram burst[BURST_MAX];

		for (size_t i = 0; i < count; i++)
			burst[i] = (struct datagram){
				payloads[i],
				muster_device_send(crowd->devices[senders[i]], now, payloads[i]),
				fixture->source};
		if (first < SERVED_PER_SLOT)
			serve(fixture, crowd, senders, burst, count, now);
		for (size_t i = 0; i < count; i++)
			schedule(crowd, senders[i], slot + 1);
	}
}

static size_t busiest_slot(const struct crowd *crowd, size_t from_ms)
{
	size_t most = 0;

	for (size_t slot = from_ms / SLOT_MS; slot < SLOTS; slot++)
		most = MAX(most, crowd->sent[slot]);
	return most;
}

static void their_retries_spread_out(void **state)
{
	g_autofree struct crowd *crowd = g_new0(struct crowd, 1);
	struct muster_session *session = muster_session_new();
	struct muster_profile *profile = muster_profile_new();

	for (size_t slot = 0; slot < SLOTS; slot++)
		crowd->due[slot] = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	for (uint32_t i = 0; i < DEVICES; i++) {
		struct device_id id = id_of(i);

		crowd->devices[i] = muster_device_new(session, profile, id.bytes, i);
		muster_device_join(crowd->devices[i], 0);
		schedule(crowd, i, 0);
	}
	for (size_t slot = 0; slot < SLOTS; slot++) {
		play_slot(*state, crowd, slot);
		g_array_unref(crowd->due[slot]);
	}
	assert_int_equal(crowd->sent[0], DEVICES);
	assert_in_range(busiest_slot(crowd, SLOT_MS), 1, DEVICES / 25);
	assert_in_range(busiest_slot(crowd, 10000), 1, SERVED_PER_SLOT);
	assert_int_equal(crowd->answered_count, DEVICES);

	for (uint32_t i = 0; i < DEVICES; i++)
		muster_device_free(crowd->devices[i]);
	muster_profile_free(profile);
	muster_session_free(session);
}

int main(void)
{
	const struct CMUnitTest tests[] = {fixture_test(their_retries_spread_out)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
