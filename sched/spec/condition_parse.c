/*
 * Parses a condition by recursive descent, in this grammar:
 *
 * condition = all { "|" all }
 * all       = operand { [","] operand }
 * operand   = { "-" } ( "*" | range | "(" condition ")" )
 * range     = "@" name ":" "[" bound [","] bound "]"
 * bound     = ["("] ( number | "-inf" | "+inf" )
 */
#include "sched/spec/attributes.h"
#include "sched/spec/condition_tree.h"
#include "sched/spec/number.h"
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

static bool read_bound_value(const char *word, double *value, GError **error)
{
	const char *unsigned_word = word + (*word == '+' || *word == '-');

	if (g_ascii_strcasecmp(unsigned_word, "inf") == 0) {
		*value = *word == '-' ? -INFINITY : INFINITY;
		return true;
	}
	if (!number_parse_exact(word, value, error))
		return false;
	if (fabs(*value) >= NUMBER_WHOLE_LIMIT) {
		return refuse_text(error, word,
		                   "is too large to tell from its neighbours: keep below 2^53 "
		                   "(9007199254740992), or write inf for no bound");
	}
	return true;
}

static bool parse_bound(struct parser *parser, struct bound *bound)
{
	bound->excluded = take(parser, '(');
	peek(parser);

	size_t length = strcspn(parser->cursor, SPACES ",()[]");
	g_autofree char *word = g_strndup(parser->cursor, length);

	if (length == 0)
		return refuse_here(parser, "a bound: a number, -inf or +inf");
	if (!read_bound_value(word, &bound->value, parser->error))
		return false;
	parser->cursor += length;
	return true;
}

static bool parse_bounds(struct parser *parser, struct bound *low, struct bound *high)
{
	if (!expect(parser, ':', "\":\" after the name, as in @ram:[4 +inf]") ||
	    !expect(parser, '[', "\"[\" and two bounds, as in @ram:[4 +inf]") ||
	    !parse_bound(parser, low))
		return false;
	take(parser, ',');
	if (!parse_bound(parser, high))
		return false;
	if (peek(parser) == ')')
		return refuse_here(parser, "\"]\" (to exclude a bound, put \"(\" before it)");
	return expect(parser, ']', "\"]\" after the two bounds");
}

static struct condition *parse_range(struct parser *parser)
{
	const char *start = parser->cursor - 1;
	size_t length = attribute_name_length(parser->cursor);
	g_autofree char *name = g_strndup(parser->cursor, length);
	struct bound low = {0};
	struct bound high = {0};

	if (length == 0) {
		refuse_here(parser, "an attribute's name right after \"@\"");
		return NULL;
	}
	if (!attribute_name_check(name, parser->error))
		return NULL;
	parser->cursor += length;
	if (!parse_bounds(parser, &low, &high))
		return NULL;

	struct condition *range = condition_range(name, low, high);

	if (range->low <= range->high && range->low < INFINITY)
		return range;
	refuse(parser->error, PROBLEM_INVALID, "no number lies in %s; the lower bound comes first",
	       range->text);
	parser->cursor = start;
	condition_free(range);
	return NULL;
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
		operand = parse_range(parser);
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
			for (guint i = 0; i < operands->len; i++)
				condition_free(g_ptr_array_index(operands, i));
			g_ptr_array_unref(operands);
			return NULL;
		}
		g_ptr_array_add(operands, operand);
	} while (join_goes_on(parser, kind));
	return condition_join(kind, operands);
}

static bool check_length(const char *text, GError **error)
{
	if (strlen(text) <= CONDITION_LENGTH_MAX)
		return true;
	return refuse(error, PROBLEM_INVALID,
	              "the condition is too long: it has %zu characters, and may have %d",
	              strlen(text), CONDITION_LENGTH_MAX);
}

struct condition *condition_parse(const char *text, GError **error)
{
	struct parser parser = {.cursor = text, .error = error};

	if (!check_length(text, error))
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
	if (check_length(condition->text, error))
		return condition;
	condition_free(condition);
	return NULL;
}
