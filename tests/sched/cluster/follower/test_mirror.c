/* A leader's device table, changed by hand, and a node's copy of it. A core gives only the plan. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sched/cluster/follower/event_forwarder.h"
#include "sched/cluster/follower/heartbeat_relay.h"
#include "sched/cluster/follower/mirror.h"
#include "sched/cluster/leader/plan_broadcast.h"

#define JOBS 3
#define HEARTBEAT_MS 100
#define RESTS_UNTIL 5000

struct pair {
	struct listing listings[JOBS];
	struct settings settings;
	struct shm *leader;
	struct core *core;
	struct plan_broadcast broadcast;
	struct subscriber subscriber;
	GByteArray *frame;
	struct round_listing *open[JOBS];
	GPtrArray *rounds;
	GPtrArray *leases;
	uint64_t serial;

	struct shm *node;
	struct mirror mirror;
};

static struct shm *make_shm(uint64_t seed)
{
	return shm_create(
		&(struct shm_options){.workers = 1, .hash_seed = seed, .single_threaded = true});
}

static void open_round(struct pair *pair, unsigned job)
{
	static uint32_t starts[] = {0, 2, 3, 7};
	static const struct seat_payloads payloads = {"a\0\0bcd", starts, 3};
	struct briefing_version *first = g_new0(struct briefing_version, 1);

	first->briefing = listing_briefing(&pair->listings[job]);
	g_ptr_array_add(pair->rounds, first);
	pair->open[job] = g_new(struct round_listing, 1);
	g_ptr_array_add(pair->rounds, pair->open[job]);
	*pair->open[job] = (struct round_listing){job + 1, pair->rounds->len, &pair->listings[job],
	                                          .briefings = first};
	if (pair->broadcast.version > 1 && pair->serial % 2 == 1)
		pair->open[job]->payloads = &payloads;
}

/* As an update of the job does. The version is freed with the rounds. */
static void change_briefing(struct pair *pair, unsigned job)
{
	struct round_listing *round = pair->open[job];
	struct briefing_version *version = g_new(struct briefing_version, 1);
	uint16_t size = pair->serial % 10;

	*version = (struct briefing_version){
		{"endpoint", "0123456789", 8, size, HEARTBEAT_MS + size}, round->briefings, 0};
	round->briefings->end_serial = pair->serial + 1;
	round->briefings = version;
	g_ptr_array_add(pair->rounds, version);
}

static void connect_node(struct pair *pair)
{
	g_byte_array_set_size(pair->frame, 0);
	mirror_restart(&pair->mirror, 1);
	plan_broadcast_add(&pair->broadcast, &pair->subscriber, pair->frame);
	pair->subscriber.offers_early =
		pair->broadcast.version > 1 && mirror_offer_early(&pair->mirror);
}

/* What the node has not been given yet is lost. */
static void disconnect_node(struct pair *pair)
{
	plan_broadcast_remove(&pair->broadcast, &pair->subscriber);
}

static void start_pair(struct pair *pair, unsigned version)
{
	size_t changes;

	*pair = (struct pair){
		.leader = make_shm(1),
		.node = make_shm(2),
		.frame = g_byte_array_new(),
		.rounds = g_ptr_array_new_with_free_func(g_free),
		.leases = g_ptr_array_new_with_free_func(g_free),
	};
	settings_init(&pair->settings);
	plan_broadcast_init(&pair->broadcast, pair->leader);
	pair->broadcast.version = version;
	pair->core = core_create(pair->leader, &pair->settings, (uint8_t[CORE_SEED_SIZE]){1}, NULL);
	assert_true(core_start(pair->core, NULL));
	core_step(pair->core);
	core_changes(pair->core, &changes);
	core_committed(pair->core);
	core_publish(pair->core);
	assert_true(plan_broadcast_update(&pair->broadcast, pair->core));
	assert_true(mirror_init(&pair->mirror, pair->node, &pair->settings, NULL));
	for (unsigned job = 0; job < JOBS; job++) {
		pair->listings[job] =
			(struct listing){.job = job + 1, .heartbeat_ms = HEARTBEAT_MS};
		open_round(pair, job);
	}
	connect_node(pair);
}

