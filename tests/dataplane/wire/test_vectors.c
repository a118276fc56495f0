/* The manual's test vectors are the released protocol: if this fails, change the code. */
#include "tests/dataplane/wire/samples.h"

#include <sodium.h>

#include "dataplane/wire/auth.h"
#include "sched/spec/attributes.h"
#include "sched/spec/condition.h"
#include "shm/typed/typed_value.h"
#include "tests/shm/lists.h"
#include "tools/libmuster/constraint.h"

/* A vector is the block under its heading: bytes in hexadecimal, and remarks after a '#'. */
static struct sample vector(const char *name)
{
	g_autofree char *heading = g_strdup_printf("\n### %s vector\n\n```\n", name);
	g_autofree char *manual = NULL;
	g_auto(GStrv) lines = NULL;
	struct sample sample = {.name = name};
	const char *start;

	assert_true(g_file_get_contents(PROTOCOL_MANUAL, &manual, NULL, NULL));
	start = strstr(manual, heading);
	if (start == NULL) {
		fail_msg("the manual has no %s vector", name);
		return sample;
	}
	lines = g_strsplit(start + strlen(heading), "\n", -1);
	for (char **line = lines; *line != NULL && **line != '`'; line++) {
		size_t size;

		assert_int_equal(sodium_hex2bin(sample.bytes + sample.size,
		                                WIRE_PAYLOAD_MAX - sample.size, *line,
		                                strcspn(*line, "#"), " ", &size, NULL),
		                 0);
		sample.size += size;
	}
	return sample;
}

static void each_message_is_written_as_its_vector(void **state)
{
	struct sample samples[SAMPLE_COUNT];

	(void)state;
	write_samples(samples);
	for (size_t i = 0; i < SAMPLE_COUNT; i++) {
		struct sample expected = vector(samples[i].name);

		assert_same_bytes(&samples[i], &expected);
	}
}

static void the_extended_vector_reads_as_the_plain_one(void **state)
{
	struct sample extended = vector("Extended WAIT");
	struct sample plain = vector("WAIT");
	struct sample again;

	(void)state;
	assert_true(extended.size > plain.size);
	assert_int_equal(read_reply(&extended, &again), WIRE_VALID);
	assert_same_bytes(&again, &plain);
}

static void a_result_and_a_report_state_are_as_their_vectors(void **state)
{
	struct sample report = vector("REPORT");
	struct sample gone = vector("GONE");
	struct sample expected[] = {vector("REPORT with a result"), vector("Counted GONE")};
	struct sample made;
	struct wire_request request;
	struct wire_reply reply;

	(void)state;
	assert_int_equal(wire_request_read(report.bytes, report.size, &request), WIRE_VALID);
	assert_int_equal(request.result.size, 0);
	request.result = (struct wire_bytes){(const uint8_t *)"no disk", 7};
	made.size = wire_request_write(&request, 0, made.bytes);
	assert_same_bytes(&made, &expected[0]);

	assert_int_equal(wire_reply_read(gone.bytes, gone.size, &reply), WIRE_VALID);
	assert_int_equal(reply.report_state, REPORT_UNKNOWN);
	reply.gone.reason = GONE_REPORTED;
	reply.report_state = REPORT_COUNTED;
	made.size = wire_reply_write(&reply, made.bytes);
	assert_same_bytes(&made, &expected[1]);
}

static void names_hash_as_in_the_vectors(void **state)
{
	struct attribute_list list;

	(void)state;
	attribute_list_init(&list);
	assert_true(attribute_list_add(&list, "CPU_f", NULL));
	assert_true(attribute_list_add(&list, "ram", NULL));
	assert_int_equal(list.id, SAMPLE_LIST);
	assert_int_equal(runtime_code("Wasm"), SAMPLE_RUNTIME);
}

static void assert_compiles_to(const char *text, const char *name)
{
	struct condition *condition = condition_parse(text, NULL);
	g_autoptr(GBytes) code = condition_code(condition, NULL);
	struct sample expected = vector(name);

	assert_int_equal(g_bytes_get_size(code), expected.size);
	assert_memory_equal(g_bytes_get_data(code, NULL), expected.bytes, expected.size);
	condition_free(condition);
}

static void a_constraint_compiles_to_its_vector(void **state)
{
	(void)state;
	assert_compiles_to("-@c:[3 +inf] (@a:[1 2] | @b:[-inf 8.1])", "Constraint");
	assert_compiles_to("@app:[v3.10 v4] @abis:{x86 | riscv64}", "Typed constraint");
}

