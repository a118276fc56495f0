#include "tools/musterctl/trace_visits.h"

#include "sched/spec/number.h"
#include "tools/musterctl/members.h"

/* The sample has the devices whose keys are below this over `copies`. */
#define KEYS 0x1p53

#define SAMPLE_MS "sample_ms"
#define TYPICAL_SAMPLE_MS 1000

/* A device may claim any speed. The server believes none beyond this, either way. */
#define SPEED_BOUND 100.0

/* Times are seconds from the start. */
struct visit {
	int64_t key;
	double arrived;
	double seen;    /* its latest check-in */
	double present; /* that, or the latest poll that found it at work */
	double speed;   /* or 0 */
	double values[];
};

struct visits {
	struct attribute_list attributes;
	bool has_sample_ms; /* among the attributes */
	size_t most;
	double start;
	double now;
	double ttl;
	double silence;
	double copies;
	GPtrArray *all;
	GHashTable *latest; /* each device's, by key */
};

static bool read_attributes(struct visits *visits, const json_t *names, GError **error)
{
	static const char *const own_columns[] = {"time", "stay", "copies", NULL};

	visits->attributes.count = MIN(json_array_size(names), DEVICE_ATTRIBUTES_MAX);
	for (uint32_t i = 0; i < visits->attributes.count; i++) {
		const char *name = json_string_value(json_array_get(names, i));

		if (name == NULL)
			return refuse(error, PROBLEM_FAILED,
			              "the server's attributes are no names");
		if (g_strv_contains(own_columns, name))
			return refuse(
				error, PROBLEM_CONFLICT,
				"the server has an attribute named \"%s\", which a trace needs "
				"for a column of its own",
				name);
		g_strlcpy(visits->attributes.names[i], name, sizeof(visits->attributes.names[i]));
		visits->has_sample_ms |= g_str_equal(name, SAMPLE_MS);
	}
	return true;
}

struct visits *visits_create(const json_t *page, size_t most, GError **error)
{
	struct visits visits = {.most = most, .start = number_at(page, "now"), .copies = 1};

	if (!read_attributes(&visits, member_at(page, "settings.attributes"), error))
		return NULL;
	visits.all = g_ptr_array_new_with_free_func(g_free);
	visits.latest = g_hash_table_new(g_int64_hash, g_int64_equal);
	return g_memdup2(&visits, sizeof(visits));
}

void visits_destroy(struct visits *visits)
{
	if (visits == NULL)
		return;
	g_hash_table_unref(visits->latest);
	g_ptr_array_unref(visits->all);
	g_free(visits);
}

static struct visit *visit_at(const struct visits *visits, guint index)
{
	return g_ptr_array_index(visits->all, index);
}

static bool is_sampled(const struct visits *visits, int64_t key)
{
	return (double)key * visits->copies <= KEYS;
}

/* Devices that leave the sample lose their past too, so that it is fair over the whole trace. */
static void thin_out(struct visits *visits, double copies)
{
	visits->copies = copies;
	for (guint i = visits->all->len; i-- > 0;) {
		if (is_sampled(visits, visit_at(visits, i)->key))
			continue;
		g_hash_table_remove(visits->latest, &visit_at(visits, i)->key);
		g_ptr_array_remove_index_fast(visits->all, i);
	}
}

/* A device does not check in while it works, so after a long task the server sees it arrive anew.
 * That is the same visit: under another policy it would have had other tasks, or none. */
static struct visit *find_visit(struct visits *visits, int64_t key, double arrived)
{
	struct visit *visit = g_hash_table_lookup(visits->latest, &key);

	if (visit != NULL && arrived - visit->present <= visits->ttl)
		return visit;
	visit = g_malloc0(sizeof(*visit) + visits->attributes.count * sizeof(double));
	visit->key = key;
	visit->arrived = visit->present = fmax(arrived, -visits->ttl);
	g_ptr_array_add(visits->all, visit);
	g_hash_table_replace(visits->latest, &visit->key, visit);
	return visit;
}

static void add_device(struct visits *visits, const json_t *device)
{
	int64_t key = count_at(device, "key");

	if (!is_sampled(visits, key))
		return;

	struct visit *visit = find_visit(visits, key, number_at(device, "arrived") - visits->start);
	const json_t *values = json_object_get(device, "values");
	double speed = number_at(device, "speed");

	visit->seen = fmax(number_at(device, "seen") - visits->start, visit->arrived);
	if (json_is_true(json_object_get(device, "working")))
		visit->present = visits->now;
	else
		visit->present = fmax(visit->present, visit->seen);
	if (speed > 0)
		visit->speed = CLAMP(speed, 1 / SPEED_BOUND, SPEED_BOUND);
	for (uint32_t i = 0; i < visits->attributes.count; i++) {
		const json_t *value = json_array_get(values, i);

		visit->values[i] = json_is_number(value) ? json_number_value(value) : VALUE_MISSING;
	}
}

