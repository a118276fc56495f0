/* Attributes that are set as text, and read as the type that the server asks for. */
#include "tests/tools/libmuster/script.h"

#include <errno.h>
#include <stdio.h>

#include "shm/typed/typed_value.h"

enum position {
	APP,
	RAM,
	ABIS,
	COUNTRY
};

static const struct wire_profile *sent_for(struct script *script, struct attribute_list list)
{
	expect_request(script, WIRE_CHECKIN);
	reply_list(script, list);
	expect_request(script, WIRE_CHECKIN);
	assert_int_equal(script->request.header.flags, WIRE_FLAG_TYPES);
	return &script->request.profile;
}

static void set(struct script *script, const char *name, const char *text)
{
	assert_int_equal(muster_profile_set_public_text(script->profile, name, text), 0);
}

static const char *fault(const struct script *script, size_t position)
{
	const char *words =
		muster_session_attribute_fault(script->session, position, script->profile);

	return words != NULL ? words : "";
}

/* The result lasts until the next call. */
static const char *tags(int count)
{
	static char list[8192];
	size_t length = 0;

	for (int i = 0; i < count; i++)
		length += snprintf(list + length, sizeof(list) - length, "t%d,", i);
	return list;
}

static void one_text_follows_the_servers_type(void **state)
{
	struct script *script = *state;
	struct attribute_list list = TYPED_LIST;
	double expected;

	set(script, "app", "3.10");
	assert_int_equal(version_parse("3.10", &expected), 0);
	assert_true(wire_profile_value(sent_for(script, list), APP) == expected);
	assert_string_equal(muster_session_attribute_type(script->session, APP), "version");
	assert_null(muster_session_attribute_type(script->session, list.count));

	list.types[APP] = ATTRIBUTE_TEXT;
	assert_int_equal(text_hash("app", "3.10", 4, &expected), 0);
	assert_true(wire_profile_value(sent_for(script, list), APP) == expected);

	/* As a server that knows no types gives it. */
	assert_true(wire_profile_value(sent_for(script, NUMBERS_LIST(5, 1, "app")), APP) == 3.1);
	assert_string_equal(muster_session_attribute_type(script->session, APP), "number");
}

static void a_value_of_another_type_is_not_sent_and_says_why(void **state)
{
	static const char *const no_numbers[] = {"8,5", "0x8", "inf", "nan", "1e999", "8 GB", ""};
	struct script *script = *state;
	struct attribute_list list = TYPED_LIST;

	for (size_t i = 0; i < sizeof(no_numbers) / sizeof(no_numbers[0]); i++) {
		set(script, "ram", no_numbers[i]);
		assert_true(isnan(wire_profile_value(sent_for(script, list), RAM)));
		assert_string_equal(fault(script, RAM), "is not a number");
	}
	set(script, "app", "65535.65535.65535.65535");
	assert_non_null(strstr(fault(script, APP), "too long"));
	muster_profile_set_public(script->profile, "app", 3.1);
	assert_non_null(strstr(fault(script, APP), "must be set as text"));
	set(script, "country", "DE");
	list.types[COUNTRY] = ATTRIBUTE_TYPES;
	for (size_t i = 0; i < list.count; i++)
		assert_true(isnan(wire_profile_value(sent_for(script, list), i)));
	assert_non_null(strstr(fault(script, COUNTRY), "does not know"));
	assert_string_equal(muster_session_attribute_type(script->session, COUNTRY), "unknown");
}

static void private_text_and_tags_are_never_sent(void **state)
{
	struct script *script = *state;
	const struct wire_profile *sent;

	set(script, "abis", "x86");
	assert_int_equal(muster_profile_set_private_text(script->profile, "ABIS", "x86"), 0);
	assert_int_equal(muster_profile_set_private_text(script->profile, "country", "DE"), 0);
	sent = sent_for(script, TYPED_LIST);
	assert_int_equal(sent->value_count, TYPED_LIST.count);
	assert_true(isnan(wire_profile_value(sent, COUNTRY)));
	assert_string_equal(fault(script, COUNTRY), "");
}

static void tags_that_do_not_all_fit_are_left_out_whole(void **state)
{
	struct script *script = *state;
	struct attribute_list list = TYPED_LIST;

	list.types[COUNTRY] = ATTRIBUTE_TAGS;
	set(script, "abis", tags(DEVICE_TAGS_MAX - 2));
	set(script, "country", "DE,FR");
	assert_int_equal(sent_for(script, list)->value_count, list.count + DEVICE_TAGS_MAX);
	assert_string_equal(fault(script, COUNTRY), "");
	set(script, "country", "DE,FR,IT");
	assert_int_equal(sent_for(script, list)->value_count, list.count + DEVICE_TAGS_MAX - 2);
	assert_string_equal(fault(script, ABIS), "");
	assert_non_null(strstr(fault(script, COUNTRY), "too many tags"));
}

static void text_that_is_refused_leaves_the_attribute_as_it_was(void **state)
{
	struct script *script = *state;

	assert_int_equal(muster_profile_set_private_text(script->profile, "apps", tags(1024)), 0);
	assert_int_equal(muster_profile_set_public_text(script->profile, "ram", tags(1025)),
	                 -E2BIG);
	assert_int_equal(muster_profile_set_public_text(script->profile, "ram", "\xff"), -EILSEQ);
	assert_int_equal(muster_profile_set_public_text(script->profile, "", "DE"), -EINVAL);
	assert_true(wire_profile_value(sent_for(script, TYPED_LIST), RAM) == 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		script_test(one_text_follows_the_servers_type),
		script_test(a_value_of_another_type_is_not_sent_and_says_why),
		script_test(private_text_and_tags_are_never_sent),
		script_test(tags_that_do_not_all_fit_are_left_out_whole),
		script_test(text_that_is_refused_leaves_the_attribute_as_it_was),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
