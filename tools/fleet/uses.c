#include "tools/fleet/uses.h"

#include <errno.h>

#include "shm/typed/typed_value.h"
#include "tools/formats/csv_rule.h"
#include "tools/formats/text_file.h"
#include "tools/libmuster/constraint.h"

#define TYPE_BIT(type) (1U << (type))

/* Two jobs may read one private column as two types, so each member has a bit for each type. */
struct column_use {
	uint8_t types;
	uint8_t public_types;
};

struct fleet_uses {
	const struct fleet_file *fleet;
	const struct csv_column *work_times; /* NULL unless they are used */
	struct column_use columns[];         /* as the table has them */
};

struct fleet_uses *fleet_uses_new(const struct fleet_file *fleet)
{
	struct fleet_uses *uses =
		g_malloc0(sizeof(*uses) + fleet->table->column_count * sizeof(struct column_use));

	uses->fleet = fleet;
	return uses;
}

void fleet_uses_free(struct fleet_uses *uses)
{
	g_free(uses);
}

static bool add_use(struct fleet_uses *uses, const char *name, enum attribute_type type,
                    bool is_public)
{
	const struct csv_table *table = uses->fleet->table;
	const struct csv_column *column = csv_table_column(table, name);

	if (column == NULL)
		return false;

	struct column_use *use = &uses->columns[column - table->columns];
	bool is_new = ((is_public ? use->public_types : use->types) & TYPE_BIT(type)) == 0;

	use->types |= TYPE_BIT(type);
	use->public_types |= is_public ? TYPE_BIT(type) : 0;
	return is_new;
}

bool fleet_use_public(struct fleet_uses *uses, const char *name, enum attribute_type type)
{
	return add_use(uses, name, type, true);
}

bool fleet_use_list(struct fleet_uses *uses, const struct attribute_list *list)
{
	bool added = false;

	for (uint32_t i = 0; i < list->count; i++)
		added |= fleet_use_public(uses, list->names[i], list->types[i]);
	return added;
}

bool fleet_use_private(struct fleet_uses *uses, struct wire_bytes constraint)
{
	char name[ATTRIBUTE_NAME_MAX + 1];
	enum attribute_type type;
	bool added = false;

	while (constraint_next_attribute(&constraint, name, &type))
		added |= add_use(uses, name, type, false);
	return added;
}

bool fleet_use_work_times(struct fleet_uses *uses)
{
	uses->work_times = csv_table_column(uses->fleet->table, FLEET_SAMPLE_MS);
	return uses->work_times != NULL;
}

/* The version within "Android 13", "3,10" or "1.2.3.4.5", or NULL. */
static char *version_within(const GRegex *pattern, const char *cell)
{
	g_autoptr(GMatchInfo) match = NULL;
	double value = 0;

	if (!g_regex_match(pattern, cell, 0, &match))
		return NULL;

	g_autofree char *found = g_strdelimit(g_match_info_fetch(match, 0), ",", '.');

	return version_parse(found, &value) == 0 ? g_steal_pointer(&found) : NULL;
}

static void check_versions(const struct fleet_file *fleet, const struct csv_column *column,
                           struct csv_faults *faults)
{
	g_autoptr(GRegex) pattern = g_regex_new("\\d+(?:[.,]\\d+){0,3}", 0, 0, NULL);

	for (size_t row = 0; row < fleet->row_count; row++) {
		const char *cell = fleet_text(fleet, row, column, ATTRIBUTE_VERSION);
		double value = 0;
		int fault = cell != NULL ? version_parse(cell, &value) : 0;
		g_autofree char *within = fault != 0 ? version_within(pattern, cell) : NULL;

		if (within != NULL)
			csv_fault(faults, row, column, version_fault(fault), "write \"%s\"",
			          within);
		else if (fault != 0)
			csv_fault(faults, row, column, version_fault(fault),
			          "correct it, or leave it empty");
	}
}

/* A device's public tags share one limit, so `taken` has those of the columns before this. */
static void check_tags(const struct fleet_file *fleet, const struct csv_column *column,
                       uint8_t *taken, struct csv_faults *faults)
{
	for (size_t row = 0; row < fleet->row_count; row++) {
		const char *cell = fleet_text(fleet, row, column, ATTRIBUTE_TAGS);
		double tags[DEVICE_TAGS_MAX];
		int room = DEVICE_TAGS_MAX - taken[row];
		int count = cell != NULL ? tags_hash(column->name, cell, tags, room) : 0;

		if (count == -E2BIG)
			csv_fault(faults, row, column,
			          "gives the device more than " G_STRINGIFY(
					  DEVICE_TAGS_MAX) " public tags",
			          "keep %d of these at most", room);
		taken[row] += count == -E2BIG ? room : MAX(count, 0);
	}
}

