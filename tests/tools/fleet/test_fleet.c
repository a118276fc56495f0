/* Devices files, and through them the CSV reader. */
#include "sched/spec/attributes.h"
#include "tests/tools/formats/saved_file.h"
#include "tools/fleet/uses.h"

#define CLEAN "device,cpu_f,fp16_mem\nCaf\u00e9 7,20.2,2100\nB,1.5,800\n"
#define CLEAN_ROWS "Caf\u00e9 7: cpu_f=20.2 fp16_mem=2100; B: cpu_f=1.5 fp16_mem=800"

static struct fleet_file *accept_file(const char *path, const char *title)
{
	GError *error = NULL;
	struct fleet_file *fleet = fleet_file_load(path, &error);

	assert_accepted(error, title);
	return fleet;
}

static void append_texts(GString *found, const struct csv_table *table, size_t row)
{
	const char *separator = "";

	for (size_t i = 0; i < table->column_count; i++) {
		if (table->columns[i].numbers != NULL)
			continue;
		g_string_append_printf(found, "%s%s", separator,
		                       csv_table_text(table, row, &table->columns[i]));
		separator = ", ";
	}
}

/* Each row as its cells of text, and then the attributes of its device. */
static void assert_rows(const char *path, const char *title, const char *expected)
{
	struct fleet_file *fleet = accept_file(path, title);
	const struct csv_table *table = fleet->table;
	g_autoptr(GString) found = g_string_new(NULL);

	for (size_t row = 0; row < fleet->row_count; row++) {
		g_string_append(found, row > 0 ? "; " : "");
		append_texts(found, table, row);
		g_string_append_c(found, ':');
		for (size_t i = 0; i < table->column_count; i++) {
			const struct csv_column *column = &table->columns[i];

			if (column->numbers != NULL && !isnan(column->numbers[row]))
				g_string_append_printf(found, " %s=%.15g", column->name,
				                       column->numbers[row]);
		}
	}
	if (strcmp(found->str, expected) != 0)
		fail_msg("%s\nread as %s\nand not as %s", title, found->str, expected);
	fleet_file_free(fleet);
}

static void test_however_it_was_saved(G_GNUC_UNUSED void **state)
{
	static const struct saving western = {"Windows-1252", "WINDOWS-1252", "", "\r\n"};

	FOR_EACH(saving, savings)
	assert_rows(save_as("f", CLEAN, saving), saving->name, CLEAN_ROWS);
	assert_rows(save_as("f", CLEAN, &western), western.name, CLEAN_ROWS);
}

static void test_however_it_was_laid_out(G_GNUC_UNUSED void **state)
{
	static const char *const texts[] = {
		"device;cpu_f;fp16_mem\nCaf\u00e9 7;20,2;2100\nB;1,5;800",
		"device;cpu_f;fp16_mem\nCaf\u00e9 7;20,2;2.100\nB;1,5;800",
		"sep=;\ndevice;cpu_f;fp16_mem\nCaf\u00e9 7;20.2;2'100\nB;1.5;800",
		"device\tcpu_f\tfp16_mem\nCaf\u00e9 7\t20,2\t2\u00a0100\nB\t1,5\t800",
		"\"device\",\"cpu_f\",\"fp16_mem\"\n\"Caf\u00e9 "
		"7\",\"20.2\",\"2,100\"\n\"B\",\"1.5\",\"800\"",
		"device,cpu_f,fp16_mem\nCaf\u00e9 7,\"20,2\",2100\nB,\"1,5\",800",
		" Device , CPU_F,FP16 Mem\u00a0\n Caf\u00e9 7 , +20.20 ,2.1E+03\nB ,1.5, 800.0 ",
		"\n,,\ndevice,cpu_f,fp16_mem,,\n,,,,\nCaf\u00e9 7,20.2,2100,,\n\nB,1.5,800,,\n,,\n",
		"Our fleet\n" CLEAN,
		"Our fleet,,\nExported,2026,\n,,\n" CLEAN,
		"# phones, tablets, and others\n" CLEAN,
		",device,cpu_f,fp16_mem\n0,Caf\u00e9 7,20.2,2100\n1,B,1.5,800",
	};

	FOR_EACH(text, texts)
	assert_rows(save("f", *text), *text, CLEAN_ROWS);
}

static void test_cells(G_GNUC_UNUSED void **state)
{
	static const char *const rows[][2] = {
		{"a,b\n1,\nN/A,2\n", ": a=1; : b=2"},
		{"ram\n4\n8\n", ": ram=4; : ram=8"},
		{"a,b\n1.234,\u22125\n", ": a=1.234 b=-5"},
		{"os;cpu\n8.1;2,5\n", ": os=8.1 cpu=2.5"},
		{"model,maker,a\n3310,\"X, \"\"Y\"\"\",1\nP9,Z,2\n",
	         "3310, X, \"Y\": a=1; P9, Z: a=2"},
		{"day,a\n20261225,1\n", ": day=20261225 a=1"},
	};

	FOR_EACH(row, rows)
	assert_rows(save("f", (*row)[0]), (*row)[0], (*row)[1]);
}

