/* What a seat is given: by its job, by its round, or for itself alone. */
#include "tests/sched/core/rig.h"

static struct job *job_of(const struct rig *rig)
{
	return core_find_job(rig->core, "job1");
}

static void assert_given(struct rig *rig, struct phone *phone, const char *endpoint,
                         const char *payload)
{
	assert_int_equal(ping(rig, phone), WIRE_ASSIGN);
	assert_string_equal(phone->endpoint, endpoint);
	assert_string_equal(phone->payload, payload);
}

static void each_round_has_its_own_model(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	add_phones(rig, 1, 8, 8);
	try_submit(rig, "'demand': 1, 'endpoint': 'host', 'payload': 'model-0'");
	try_open(rig, job_of(rig), 1, "'payload': 'model-1'");
	assert_given(rig, seat_phone(rig, 0), "host", "model-1");
	restart(rig);
	assert_given(rig, phone_at(rig, 0), "host", "model-1");
	report(rig, phone_at(rig, 0));

	try_open(rig, job_of(rig), 2, "'endpoint': 'other', 'payload': ''");
	assert_given(rig, seat_phone(rig, 0), "other", "");
	report(rig, phone_at(rig, 0));

	open_round(rig, job_of(rig));
	assert_given(rig, seat_phone(rig, 0), "host", "model-0");

	pass(rig, 100 * SECOND);
	restart(rig);

	json_auto_t *first = view_round(rig->core, job_find_round(job_of(rig), 1));

	assert_string_equal(json_string_value(json_object_get(first, "payload")), "model-1");
	assert_true(json_is_null(json_object_get(first, "endpoint")));
}

static void a_seat_keeps_its_payload_for_its_next_attempt(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "['fifo']");

	add_phones(rig, 4, 8, 8);
	try_submit(rig, "'demand': 1, 'over_selection': 2, 'payload': 'unused'");

	struct round *round =
		try_open(rig, job_of(rig), 1, "'endpoint': 'e', 'payloads': ['a', '', 7]");

	assert_int_equal(round->record.demand, 3);
	assert_int_equal(round->seats, 3);
	assert_given(rig, seat_phone(rig, 0), "e", "a");
	assert_given(rig, seat_phone(rig, 1), "e", "");
	report_failure(rig, phone_at(rig, 0));
	restart(rig);
	assert_int_equal(job_of(rig)->open->seats, 3);
	assert_given(rig, seat_phone(rig, 2), "e", "a");
	assert_int_equal(phone_at(rig, 2)->seat.attempt, 2);
	assert_given(rig, seat_phone(rig, 3), "e", "7");
	assert_seat(job_of(rig)->open, 2, "'payload': '7'");
}

static void assert_timeouts(struct rig *rig, struct phone *phone, int64_t left, int64_t heartbeat)
{
	assert_int_equal(ping(rig, phone), WIRE_ASSIGN);
	assert_int_equal(phone->seat.time_left_ms, left * SECOND);
	assert_int_equal(phone->seat.heartbeat_ms, heartbeat * SECOND);
}

static void leases_keep_what_they_were_given(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct phone *first = add_phones(rig, 3, 8, 8);

	open_job(rig, "'demand': 3, 'endpoint': 'a', 'payload': '1', 'exec_timeout': 20");
	seat_phone(rig, 0);
	change_job(rig, job_of(rig), "'payload': 'nobody has this'");
	change_job(rig, job_of(rig), "'endpoint': 'b', 'payload': '2', 'exec_timeout': 10");

	struct phone *second = seat_phone(rig, 1);

	change_job(rig, job_of(rig), "'exec_timeout': 30, 'heartbeat_timeout': 3");

	struct phone *third = seat_phone(rig, 2);

	assert_int_equal(count_stored(rig, RECORD_BRIEFING), 2);
	for (int starts = 0; starts < 2; starts++, restart(rig)) {
		assert_given(rig, first, "a", "1");
		assert_given(rig, second, "b", "2");
		assert_given(rig, third, "b", "2");
		assert_timeouts(rig, first, 20, 0);
		assert_timeouts(rig, second, 10, 0);
		assert_timeouts(rig, third, 30, 3);
	}
	pass(rig, 10 * SECOND - 1);
	assert_seat(job_of(rig)->open, 2, "'reason': 'silent'");
	assert_int_equal(job_of(rig)->open->running, 2);
	pass(rig, 1);
	assert_seat(job_of(rig)->open, 1, "'reason': 'expired'");

	change_job(rig, job_of(rig), "'payload': '3'");
	assert_int_equal(count_stored(rig, RECORD_BRIEFING), 1);
	restart(rig);
	assert_given(rig, first, "a", "1");
	assert_timeouts(rig, first, 10, 0);
	core_end_round(rig->core, job_of(rig)->open);
	settle(rig);
	restart(rig);
	pass(rig, 61 * SECOND);
	assert_int_equal(count_stored(rig, RECORD_BRIEFING), 0);
}

