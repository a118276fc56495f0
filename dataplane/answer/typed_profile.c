/* The general path's reading of a profile, where the attribute list has more than numbers. */
#include "dataplane/answer/checkin.h"

/* A device that knows no types has been given the numbers alone, and lacks the rest. */
static bool read_numbers(struct answerer *answerer, struct exchange *exchange,
                         const struct wire_profile *sent)
{
	const struct attribute_list *list = &answerer->plan->rules.attributes;
	struct device_profile *profile = &exchange->device.profile;
	size_t next = 0;

	if (!follows_list(answerer, exchange, sent, list->numbers_id, list->number_count,
	                  list->number_count))
		return false;
	for (size_t i = 0; i < list->count; i++)
		profile->values[i] = list->types[i] == ATTRIBUTE_NUMBER ? sent_value(sent, next++)
		                                                        : VALUE_MISSING;
	debug_assert(next == sent->value_count);
	profile->tag_count = 0;
	return true;
}

bool read_typed_values(struct answerer *answerer, struct exchange *exchange,
                       struct wire_profile sent)
{
	const struct attribute_list *list = &answerer->plan->rules.attributes;
	struct device_profile *profile = &exchange->device.profile;
	size_t tags_max =
		memchr(list->types, ATTRIBUTE_TAGS, list->count) != NULL ? DEVICE_TAGS_MAX : 0;

	if (!knows_types(exchange))
		return read_numbers(answerer, exchange, &sent);
	if (!follows_list(answerer, exchange, &sent, list->id, list->count, list->count + tags_max))
		return false;
	for (size_t i = 0; i < list->count; i++)
		profile->values[i] =
			list->types[i] == ATTRIBUTE_TAGS ? VALUE_MISSING : sent_value(&sent, i);
	profile->tag_count = sent.value_count - list->count;
	for (size_t i = 0; i < profile->tag_count; i++)
		profile->tags[i] = sent_value(&sent, list->count + i);
	return true;
}
