/*
 * Parses a condition by recursive descent, in this grammar:
 *
 * condition = all { "|" all }
 * all       = operand { [","] operand }
 * operand   = { "-" } ( "*" | "@" name ":" ( range | list ) | "(" condition ")" )
 * range     = "[" bound [","] bound "]"
 * bound     = ["("] ( number | version | "-inf" | "+inf" )
 * list      = "{" text { "|" text } "}"
 *
 * A text is bare or in double quotes. In both, a backslash makes the next character plain.
 */
#include "sched/spec/attributes.h"
#include "sched/spec/condition_tree.h"
#include "sched/spec/wording.h"

#define SPACES " \t\r\n"
#define RANGE_EXAMPLE "a range such as @ram:[4 +inf]"

/* After an error, `cursor` is where the fault is. */
struct parser {
	const char *cursor;
	unsigned depth;
	GError **error;
};

static struct condition *parse_join(struct parser *parser, enum condition_kind kind);

static char peek(struct parser *parser)
{
	parser->cursor += strspn(parser->cursor, SPACES);
	return *parser->cursor;
}

static bool take(struct parser *parser, char wanted)
{
	if (peek(parser) != wanted)
		return false;
	parser->cursor++;
	return true;
}

static bool refuse_here(struct parser *parser, const char *expected)
{
	g_autofree char *found =
		peek(parser) == '\0' ? g_strdup("the end") : wording_quote(parser->cursor);

	return refuse(parser->error, PROBLEM_INVALID, "expected %s, but found %s", expected, found);
}

static bool expect(struct parser *parser, char wanted, const char *expected)
{
	return take(parser, wanted) || refuse_here(parser, expected);
}

/* Returns the bound's word, which the bound may point to. */
static char *parse_bound(struct parser *parser, struct bound *bound)
{
	bound->excluded = take(parser, '(');
	peek(parser);

	size_t length = strcspn(parser->cursor, SPACES ",()[]");
	g_autofree char *word = g_strndup(parser->cursor, length);

	if (length == 0) {
		refuse_here(parser, "a bound: a number, a version, -inf or +inf");
		return NULL;
	}
	if (!bound_read(word, bound, parser->error)) {
		if (strpbrk(word, G_CSET_DIGITS) == NULL)
			advise(parser->error, "texts go in braces, as in @country:{DE | FR}");
		return NULL;
	}
	parser->cursor += length;
	return g_steal_pointer(&word);
}

static bool parse_range_end(struct parser *parser)
{
	if (peek(parser) == ')')
		return refuse_here(parser, "\"]\" (to exclude a bound, put \"(\" before it)");
	return expect(parser, ']', "\"]\" after the two bounds");
}

static struct condition *make_range(const char *name, struct bound low, struct bound high,
                                    GError **error)
{
	if (!bounds_agree(&low, &high)) {
		refuse(error, PROBLEM_INVALID, "one bound is a version, and the other is not");
		return NULL;
	}

	struct condition *range = condition_range(name, low, high);

	if (!range_is_empty(range, ATTRIBUTE_NUMBER) || !range_is_empty(range, ATTRIBUTE_VERSION))
		return range;
	refuse_empty_range(range, range_own_type(range), error);
	condition_free(range);
	return NULL;
}

/* A fault of the whole range is shown at `start`. */
static struct condition *parse_range(struct parser *parser, const char *name, const char *start)
{
	struct bound low = {0};
	struct bound high = {0};
	g_autofree char *low_word = parse_bound(parser, &low);

	if (low_word == NULL)
		return NULL;
	take(parser, ',');

	g_autofree char *high_word = parse_bound(parser, &high);

	if (high_word == NULL || !parse_range_end(parser))
		return NULL;

	struct condition *range = make_range(name, low, high, parser->error);

	if (range == NULL)
		parser->cursor = start;
	return range;
}

/* Copies up to one of `stops`, which include the backslash, or the end. */
static void copy_text(struct parser *parser, const char *stops, GString *text)
{
	for (;;) {
		size_t length = strcspn(parser->cursor, stops);

		g_string_append_len(text, parser->cursor, (gssize)length);
		parser->cursor += length;
		if (parser->cursor[0] != '\\' || parser->cursor[1] == '\0')
			return;
		g_string_append_c(text, parser->cursor[1]);
		parser->cursor += 2;
	}
}