static void a_lease_has_its_payload_until_its_end_is_published(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct phone *phone = add_phones(rig, 1, 8, 8);

	open_job(rig, "'demand': 2, 'payload': '1'");
	seat_phone(rig, 0);
	assert_true(core_confirm_seat(rig->core, job_of(rig)->open, 0, 0, true, NULL));
	assert_true(try_update(rig, job_of(rig), "'payload': '2'"));
	assert_given(rig, phone, "", "1");
}

static void an_update_leaves_what_the_round_has_of_its_own(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	add_phones(rig, 2, 8, 8);
	try_open(rig, try_submit(rig, "'demand': 2, 'endpoint': 'a'"), 1, "'payloads': ['x', 'y']");
	seat_phone(rig, 0);
	change_job(rig, job_of(rig),
	           "'demand': 5, 'over_selection': 2, 'endpoint': 'b', 'payload': 'z'");
	seat_phone(rig, 1);
	restart(rig);
	assert_int_equal(job_of(rig)->open->seats, 2);
	assert_given(rig, phone_at(rig, 0), "a", "x");
	assert_given(rig, phone_at(rig, 1), "b", "y");
}

static void a_round_keeps_only_so_many_versions(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	add_phones(rig, 256, 8, 8);
	open_job(rig, "'demand': 1000");
	for (int i = 0; i < 256; i++) {
		change_job(rig, job_of(rig), "'payload': '%d'", i);
		seat_phone(rig, i);
	}
	assert_false(try_update(rig, job_of(rig), "'payload': 'more'"));
	assert_error(rig, "256 versions");
	change_job(rig, job_of(rig), "'priority': 1");
	report(rig, phone_at(rig, 7));
	change_job(rig, job_of(rig), "'payload': 'more'");
	assert_given(rig, phone_at(rig, 8), "", "8");
}

static void only_the_same_input_may_be_repeated(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct job *job = try_submit(rig, "'demand': 1");
	struct round *round = try_open(rig, job, 1, "'payloads': ['a', 'b']");

	assert_ptr_equal(try_open(rig, job, 1, "'payloads': ['a', 'b'], 'demand': 2"), round);
	assert_ptr_equal(try_open(rig, job, 1, "'payloads': null"), round);
	assert_null(try_open(rig, job, 1, "'payloads': ['a', 'c']"));
	assert_error(rig, "with another payload or endpoint");
	assert_null(try_open(rig, job, 1, "'payloads': ['a', 'b'], 'endpoint': ''"));
	assert_int_equal(count_stored(rig, RECORD_INPUT), 1);

	core_end_round(rig->core, round);
	open_round(rig, job);
	assert_null(try_open(rig, job, 2, "'payload': 'late'"));
	assert_error(rig, "with another payload or endpoint");
}

static void what_cannot_work_is_refused(void **state)
{
	static const char *const rows[][2] = {
		{"'payloads': []", "a list of 1 to 1000000 texts"},
		{"'payloads': 'a'", "a list of 1 to 1000000 texts"},
		{"'payloads': ['a', {}]", "payloads: seat 1: expected text"},
		{"'payload': 'a', 'payloads': ['a', 'b']", "but not both"},
		{"'demand': 4, 'payloads': ['a', 'b']",
	         "the demand is 4, but there are 2 payloads"},
		{"'payloads': ['a', 'b', 'c']", "3 payloads do not make whole gangs of 2"},
	};
	struct rig *rig = start(state, MODE_ONLINE, "['gang', 'fifo']");
	struct job *job = try_submit(rig, "'demand': 2, 'gang_size': 2");

	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
		assert_null(try_open(rig, job, 1, "%s", rows[i][0]));
		assert_error(rig, rows[i][1]);
	}
	assert_null(try_open(rig, job, 1, "'payloads': ['a', '%513s']", ""));
	assert_error(rig, "payloads: seat 1: it has 513 bytes, and the most is 512");
	assert_null(try_open(rig, job, 1, "'endpoint': '%256s'", ""));
	assert_error(rig, "endpoint: it has 256 bytes, and the most is 255");
	core_keep_old_format(rig->core, true);
	assert_null(try_open(rig, job, 1, "'payload': 'a'"));
	assert_error(rig, "needs every node");
	core_keep_old_format(rig->core, false);

	assert_non_null(try_open(rig, job, 1, "'payloads': ['a', '%512s']", ""));
	assert_false(core_resize_round(rig->core, job->open, 4, &rig->error));
	assert_error(rig, "cannot be resized");
}

