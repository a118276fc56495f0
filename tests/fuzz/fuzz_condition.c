/* The condition parser, and its compiled forms against the plain evaluator. An input is text. */
#include "sched/spec/attributes.h"
#include "sched/spec/condition_tree.h"
#include "tests/fuzz/fuzz.h"
#include "tools/libmuster/constraint.h"

#define DEVICES 12

struct forms {
	const struct condition *parsed;
	const struct condition *respelt;
	const struct device_set *boxes; /* NULL if refused, and so is `code` */
	GBytes *code;
	struct attribute_list attributes;
	/* For each attribute, the values on and beside its bounds. */
	GArray *edges[DEVICE_VALUES];
};

static void add_edges(GArray *edges, double bound)
{
	const double near[] = {nextafter(bound, -INFINITY), bound, nextafter(bound, INFINITY)};

	for (size_t i = 0; i < G_N_ELEMENTS(near); i++)
		if (isfinite(near[i]))
			g_array_append_val(edges, near[i]);
}

/* Names past the list's capacity stay unknown, which expansion must refuse. */
static void gather(struct forms *forms, const struct condition *node)
{
	for (guint i = 0; node->operands != NULL && i < node->operands->len; i++)
		gather(forms, condition_operand(node, i));
	if (node->kind != CONDITION_RANGE)
		return;
	if (condition_value_index(&forms->attributes, node->attribute) < 0)
		attribute_list_add(&forms->attributes, node->attribute, NULL);

	int index = condition_value_index(&forms->attributes, node->attribute);

	if (index >= 0) {
		add_edges(forms->edges[index], node->low);
		add_edges(forms->edges[index], node->high);
	}
}

static void check_code(const struct forms *forms, const struct device_profile *device, bool holds)
{
	struct muster_profile *profile = muster_profile_new();
	struct wire_bytes code;

	for (uint32_t i = 0; i < forms->attributes.count; i++)
		if (device->values[i] != VALUE_MISSING)
			REQUIRE(muster_profile_set_private(profile, forms->attributes.names[i],
			                                   device->values[i]) == 0);
	code.data = g_bytes_get_data(forms->code, &code.size);
	REQUIRE(constraint_met(code, profile) == holds);
	muster_profile_free(profile);
}

static void check_device(const struct forms *forms, const struct device_profile *device)
{
	bool holds = condition_holds(forms->parsed, &forms->attributes, device);
	bool every_clause = true;

	for (size_t i = 0; i < condition_clause_count(forms->parsed); i++)
		every_clause &= condition_holds(condition_clause(forms->parsed, i),
		                                &forms->attributes, device);
	REQUIRE(every_clause == holds);
	REQUIRE(condition_holds(forms->respelt, &forms->attributes, device) == holds);
	REQUIRE(forms->boxes == NULL || device_set_holds(forms->boxes, device) == holds);
	/* Speed is the server's to know, so it is no part of a device's own profile. */
	if (forms->code != NULL && device->values[DEVICE_SPEED] == VALUE_MISSING)
		check_code(forms, device, holds);
}

static void check_devices(const struct forms *forms)
{
	uint64_t random = g_str_hash(condition_text(forms->parsed));

	for (int number = 0; number < DEVICES; number++) {
		struct device_profile device = {0};

		for (int i = 0; i < DEVICE_VALUES; i++) {
			const GArray *edges = forms->edges[i];

			random = random * 6364136223846793005U + 1442695040888963407U;

			guint pick = (random >> 33) % (edges->len + 1);

			device.values[i] = pick < edges->len ? g_array_index(edges, double, pick)
			                                     : VALUE_MISSING;
		}
		check_device(forms, &device);
	}
}

static void check_refusal(const void *result, GError **error)
{
	REQUIRE((result == NULL) == (*error != NULL));
	REQUIRE(*error == NULL || g_utf8_validate((*error)->message, -1, NULL));
	g_clear_error(error);
}

static void check_forms(const struct condition *parsed, const struct condition *respelt)
{
	struct forms forms = {.parsed = parsed, .respelt = respelt};
	GError *error = NULL;

	attribute_list_init(&forms.attributes);
	for (int i = 0; i < DEVICE_VALUES; i++)
		forms.edges[i] = g_array_new(FALSE, FALSE, sizeof(double));
	gather(&forms, parsed);

	g_autofree struct device_set *boxes = condition_expand(parsed, &forms.attributes, &error);

	check_refusal(boxes, &error);

	g_autoptr(GBytes) code = condition_code(parsed, &error);

	check_refusal(code, &error);
	forms.boxes = boxes;
	forms.code = code;
	check_devices(&forms);
	for (int i = 0; i < DEVICE_VALUES; i++)
		g_array_unref(forms.edges[i]);
}

void fuzz_try(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	GError *error = NULL;
	struct condition *parsed = condition_parse(text, &error);

	check_refusal(parsed, &error);
	if (parsed == NULL)
		return;

	/* The store keeps this spelling, so a restart depends on it. */
	struct condition *respelt = condition_parse(condition_text(parsed), NULL);

	REQUIRE(respelt != NULL);
	REQUIRE(strcmp(condition_text(respelt), condition_text(parsed)) == 0);
	check_forms(parsed, respelt);
	condition_free(respelt);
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
	};

	for (size_t i = 0; i < G_N_ELEMENTS(seeds); i++)
		fuzz_seed(seeds[i], strlen(seeds[i]));
}