static void check_numbers(const struct fleet_uses *uses, const struct csv_column *column,
                          const struct column_use *use, struct csv_faults *faults)
{
	static const struct csv_rule work_times = {
		.least = DBL_TRUE_MIN,
		.most = DBL_MAX,
		.unit = "ms",
		.complaint = "is not a number of milliseconds above 0",
	};
	const struct csv_rule any = {
		.least = -DBL_MAX,
		.most = DBL_MAX,
		.is_attribute = (use->public_types & TYPE_BIT(ATTRIBUTE_NUMBER)) != 0,
		.complaint = "is not a number",
	};

	if (column == uses->work_times)
		csv_check_numbers(faults, column, &work_times);
	else if ((use->types & TYPE_BIT(ATTRIBUTE_NUMBER)) != 0)
		csv_check_numbers(faults, column, &any);
}

void fleet_uses_list_faults(const struct fleet_uses *uses, struct csv_faults *faults)
{
	const struct fleet_file *fleet = uses->fleet;

	/* Nobody could correct it, so its devices lack what cannot be read. */
	if (fleet->is_synthetic)
		return;

	uint8_t *tags_taken = g_new0(uint8_t, fleet->row_count);

	for (size_t i = 0; i < fleet->table->column_count; i++) {
		const struct csv_column *column = &fleet->table->columns[i];
		const struct column_use *use = &uses->columns[i];

		check_numbers(uses, column, use, faults);
		if ((use->types & TYPE_BIT(ATTRIBUTE_VERSION)) != 0)
			check_versions(fleet, column, faults);
		if ((use->public_types & TYPE_BIT(ATTRIBUTE_TAGS)) != 0)
			check_tags(fleet, column, tags_taken, faults);
	}
	g_free(tags_taken);
}

bool fleet_uses_check(const struct fleet_uses *uses, GError **error)
{
	struct csv_faults *faults = csv_faults_new(uses->fleet->table);

	fleet_uses_list_faults(uses, faults);
	return csv_faults_finish(faults, error);
}

void fleet_warn_if_unlisted(const struct fleet_file *fleet, const struct attribute_list *list)
{
	g_autoptr(GString) names = g_string_new(NULL);

	for (uint32_t i = 0; i < list->count; i++) {
		if (csv_table_column(fleet->table, list->names[i]) != NULL)
			return;
		g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", list->names[i]);
	}
	if (list->count == 0)
		return;

	g_autofree char *columns = csv_table_names(fleet->table);

	g_message("warning: %s has none of the server's attributes (%s); its columns are %s",
	          text_file_name(fleet->table->path), names->str, columns);
}

static void check_memory(int result)
{
	if (result == -ENOMEM)
		g_error("out of memory for the devices' attributes");
}

struct muster_profile *fleet_numbers_profile(const struct fleet_file *fleet, size_t row)
{
	struct muster_profile *profile = muster_profile_new();

	check_memory(profile == NULL ? -ENOMEM : 0);
	for (size_t i = 0; i < fleet->table->column_count; i++) {
		const struct csv_column *column = &fleet->table->columns[i];

		/* The library refuses a name that is too long, and no condition can have it. */
		if (column->numbers != NULL && !isnan(column->numbers[row]))
			check_memory(muster_profile_set_public(profile, column->name,
			                                       column->numbers[row]));
	}
	return profile;
}

void fleet_uses_add_texts(const struct fleet_uses *uses, size_t row, struct muster_profile *profile)
{
	for (size_t i = 0; i < uses->fleet->table->column_count; i++) {
		const struct csv_column *column = &uses->fleet->table->columns[i];
		unsigned types = uses->columns[i].types & ~TYPE_BIT(ATTRIBUTE_NUMBER);
		const char *text =
			types != 0 ? fleet_text(uses->fleet, row, column, g_bit_nth_msf(types, -1))
				   : NULL;

		if (text != NULL)
			check_memory(muster_profile_set_public_text(profile, column->name, text));
	}
}
