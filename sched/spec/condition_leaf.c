/*
 * A condition's leaves: ranges, and lists of texts. The parser knows no attribute's type, and 3.10
 * is both a number and a version, so a range keeps each reading until a type picks one.
 */
#include <errno.h>
#include <float.h>

#include "sched/spec/attributes.h"
#include "sched/spec/condition_tree.h"
#include "sched/spec/number.h"
#include "sched/spec/set_tests.h"
#include "sched/spec/wording.h"
#include "shm/typed/typed_value.h"

/* A text that has any other ASCII character is spelt in quotes. */
#define PLAIN_MARKS "_.-+/"

static double version_of(const char *text)
{
	double version = NAN;

	return version_parse(text, &version) == 0 ? version : NAN;
}

struct bound bound_as(struct bound bound, enum attribute_type type)
{
	char shortest[NUMBER_TEXT_SIZE];

	if (isinf(bound.number))
		return bound;
	if (type == ATTRIBUTE_VERSION)
		bound.number = NAN;
	else
		bound.version = version_of(number_format(bound.number, shortest));
	return bound;
}

static bool read_number(const char *word, struct bound *bound, GError **error)
{
	if (!number_parse_exact(word, &bound->number, error))
		return false;
	if (fabs(bound->number) >= NUMBER_WHOLE_LIMIT) {
		return refuse_text(error, word,
		                   "is too large to tell from its neighbours: keep below 2^53 "
		                   "(9007199254740992), or write inf for no bound");
	}

	double typed = version_of(word);

	*bound = bound_as(*bound, ATTRIBUTE_NUMBER);
	if (!isnan(typed) && typed != bound->version) {
		bound->version = typed;
		bound->digits = word;
	}
	return true;
}

bool bound_read(const char *word, struct bound *bound, GError **error)
{
	const char *unsigned_word = word + (*word == '+' || *word == '-');
	bool has_v = g_ascii_tolower(*word) == 'v' && g_ascii_isdigit(word[1]);
	size_t digits = strspn(word, G_CSET_DIGITS);

	if (g_ascii_strcasecmp(unsigned_word, "inf") == 0) {
		bound->number = bound->version = *word == '-' ? -INFINITY : INFINITY;
		return true;
	}
	/* Without a "v" or a point, 4-8 is more likely a slip than a pre-release. */
	if (word[number_length(word)] == '\0' || !(has_v || (digits > 0 && word[digits] == '.')))
		return read_number(word, bound, error);

	int fault = version_parse(word, &bound->version);

	if (fault == -EINVAL && !has_v && strchr(word + digits + 1, '.') == NULL)
		return read_number(word, bound, error);
	bound->number = NAN;
	return fault == 0 || refuse_text(error, word, "%s", version_fault(fault));
}

static char *spell_bound(const struct bound *bound)
{
	char text[MAX(NUMBER_TEXT_SIZE, VERSION_TEXT_SIZE)];
	double value = isnan(bound->number) ? bound->version : bound->number;

	if (isinf(value))
		return g_strdup(value < 0 ? "-inf" : "+inf");
	if (bound->digits != NULL && !isnan(bound->number) && !isnan(bound->version))
		return g_strdup(bound->digits);
	if (!isnan(bound->number))
		return g_strdup(number_format(value, text));

	bool is_version = version_format(value, text);

	assert(is_version);
	return g_strconcat("v", text, NULL);
}

bool bounds_agree(const struct bound *low, const struct bound *high)
{
	return (!isnan(low->number) && !isnan(high->number)) ||
	       (!isnan(low->version) && !isnan(high->version));
}

struct condition *condition_range(const char *attribute, struct bound low, struct bound high)
{
	struct condition *range = condition_new(CONDITION_RANGE);

	assert(bounds_agree(&low, &high));
	/* Excluding an infinity matters only in an endless range, which then needs some value. */
	if (low.number == -INFINITY)
		low.excluded = high.number == INFINITY && (low.excluded || high.excluded);
	if (high.number == INFINITY)
		high.excluded = false;
	if (isnan(low.number) || isnan(high.number))
		low.number = high.number = NAN;
	if (isnan(low.version) || isnan(high.version))
		low.version = high.version = NAN;

	g_autofree char *low_text = spell_bound(&low);
	g_autofree char *high_text = spell_bound(&high);

