/* A device's attributes by name, and its runtimes. */
#include "tools/libmuster/profile.h"

#include <assert.h>
#include <errno.h>
#include <locale.h>
#include <stdlib.h>

#include "shm/typed/typed_value.h"

struct attribute {
	char name[ATTRIBUTE_NAME_MAX + 1]; /* lower case, and padded with zeros */
	struct readings readings;
	int version_error;
	bool is_text;
	bool public;
};

struct muster_profile {
	struct attribute *attributes;
	size_t attribute_count;
	uint32_t runtimes[WIRE_RUNTIMES_MAX];
	size_t runtime_count;
};

static const struct readings no_readings = {.number = NAN, .version = NAN, .text = NAN};

struct muster_profile *muster_profile_new(void)
{
	return calloc(1, sizeof(struct muster_profile));
}

void muster_profile_free(struct muster_profile *profile)
{
	if (profile == NULL)
		return;
	for (size_t i = 0; i < profile->attribute_count; i++)
		free(profile->attributes[i].readings.tags);
	free(profile->attributes);
	free(profile);
}

static struct attribute *find(const struct muster_profile *profile,
                              const char name[ATTRIBUTE_NAME_MAX + 1])
{
	for (size_t i = 0; i < profile->attribute_count; i++)
		if (memcmp(profile->attributes[i].name, name, ATTRIBUTE_NAME_MAX + 1) == 0)
			return &profile->attributes[i];
	return NULL;
}

static struct attribute *append(struct muster_profile *profile)
{
	struct attribute *grown =
		realloc(profile->attributes, (profile->attribute_count + 1) * sizeof(*grown));

	if (grown == NULL)
		return NULL;
	profile->attributes = grown;
	grown[profile->attribute_count].readings = no_readings;
	return &grown[profile->attribute_count++];
}

/* It takes over the attribute's tags, whatever the result. */
static int set(struct muster_profile *profile, const char *name, struct attribute attribute)
{
	size_t length = strlen(name);
	struct attribute *place;

	if (length == 0 || length > ATTRIBUTE_NAME_MAX) {
		free(attribute.readings.tags);
		return -EINVAL;
	}
	/* Not tolower(), which follows the application's locale. */
	for (size_t i = 0; i < length; i++)
		attribute.name[i] =
			name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i];
	place = find(profile, attribute.name);
	if (place == NULL)
		place = append(profile);
	if (place == NULL) {
		free(attribute.readings.tags);
		return -ENOMEM;
	}
	free(place->readings.tags);
	*place = attribute;
	return 0;
}

static int set_number(struct muster_profile *profile, const char *name, double value, bool public)
{
	struct attribute attribute = {.readings = no_readings, .public = public};

	attribute.readings.number = value;
	return isfinite(value) ? set(profile, name, attribute) : -EINVAL;
}

/* Reads a decimal number with a point, whatever the application's locale. */
static int read_number(const char *text, double *number)
{
	locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
	char *end;
	double value;

	if (plain == (locale_t)0)
		return -ENOMEM;
	value = strtod_l(text, &end, plain);
	freelocale(plain);
	if (end > text && end[strspn(end, VALUE_SPACES)] == '\0' && isfinite(value) &&
	    strpbrk(text, "xX") == NULL)
		*number = value;
	return 0;
}

static int read_tags(const char *name, const char *text, struct readings *readings)
{
	size_t room = 1;
	int count;

	for (const char *at = text; *at != '\0' && room < ATTRIBUTE_TAGS_MAX; at++)
		room += strchr(TAG_SEPARATORS, *at) != NULL;
	readings->tags = malloc(room * sizeof(double));
	count = readings->tags != NULL ? tags_hash(name, text, readings->tags, room) : -ENOMEM;
	if (count < 0) {
		free(readings->tags);
		return count;
	}
	readings->tag_count = count;
	return 0;
}

static int set_text(struct muster_profile *profile, const char *name, const char *text, bool public)
{
	struct attribute attribute = {.readings = no_readings, .is_text = true, .public = public};
	struct readings *readings = &attribute.readings;
	int status = text_hash(name, text, strlen(text), &readings->text);

	attribute.version_error = version_parse(text, &readings->version);
	/* Blank text is no fault: it is how a device comes to lack an attribute. */
	if (status == 0 || status == -EINVAL)
		status = read_number(text, &readings->number);
	if (status == 0)
		status = read_tags(name, text, readings);
	return status == 0 ? set(profile, name, attribute) : status;
}

