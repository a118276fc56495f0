#include "tools/musterctl/trace/visits.h"

#include <csv.h>

#include "sched/spec/attributes.h"
#include "sched/spec/number.h"
#include "shm/typed/typed_value.h"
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
	double *tags;
	size_t tag_count;
	double values[];
};

/* A text or a tag that some condition spells out. */
struct known_text {
	double hash;
	int attribute;
	char text[];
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
	GHashTable *texts;  /* struct known_text, by its hash */
};

static bool list_of_page(const json_t *page, struct attribute_list *list, GError **error)
{
	json_auto_t *both =
		json_pack("{sO? sO?}", "attributes", member_at(page, "settings.attributes"),
	                  "attribute_types", json_object_get(page, "attribute_types"));

	return attribute_list_from_json(both, list, error);
}

static bool read_attributes(struct visits *visits, const json_t *page, GError **error)
{
	static const char *const own_columns[] = {"time", "stay", "copies", NULL};

	if (!list_of_page(page, &visits->attributes, error))
		return false;
	for (uint32_t i = 0; i < visits->attributes.count; i++) {
		const char *name = visits->attributes.names[i];

		if (g_strv_contains(own_columns, name) ||
		    (g_str_equal(name, SAMPLE_MS) &&
		     visits->attributes.types[i] != ATTRIBUTE_NUMBER))
			return refuse(
				error, PROBLEM_CONFLICT,
				"the server has an attribute named \"%s\", which a trace needs "
				"for a column of its own",
				name);
		visits->has_sample_ms |= g_str_equal(name, SAMPLE_MS);
	}
	return true;
}

bool visits_share_attributes(const struct visits *visits, const json_t *page)
{
	struct attribute_list list;

	return list_of_page(page, &list, NULL) && list.id == visits->attributes.id;
}

json_t *visits_attributes(const struct visits *visits)
{
	const struct attribute_list *list = &visits->attributes;
	json_t *attributes = json_array();

	for (uint32_t i = 0; i < list->count; i++)
		json_array_append_new(attributes,
		                      list->types[i] == ATTRIBUTE_NUMBER
		                              ? json_string(list->names[i])
		                              : json_pack("{ss ss}", "name", list->names[i], "type",
		                                          attribute_type_names[list->types[i]]));
	return attributes;
}

static void visit_free(void *visit)
{
	g_free(((struct visit *)visit)->tags);
	g_free(visit);
}

struct visits *visits_create(const json_t *page, size_t most, GError **error)
{
	struct visits visits = {.most = most, .start = number_at(page, "now"), .copies = 1};

	if (!read_attributes(&visits, page, error))
		return NULL;
	visits.all = g_ptr_array_new_with_free_func(visit_free);
	visits.texts = g_hash_table_new_full(g_double_hash, g_double_equal, g_free, NULL);
	visits.latest = g_hash_table_new(g_int64_hash, g_int64_equal);
	return g_memdup2(&visits, sizeof(visits));
}

void visits_destroy(struct visits *visits)
{
	if (visits == NULL)
		return;
	g_hash_table_unref(visits->latest);
	g_hash_table_unref(visits->texts);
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

/* The reverse of hash_format(). */
static double read_hash(const char *text)
{
	uint64_t bits = text != NULL && *text == '#' ? g_ascii_strtoull(text + 1, NULL, 16) : 0;
	double hash;

	memcpy(&hash, &bits, sizeof(hash));
	return isnormal(hash) ? hash : VALUE_MISSING;
}

static double read_value(const struct attribute_list *list, uint32_t position, const json_t *device)
{
	const json_t *number = json_array_get(json_object_get(device, "values"), position);
	const char *text = json_string_value(
		json_object_get(json_object_get(device, "typed"), list->names[position]));
	double version = 0;

	if (list->types[position] == ATTRIBUTE_TEXT)
		return read_hash(text);
	if (list->types[position] == ATTRIBUTE_VERSION)
		return text != NULL && version_parse(text, &version) == 0 ? version : VALUE_MISSING;
	return json_is_number(number) ? json_number_value(number) : VALUE_MISSING;
}

static void add_device(struct visits *visits, const json_t *device)
{
	int64_t key = count_at(device, "key");

	if (!is_sampled(visits, key))
		return;

	struct visit *visit = find_visit(visits, key, number_at(device, "arrived") - visits->start);
	const json_t *tags = json_object_get(device, "tags");
	double speed = number_at(device, "speed");

	visit->seen = fmax(number_at(device, "seen") - visits->start, visit->arrived);
	if (json_is_true(json_object_get(device, "working")))
		visit->present = visits->now;
	else
		visit->present = fmax(visit->present, visit->seen);
	if (speed > 0)
		visit->speed = CLAMP(speed, 1 / SPEED_BOUND, SPEED_BOUND);
	for (uint32_t i = 0; i < visits->attributes.count; i++)
		visit->values[i] = read_value(&visits->attributes, i, device);
	visit->tag_count = MIN(json_array_size(tags), DEVICE_TAGS_MAX);
	visit->tags = g_renew(double, visit->tags, visit->tag_count);
	for (size_t i = 0; i < visit->tag_count; i++)
		visit->tags[i] = read_hash(json_string_value(json_array_get(tags, i)));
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
		for (profile.tag_count = 0; profile.tag_count < visit->tag_count;
		     profile.tag_count++)
			profile.tags[profile.tag_count] = visit->tags[profile.tag_count];
		if (device_set_holds(set, &profile))
			return true;
	}
	return false;
}

