#include "tools/fleet/synthetic.h"

#include <math.h>

#include "sched/spec/number.h"

#define ROWS 1000
#define HEADER "cpu_f,ram,fp16_mem,android_os,sample_ms,dataset_size,country,app,abis\n"

/* From 0 to 1, near `grade`: a phone that is good in one way tends to be so in the others. */
static double near(GRand *random, double grade)
{
	double drawn = grade + g_rand_double_range(random, -0.2, 0.2);

	return CLAMP(drawn, 0, 1);
}

static double append_number(GString *file, double value)
{
	char text[NUMBER_TEXT_SIZE];

	g_string_append_printf(file, "%s,", number_format(value, text));
	return value;
}

/* The order of the draws is fixed: simulations repeat only while this fleet stays the same. */
static void draw_numbers(GRand *random, GString *file)
{
	static const double ram_sizes[] = {2, 3, 4, 4, 6, 6, 8, 8, 12, 16};
	double grade = g_rand_double(random);
	double cpu = append_number(file, round(10 + 200 * pow(near(random, grade), 1.7)) / 10);

	append_number(file, ram_sizes[lround(near(random, grade) * (G_N_ELEMENTS(ram_sizes) - 1))]);
	append_number(file, 100 * round(2 + 20 * near(random, grade)));
	append_number(file, round(6 + 8 * near(random, grade)));
	append_number(file, round(g_rand_double_range(random, 400, 600) / cpu));
	append_number(file, g_rand_int_range(random, 20, 450));
}

char *synthetic_devices(void)
{
	/* Their lengths have no common factor, so the rows have every combination. */
	static const char *const countries[] = {"US", "IN", "DE", "BR", "IN", "FR", "JP"};
	static const char *const apps[] = {"3.8.2", "3.9", "3.10", "3.10.1", "4.0-beta"};
	static const char *const abis[] = {"arm64-v8a", "arm64-v8a;armeabi-v7a", "x86_64;x86"};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	GString *file = g_string_new(HEADER);

	for (size_t row = 0; row < ROWS; row++) {
		draw_numbers(random, file);
		g_string_append_printf(file, "%s,%s,%s\n", countries[row % G_N_ELEMENTS(countries)],
		                       apps[row % G_N_ELEMENTS(apps)],
		                       abis[row % G_N_ELEMENTS(abis)]);
	}
	return g_string_free(file, FALSE);
}
