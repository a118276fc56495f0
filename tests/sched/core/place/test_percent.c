/* `percent`: whom it draws, and that no other device is offered or given a seat. */
#include "tests/sched/core/rig.h"

#define MILLION 1000000
#define PHONES 200

static bool draws(const struct job *job, const struct device_id *id)
{
	return draw_range_has(&job->rank->draws, draw_hash(id));
}

static bool draws_phone(const struct job *job, const struct phone *phone)
{
	struct device_id id = {{0}};

	memcpy(id.bytes, &phone->number, sizeof(phone->number));
	return draws(job, &id);
}

static uint32_t phones_drawn(const struct rig *rig, const struct job *job)
{
	uint32_t count = 0;

	for (guint i = 0; i < rig->phones->len; i++)
		count += draws_phone(job, phone_at(rig, i));
	return count;
}

enum ids {
	DECIMAL,
	FROM_THE_LEFT,
	RANDOM,
	KINDS_OF_ID
};

static struct device_id nth_id(enum ids kind, uint32_t number, GRand *random)
{
	uint32_t words[4] = {0};
	struct device_id id;

	if (kind == DECIMAL)
		words[3] = GUINT32_TO_BE(number);
	else if (kind == FROM_THE_LEFT)
		words[0] = number;
	for (int i = 0; kind == RANDOM && i < 4; i++)
		words[i] = g_rand_int(random);
	memcpy(id.bytes, words, sizeof(id));
	return id;
}