/* A bare text is refused where it looks like syntax that muster lacks: {a, b}, {'a'} or {a*}. */
static bool parse_text(struct parser *parser, GString *text)
{
	g_string_truncate(text, 0);
	if (take(parser, '"')) {
		copy_text(parser, "\\\"", text);
		return expect(parser, '"', "a closing quote");
	}
	if (peek(parser) == '\'' || strchr("|}", peek(parser)) != NULL)
		return refuse_here(parser, "a value, bare or in double quotes");
	copy_text(parser, "\\\"|{},;*", text);
	g_strchomp(text->str);
	if (*parser->cursor == '*')
		return refuse(
			parser->error, PROBLEM_INVALID,
			"there are no wildcards; if the \"*\" is part of the value, put double "
			"quotes around it");
	return true;
}

static struct condition *parse_list(struct parser *parser, const char *name)
{
	g_autoptr(GArray) texts = texts_create();
	g_autoptr(GString) text = g_string_new(NULL);

	do {
		const char *start = parser->cursor + strspn(parser->cursor, SPACES);

		if (!parse_text(parser, text))
			return NULL;
		if (!texts_add(texts, name, text->str, parser->error)) {
			parser->cursor = start;
			return NULL;
		}
	} while (take(parser, '|'));
	if (!expect(parser, '}', "\"|\" or \"}\" after a value, as in {DE | \"Korea, South\"}"))
		return NULL;
	return condition_one_of(name, texts);
}

static struct condition *parse_leaf(struct parser *parser)
{
	const char *start = parser->cursor - 1;
	size_t length = attribute_name_length(parser->cursor);
	g_autofree char *name = g_strndup(parser->cursor, length);

	if (length == 0) {
		refuse_here(parser, "an attribute's name right after \"@\"");
		return NULL;
	}
	if (!attribute_name_check(name, parser->error))
		return NULL;
	parser->cursor += length;
	if (!expect(parser, ':', "\":\" after the name, as in @ram:[4 +inf]"))
		return NULL;
	if (take(parser, '{'))
		return parse_list(parser, name);
	if (!expect(parser, '[',
	            "\"[\" and two bounds, as in @ram:[4 +inf], or \"{\" and values, as in "
	            "@country:{DE | FR}"))
		return NULL;
	return parse_range(parser, name, start);
}

static struct condition *parse_brackets(struct parser *parser)
{
	if (++parser->depth > CONDITION_DEPTH_MAX) {
		refuse(parser->error, PROBLEM_INVALID, "brackets may nest only %d deep",
		       CONDITION_DEPTH_MAX);
		parser->cursor--;
		return NULL;
	}

	struct condition *inner = parse_join(parser, CONDITION_OR);

	parser->depth--;
	if (inner == NULL || expect(parser, ')', "\")\""))
		return inner;
	condition_free(inner);
	return NULL;
}

static struct condition *parse_operand(struct parser *parser)
{
	struct condition *operand = NULL;
	bool negated = false;

	while (take(parser, '-'))
		negated = !negated;
	if (take(parser, '*'))
		operand = condition_all();
	else if (take(parser, '@'))
		operand = parse_leaf(parser);
	else if (take(parser, '('))
		operand = parse_brackets(parser);
	else
		refuse_here(parser, RANGE_EXAMPLE ", or * for every device");
	return operand != NULL && negated ? condition_not(operand) : operand;
}

static bool join_goes_on(struct parser *parser, enum condition_kind kind)
{
	if (kind == CONDITION_OR)
		return take(parser, '|');
	return take(parser, ',') || (peek(parser) != '\0' && strchr("|)", peek(parser)) == NULL);
}

static struct condition *parse_join(struct parser *parser, enum condition_kind kind)
{
	GPtrArray *operands = g_ptr_array_new();

	do {
		struct condition *operand = kind == CONDITION_OR ? parse_join(parser, CONDITION_AND)
		                                                 : parse_operand(parser);

		if (operand == NULL) {
			condition_free_all(operands);
			return NULL;
		}
		g_ptr_array_add(operands, operand);
	} while (join_goes_on(parser, kind));
	return condition_join(kind, operands);
}

struct condition *condition_parse(const char *text, GError **error)
{
	struct parser parser = {.cursor = text, .error = error};

	if (!condition_check_length(text, error))
		return NULL;

	struct condition *condition = parse_join(&parser, CONDITION_OR);

	if (condition != NULL && peek(&parser) != '\0') {
		refuse(error, PROBLEM_INVALID, "this \")\" closes nothing");
		g_clear_pointer(&condition, condition_free);
	}
	if (condition == NULL) {
		g_prefix_error(error, "column %td: ", parser.cursor - text + 1);
		return NULL;
	}
	assert(parser.depth == 0);
	/* The canonical text is what gets stored, so it must parse again too. */
	if (condition_check_length(condition->text, error))
		return condition;
	condition_free(condition);
	return NULL;
}