	range->attribute = g_ascii_strdown(attribute, -1);
	range->text = g_strconcat("@", range->attribute, low.excluded ? ":[(" : ":[", low_text,
	                          high.excluded ? " (" : " ", high_text, "]", NULL);
	range->keeps_digits = low.digits != NULL || high.digits != NULL;
	low.digits = high.digits = NULL;
	range->low = low;
	range->high = high;
	return range;
}

struct interval range_interval(const struct condition *range, enum attribute_type type)
{
	bool is_version = type == ATTRIBUTE_VERSION;
	struct interval interval = {is_version ? range->low.version : range->low.number,
	                            is_version ? range->high.version : range->high.number};

	if (range->low.excluded)
		interval.low = nextafter(interval.low, INFINITY);
	if (range->high.excluded)
		interval.high = nextafter(interval.high, -INFINITY);
	if (interval.high < INFINITY)
		interval.low = fmax(interval.low, -DBL_MAX);
	return interval;
}

bool range_is_empty(const struct condition *range, enum attribute_type type)
{
	struct interval interval = range_interval(range, type);

	return !(interval.low <= interval.high && interval.low < INFINITY);
}

bool refuse_empty_range(const struct condition *range, enum attribute_type type, GError **error)
{
	bool is_of_versions = type == ATTRIBUTE_NUMBER && !range_is_empty(range, ATTRIBUTE_VERSION);

	return refuse(error, PROBLEM_INVALID, "no %s lies in %s; the lower bound comes first%s",
	              attribute_type_names[type], range->text,
	              is_of_versions ? ", and a version is written as in v3.10" : "");
}

static bool text_check(const char *text, GError **error)
{
	if (!g_utf8_validate(text, -1, NULL))
		return refuse_text(error, text, "is not UTF-8");
	for (const char *at = text; *at != '\0'; at = g_utf8_next_char(at))
		if (g_unichar_iscntrl(g_utf8_get_char(at)))
			return refuse_text(error, text, "has a control character");
	return true;
}

static void spell_text(GString *spelling, const char *text)
{
	const char *at = text;

	while (g_ascii_isalnum(*at) || (uint8_t)*at > 127 ||
	       (*at != '\0' && strchr(PLAIN_MARKS, *at) != NULL))
		at++;
	if (*at == '\0') {
		g_string_append(spelling, text);
		return;
	}
	g_string_append_c(spelling, '"');
	for (at = text; *at != '\0'; at++) {
		if (*at == '"' || *at == '\\')
			g_string_append_c(spelling, '\\');
		g_string_append_c(spelling, *at);
	}
	g_string_append_c(spelling, '"');
}

static int compare_texts(const void *left, const void *right)
{
	const char *a = ((const struct listed_text *)left)->text;
	const char *b = ((const struct listed_text *)right)->text;
	int order = g_ascii_strcasecmp(a, b);

	return order != 0 ? order : strcmp(a, b);
}

static int compare_hashes(const void *left, const void *right)
{
	double a = ((const struct listed_text *)left)->hash;
	double b = ((const struct listed_text *)right)->hash;

	return a != b ? (a > b) - (a < b) : compare_texts(left, right);
}

static void clear_text(void *listed)
{
	g_free(((struct listed_text *)listed)->text);
}

GArray *texts_create(void)
{
	GArray *texts = g_array_new(FALSE, FALSE, sizeof(struct listed_text));

	g_array_set_clear_func(texts, clear_text);
	return texts;
}

/* A word processor curls the quotes around a value, and then no device would have it. */
static bool has_curly_quotes(const char *text)
{
	static const char marks[] = "“”„‘’«»";
	const char *last = g_utf8_find_prev_char(text, text + strlen(text));

	return last != NULL && last != text &&
	       g_utf8_strchr(marks, -1, g_utf8_get_char(text)) != NULL &&
	       g_utf8_strchr(marks, -1, g_utf8_get_char(last)) != NULL;
}

bool texts_add(GArray *texts, const char *attribute, const char *text, GError **error)
{
	struct listed_text listed = {0};

	if (texts->len == CONDITION_TEXTS_MAX)
		return refuse(error, PROBLEM_INVALID, "a list may have %d values",
		              CONDITION_TEXTS_MAX);
	if (!text_check(text, error))
		return false;
	if (has_curly_quotes(text))
		return refuse_text(error, text, "has curly quotes around it; use straight ones");
	if (text_hash(attribute, text, strlen(text), &listed.hash) != 0)
		return refuse(error, PROBLEM_INVALID, "a value cannot be blank");
	listed.text = g_strstrip(g_strdup(text));
	g_array_append_val(texts, listed);
	return true;
}

