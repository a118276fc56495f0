/* A device's attributes by name, and its runtimes. */
#include "tools/libmuster/profile.h"

#include <errno.h>
#include <stdlib.h>

struct attribute {
	char name[ATTRIBUTE_NAME_MAX + 1]; /* lower case, and padded with zeros */
	double value;
	bool public;
};

struct muster_profile {
	struct attribute *attributes;
	size_t attribute_count;
	uint32_t runtimes[WIRE_RUNTIMES_MAX];
	size_t runtime_count;
};

struct muster_profile *muster_profile_new(void)
{
	return calloc(1, sizeof(struct muster_profile));
}

void muster_profile_free(struct muster_profile *profile)
{
	if (profile != NULL)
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
	return &grown[profile->attribute_count++];
}

static int set(struct muster_profile *profile, const char *name, double value, bool public)
{
	struct attribute attribute = {.value = value, .public = public};
	struct attribute *place;
	size_t length = strlen(name);

	if (length == 0 || length > ATTRIBUTE_NAME_MAX || !isfinite(value))
		return -EINVAL;
	/* Not tolower(), which follows the application's locale. */
	for (size_t i = 0; i < length; i++)
		attribute.name[i] =
			name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i];
	place = find(profile, attribute.name);
	if (place == NULL)
		place = append(profile);
	if (place == NULL)
		return -ENOMEM;
	*place = attribute;
	return 0;
}

int muster_profile_set_public(struct muster_profile *profile, const char *name, double value)
{
	return set(profile, name, value, true);
}

int muster_profile_set_private(struct muster_profile *profile, const char *name, double value)
{
	return set(profile, name, value, false);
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

struct wire_profile profile_for_list(const struct muster_profile *profile,
                                     const struct attribute_list *list,
                                     double values[DEVICE_ATTRIBUTES_MAX])
{
	for (size_t i = 0; i < list->count; i++) {
		const struct attribute *attribute = find(profile, list->names[i]);

		values[i] = attribute != NULL && attribute->public ? attribute->value : NAN;
	}
	return (struct wire_profile){
		.attribute_list = list->id,
		.value_count = list->count,
		.runtime_count = profile->runtime_count,
		.values = values,
		.runtimes = profile->runtimes,
	};
}

double profile_value(const struct muster_profile *profile, struct wire_bytes name)
{
	char padded[ATTRIBUTE_NAME_MAX + 1] = {0};
	const struct attribute *attribute;

	if (name.size > ATTRIBUTE_NAME_MAX)
		return NAN;
	memcpy(padded, name.data, name.size);
	attribute = find(profile, padded);
	return attribute != NULL ? attribute->value : NAN;
}