static void stop_pair(struct pair *pair)
{
	disconnect_node(pair);
	plan_broadcast_free(&pair->broadcast);
	for (guint i = 0; i < pair->leases->len; i++)
		device_table_remove(pair->leader->devices, pair->leases->pdata[i]);
	mirror_free(&pair->mirror);
	core_destroy(pair->core);
	shm_destroy(pair->leader);
	shm_destroy(pair->node);
	g_byte_array_unref(pair->frame);
	g_ptr_array_unref(pair->rounds);
	g_ptr_array_unref(pair->leases);
	settings_clear(&pair->settings);
}

static struct device_id id_of(uint32_t device)
{
	struct device_id id = {0};

	memcpy(id.bytes, &device, sizeof(device));
	return id;
}

static const struct device_entry *entry_of(const struct shm *shm, uint32_t device)
{
	struct device_id id = id_of(device);

	return shm_find_device(shm, &id);
}

static struct device_lease *decide_lease(struct pair *pair, uint32_t device, unsigned job)
{
	struct device_lease *lease = g_new(struct device_lease, 1);
	uint64_t serial = ++pair->serial;

	*lease = (struct device_lease){
		.device = id_of(device),
		.round = pair->open[job],
		.token = {serial, ~serial},
		.address = {{serial}},
		.seat = serial % (serial % 2 == 0 ? 3 : 1000),
		.attempt = serial % 7,
		.turn = serial % 3,
	};
	assert_true(device_table_add(pair->leader->devices, lease));
	g_ptr_array_add(pair->leases, lease);
	return lease;
}

static void show(struct pair *pair, struct device_lease *lease, enum lease_state state)
{
	lease->speed = state == LEASE_REPORTED ? 1.5F : 0;
	device_table_show(pair->leader->devices, lease,
	                  (struct lease_status){
				  .until = 1000 + state,
				  .reason = state == LEASE_ENDED ? GONE_LEFT : 0,
				  .state = state,
				  .loss = state == LEASE_ENDED && pair->broadcast.version > 1
	                                          ? lease->attempt % 4
	                                          : 0,
				  .report = state == LEASE_REPORTED && pair->broadcast.version > 1
	                                            ? 1 + lease->attempt % 3
	                                            : 0,
				  .bars_round = state == LEASE_REPORTED});
}

static void remove_lease(struct pair *pair, guint index)
{
	device_table_remove(pair->leader->devices, pair->leases->pdata[index]);
	g_ptr_array_remove_index_fast(pair->leases, index);
}

/* In version 1 the core shows each lease too. */
static void close_round(struct pair *pair, unsigned job)
{
	pair->open[job]->counts_pending = pair->open[job]->number % 2 == 0;
	device_table_close_round(pair->leader->devices, pair->open[job], RESTS_UNTIL);
	for (guint i = pair->leases->len; pair->broadcast.version == 1 && i-- > 0;) {
		struct device_lease *lease = pair->leases->pdata[i];

		if (lease->round != pair->open[job])
			continue;
		if (lease_status(lease).is_shown)
			device_table_show(pair->leader->devices, lease, lease_status(lease));
		else
			remove_lease(pair, i);
	}
	open_round(pair, job);
}

/* One turn of both ends. Returns the bytes that went over the link. */
static size_t take_turn(struct pair *pair, size_t steps)
{
	plan_broadcast_update(&pair->broadcast, pair->core);
	if (!table_cursor_done(&pair->subscriber.copied))
		plan_broadcast_copy(&pair->broadcast, &pair->subscriber, steps);

	size_t size = pair->frame->len;

	plan_broadcast_status(&pair->broadcast, pair->core, pair->frame);
	for (struct codec codec = codec_reader(pair->frame->data, pair->frame->len);
	     codec_has_more(&codec);) {
		enum message_kind kind = code_kind(&codec, 0);

		assert_true(kind < MESSAGE_VERSION || pair->broadcast.version > 1);
		assert_true(mirror_apply(&pair->mirror, kind, &codec, NULL));
		assert_false(codec.failed);
	}
	g_byte_array_set_size(pair->frame, 0);
	table_copy_sweep(pair->mirror.table);
	return size;
}

static void catch_up(struct pair *pair)
{
	do
		take_turn(pair, 10000);
	while (!pair->mirror.has_caught_up);
}

static const struct device_lease *next_shown(struct lease_walk *walk)
{
	const struct device_lease *lease;

	while ((lease = lease_walk_next(walk)) != NULL && !lease_status(lease).is_shown)
		continue;
	return lease;
}

