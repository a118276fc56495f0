#include "tools/fleet/synthetic.h"

#define ROWS 1000
#define SEED 1

enum column {
	CPU,
	RAM,
	FP16_MEMORY,
	ANDROID,
	SAMPLE_MS,
	DATASET_SIZE,
	COLUMNS
};

static const char *const names[COLUMNS + 1] = {
	"cpu_f", "ram", "fp16_mem", "android_os", FLEET_SAMPLE_MS, "dataset_size", NULL,
};

/* From 0 to 1, near `grade`: a phone that is good in one way tends to be so in the others. */
static double near(GRand *random, double grade)
{
	double drawn = grade + g_rand_double_range(random, -0.2, 0.2);

	return CLAMP(drawn, 0, 1);
}

static void draw_row(GRand *random, double *row)
{
	static const double ram_sizes[] = {2, 3, 4, 4, 6, 6, 8, 8, 12, 16};
	double grade = g_rand_double(random);

	row[CPU] = round(10 + 200 * pow(near(random, grade), 1.7)) / 10;
	row[RAM] = ram_sizes[lround(near(random, grade) * (G_N_ELEMENTS(ram_sizes) - 1))];
	row[FP16_MEMORY] = 100 * round(2 + 20 * near(random, grade));
	row[ANDROID] = round(6 + 8 * near(random, grade));
	row[SAMPLE_MS] = round(g_rand_double_range(random, 400, 600) / row[CPU]);
	row[DATASET_SIZE] = g_rand_int_range(random, 20, 450);
}

struct fleet *synthetic_fleet(void)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
	struct fleet *fleet = g_new(struct fleet, 1);

	*fleet = (struct fleet){
		.row_count = ROWS,
		.column_count = COLUMNS,
		.columns = g_strdupv((char **)names),
		.values = g_new(double, ROWS *COLUMNS),
		.labels = g_new0(char *, ROWS + 1),
	};
	for (size_t row = 0; row < ROWS; row++) {
		draw_row(random, fleet->values + row * COLUMNS);
		fleet->labels[row] = g_strdup_printf("synthetic-%zu", row);
	}
	return fleet;
}
