/* The attributes that a device is judged by: those that the admin gives, or else its last known. */
#include "sched/spec/wording.h"
#include "sched/view/device.h"
#include "shm/typed/typed_value.h"

static const char *value_name(const struct attribute_list *list, int index)
{
	return index == DEVICE_SPEED ? CONDITION_SPEED : list->names[index];
}

static enum attribute_type type_at(const struct attribute_list *list, int index)
{
	return index == DEVICE_SPEED ? ATTRIBUTE_NUMBER : list->types[index];
}

/* Its position in a profile, or -1. */
static int index_of(const struct attribute_list *list, const char *name)
{
	return g_ascii_strcasecmp(name, CONDITION_SPEED) == 0 ? DEVICE_SPEED
	                                                      : attribute_list_find(list, name);
}

static bool read_tags(struct device_profile *profile, const char *name, const char *text,
                      GError **error)
{
	int count = tags_hash(name, text, profile->tags + profile->tag_count,
	                      DEVICE_TAGS_MAX - profile->tag_count);

	if (count < 0)
		return refuse(error, PROBLEM_INVALID, "a device sends at most %d tags in all",
		              DEVICE_TAGS_MAX);
	profile->tag_count += count;
	return true;
}

/* As in libmuster, a blank text is how a device comes to lack an attribute. */
static bool read_value(struct device_profile *profile, const struct attribute_list *list, int index,
                       const json_t *given, GError **error)
{
	enum attribute_type type = type_at(list, index);
	double *value = &profile->values[index];

	if (type == ATTRIBUTE_NUMBER && json_is_number(given)) {
		*value = json_number_value(given);
		return true;
	}
	if (!json_is_string(given))
		return refuse(error, PROBLEM_INVALID, "give it as %s",
		              type == ATTRIBUTE_NUMBER ? "a number" : "a string");

	g_autofree char *text = g_strstrip(g_strdup(json_string_value(given)));

	if (*text == '\0')
		return true;
	if (type == ATTRIBUTE_NUMBER)
		return number_parse(text, value, error);
	if (type == ATTRIBUTE_TAGS)
		return read_tags(profile, list->names[index], text, error);
	if (type == ATTRIBUTE_TEXT)
		return text_hash(list->names[index], text, strlen(text), value) == 0 ||
		       refuse_text(error, text, "is no text that a device can send");

	int fault = version_parse(text, value);

	return fault == 0 || refuse_text(error, text, "%s", version_fault(fault));
}

static bool read_given(struct subject *subject, json_t *given, GError **error)
{
	const struct attribute_list *list = &subject->core->model.settings.attributes;
	const char *known[DEVICE_VALUES + 1] = {CONDITION_SPEED};
	const char *name;
	json_t *value;

	for (uint32_t i = 0; i < list->count; i++)
		known[i + 1] = list->names[i];
	json_object_foreach(given, name, value) {
		int index = index_of(list, name);

		if (index < 0)
			return refuse_unknown(error, "attribute", name, known);
		if (!read_value(&subject->profile, list, index, value, error)) {
			g_prefix_error(error, "%s: ", value_name(list, index));
			return false;
		}
	}
	subject->source = "given";
	subject->given = given;
	return true;
}

static void read_runtimes(struct subject *subject, const char *names)
{
	const struct runtimes *asked = &subject->core->ranker.runtimes;
	g_auto(GStrv) each = g_strsplit(names, ",", -1);

	subject->profile.runtimes = 0;
	for (char **name = each; *name != NULL; name++)
		for (uint32_t bit = 0; bit < asked->count; bit++)
			if (asked->codes[bit] == runtime_code(*name))
				subject->profile.runtimes |= UINT64_C(1) << bit;
}

static void take_if_newer(struct subject *subject, const char *source, int64_t seen,
                          const struct device_profile *profile,
                          const struct device_address *address)
{
	if (subject->source != NULL && seen < subject->seen)
		return;
	subject->source = source;
	subject->seen = seen;
	subject->address = *address;
	memcpy(&subject->profile, profile, profile_size(profile));
}

