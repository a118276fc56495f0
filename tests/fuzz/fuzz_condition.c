/* The condition parser, and its compiled forms against the plain evaluator. An input is text. */
#include "sched/spec/attributes.h"
#include "sched/spec/condition_tree.h"
#include "shm/typed/typed_value.h"
#include "tests/fuzz/fuzz.h"
#include "tools/libmuster/constraint.h"

#define DEVICES 12

/* A value on or beside a bound, or in a list. */
struct edge {
	double value;
	const char *text; /* of a list's value */
};

struct forms {
	const struct condition *parsed;
	const struct condition *settled; /* and then read from its text, as at a restart */
	const struct device_set *boxes;  /* NULL if refused, and so is `code` */
	GBytes *code;
	struct attribute_list attributes;
	bool has_wrong_type;
	bool differs_in_private; /* a device would read some leaf as another type */
	GArray *edges[DEVICE_VALUES];
};

static void add_edges(GArray *edges, double bound, enum attribute_type type)
{
	const double near[] = {nextafter(bound, -INFINITY), bound, nextafter(bound, INFINITY)};
	char text[VERSION_TEXT_SIZE];

	for (size_t i = 0; i < G_N_ELEMENTS(near); i++)
		if (type == ATTRIBUTE_VERSION ? version_format(near[i], text) : isfinite(near[i]))
			g_array_append_vals(edges, &(struct edge){near[i], NULL}, 1);
}

/* An attribute's first leaf gives its type, and its name decides where the leaf cannot. */
static enum attribute_type type_for(const struct condition *leaf)
{
	if (leaf->kind == CONDITION_ONE_OF)
		return leaf->attribute[0] == 't' ? ATTRIBUTE_TAGS : ATTRIBUTE_TEXT;
	return leaf->attribute[0] == 'v' ? ATTRIBUTE_VERSION : range_own_type(leaf);
}

/* Names past the list's capacity stay unknown, which expansion must refuse. */
static void gather(struct forms *forms, const struct condition *node)
{
	for (guint i = 0; node->operands != NULL && i < node->operands->len; i++)
		gather(forms, condition_operand(node, i));
	if (node->attribute == NULL)
		return;
	if (condition_value_index(&forms->attributes, node->attribute) < 0)
		attribute_list_add_typed(&forms->attributes, node->attribute, type_for(node), NULL);

	int index = condition_value_index(&forms->attributes, node->attribute);
	enum attribute_type type = value_type(&forms->attributes, index);

	if (index < 0 || !leaf_check(node, type, NULL)) {
		forms->has_wrong_type = true;
	} else if (node->kind == CONDITION_RANGE) {
		forms->differs_in_private |= type != range_own_type(node);
		add_edges(forms->edges[index], range_interval(node, type).low, type);
		add_edges(forms->edges[index], range_interval(node, type).high, type);
	} else {
		forms->differs_in_private |= node->has_separator;
		for (guint i = 0; i < node->texts->len; i++) {
			const struct listed_text *listed =
				&g_array_index(node->texts, struct listed_text, i);

			g_array_append_vals(forms->edges[index],
			                    &(struct edge){listed->hash, listed->text}, 1);
		}
	}
}

static const struct edge *pick_edge(const GArray *edges, uint64_t *random)
{
	*random = *random * 6364136223846793005U + 1442695040888963407U;

	guint pick = (*random >> 33) % (edges->len + 1);

	return pick < edges->len ? &g_array_index(edges, struct edge, pick) : NULL;
}

/* Gives both profiles a value. False if the device's own cannot hold it. */
static bool draw_value(const struct forms *forms, int index, uint64_t *random,
                       struct device_profile *device, struct muster_profile *own)
{
	enum attribute_type type = value_type(&forms->attributes, index);
	const struct edge *edge = pick_edge(forms->edges[index], random);
	char version[VERSION_TEXT_SIZE];

	device->values[index] =
		edge != NULL && type != ATTRIBUTE_TAGS ? edge->value : VALUE_MISSING;
	/* Speed is the server's to know, so it is no part of a device's own profile. */
	if (edge == NULL || index == DEVICE_SPEED)
		return edge == NULL;

	const char *name = forms->attributes.names[index];

	if (type == ATTRIBUTE_NUMBER)
		return muster_profile_set_private(own, name, edge->value) == 0;
	if (type == ATTRIBUTE_VERSION)
		return version_format(edge->value, version) &&
		       muster_profile_set_private_text(own, name, version) == 0;
	if (type == ATTRIBUTE_TEXT)
		return muster_profile_set_private_text(own, name, edge->text) == 0;

	const struct edge *second = pick_edge(forms->edges[index], random);
	g_autofree char *tags =
		g_strjoin(",", edge->text, second != NULL ? second->text : NULL, NULL);

	device->tags[device->tag_count++] = edge->value;
	if (second != NULL)
		device->tags[device->tag_count++] = second->value;
	return muster_profile_set_private_text(own, name, tags) == 0;
}