void visits_add(struct visits *visits, const json_t *page)
{
	size_t index;
	json_t *device;

	visits->now = number_at(page, "now") - visits->start;
	visits->ttl = number_at(page, "settings.waiting_room.ttl");
	visits->silence = number_at(page, "silence");
	if (number_at(page, "copies") > visits->copies)
		thin_out(visits, number_at(page, "copies"));
	json_array_foreach(json_object_get(page, "devices"), index, device)
		add_device(visits, device);
	if (visits->all->len > visits->most)
		thin_out(visits, 2 * visits->copies);
}

static int earlier_first(const void *left, const void *right)
{
	const struct visit *a = *(const struct visit *const *)left;
	const struct visit *b = *(const struct visit *const *)right;

	if (a->arrived != b->arrived)
		return a->arrived < b->arrived ? -1 : 1;
	return (a->key > b->key) - (a->key < b->key);
}

void visits_close(struct visits *visits)
{
	for (guint i = 0; i < visits->all->len; i++) {
		struct visit *visit = visit_at(visits, i);

		/* It is not overdue, so nothing says that it has gone. */
		if (visits->now - visit->present <= visits->silence)
			visit->seen = fmax(visit->seen, visits->now);
	}
	g_ptr_array_sort(visits->all, earlier_first);
}

size_t visits_count(const struct visits *visits)
{
	return visits->all->len;
}

double visits_copies(const struct visits *visits)
{
	return visits->copies;
}

static int smaller_first(const void *left, const void *right)
{
	double a = *(const double *)left;
	double b = *(const double *)right;

	return (a > b) - (a < b);
}

double visits_median_slowness(const struct visits *visits)
{
	g_autoptr(GArray) known = g_array_new(FALSE, FALSE, sizeof(double));

	for (guint i = 0; !visits->has_sample_ms && i < visits->all->len; i++)
		if (visit_at(visits, i)->speed > 0)
			g_array_append_vals(known, &(double){1 / visit_at(visits, i)->speed}, 1);
	if (known->len == 0)
		return 1;
	g_array_sort(known, smaller_first);
	return (g_array_index(known, double, (known->len - 1) / 2) +
	        g_array_index(known, double, known->len / 2)) /
	       2;
}

bool visits_any_meets(const struct visits *visits, const struct condition *condition)
{
	device_set_auto_t *set = condition_expand(condition, &visits->attributes, NULL);
	struct device_profile profile = {0};

	for (guint i = 0; set != NULL && i < visits->all->len; i++) {
		const struct visit *visit = visit_at(visits, i);

		memcpy(profile.values, visit->values, visits->attributes.count * sizeof(double));
		profile.values[DEVICE_SPEED] = visit->speed > 0 ? visit->speed : VALUE_MISSING;
		if (device_set_holds(set, &profile))
			return true;
	}
	return false;
}

static void write_cell(FILE *file, const char *before, double value)
{
	char text[NUMBER_TEXT_SIZE];

	fprintf(file, "%s%s", before, value != VALUE_MISSING ? number_format(value, text) : "");
}

/* Adding 0 turns -0 into 0. */
static double to_thousandths(double value)
{
	return round(value * 1000) / 1000 + 0.0;
}

static void write_visit(const struct visits *visits, const struct visit *visit, FILE *file)
{
	write_cell(file, "", to_thousandths(visit->arrived));
	write_cell(file, ",", to_thousandths(visit->seen - visit->arrived));
	write_cell(file, ",", to_thousandths(visits->copies));
	for (uint32_t i = 0; i < visits->attributes.count; i++)
		write_cell(file, ",", visit->values[i]);
	if (!visits->has_sample_ms)
		write_cell(file, ",",
		           visit->speed > 0 ? to_thousandths(TYPICAL_SAMPLE_MS / visit->speed)
		                            : VALUE_MISSING);
	fputc('\n', file);
}

void visits_write(const struct visits *visits, FILE *file)
{
	fputs("time,stay,copies", file);
	for (uint32_t i = 0; i < visits->attributes.count; i++)
		fprintf(file, ",%s", visits->attributes.names[i]);
	fputs(visits->has_sample_ms ? "\n" : "," SAMPLE_MS "\n", file);
	for (guint i = 0; i < visits->all->len; i++)
		write_visit(visits, visit_at(visits, i), file);
}