static void expect_same_lease(const struct pair *pair, const struct device_lease *copy,
                              const struct device_lease *lease)
{
	struct lease_status status = lease_status(lease);
	struct lease_status copied = lease_status(copy);

	assert_memory_equal(&copy->token, &lease->token, sizeof(lease->token));
	assert_true(copy->round->job == lease->round->job &&
	            copy->round->number == lease->round->number);
	assert_true(copy->seat == lease->seat && copy->attempt == lease->attempt &&
	            copy->turn == lease->turn && copy->speed == lease->speed);
	assert_true(copied.state == status.state && copied.until == status.until &&
	            copied.reason == status.reason && copied.bars_round == status.bars_round);
	assert_int_equal(copied.loss, status.loss);
	assert_int_equal(lease_report_state(copy), lease_report_state(lease));
	if (status.state >= LEASE_REPORTED)
		return;

	const struct mirrored_job *job =
		g_hash_table_lookup(pair->mirror.jobs, GUINT_TO_POINTER(lease->round->job));

	assert_non_null(job);
	assert_ptr_equal(copy->round->listing, job->listing);
	assert_memory_equal(&copy->address, &lease->address, sizeof(lease->address));
	if (status.state == LEASE_BINDING)
		return;

	struct briefing given = lease_briefing(lease);
	struct briefing sent = lease_briefing(copy);

	assert_true(sent.heartbeat_ms == given.heartbeat_ms &&
	            sent.endpoint_size == given.endpoint_size &&
	            sent.payload_size == given.payload_size);
	assert_memory_equal(sent.endpoint, given.endpoint, given.endpoint_size);
	assert_memory_equal(sent.payload, given.payload, given.payload_size);
}

static void expect_same_device(const struct pair *pair, uint32_t device)
{
	struct lease_walk leases = entry_walk(entry_of(pair->leader, device), 0);
	struct lease_walk copies = entry_walk(entry_of(pair->node, device), 0);

	assert_int_equal(shown_as_revoked(copies.entry), shown_as_revoked(leases.entry));
	if (shown_as_revoked(leases.entry))
		return;
	for (const struct device_lease *lease; (lease = next_shown(&leases)) != NULL;) {
		const struct device_lease *copy = next_shown(&copies);

		assert_non_null(copy);
		expect_same_lease(pair, copy, lease);
	}
	assert_null(next_shown(&copies));
}

/* Only a device's newest lease is ever live. */
static void change_a_device(struct pair *pair, uint32_t device, GRand *random)
{
	struct device_lease *newest = entry_newest(entry_of(pair->leader, device));
	struct lease_status status = {.state = LEASE_ENDED};
	struct device_id id = id_of(device);

	if (newest != NULL)
		status = lease_status(newest);
	if (status.state < LEASE_REPORTED) {
		show(pair, newest, g_rand_int_range(random, status.state, LEASE_ENDED + 1));
	} else if (g_rand_int_range(random, 0, 8) > 0) {
		decide_lease(pair, device, g_rand_int_range(random, 0, JOBS));
	} else {
		assert_true(
			device_table_revoke(pair->leader->devices, &id, g_rand_boolean(random)));
		device_table_show_revocation(pair->leader->devices, &id);
	}
}

static void run_at_random(uint32_t seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	int32_t devices = seed % 2 == 0 ? 20 : 4000;
	struct pair pair;

	start_pair(&pair, seed % 3 == 0 ? 2 : 1);
	for (int step = 1; step <= 20000; step++) {
		int32_t choice = g_rand_int_range(random, 0, 2000);

		if (choice == 0) {
			disconnect_node(&pair);
			connect_node(&pair);
		} else if (choice < 4) {
			close_round(&pair, choice % JOBS);
		} else if (choice < 10 && pair.broadcast.version > 1) {
			change_briefing(&pair, choice % JOBS);
		} else if (choice < 20) {
			pair.broadcast.plan_number = 0; /* as if there were a new plan */
		} else if (choice < 200) {
			take_turn(&pair, 30);
		} else if (choice < 500 && pair.leases->len > 0) {
			remove_lease(&pair, g_rand_int_range(random, 0, (int32_t)pair.leases->len));
		} else {
			change_a_device(&pair, g_rand_int_range(random, 0, devices), random);
		}
		if (seed % 3 == 1 && step == 9000)
			pair.broadcast.version = 2;
		if (step % 2500 != 0)
			continue;
		catch_up(&pair);
		for (int32_t device = 0; device < devices; device++)
			expect_same_device(&pair, device);
	}
	stop_pair(&pair);
}

