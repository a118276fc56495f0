/* Reads the map form of a condition, such as {ram: 4, app: 3.10, country: [DE, FR]}. */
#include "sched/spec/attributes.h"
#include "sched/spec/condition_tree.h"
#include "sched/spec/number.h"
#include "sched/spec/value.h"
#include "sched/spec/wording.h"

static struct condition *read_list(const char *name, json_t *values, GError **error)
{
	g_autoptr(GArray) texts = texts_create();
	size_t index;
	json_t *value;

	json_array_foreach(values, index, value) {
		g_autofree char *text = value_word(value, "a text", error);

		if (text == NULL || !texts_add(texts, name, text, error))
			return NULL;
	}
	if (texts->len > 0)
		return condition_one_of(name, texts);
	refuse(error, PROBLEM_INVALID, "the list is empty, so no device could meet it");
	return NULL;
}

static struct condition *equality(const char *name, const char *text, GError **error)
{
	g_autoptr(GArray) texts = texts_create();

	return texts_add(texts, name, text, error) ? condition_one_of(name, texts) : NULL;
}

/* Nothing checks a private attribute's type later, so there 4GB must not pass for a text. */
static bool may_be_text(const char *word, bool is_private, GError **error)
{
	if (word[number_length(word)] == '\0' && *word != '\0')
		return false;
	if (!is_private || number_length(word) == 0)
		return true;
	return advise(error, "if it is a text, put it in a list");
}

static struct condition *read_scalar(const char *name, const json_t *value, bool is_private,
                                     GError **error)
{
	g_autofree char *word = value_word(value, "its minimum, a text or a list of texts", error);
	g_autoptr(GError) refusal = NULL;
	struct bound least = {0};

	if (word == NULL)
		return NULL;
	if (strchr(word, '|') != NULL) {
		refuse_text(error, word, "needs a list, as in [DE, FR], even if it is one text");
		return NULL;
	}
	if (!bound_read(word, &least, &refusal)) {
		if (may_be_text(word, is_private, &refusal))
			return equality(name, word, error);
		g_propagate_error(error, g_steal_pointer(&refusal));
		return NULL;
	}
	if (isinf(least.number))
		return equality(name, word, error);

	/* JSON has already made 3.1 of 3.10, so such a value can be trusted only as a number. */
	bool is_rounded = json_is_real(value) && least.number != floor(least.number);

	if (is_rounded)
		least.version = NAN;

	struct condition *range = condition_range(
		name, least, (struct bound){.number = INFINITY, .version = INFINITY});

	range->as_text = is_rounded || is_private ? NULL : equality(name, word, NULL);
	return range;
}

static struct condition *read_entry(const char *name, json_t *value, bool is_private,
                                    GError **error)
{
	if (!attribute_name_check(name, error))
		return NULL;

	struct condition *leaf = json_is_array(value) ? read_list(name, value, error)
	                                              : read_scalar(name, value, is_private, error);

	if (leaf == NULL)
		g_prefix_error(error, "%s: ", name);
	return leaf;
}

struct condition *condition_from_map(json_t *map, bool is_private, GError **error)
{
	GPtrArray *operands = g_ptr_array_new();
	const char *name;
	json_t *value;

	g_ptr_array_add(operands, condition_all());
	json_object_foreach(map, name, value) {
		struct condition *leaf = read_entry(name, value, is_private, error);

		if (leaf == NULL) {
			condition_free_all(operands);
			return NULL;
		}
		g_ptr_array_add(operands, leaf);
	}

	struct condition *condition = condition_join(CONDITION_AND, operands);

	if (!condition_check_length(condition->text, error)) {
		condition_free(condition);
		return NULL;
	}
	condition->map = is_private ? NULL : json_deep_copy(map);
	return condition;
}

json_t *condition_to_json(const struct condition *condition)
{
	return condition->map != NULL ? json_deep_copy(condition->map)
	                              : json_string(condition->text);
}