static void learn_text(const char *attribute, const char *text, double hash, void *context)
{
	struct visits *visits = context;
	struct known_text *known = g_malloc(sizeof(*known) + strlen(text) + 1);

	known->hash = hash;
	known->attribute = attribute_list_find(&visits->attributes, attribute);
	memcpy(known->text, text, strlen(text) + 1);
	g_hash_table_add(visits->texts, known);
}

void visits_learn_texts(struct visits *visits, const struct condition *condition)
{
	condition_each_text(condition, learn_text, visits);
}

bool visits_have_unknown_texts(const struct visits *visits)
{
	for (guint i = 0; i < visits->all->len; i++) {
		const struct visit *visit = visit_at(visits, i);

		for (uint32_t at = 0; at < visits->attributes.count; at++)
			if (visits->attributes.types[at] == ATTRIBUTE_TEXT &&
			    visit->values[at] != VALUE_MISSING &&
			    !g_hash_table_contains(visits->texts, &visit->values[at]))
				return true;
		for (size_t at = 0; at < visit->tag_count; at++)
			if (!g_hash_table_contains(visits->texts, &visit->tags[at]))
				return true;
	}
	return false;
}

/* Those of the hashes that are known texts of this attribute, as one cell. */
static void write_texts(const struct visits *visits, int attribute, const double *hashes,
                        size_t count, FILE *file)
{
	g_autoptr(GString) cell = g_string_new(NULL);

	for (size_t i = 0; i < count; i++) {
		const struct known_text *known = g_hash_table_lookup(visits->texts, &hashes[i]);

		if (known != NULL && known->attribute == attribute)
			g_string_append_printf(cell, "%s%s", cell->len > 0 ? ";" : "", known->text);
	}
	fputc(',', file);
	if (cell->len == 0)
		return;
	/* A spreadsheet would take it for a formula. Spaces around a text mean nothing to us. */
	if (strchr("=+-@", cell->str[0]) != NULL)
		g_string_prepend_c(cell, ' ');
	csv_fwrite(file, cell->str, cell->len);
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

static void write_attribute(const struct visits *visits, const struct visit *visit, int position,
                            FILE *file)
{
	char version[VERSION_TEXT_SIZE];

	switch (visits->attributes.types[position]) {
	case ATTRIBUTE_VERSION:
		fprintf(file, ",%s",
		        version_format(visit->values[position], version) ? version : "");
		break;
	case ATTRIBUTE_TEXT:
		write_texts(visits, position, &visit->values[position], 1, file);
		break;
	case ATTRIBUTE_TAGS:
		write_texts(visits, position, visit->tags, visit->tag_count, file);
		break;
	default:
		write_cell(file, ",", visit->values[position]);
	}
}

static void write_visit(const struct visits *visits, const struct visit *visit, FILE *file)
{
	write_cell(file, "", to_thousandths(visit->arrived));
	write_cell(file, ",", to_thousandths(visit->seen - visit->arrived));
	write_cell(file, ",", to_thousandths(visits->copies));
	for (uint32_t i = 0; i < visits->attributes.count; i++)
		write_attribute(visits, visit, (int)i, file);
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