/* A device that has left may have been put there without its attributes. */
static bool find_in_room(const struct waiting_room *room, const struct device_id *id, uint64_t hash,
                         struct waiting_device *device)
{
	return room != NULL && waiting_room_find(room, id, hash, device) &&
	       device->expires > device->seen;
}

/* Its "values" are the profile's, and then its tags. */
json_t *view_waiting_device(const struct shm *shm, const struct device_id *id)
{
	const struct plan_rules *rules = &plan_current(shm)->rules;
	struct waiting_device device;

	if (!find_in_room(rules->room, id, device_hash(shm->hash_seed, id), &device))
		return json_null();

	const struct device_profile *profile = &device.profile;
	json_t *values = json_array();

	for (size_t i = 0; i < DEVICE_VALUES + profile->tag_count; i++) {
		double value =
			i < DEVICE_VALUES ? profile->values[i] : profile->tags[i - DEVICE_VALUES];

		json_array_append_new(values, isfinite(value) ? json_real(value) : json_null());
	}
	return json_pack("{sI sI sI so}", "list", (json_int_t)rules->attributes.id, "seen",
	                 (json_int_t)device.seen, "runtimes", (json_int_t)profile->runtimes,
	                 "values", values);
}

static bool read_waiting(const json_t *waiting, const struct attribute_list *list,
                         struct waiting_device *device)
{
	struct device_profile *profile = &device->profile;
	const json_t *values = json_object_get(waiting, "values");
	size_t count = json_array_size(values);

	if (json_integer_value(json_object_get(waiting, "list")) != list->id ||
	    count < DEVICE_VALUES || count > DEVICE_VALUES + DEVICE_TAGS_MAX)
		return false;
	device->seen = json_integer_value(json_object_get(waiting, "seen"));
	profile->runtimes = json_integer_value(json_object_get(waiting, "runtimes"));
	profile->tag_count = count - DEVICE_VALUES;
	for (size_t i = 0; i < count; i++) {
		const json_t *value = json_array_get(values, i);

		*(i < DEVICE_VALUES ? &profile->values[i] : &profile->tags[i - DEVICE_VALUES]) =
			json_is_number(value) ? json_number_value(value) : VALUE_MISSING;
	}
	return true;
}

static void find_last_known(struct subject *subject, const json_t *waiting)
{
	const struct fleet *fleet = &subject->core->fleet;
	const struct lease *lease = (struct lease *)entry_newest(subject->entry);
	const struct supply_sample *sample = supply_find(fleet->supply, subject->hash);
	struct waiting_device device;

	if (lease != NULL) {
		device = lease_device(fleet->model, lease);
		/* A lease whose seat was given again has other things in that place. */
		if (!lease_is_binding(lease) &&
		    round_lease(lease_round(lease), lease->shared.seat) != lease)
			device.profile.runtimes = 0;
		take_if_newer(subject, "lease", lease->accepted, &device.profile, &device.address);
	}
	if (sample != NULL)
		take_if_newer(subject, "sample", sample->seen, &sample->profile, &sample->address);
	if (find_in_room(fleet->presence.room, &subject->id, subject->hash, &device))
		take_if_newer(subject, "waiting_room", device.seen, &device.profile,
		              &device.address);
	if (read_waiting(waiting, &fleet->model->settings.attributes, &device))
		take_if_newer(subject, "waiting_room", device.seen, &device.profile,
		              &subject->address);
}

bool subject_find_profile(struct subject *subject, const struct device_question *question,
                          GError **error)
{
	for (int i = 0; i < DEVICE_VALUES; i++)
		subject->profile.values[i] = VALUE_MISSING;
	if (question->attributes == NULL)
		find_last_known(subject, question->waiting);
	else if (!read_given(subject, question->attributes, error))
		return false;
	if (question->runtimes != NULL)
		read_runtimes(subject, question->runtimes);
	subject->has_given_runtimes = question->runtimes != NULL || question->attributes != NULL;
	return true;
}

/* NULL if the device lacks it. The server knows a text only by its hash, and a tag not even by its
 * attribute, unless they were given. */