static void a_copy_is_true_through_lost_links_and_an_upgrade(void **state G_GNUC_UNUSED)
{
	for (uint32_t seed = 0; seed < 18; seed++)
		run_at_random(seed);
}

static void fill_round(struct pair *pair, uint32_t leases)
{
	for (uint32_t device = 0; device < leases; device++)
		show(pair, decide_lease(pair, device, 0), LEASE_RUNNING);
	catch_up(pair);
}

static void count_change(void *count, const struct table_change *change G_GNUC_UNUSED)
{
	++*(size_t *)count;
}

static void ending_a_round_is_one_message_and_one_change(void **state G_GNUC_UNUSED)
{
	struct pair pair;
	size_t changes = 0;

	start_pair(&pair, 2);
	fill_round(&pair, 50000);
	device_table_watch(pair.node->devices, count_change, &changes);
	close_round(&pair, 0);
	assert_in_range(take_turn(&pair, 0), 1, 16);
	assert_int_equal(changes, 1);

	pair.broadcast.plan_number = 0;
	take_turn(&pair, 0);
	assert_int_equal(g_hash_table_size(pair.mirror.jobs), 0);
	for (uint32_t device = 0; device < 50000; device++) {
		assert_null(shown_live_lease(entry_of(pair.node, device)));
		expect_same_device(&pair, device);
	}
	stop_pair(&pair);
}

/* A lease that comes out of order costs as much as its device has tombstones. */
static void expect_in_order(void *latest, const struct table_change *change)
{
	assert_true(change->lease->token.serial > *(uint64_t *)latest);
	*(uint64_t *)latest = change->lease->token.serial;
}

static void no_turn_grows_with_a_devices_tombstones(void **state G_GNUC_UNUSED)
{
	struct pair pair;
	uint64_t latest = 0;

	start_pair(&pair, 2);
	disconnect_node(&pair);
	for (int i = 0; i < 20000; i++)
		show(&pair, decide_lease(&pair, 1, 0), LEASE_REPORTED);
	connect_node(&pair);
	take_turn(&pair, 1);
	device_table_watch(pair.node->devices, expect_in_order, &latest);
	for (int turn = 0; turn < 400; turn++) {
		show(&pair, decide_lease(&pair, 1, 0), LEASE_REPORTED);
		assert_in_range(take_turn(&pair, 100), 0,
		                pair.mirror.has_caught_up ? 100 : 100 * 100);
	}
	assert_true(pair.mirror.has_caught_up);
	expect_same_device(&pair, 1);
	device_table_watch(pair.node->devices, NULL, NULL);
	stop_pair(&pair);
}

static void what_a_new_leader_lacks_is_swept_in_slices(void **state G_GNUC_UNUSED)
{
	struct pair pair;
	size_t changes = 0;

	start_pair(&pair, 2);
	fill_round(&pair, 3 * SWEEP_STEPS);
	disconnect_node(&pair);
	while (pair.leases->len > 1)
		remove_lease(&pair, 1);
	device_table_watch(pair.node->devices, count_change, &changes);
	connect_node(&pair);
	while (!pair.mirror.has_caught_up) {
		take_turn(&pair, 10000);
		assert_in_range(changes, 0, SWEEP_STEPS);
		changes = 0;
	}
	assert_int_equal(device_table_count(pair.node->devices), 1);
	expect_same_device(&pair, 0);
	stop_pair(&pair);
}

/* After a restore of etcd, another job may have its id. Version 1 sends no briefing of its own. */
static void a_new_leaders_job_gets_no_former_briefing(void **state G_GNUC_UNUSED)
{
	struct pair pair;

	start_pair(&pair, 1);
	fill_round(&pair, 1);
	disconnect_node(&pair);
	remove_lease(&pair, 0);
	plan_broadcast_free(&pair.broadcast);
	plan_broadcast_init(&pair.broadcast, pair.leader);
	pair.broadcast.version = 1;
	assert_true(plan_broadcast_update(&pair.broadcast, pair.core));
	pair.listings[0].heartbeat_ms++;
	open_round(&pair, 0);
	connect_node(&pair);
	fill_round(&pair, 1);
	assert_int_equal(lease_briefing(shown_live_lease(entry_of(pair.node, 0))).heartbeat_ms,
	                 HEARTBEAT_MS + 1);
	stop_pair(&pair);
}