static void check_device(const struct forms *forms, uint64_t *random)
{
	struct muster_profile *own = muster_profile_new();
	struct device_profile device = {0};
	bool runs_code =
		forms->code != NULL && !forms->has_wrong_type && !forms->differs_in_private;
	bool every_clause = true;
	struct wire_bytes code;

	for (int i = 0; i < DEVICE_VALUES; i++)
		runs_code &= draw_value(forms, i, random, &device, own);

	bool holds = condition_holds(forms->parsed, &forms->attributes, &device);

	for (size_t i = 0; i < condition_clause_count(forms->parsed); i++)
		every_clause &= condition_holds(condition_clause(forms->parsed, i),
		                                &forms->attributes, &device);
	REQUIRE(every_clause == holds);
	REQUIRE(forms->boxes == NULL || device_set_holds(forms->boxes, &device) == holds);
	REQUIRE(forms->settled == NULL || forms->has_wrong_type ||
	        condition_holds(forms->settled, &forms->attributes, &device) == holds);
	if (runs_code) {
		code.data = g_bytes_get_data(forms->code, &code.size);
		REQUIRE(constraint_met(code, own) == holds);
	}
	muster_profile_free(own);
}

static void check_refusal(const void *result, GError **error)
{
	REQUIRE((result == NULL) == (*error != NULL));
	REQUIRE(*error == NULL || g_utf8_validate((*error)->message, -1, NULL));
	g_clear_error(error);
}

/* Clients send this spelling and the store keeps it, so it must parse, and stay the same. */
static struct condition *respell(const struct condition *condition)
{
	struct condition *respelt = condition_parse(condition_text(condition), NULL);

	REQUIRE(respelt != NULL);
	REQUIRE(strcmp(condition_text(respelt), condition_text(condition)) == 0);
	return respelt;
}

static void check_forms(const struct condition *parsed)
{
	struct forms forms = {.parsed = parsed};
	struct condition *sent = respell(parsed);
	uint64_t random = g_str_hash(condition_text(parsed));
	GError *error = NULL;

	attribute_list_init(&forms.attributes);
	for (int i = 0; i < DEVICE_VALUES; i++)
		forms.edges[i] = g_array_new(FALSE, FALSE, sizeof(struct edge));
	gather(&forms, parsed);

	struct condition *stored =
		condition_settle(&sent, &forms.attributes, NULL) ? respell(sent) : NULL;
	device_set_auto_t *boxes = condition_expand(parsed, &forms.attributes, &error);

	check_refusal(boxes, &error);
	REQUIRE(boxes == NULL || !forms.has_wrong_type);
	REQUIRE(boxes == NULL || stored == NULL ||
	        condition_check_settled(stored, &forms.attributes, NULL));

	g_autoptr(GBytes) code = condition_code(parsed, &error);

	check_refusal(code, &error);
	forms.settled = stored;
	forms.boxes = boxes;
	forms.code = code;
	for (int number = 0; number < DEVICES; number++)
		check_device(&forms, &random);
	for (int i = 0; i < DEVICE_VALUES; i++)
		g_array_unref(forms.edges[i]);
	condition_free(stored);
	condition_free(sent);
}

void fuzz_try(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	GError *error = NULL;
	struct condition *parsed = condition_parse(text, &error);

	check_refusal(parsed, &error);
	if (parsed != NULL)
		check_forms(parsed);
	condition_free(parsed);
}

void fuzz_write_seeds(void)
{
	static const char *const seeds[] = {
		"*",
		"@CPU:[0 10], @MEM: [300, 500]",
		"@ram:[(4 (8.1] --@a.b-c:[-1e-3 20261225]",
		"(@ram:[8 +inf] | @cpu_f:[12 +inf]) -@android_os:[-inf 9]",
		"-(@a:[(-inf +inf] | -(* @muster.speed:[.5 (inf]))",
		"@a:[-9007199254740991 4.9e-324] | @a:[-0 0.30000000000000004]",
		"(@a:[1 1]|@b:[1 1]) (@c:[1 1]|@d:[1 1]) -(@e:[1 2] @f:[1 2]) -@g:[1 2] -@h:[1 2]",
		"-(-(-(-(-(-(-(-(-(-(-(-(-(-(-(-(@a:[1 2]|*) *)|@b:[1 2]))))))))))))))",
		"@v:[3.9 (3.10] | @w:[(v1.2.3-beta 2.0+x] -@n:[3.10 04]",
		"@c:{DE | fr | \"Côte d'Ivoire\" | a\\,b} -@c:{de} | -@c:{New York}",
		"@t:{x86 | arm} @t:{arm | mips} -@t:{a} -(@t:{b} | @tt:{a} @c:{a})",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(seeds); i++)
		fuzz_seed(seeds[i], strlen(seeds[i]));
}