int muster_profile_set_public(struct muster_profile *profile, const char *name, double value)
{
	return set_number(profile, name, value, true);
}

int muster_profile_set_private(struct muster_profile *profile, const char *name, double value)
{
	return set_number(profile, name, value, false);
}

int muster_profile_set_public_text(struct muster_profile *profile, const char *name,
                                   const char *text)
{
	return set_text(profile, name, text, true);
}

int muster_profile_set_private_text(struct muster_profile *profile, const char *name,
                                    const char *text)
{
	return set_text(profile, name, text, false);
}

int muster_profile_add_runtime(struct muster_profile *profile, const char *name)
{
	uint32_t code = runtime_code(name);

	if (*name == '\0')
		return -EINVAL;
	for (size_t i = 0; i < profile->runtime_count; i++)
		if (profile->runtimes[i] == code)
			return 0;
	if (profile->runtime_count == WIRE_RUNTIMES_MAX)
		return -E2BIG;
	profile->runtimes[profile->runtime_count++] = code;
	return 0;
}

static const struct attribute *find_public(const struct muster_profile *profile, const char *name)
{
	const struct attribute *attribute = find(profile, name);

	return attribute != NULL && attribute->public ? attribute : NULL;
}

static double value_as(const struct readings *readings, unsigned type)
{
	switch (type) {
	case ATTRIBUTE_NUMBER:
		return readings->number;
	case ATTRIBUTE_VERSION:
		return readings->version;
	case ATTRIBUTE_TEXT:
		return readings->text;
	default:
		return NAN;
	}
}

/* Returns the count of values, and sets a bit of `crowded` for each attribute whose tags found no
 * room. Such a one is left out whole. */
static size_t lay_out(const struct muster_profile *profile, const struct attribute_list *list,
                      double values[WIRE_VALUES_MAX], uint32_t *crowded)
{
	size_t count = list->count;

	*crowded = 0;
	for (size_t i = 0; i < list->count; i++) {
		const struct attribute *attribute = find_public(profile, list->names[i]);
		const struct readings *readings =
			attribute != NULL ? &attribute->readings : &no_readings;

		values[i] = value_as(readings, list->types[i]);
		if (list->types[i] != ATTRIBUTE_TAGS)
			continue;
		if (count + readings->tag_count > list->count + DEVICE_TAGS_MAX)
			*crowded |= 1U << i;
		else
			for (size_t tag = 0; tag < readings->tag_count; tag++)
				values[count++] = readings->tags[tag];
	}
	return count;
}

struct wire_profile profile_for_list(const struct muster_profile *profile,
                                     const struct attribute_list *list,
                                     double values[WIRE_VALUES_MAX])
{
	uint32_t crowded;

	return (struct wire_profile){
		.attribute_list = list->id,
		.value_count = lay_out(profile, list, values, &crowded),
		.runtime_count = profile->runtime_count,
		.values = values,
		.runtimes = profile->runtimes,
	};
}

const char *profile_fault(const struct muster_profile *profile, const struct attribute_list *list,
                          size_t position)
{
	const struct attribute *attribute = find_public(profile, list->names[position]);
	unsigned type = list->types[position];
	double values[WIRE_VALUES_MAX];
	uint32_t crowded;

	static_assert(DEVICE_TAGS_MAX == 32, "the words below say so");
	lay_out(profile, list, values, &crowded);
	if (attribute == NULL || !isnan(values[position]))
		return NULL;
	if (type >= ATTRIBUTE_TYPES)
		return "is of a type that this library does not know";
	if (!attribute->is_text)
		return "was set as a number, and must be set as text";
	if (type == ATTRIBUTE_NUMBER)
		return "is not a number";
	if (type == ATTRIBUTE_VERSION)
		return version_fault(attribute->version_error);
	return crowded >> position & 1 ? "has too many tags: a device sends 32 in all" : NULL;
}

const struct readings *profile_readings(const struct muster_profile *profile,
                                        struct wire_bytes name)
{
	char padded[ATTRIBUTE_NAME_MAX + 1] = {0};
	const struct attribute *attribute;

	if (name.size > ATTRIBUTE_NAME_MAX)
		return &no_readings;
	memcpy(padded, name.data, name.size);
	attribute = find(profile, padded);
	return attribute != NULL ? &attribute->readings : &no_readings;
}