static void use_as_numbers(const char *path, GError **error)
{
	struct fleet_file *fleet = fleet_file_load(path, error);

	if (fleet == NULL)
		return;

	struct fleet_uses *uses = fleet_uses_new(fleet);

	fleet_use_public(uses, "a", ATTRIBUTE_NUMBER);
	fleet_use_public(uses, "b", ATTRIBUTE_NUMBER);
	fleet_use_work_times(uses);
	fleet_uses_check(uses, error);
	fleet_uses_free(uses);
	fleet_file_free(fleet);
}

static void test_what_cannot_be_read_surely_is_refused(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"\n,,\n", "f: the file is empty"},
		{"{\\rtf1\\ansi\nname,a,b\\\nx,1,2\\\ny,3,4}",
	         "f: it has zero bytes or rich text in it"},
		{"a,b\n", "f:1: there are no rows below the header"},
		{"1,2\n3,4\n", "f:1: expected a header"},
		{"a,A\n1,2\n", "f:1: \"A\" names two columns"},
		{"a,b\n1,y\n", "f:1: b: it holds no numbers, but words such as \"y\""},
		{"a,b\n1,2\n3\n4,5\n", "f:3: the header has 2 cells, but this row has 1"},
		{"a,b\n1,5,2\n3,5,4\n", "f:2: the header has 2 cells, but this row has 3"},
		{"ram\n4,5\n8,5\n", "if they have decimal commas, put quotes around them"},
		{"a,b\n1,\"2\n3,4\n", "f:2: a quote opens in this row and never closes"},
		{"a,b\n1,2\n\n3,x\n", "f:4: b: \"x\" is not a number"},
		{CLEAN "Total:,21.7,2900\n", "f:4: \"Total:\" looks like a summary"},
		{"a,b\n1,8 GB\n", "f:2: b: \"8 GB\" has a unit"},
		{"a,b\n1,2\n1,inf\n", "f:3: b: \"inf\" is not a number"},
		{"a;b\n1.234;1\n",
	         "f:2: a: \"1.234\" could be either of two numbers; write \"1234\" or \"1.2340\""},
		{"a,b\n\"1,234\",1\n", "f:2: a: \"1,234\" could be either of two numbers"},
		{"a;b\n1,5;1\n2.5;1\n",
	         "f:3: a: \"2.5\" has another decimal mark than a number above it; write \"2,5\""},
		{"sample_ms\n5\n0\n",
	         "f:3: sample_ms: \"0\" is not a number of milliseconds above 0"},
	};
	GError *error = NULL;

	FOR_EACH(row, rows)
	{
		use_as_numbers(save("f", row->input), &error);
		assert_refused(&error, row);
	}
}

static void test_work_scales_with_sample_ms(G_GNUC_UNUSED void **state)
{
	static const double expected[] = {0.5, 4, 1, 1};
	struct fleet_file *fleet =
		accept_file(save("f", "a,sample_ms\n1,10\n1,80\n1,\n1,20\n"), "speeds");

	assert_int_equal(fleet->row_count, G_N_ELEMENTS(expected));
	for (size_t row = 0; row < G_N_ELEMENTS(expected); row++)
		assert_true(fleet->work_scales[row] == expected[row]);
	assert_int_equal(fleet_row_of(fleet, 9), 1);
	fleet_file_free(fleet);
}

static void test_a_profile_follows_the_servers_list(G_GNUC_UNUSED void **state)
{
	struct fleet_file *fleet = accept_file(save("f", CLEAN), "clean");
	struct attribute_list attributes;
	struct device_profile profile;

	attribute_list_init(&attributes);
	assert_true(attribute_list_add(&attributes, "fp16_mem", NULL));
	assert_true(attribute_list_add(&attributes, "ram", NULL));
	fleet_profile(fleet, 1, &attributes, &profile);
	assert_true(profile.values[0] == 800);
	for (int i = 1; i < DEVICE_VALUES; i++)
		assert_true(profile.values[i] == VALUE_MISSING);
	fleet_file_free(fleet);
}

/* The sums are those of release 0.1.0, whose simulations must repeat. */
static void test_the_synthetic_fleet_is_always_the_same(G_GNUC_UNUSED void **state)
{
	static const struct {
		const char *name;
		long long sum;
	} columns[] = {
		{"cpu_f", 4141260},      {"ram", 3300025},        {"fp16_mem", 587882300},
		{"android_os", 4960347}, {"sample_ms", 68626254}, {"dataset_size", 116113445},
	};
	struct fleet_file *fleet = fleet_file_load(NULL, NULL);

	FOR_EACH(column, columns)
	{
		const double *numbers = csv_table_column(fleet->table, column->name)->numbers;
		double sum = 0;

		for (size_t row = 0; row < fleet->row_count; row++)
			sum += numbers[row] * (double)(row + 1);
		assert_int_equal(llround(sum), column->sum);
	}
	fleet_file_free(fleet);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_however_it_was_saved),
		cmocka_unit_test(test_however_it_was_laid_out),
		cmocka_unit_test(test_cells),
		cmocka_unit_test(test_what_cannot_be_read_surely_is_refused),
		cmocka_unit_test(test_work_scales_with_sample_ms),
		cmocka_unit_test(test_a_profile_follows_the_servers_list),
		cmocka_unit_test(test_the_synthetic_fleet_is_always_the_same),
	};

	return cmocka_run_group_tests(tests, enter_scratch_folder, remove_scratch_folder);
}
