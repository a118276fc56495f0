/* A worker whose attribute list has more than numbers, and devices that know types or do not. */
#include "tests/dataplane/answer/fixture.h"

static const double typed_values[DEVICE_ATTRIBUTES_MAX + DEVICE_TAGS_MAX] = {31, 8, 7, 49, 86, 64};
static const double ram = 8;

static struct fixture *typed_server(void **state)
{
	struct fixture *fixture = *state;

	fixture->rules.attributes = TYPED_LIST;
	add_job(fixture, (struct job_setup){.min_ram = 4});
	return fixture;
}

static struct wire_request typed_checkin(const struct fixture *fixture, size_t tags)
{
	struct wire_request request = checkin_request(fixture, 1);

	request.header.flags = WIRE_FLAG_TYPES;
	request.profile = (struct wire_profile){.attribute_list = TYPED_LIST.id,
	                                        .value_count = TYPED_LIST.count + tags,
	                                        .values = typed_values};
	return request;
}

static struct wire_request untyped_checkin(const struct fixture *fixture)
{
	struct wire_request request = checkin_request(fixture, 1);

	request.profile = (struct wire_profile){
		.attribute_list = TYPED_LIST.numbers_id, .value_count = 1, .values = &ram};
	return request;
}

/* Takes a check-in through to its ACCEPT, and returns what the control thread is told. */
static struct device_profile profile_read(struct fixture *fixture, struct wire_request request)
{
	struct kept_offer offer;

	assert_int_equal(send_request(fixture, request), WIRE_OFFER);
	offer = keep_offer(&fixture->reply, 0);
	request.header.type = WIRE_ACCEPT;
	request.accept = accept_request(fixture, 1, &offer).accept;
	assert_int_equal(send_request(fixture, request), 0);

	struct event event = only_event(fixture);

	assert_int_equal(event.accept.attribute_list, fixture->rules.attributes.id);
	return event.accept.profile;
}

static struct attribute_list list_given(struct fixture *fixture, struct wire_request request)
{
	struct attribute_list list;

	assert_int_equal(send_request(fixture, request), WIRE_RETRY);
	wire_retry_list(&fixture->reply, &list);
	return list;
}

static void a_typed_profile_is_read_with_its_tags(void **state)
{
	struct fixture *fixture = typed_server(state);
	struct device_profile profile = profile_read(fixture, typed_checkin(fixture, 2));

	assert_memory_equal(profile.values, ((double[]){31, 8, VALUE_MISSING, 49, VALUE_MISSING}),
	                    5 * sizeof(double));
	assert_int_equal(profile.tag_count, 2);
	assert_true(profile.tags[0] == 86 && profile.tags[1] == 64);
}

static void a_device_without_types_lacks_all_but_numbers(void **state)
{
	struct fixture *fixture = typed_server(state);
	struct device_profile profile;

	profile_read(fixture, typed_checkin(fixture, 2));
	profile = profile_read(fixture, untyped_checkin(fixture));
	for (size_t i = 0; i < DEVICE_VALUES; i++)
		assert_true(profile.values[i] == (i == 1 ? ram : VALUE_MISSING));
	assert_int_equal(profile.tag_count, 0);
}

static void each_kind_of_device_is_given_its_own_list(void **state)
{
	struct fixture *fixture = typed_server(state);
	struct wire_request request = typed_checkin(fixture, 0);
	struct attribute_list list;

	request.header.flags = 0;
	list = list_given(fixture, request);
	assert_true(list.id == TYPED_LIST.numbers_id && list.count == 1);
	assert_string_equal(list.names[0], "ram");
	assert_int_equal(fixture->reply_size, WIRE_HEADER_SIZE + sizeof(struct wire_retry) + 4);

	/* It learned the list before the server had types. */
	request = untyped_checkin(fixture);
	request.header.flags = WIRE_FLAG_TYPES;
	list = list_given(fixture, request);
	list.numbers_id = TYPED_LIST.numbers_id;
	assert_memory_equal(&list, &TYPED_LIST, sizeof(list));
}

static void the_longest_list_comes_after_padding(void **state)
{
	struct fixture *fixture = typed_server(state);
	struct attribute_list *list = &fixture->rules.attributes;
	struct wire_request request = typed_checkin(fixture, 0);

	list->id++;
	list->count = DEVICE_ATTRIBUTES_MAX;
	for (size_t i = 0; i < list->count; i++)
		memset(list->names[i], 'a' + (int)i, ATTRIBUTE_NAME_MAX);
	add_fleet_key(fixture, 1);
	fixture->pad_to = WIRE_LIST_REQUEST_SIZE;
	assert_int_equal(list_given(fixture, request).id, 0);
	fixture->pad_to = fixture->reply.retry.pad_to;
	assert_int_equal(list_given(fixture, request).count, DEVICE_ATTRIBUTES_MAX);
	assert_true(fixture->reply_size <= fixture->request_size);
}

static void the_wrong_number_of_values_is_dropped(void **state)
{
	struct fixture *fixture = typed_server(state);
	struct wire_request request = typed_checkin(fixture, 0);

	assert_int_equal(profile_read(fixture, typed_checkin(fixture, DEVICE_TAGS_MAX)).tag_count,
	                 DEVICE_TAGS_MAX);
	assert_int_equal(send_request(fixture, typed_checkin(fixture, DEVICE_TAGS_MAX + 1)), 0);
	request.profile.value_count--;
	assert_int_equal(send_request(fixture, request), 0);
	request.header.flags = 0;
	request.profile.attribute_list = TYPED_LIST.numbers_id;
	assert_int_equal(send_request(fixture, request), 0);

	fixture->rules.attributes.types[2] = ATTRIBUTE_TEXT;
	publish(fixture);
	assert_int_equal(send_request(fixture, typed_checkin(fixture, 1)), 0);
	assert_int_equal(fixture->shm->channels[0].counters->drops[DROP_MALFORMED], 4);
}

static void a_list_of_numbers_leaves_no_tag_of_an_earlier_device(void **state)
{
	struct fixture *fixture = typed_server(state);
	struct wire_request request = typed_checkin(fixture, 0);

	profile_read(fixture, typed_checkin(fixture, 2));
	fixture->rules.attributes = NUMBERS_LIST(99, 4, "a", "ram", "b", "c");
	publish(fixture);
	request.profile.attribute_list = 99;
	assert_int_equal(profile_read(fixture, request).tag_count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_typed_profile_is_read_with_its_tags),
		fixture_test(a_device_without_types_lacks_all_but_numbers),
		fixture_test(each_kind_of_device_is_given_its_own_list),
		fixture_test(the_longest_list_comes_after_padding),
		fixture_test(the_wrong_number_of_values_is_dropped),
		fixture_test(a_list_of_numbers_leaves_no_tag_of_an_earlier_device),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