static void change_leader(struct pair *pair)
{
	disconnect_node(pair);
	connect_node(pair);
	mirror_set_in_touch(&pair->mirror, true);
	assert_false(pair->mirror.offers);
	take_turn(pair, 1);
	mirror_set_in_touch(&pair->mirror, true);
}

static void only_a_node_that_had_the_table_offers_while_it_is_sent_again(void **state G_GNUC_UNUSED)
{
	struct pair pair;

	start_pair(&pair, 2);
	change_leader(&pair);
	assert_false(pair.mirror.offers);
	fill_round(&pair, 100);
	change_leader(&pair);
	assert_true(pair.mirror.offers && !pair.mirror.serves);
	/* So workers say WAIT, and neither GONE nor what a stale live lease has. */
	assert_int_equal(pair.node->unseen_serial, 0);
	for (uint32_t device = 100; device < 200; device++) {
		show(&pair, decide_lease(&pair, device, 0), LEASE_RUNNING);
		take_turn(&pair, 0);
		expect_same_device(&pair, device);
	}
	mirror_set_in_touch(&pair.mirror, false);
	assert_false(pair.mirror.offers);
	catch_up(&pair);
	mirror_set_in_touch(&pair.mirror, true);
	assert_true(pair.mirror.serves && pair.node->unseen_serial > 0);
	stop_pair(&pair);
}

static void a_stale_binding_does_not_hide_a_new_lease(void **state G_GNUC_UNUSED)
{
	struct pair pair;

	start_pair(&pair, 2);
	pair.serial = 10;
	show(&pair, decide_lease(&pair, 1, 0), LEASE_BINDING);
	catch_up(&pair);
	remove_lease(&pair, 0);
	pair.serial = 0;
	change_leader(&pair);
	show(&pair, decide_lease(&pair, 1, 1), LEASE_RUNNING);
	take_turn(&pair, 0);
	assert_int_equal(shown_live_lease(entry_of(pair.node, 1))->token.serial, 1);
	stop_pair(&pair);
}

/* What the worker is told, when the leader says that the device has this lease. */
static int relay_seated(struct pair *pair, const struct device_lease *lease)
{
	struct event_forwarder *forwarder = event_forwarder_create(&pair->mirror);
	g_autoptr(GByteArray) frame = g_byte_array_new();
	struct answer answer = {.outcome = OUTCOME_SEATED, .serial = lease->token.serial};

	ring_put(pair->node->channels[0].events,
	         &(struct event){.kind = EVENT_ACCEPT, .device = lease->device}, 1);
	event_forwarder_drain(forwarder, 2, frame);
	assert_true(event_forwarder_answer(forwarder, &answer));
	assert_int_equal(ring_take(pair->node->channels[0].answers, &answer, 1), 1);
	event_forwarder_destroy(forwarder);
	return answer.outcome;
}

static void a_repeat_waits_for_a_lease_that_the_copy_has_yet_to_bring(void **state G_GNUC_UNUSED)
{
	struct pair pair;

	start_pair(&pair, 2);
	fill_round(&pair, 1);

	struct device_lease *missed = decide_lease(&pair, 1, 0);

	show(&pair, missed, LEASE_RUNNING);
	change_leader(&pair);

	struct device_lease *fresh = decide_lease(&pair, 2, 0);

	show(&pair, fresh, LEASE_RUNNING);
	take_turn(&pair, 0);
	assert_int_equal(relay_seated(&pair, pair.leases->pdata[0]), OUTCOME_BUSY);
	assert_int_equal(relay_seated(&pair, missed), OUTCOME_BUSY);
	assert_int_equal(relay_seated(&pair, fresh), OUTCOME_SEATED);
	catch_up(&pair);
	assert_int_equal(relay_seated(&pair, missed), OUTCOME_SEATED);
	stop_pair(&pair);
}

