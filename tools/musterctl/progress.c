#include "tools/musterctl/progress.h"

#include <glib.h>

#define BAR_WIDTH 20

static json_int_t count_of(json_t *round, const char *key)
{
	return json_integer_value(json_object_get(round, key));
}

char *progress_describe(json_t *round)
{
	json_int_t demand = MAX(count_of(round, "demand"), 1);
	json_int_t reported = count_of(round, "reported");
	json_int_t running = count_of(round, "running");
	char bar[BAR_WIDTH + 1] = "";

	for (json_int_t cell = 1; cell <= BAR_WIDTH; cell++) {
		if (cell * demand <= reported * BAR_WIDTH)
			bar[cell - 1] = '#';
		else
			bar[cell - 1] =
				cell * demand <= (reported + running) * BAR_WIDTH ? '+' : '.';
	}
	return g_strdup_printf("[%s] %lld/%lld reported, %lld running", bar, reported, demand,
	                       running);
}