static void a_tenth_is_a_tenth_and_series_draw_independently(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	const struct job *job = open_job(rig, "'demand': 1, 'percent': 10, 'series': 'a'");
	const struct job *others[] = {
		open_job(rig, "'demand': 1, 'percent': 10, 'series': 'b'"),
		open_job(rig, "'demand': 1, 'percent': 10, 'series': 'a', 'tenant': 'other'"),
		open_job(rig, "'demand': 1, 'percent': 10"),
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (enum ids kind = DECIMAL; kind < KINDS_OF_ID; kind++) {
		uint32_t drawn = 0;
		uint32_t both[G_N_ELEMENTS(others)] = {0};

		for (uint32_t number = 1; number <= MILLION; number++) {
			struct device_id id = nth_id(kind, number, random);

			if (!draws(job, &id))
				continue;
			drawn++;
			for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
				both[i] += draws(others[i], &id);
		}
		assert_in_range(drawn, 98000, 102000);
		for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
			assert_in_range(both[i], 9500, 10500);
	}
}

static void slices_of_a_series_nest_and_tile(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	const struct job *tenth = open_job(rig, "'demand': 1, 'percent': 10, 'series': 'a'");
	const struct job *half = open_job(rig, "'demand': 1, 'percent': 50, 'series': 'a'");
	const struct job *between =
		open_job(rig, "'demand': 1, 'percent': [10, 50], 'series': 'a'");
	const struct job *rest = open_job(rig, "'demand': 1, 'percent': [50, 100], 'series': 'a'");
	const struct job *tiny = open_job(rig, "'demand': 1, 'percent': 0.1, 'series': 'a'");
	const struct job *none = open_job(rig, "'demand': 1, 'percent': 0, 'series': 'a'");
	const struct job *all = open_job(rig, "'demand': 1, 'percent': 100, 'series': 'a'");
	uint32_t in_tiny = 0;
	uint32_t in_half = 0;

	for (uint32_t number = 0; number < 100000; number++) {
		struct device_id id = nth_id(DECIMAL, number, NULL);

		assert_int_equal(draws(tenth, &id) + draws(between, &id), draws(half, &id));
		assert_int_equal(draws(half, &id) + draws(rest, &id), 1);
		assert_true(draws(tiny, &id) <= draws(tenth, &id));
		assert_true(draws(all, &id) && !draws(none, &id));
		in_tiny += draws(tiny, &id);
		in_half += draws(half, &id);
	}
	assert_in_range(in_tiny, 60, 140);
	assert_in_range(in_half, 49000, 51000);
}

/* Rollouts outlive versions of muster, so nothing in the draw may change. */
static void the_draw_follows_from_the_stored_key_alone(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct draw_range before = open_job(rig, "'demand': 1, 'percent': 25")->rank->draws;

	restart(rig);

	struct model *model = &rig->core->model;
	const struct job *job = job_by_name(model, "job1");

	assert_memory_equal(&job->rank->draws, &before, sizeof(before));
	memcpy(model->server.lease_key, "0123456789abcdef", sizeof(model->server.lease_key));

	struct draw_range known = keys_draw_range(model, job->record.spec);

	/* BLAKE2b-128 of "draw default job1" under that key. */
	assert_int_equal(known.multiplier, 0x4aaa3ba7fc176ff7);
	assert_int_equal(known.below, 0);
	assert_int_equal(known.above, 0xc000000000000000);
	assert_int_equal(draw_hash(&(struct device_id){{[15] = 1}}), 0xb4d7aa4a3affac80);
}

/* The job behind takes what the first leaves, so every phone is seated. */
static void check_seats(struct rig *rig)
{
	struct job *job = open_job(rig, "'demand': 1000, 'percent': [10, 40]");
	struct job *behind = open_job(rig, "'demand': 1000");

	add_phones(rig, PHONES, 1, 1);
	gather(rig);
	gather(rig);
	assert_in_range(phones_drawn(rig, job), 40, 80);
	for (guint i = 0; i < PHONES; i++) {
		const struct phone *phone = phone_at(rig, i);

		assert_int_equal(phone->state, WORKING);
		assert_int_equal(phone->seat.job,
		                 (draws_phone(job, phone) ? job : behind)->record.id);
	}
}

static void online_it_seats_just_the_drawn(void **state)
{
	check_seats(start(state, MODE_ONLINE, "[]"));
}

static void so_does_the_general_path(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	for (int i = 0; i < RIG_WORKERS; i++)
		answerer_keep_to_general_path(rig->answerers[i]);
	check_seats(rig);
}

static void so_does_the_binder(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");

	check_seats(rig);
	assert_int_equal(job_by_name(&rig->core->model, "job1")->bindings_declined, 0);
}

static void allotments_promise_only_the_drawn(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['drf']");

	add_phones(rig, PHONES, 1, 1);
	gather(rig);

	struct job *job = open_job(rig, "'demand': 1000, 'percent': 10");

	tick(rig);
	assert_in_range(job->open->allotment, 10, 35);
	assert_int_equal(job->open->allotment, phones_drawn(rig, job));
}

static void a_device_outside_is_not_wanted(void **state)
{
	/* So that nobody stands in, and every reply is a WAIT. */
	((struct rig *)*state)->settings.offer_budget = false;

	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1000, 'percent': 50");

	add_phones(rig, 20, 1, 1);
	for (int path = 0; path < 2; path++) {
		for (guint i = 0; i < 20; i++) {
			struct phone *phone = phone_at(rig, i);

			assert_int_equal(check_in(rig, phone), 0);
			assert_int_equal(phone->wait_reason,
			                 draws_phone(job, phone) ? WAIT_WANTED : WAIT_NO_WORK);
		}
		for (int i = 0; i < RIG_WORKERS; i++)
			answerer_keep_to_general_path(rig->answerers[i]);
	}
}

/* As when an offer is older than a change of `percent`. */
static void check_last_word(struct rig *rig)
{
	struct job *job = open_job(rig, "'demand': 1");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	check_in(rig, phone);
	tick(rig);
	assert_int_equal(check_in(rig, phone), job->record.id);
	job->rank->draws = (struct draw_range){.above = 1};
	assert_int_equal(accept_offer(rig, phone), WIRE_GONE);
	assert_int_equal(phone->reason, GONE_INELIGIBLE);
}

static void the_core_refuses_an_offer_outside_it(void **state)
{
	check_last_word(start(state, MODE_ONLINE, "[]"));
}

static void the_core_refuses_a_binding_outside_it(void **state)
{
	check_last_word(start(state, MODE_OFFLINE, "[]"));
}

static void a_binding_outside_it_is_not_offered(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	check_in(rig, phone);
	tick(rig);
	assert_int_equal(rig->core->model.bindings, 1);
	job->rank->draws = (struct draw_range){.above = 1};
	rig->core->model.dirty.plan = true;
	tick(rig);
	assert_int_equal(check_in(rig, phone), 0);
	tick(rig);
	assert_int_equal(rig->core->model.bindings, 0);
}

static void check_widening(struct rig *rig)
{
	struct job *job = open_job(rig, "'demand': 1000, 'percent': 10");

	add_phones(rig, PHONES, 1, 1);
	gather(rig);
	assert_in_range(working_for(rig, job), 10, 35);
	change_job(rig, job, "'percent': 50");
	gather(rig);
	gather(rig);
	assert_in_range(working_for(rig, job), 80, 120);
	for (guint i = 0; i < PHONES; i++)
		assert_int_equal(phone_at(rig, i)->state == WORKING,
		                 draws_phone(job, phone_at(rig, i)));
}

static void an_update_widens_it_online(void **state)
{
	check_widening(start(state, MODE_ONLINE, "[]"));
}

static void an_update_widens_it_offline(void **state)
{
	check_widening(start(state, MODE_OFFLINE, "[]"));
}

static void explain_counts_it(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	add_phones(rig, PHONES, 1, 1);
	gather(rig);

	struct job *job = open_job(rig, "'demand': 100, 'percent': 4");
	struct view_progress progress = {.work_left = INT64_MAX};
	json_auto_t *view = view_explanation(&progress, rig->core, job);
	g_autofree char *text = json_dumps(view, 0);
	uint32_t drawn = phones_drawn(rig, job);
	g_autofree char *left_out = g_strdup_printf(
		"It is for 4%% of the fleet, which leaves out about %u devices", PHONES - drawn);
	g_autofree char *are_free = g_strdup_printf("about %u are free", drawn);

	view_progress_clear(&progress);
	assert_in_range(drawn, 1, 19);
	assert_int_equal(job_supply(&rig->core->fleet, job).sampled, drawn);
	assert_non_null(strstr(text, "Its `percent` excludes most: 96% of the fleet"));
	assert_non_null(strstr(text, left_out));
	assert_non_null(strstr(text, are_free));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_tenth_is_a_tenth_and_series_draw_independently),
		rig_test(slices_of_a_series_nest_and_tile),
		rig_test(the_draw_follows_from_the_stored_key_alone),
		rig_test(online_it_seats_just_the_drawn),
		rig_test(so_does_the_general_path),
		rig_test(so_does_the_binder),
		rig_test(allotments_promise_only_the_drawn),
		rig_test(a_device_outside_is_not_wanted),
		rig_test(the_core_refuses_an_offer_outside_it),
		rig_test(the_core_refuses_a_binding_outside_it),
		rig_test(a_binding_outside_it_is_not_offered),
		rig_test(an_update_widens_it_online),
		rig_test(an_update_widens_it_offline),
		rig_test(explain_counts_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
