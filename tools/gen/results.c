/* Prints a run's results, as JSON or for people. */
#include "tools/gen/results.h"

#include <glib.h>
#include <math.h>

void results_set_count(json_t *results, const char *name, uint64_t count)
{
	json_object_set_new(results, name, json_integer((json_int_t)count));
}

void results_set_real(json_t *results, const char *name, double value)
{
	json_object_set_new(results, name, json_real(round(value * 1000) / 1000));
}

static void print_value(const json_t *value)
{
	if (json_is_integer(value))
		printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
	else if (json_is_real(value))
		printf("%.10g", json_real_value(value));
	else
		printf("-");
}

static void print_for_people(json_t *results)
{
	const char *name;
	json_t *value;

	json_object_foreach(results, name, value) {
		const char *part_name;
		json_t *part;
		const char *separator = "";

		printf("%-12s", name);
		if (!json_is_object(value))
			print_value(value);
		json_object_foreach(value, part_name, part) {
			printf("%s%s ", separator, part_name);
			print_value(part);
			separator = ", ";
		}
		puts(g_str_equal(name, "rate") ? " check-ins a second" : "");
	}
}

void results_print(json_t *results, bool as_json)
{
	if (as_json) {
		json_dumpf(results, stdout, JSON_REAL_PRECISION(10));
		putchar('\n');
	} else {
		print_for_people(results);
	}
	fflush(stdout);
}