static size_t count_heartbeats(struct pair *pair)
{
	g_autoptr(GByteArray) frame = g_byte_array_new();
	size_t count = 0;

	table_copy_report_heartbeats(pair->mirror.table, frame);
	for (struct codec codec = codec_reader(frame->data, frame->len); codec_has_more(&codec);
	     count++) {
		struct heartbeat heartbeat = {0};

		assert_int_equal(code_kind(&codec, 0), MESSAGE_HEARTBEAT);
		code_heartbeat(&codec, &heartbeat);
		assert_int_equal(heartbeat.heard, heartbeat.serial);
	}
	return count;
}

static void each_heartbeat_goes_up_once_in_bounded_reports(void **state G_GNUC_UNUSED)
{
	struct pair pair;

	start_pair(&pair, 2);
	fill_round(&pair, 2 * HEARTBEAT_LOOKS_MAX + 5);
	shm_set_clock(pair.node, pair.leases->len);
	for (uint32_t device = 0; device < pair.leases->len; device++)
		shown_live_lease(entry_of(pair.node, device))->heard = device + 1;
	g_usleep(HEARTBEAT_MS * G_TIME_SPAN_MILLISECOND);
	assert_int_equal(count_heartbeats(&pair), HEARTBEAT_LOOKS_MAX);
	assert_int_equal(count_heartbeats(&pair), HEARTBEAT_LOOKS_MAX);
	assert_int_equal(count_heartbeats(&pair), 5);
	g_usleep(HEARTBEAT_MS * G_TIME_SPAN_MILLISECOND);
	assert_int_equal(count_heartbeats(&pair), 0);
	stop_pair(&pair);
}

static void a_heartbeat_goes_up_again_once_the_clock_has_gone_back(void **state G_GNUC_UNUSED)
{
	const int64_t heard = 10 * 60 * 1000;
	struct pair pair;

	start_pair(&pair, 2);
	fill_round(&pair, 1);

	struct device_lease *lease = shown_live_lease(entry_of(pair.node, 0));

	for (int64_t clock = 0; clock <= heard; clock += heard) {
		g_autoptr(GByteArray) frame = g_byte_array_new();

		shm_set_clock(pair.node, clock);
		lease->heard = heard;
		g_usleep(HEARTBEAT_MS * G_TIME_SPAN_MILLISECOND);
		table_copy_report_heartbeats(pair.mirror.table, frame);
		assert_true(frame->len > 0);
	}
	stop_pair(&pair);
}

/* Has the node apply one message and then a status, and returns whether it takes that. */
static bool takes_status_after(struct pair *pair, GByteArray *frame)
{
	plan_broadcast_status(&pair->broadcast, pair->core, frame);

	struct codec codec = codec_reader(frame->data, frame->len);

	assert_true(mirror_apply(&pair->mirror, code_kind(&codec, 0), &codec, NULL));
	return mirror_apply(&pair->mirror, code_kind(&codec, 0), &codec, NULL);
}

static void a_listing_outlasts_its_live_leases(void **state G_GNUC_UNUSED)
{
	g_autoptr(GByteArray) frame = g_byte_array_new();
	struct pair pair;

	start_pair(&pair, LINK_VERSION);
	show(&pair, decide_lease(&pair, 1, 0), LEASE_RUNNING);
	catch_up(&pair);
	code_number(NEW_MESSAGE(frame, MESSAGE_UNLIST), 1, UINT32_MAX);
	assert_false(takes_status_after(&pair, frame));
	assert_int_equal(shown_live_lease(entry_of(pair.node, 1))->round->listing->job, 1);

	disconnect_node(&pair);
	connect_node(&pair);
	catch_up(&pair);
	stop_pair(&pair);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_copy_is_true_through_lost_links_and_an_upgrade),
		cmocka_unit_test(ending_a_round_is_one_message_and_one_change),
		cmocka_unit_test(no_turn_grows_with_a_devices_tombstones),
		cmocka_unit_test(what_a_new_leader_lacks_is_swept_in_slices),
		cmocka_unit_test(a_new_leaders_job_gets_no_former_briefing),
		cmocka_unit_test(only_a_node_that_had_the_table_offers_while_it_is_sent_again),
		cmocka_unit_test(a_stale_binding_does_not_hide_a_new_lease),
		cmocka_unit_test(a_repeat_waits_for_a_lease_that_the_copy_has_yet_to_bring),
		cmocka_unit_test(a_listing_outlasts_its_live_leases),
		cmocka_unit_test(each_heartbeat_goes_up_once_in_bounded_reports),
		cmocka_unit_test(a_heartbeat_goes_up_again_once_the_clock_has_gone_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