/* Of texts that differ only in case, one stays. */
static const struct hash_set *gather_hashes(GArray *texts)
{
	struct listed_text *each = (struct listed_text *)texts->data;
	guint kept = 0;

	g_array_sort(texts, compare_hashes);
	for (guint i = 0; i < texts->len; i++) {
		struct listed_text listed = each[i];

		if (kept > 0 && each[kept - 1].hash == listed.hash)
			continue;
		each[i] = each[kept];
		each[kept++] = listed;
	}
	g_array_set_size(texts, kept);

	struct hash_set *set = hash_set_create(kept);

	for (guint i = 0; i < kept; i++)
		set->hashes[i] = g_array_index(texts, struct listed_text, i).hash;
	return set;
}

struct condition *condition_one_of(const char *attribute, GArray *texts)
{
	struct condition *list = condition_new(CONDITION_ONE_OF);
	GString *spelling = g_string_new("@");

	list->attribute = g_ascii_strdown(attribute, -1);
	list->set = gather_hashes(texts);
	list->texts = g_array_ref(texts);
	g_array_sort(texts, compare_texts);
	g_string_append(spelling, list->attribute);
	for (guint i = 0; i < texts->len; i++) {
		const char *text = g_array_index(texts, struct listed_text, i).text;

		g_string_append(spelling, i == 0 ? ":{" : " | ");
		spell_text(spelling, text);
		list->has_separator |= strpbrk(text, TAG_SEPARATORS) != NULL;
	}
	list->text = g_string_free(g_string_append_c(spelling, '}'), FALSE);
	return list;
}

const struct condition *leaf_for_type(const struct condition *leaf, enum attribute_type type)
{
	return leaf->as_text != NULL && type >= ATTRIBUTE_TEXT ? leaf->as_text : leaf;
}

static bool check_list(const struct condition *list, enum attribute_type type, GError **error)
{
	const char *name = list->attribute;
	const char *first = g_array_index(list->texts, struct listed_text, 0).text;
	bool is_version = type == ATTRIBUTE_VERSION;
	struct bound bound = {0};

	if (type == ATTRIBUTE_TAGS && list->has_separator)
		return refuse(error, PROBLEM_INVALID,
		              "no tag has a comma or a semicolon; write several as in @%s:{a | b}",
		              name);
	if (type >= ATTRIBUTE_TEXT)
		return true;
	if (!bound_read(first, &bound, NULL) ||
	    !isfinite(is_version ? bound.version : bound.number))
		return refuse_text(
			error, first,
			"is not a %s, and %s is one: write a range such as @%s:[%s +inf]",
			attribute_type_names[type], name, name, is_version ? "v3.10" : "4");
	return refuse(error, PROBLEM_INVALID,
	              "%s is a %s, so it takes a range: write @%s:[%s %s] for one value, or "
	              "@%s:[%s +inf] for a minimum",
	              name, attribute_type_names[type], name, first, first, name, first);
}

static bool refuse_range_of_text(const struct condition *range, enum attribute_type type,
                                 GError **error)
{
	bool is_point = range->low.number == range->high.number;
	g_autofree char *values = is_point ? spell_bound(&range->low) : g_strdup("a | b");

	return refuse(error, PROBLEM_INVALID,
	              "%s has the type %s, so it takes values in braces: write @%s:{%s}",
	              range->attribute, attribute_type_names[type], range->attribute, values);
}

bool leaf_check(const struct condition *leaf, enum attribute_type type, GError **error)
{
	const char *name = leaf->attribute;

	if (leaf->kind == CONDITION_ONE_OF)
		return check_list(leaf, type, error);
	if (type >= ATTRIBUTE_TEXT)
		return refuse_range_of_text(leaf, type, error);
	if (type == ATTRIBUTE_NUMBER && isnan(leaf->low.number))
		return refuse(error, PROBLEM_INVALID,
		              "%s is a number, and %s has versions: write a range such as "
		              "@%s:[4 +inf], or give it the type `version` in `attributes`",
		              name, leaf->text, name);
	if (type == ATTRIBUTE_VERSION && isnan(leaf->low.version))
		return refuse(error, PROBLEM_INVALID,
		              "%s is a version, and %s has numbers: write a range such as "
		              "@%s:[v3.10 +inf], or in a map put the version in quotes",
		              name, leaf->text, name);
	return !range_is_empty(leaf, type) || refuse_empty_range(leaf, type, error);
}