static void versions_and_texts_have_the_values_of_their_vectors(void **state)
{
	static const char *const versions[] = {"0",
	                                       "3.10-beta",
	                                       "3.10",
	                                       "v3.10.1+77",
	                                       "10.0.22631.3007",
	                                       "1.2.20240101",
	                                       "20241231235959"};
	static const char *const texts[] = {"DE", "C\u00f4te d'Ivoire", "C\u00d4TE D\u2019IVOIRE",
	                                    " STRA\u1e9eE "};
	double codes[G_N_ELEMENTS(versions)];
	double hashes[G_N_ELEMENTS(texts)];
	struct sample expected[] = {vector("Versions"), vector("Texts")};

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++)
		assert_int_equal(version_parse(versions[i], &codes[i]), 0);
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		assert_int_equal(text_hash("country", texts[i], strlen(texts[i]), &hashes[i]), 0);
	assert_true(expected[0].size == sizeof(codes) && expected[1].size == sizeof(hashes));
	assert_memory_equal(codes, expected[0].bytes, sizeof(codes));
	assert_memory_equal(hashes, expected[1].bytes, sizeof(hashes));
}

static void a_typed_list_is_written_as_its_vectors(void **state)
{
	struct attribute_list list = TYPED_LIST;

	(void)state;
	attribute_list_seal(&list);
	assert_true(list.id == TYPED_LIST.id && list.numbers_id == TYPED_LIST.numbers_id);
	for (int typed = 0; typed <= 1; typed++) {
		struct sample expected = vector(typed ? "Typed RETRY" : "Untyped RETRY");
		struct sample written = sample_retry(expected.name, list, typed);

		assert_same_bytes(&written, &expected);
	}
}

static void a_typed_device_follows_the_vectors(void **state)
{
	struct muster_profile *device = muster_profile_new();
	struct sample retry = vector("Typed RETRY");
	struct sample expected = vector("Typed CHECKIN");
	struct sample program = vector("Typed constraint");
	struct wire_request request = {*wire_header_of(expected.bytes), .checkin = {5, 60000}};
	struct sample written = {.name = expected.name};
	double values[WIRE_VALUES_MAX];
	struct attribute_list list;
	struct wire_reply reply;

	(void)state;
	muster_profile_set_public(device, "ram", 8);
	muster_profile_set_public_text(device, "app", "3.10.1");
	muster_profile_set_public_text(device, "Country", "de");
	muster_profile_set_public_text(device, "abis", "arm64-v8a,x86");
	muster_profile_add_runtime(device, "wasm");
	assert_int_equal(wire_reply_read(retry.bytes, retry.size, &reply), WIRE_VALID);
	wire_retry_list(&reply, &list);
	request.profile = profile_for_list(device, &list, values);
	request.profile.speed = 1.5F;
	written.size = wire_request_write(&request, 0, written.bytes);
	assert_same_bytes(&written, &expected);

	assert_true(constraint_met((struct wire_bytes){program.bytes, program.size}, device));
	muster_profile_set_private_text(device, "app", "3.9");
	assert_false(constraint_met((struct wire_bytes){program.bytes, program.size}, device));
	muster_profile_free(device);
}

static void keys_and_seals_are_as_their_vectors(void **state)
{
	struct sample made[] = {{.size = sizeof(struct device_key)},
	                        vector("CHECKIN"),
	                        vector("ASSIGN"),
	                        vector("CHECKIN"),
	                        vector("WAIT")};
	struct sample expected[] = {vector("Device key"), vector("Signed CHECKIN"),
	                            vector("Encrypted ASSIGN"), vector("Encrypted CHECKIN"),
	                            vector("Encrypted WAIT")};
	uint8_t secret[FLEET_SECRET_SIZE];
	struct fleet_key fleet_key;
	struct device_key key;

	(void)state;
	for (size_t i = 0; i < sizeof(secret); i++)
		secret[i] = 0x40 + i;
	fleet_key_expand(&fleet_key, 7, secret);
	device_key_derive(&key, &fleet_key, &wire_header_of(made[1].bytes)->device);
	memcpy(made[0].bytes, &key, sizeof(key));
	made[1].size = wire_sign(made[1].bytes, made[1].size, &key);
	made[2].size = wire_encrypt(made[2].bytes, &key,
	                            expected[2].bytes + expected[2].size - WIRE_NONCE_SIZE);
	made[3].size = wire_encrypt_request(made[3].bytes, made[3].size, &key,
	                                    expected[3].bytes + expected[3].size - WIRE_MAC_SIZE -
	                                            WIRE_NONCE_SIZE);
	made[4].size = wire_encrypt(made[4].bytes, &key,
	                            expected[4].bytes + expected[4].size - WIRE_NONCE_SIZE);
	for (size_t i = 0; i < G_N_ELEMENTS(made); i++)
		assert_same_bytes(&made[i], &expected[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_message_is_written_as_its_vector),
		cmocka_unit_test(the_extended_vector_reads_as_the_plain_one),
		cmocka_unit_test(a_result_and_a_report_state_are_as_their_vectors),
		cmocka_unit_test(names_hash_as_in_the_vectors),
		cmocka_unit_test(a_constraint_compiles_to_its_vector),
		cmocka_unit_test(versions_and_texts_have_the_values_of_their_vectors),
		cmocka_unit_test(a_typed_list_is_written_as_its_vectors),
		cmocka_unit_test(a_typed_device_follows_the_vectors),
		cmocka_unit_test(keys_and_seals_are_as_their_vectors),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