static json_t *view_value(const struct subject *subject, int index)
{
	const struct attribute_list *list = &subject->core->model.settings.attributes;
	enum attribute_type type = type_at(list, index);
	double value = subject->profile.values[index];
	char text[MAX(VERSION_TEXT_SIZE, HASH_TEXT_SIZE)];
	const char *name;
	json_t *given;

	json_object_foreach((json_t *)subject->given, name, given)
		if (type >= ATTRIBUTE_TEXT && index_of(list, name) == index)
			return json_copy(given);
	if (value == VALUE_MISSING)
		return NULL;
	if (type == ATTRIBUTE_NUMBER)
		return view_number(value);
	if (type == ATTRIBUTE_VERSION && version_format(value, text))
		return json_string(text);
	return json_string(hash_format(value, text));
}

json_t *view_subject_profile(const struct subject *subject)
{
	const struct model *model = &subject->core->model;
	const struct attribute_list *list = &model->settings.attributes;
	char text[HASH_TEXT_SIZE];
	json_t *values = json_object();
	json_t *tags = json_array();

	for (int i = 0; i < DEVICE_VALUES; i++) {
		json_t *value =
			i < (int)list->count || i == DEVICE_SPEED ? view_value(subject, i) : NULL;

		if (value != NULL)
			json_object_set_new(values, value_name(list, i), value);
	}
	for (size_t i = 0; i < subject->profile.tag_count; i++)
		json_array_append_new(tags,
		                      json_string(hash_format(subject->profile.tags[i], text)));
	return json_pack("{ss? so so so}", "source", subject->source, "ago",
	                 subject->seen != 0 ? duration_to_json(MAX(model->now - subject->seen, 0))
	                                    : json_null(),
	                 "values", values, "tags", tags);
}

/* Looks among the texts that a clause spells out for one that the device has. */
struct text_search {
	const struct device_profile *profile;
	const char *attribute;
	int index;
	const char *found;
};

static void note_if_had(const char *attribute, const char *text, double hash, void *context)
{
	struct text_search *search = context;
	const struct device_profile *profile = search->profile;
	bool has = profile->values[search->index] == hash;

	for (size_t i = 0; i < profile->tag_count; i++)
		has |= profile->tags[i] == hash;
	if (has && strcmp(attribute, search->attribute) == 0)
		search->found = text;
}

static char *describe_value(const struct subject *subject, const struct condition *clause,
                            int index)
{
	const struct attribute_list *list = &subject->core->model.settings.attributes;
	enum attribute_type type = type_at(list, index);
	const char *name = value_name(list, index);
	struct text_search search = {&subject->profile, name, index, NULL};
	json_auto_t *value = view_value(subject, index);
	char digits[NUMBER_TEXT_SIZE];

	if (type >= ATTRIBUTE_TEXT && subject->given == NULL) {
		condition_each_text(clause, note_if_had, &search);
		if (search.found == NULL && type == ATTRIBUTE_TAGS)
			return g_strdup_printf("%s has none of those tags", name);
		if (search.found == NULL && value != NULL)
			return g_strdup_printf("%s is another text", name);
	}
	if (value == NULL && search.found == NULL)
		return g_strdup_printf("%s is missing", name);
	if (type == ATTRIBUTE_NUMBER)
		return g_strdup_printf("%s is %s", name,
		                       number_format(json_number_value(value), digits));

	const char *text = search.found ?: json_string_value(value);
	g_autofree char *shown = type == ATTRIBUTE_VERSION ? g_strdup(text) : wording_quote(text);

	return g_strdup_printf("%s %s %s", name, type == ATTRIBUTE_TAGS ? "has" : "is", shown);
}

char *subject_describe_values(const struct subject *subject, const struct condition *clause)
{
	uint32_t tested =
		condition_tested_values(clause, &subject->core->model.settings.attributes);
	GString *text = g_string_new(NULL);

	for (int i = 0; i < DEVICE_VALUES; i++) {
		if ((tested >> i & 1) == 0)
			continue;

		g_autofree char *part = describe_value(subject, clause, i);

		g_string_append_printf(text, "%s%s", text->len > 0 ? ", " : "", part);
	}
	return g_string_free(text, FALSE);
}