static void payloads_are_stored_in_pieces_and_pruned_with_the_seats(void **state)
{
	struct rig *rig = *state;
	g_autoptr(GString) list = g_string_new("'first'");

	rig->settings.keep.seats = 200 * SECOND;
	rig->settings.keep.jobs = 400 * SECOND;
	start(state, MODE_ONLINE, "['fifo']");
	for (int seat = 1; seat < 1200; seat++)
		g_string_append_printf(list, ", '%500d'", seat);
	try_open(rig, try_submit(rig, "'demand': 1"), 1, "'payloads': [%s]", list->str);
	assert_int_equal(count_stored(rig, RECORD_INPUT), 3);
	restart(rig);

	g_autofree char *last = g_strdup_printf("'payload': '%500d'", 1199);

	assert_seat(job_of(rig)->open, 1199, last);
	core_end_round(rig->core, job_of(rig)->open);
	try_open(rig, job_of(rig), 2, "'payload': 'small'");
	core_finish_job(rig->core, job_of(rig));
	pass(rig, 199 * SECOND);
	assert_int_equal(count_stored(rig, RECORD_INPUT), 4);
	pass(rig, 2 * SECOND);
	assert_int_equal(count_stored(rig, RECORD_INPUT), 1);
	assert_int_equal(rig->core->model.payload_bytes, 0);
	restart(rig);
	assert_non_null(try_open(rig, job_of(rig), 1, "'payloads': [%s]", list->str));
	pass(rig, 300 * SECOND);
	assert_null(job_of(rig));
	assert_int_equal(count_stored(rig, RECORD_INPUT), 0);
}

/* Of three pieces. */
static struct round_input *large_input(void)
{
	json_auto_t *body = parse("{'payloads': []}");
	struct round_input *input;

	for (int seat = 0; seat < 1200; seat++)
		json_array_append_new(json_object_get(body, "payloads"),
		                      json_sprintf("%500d", seat));
	assert_true(round_input_from_json(body, &input, NULL));
	return input;
}

/* Returns whether this request has opened the round. */
static bool ask_to_open(struct rig *rig, struct round_input *input)
{
	bool created;

	core_open_round(rig->core, job_of(rig), 1, 0, round_input_ref(input), &created,
	                &rig->error);
	assert_null(rig->error);
	settle(rig);
	return created;
}

static void a_commit_has_one_piece_and_the_round_opens_with_the_last(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct round_input *input = large_input();

	try_submit(rig, "'demand': 1");
	for (size_t pieces = 1; pieces <= 3; pieces++) {
		assert_null(job_of(rig)->open);
		assert_false(ask_to_open(rig, pieces == 2 ? NULL : input));
		assert_int_equal(count_stored(rig, RECORD_INPUT), pieces);
	}
	assert_true(ask_to_open(rig, input));
	assert_int_equal(job_of(rig)->open->seats, 1200);
	round_input_unref(input);
}

static void pieces_whose_round_never_opens_are_erased(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct round_input *input = large_input();

	try_submit(rig, "'demand': 1");
	ask_to_open(rig, input);
	restart(rig);
	assert_null(job_of(rig)->open);
	assert_int_equal(count_stored(rig, RECORD_INPUT), 0);

	ask_to_open(rig, input);
	change_job(rig, job_of(rig), "'auto': true");
	assert_false(job_of(rig)->open->record.has_payloads);
	assert_int_equal(count_stored(rig, RECORD_INPUT), 0);

	struct job *other = try_submit(rig, "'demand': 1");

	assert_null(core_open_round(rig->core, other, 1, 0, input, &(bool){0}, NULL));
	settle(rig);
	core_finish_job(rig->core, other);
	pass(rig, SECOND);
	assert_int_equal(count_stored(rig, RECORD_INPUT) + rig->core->model.payload_bytes, 0);
}

static void closed_rounds_make_space_for_new_payloads(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct model *model = &rig->core->model;
	struct round *first = try_open(rig, try_submit(rig, "'demand': 1"), 1, "'payloads': ['a']");
	struct job *second = try_submit(rig, "'demand': 1");

	/* As if other open rounds had the rest. */
	model->payload_bytes = PAYLOAD_BYTES_MAX;
	assert_null(try_open(rig, second, 1, "'payloads': ['b']"));
	assert_error(rig, "more than 256 MiB");
	core_end_round(rig->core, first);
	settle(rig);
	assert_non_null(try_open(rig, second, 1, "'payloads': ['b']"));
	assert_null(round_input(first));
	assert_int_equal(model->payload_bytes, PAYLOAD_BYTES_MAX);
	assert_int_equal(count_stored(rig, RECORD_INPUT), 1);
}

static void a_damaged_input_is_refused(void **state)
{
	static const struct blob damaged[] = {
		{"", 1}, {"\0a", 2}, {"\4a", 3}, {"\3a", 3}, {"\2a\0b", 5}};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(damaged); i++)
		assert_null(round_input_unpack(g_memdup2(damaged[i].bytes, damaged[i].size),
		                               damaged[i].size));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(each_round_has_its_own_model),
		rig_test(a_seat_keeps_its_payload_for_its_next_attempt),
		rig_test(leases_keep_what_they_were_given),
		rig_test(a_lease_has_its_payload_until_its_end_is_published),
		rig_test(an_update_leaves_what_the_round_has_of_its_own),
		rig_test(a_round_keeps_only_so_many_versions),
		rig_test(only_the_same_input_may_be_repeated),
		rig_test(what_cannot_work_is_refused),
		rig_test(payloads_are_stored_in_pieces_and_pruned_with_the_seats),
		rig_test(a_commit_has_one_piece_and_the_round_opens_with_the_last),
		rig_test(pieces_whose_round_never_opens_are_erased),
		rig_test(closed_rounds_make_space_for_new_payloads),
		cmocka_unit_test(a_damaged_input_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
