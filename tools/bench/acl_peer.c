#include "tools/bench/acl_peer.h"

#include <assert.h>
#include <err.h>
#include <glib.h>
#include <sys/mman.h>

#include <rte_acl.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_malloc.h>
#include <rte_memory.h>

#define FIELDS (1 + ACL_ATTRIBUTES)
#define CELLS 4096

RTE_ACL_RULE_DEF(rule, FIELDS);

/* A value's rank is the number of cuts at or below it. Even cells give it nearly at once. */
struct ranking {
	GArray *cuts; /* ascending, and then a NaN */
	double start;
	double cells_per_unit;
	uint16_t cuts_before[CELLS];
};

/* rte_acl wants a first field of one byte, and then groups of four bytes. */
struct input {
	uint8_t unused[4];
	uint8_t ranks[ACL_ATTRIBUTES];
};

struct run {
	struct rte_acl_ctx *context;
	uint8_t *ranks[ACL_ATTRIBUTES]; /* by a key's rank */
};

struct acl_peer {
	struct ranking rankings[ACL_ATTRIBUTES];
	size_t bytes;
	size_t run_count;
	struct run runs[];
};

static const struct {
	const char *name;
	enum rte_acl_classify_alg algorithm;
} methods[] = {
	{"scalar", RTE_ACL_CLASSIFY_SCALAR},       {"sse", RTE_ACL_CLASSIFY_SSE},
	{"avx2", RTE_ACL_CLASSIFY_AVX2},           {"avx512x16", RTE_ACL_CLASSIFY_AVX512X16},
	{"avx512x32", RTE_ACL_CLASSIFY_AVX512X32}, {"neon", RTE_ACL_CLASSIFY_NEON},
};

static int advise_huge_pages(const struct rte_memseg_list *list, void *unused)
{
	(void)unused;
	madvise(list->base_va, list->len, MADV_HUGEPAGE);
	return 0;
}

void acl_start(void)
{
	char *arguments[] = {"matcher",
	                     "--no-huge",
	                     "-m",
	                     "4096",
	                     "--no-pci",
	                     "--no-shconf",
	                     "--no-telemetry",
	                     "--log-level=*:error",
	                     "--force-max-simd-bitwidth=512"};

	if (rte_eal_init(G_N_ELEMENTS(arguments), arguments) < 0)
		errx(EXIT_FAILURE, "cannot start DPDK: %s", rte_strerror(rte_errno));
	/* Plans get transparent huge pages, so the tries do. */
	rte_memseg_list_walk(advise_huge_pages, NULL);
}

static int compare_cuts(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static size_t cell_of(const struct ranking *ranking, double value)
{
	double cell = (value - ranking->start) * ranking->cells_per_unit;

	cell = cell > 0 ? cell : 0;
	return (int)(cell < CELLS - 1 ? cell : CELLS - 1);
}

static uint16_t rank_of(const struct ranking *ranking, double value)
{
	const double *cuts = (const double *)ranking->cuts->data;
	size_t rank = ranking->cuts_before[cell_of(ranking, value)];

	/* Two steps without a branch nearly always do. */
	rank += cuts[rank] <= value;
	rank += cuts[rank] <= value;
	while (cuts[rank] <= value)
		rank++;
	return rank;
}

static void make_ranking(struct ranking *ranking, const struct box *boxes, uint32_t box_count,
                         size_t value)
{
	GArray *all = g_array_new(false, false, sizeof(double));

	for (const struct box *box = boxes; box < boxes + box_count; box++)
		g_array_append_vals(
			all, (double[]){box->low[value], nextafter(box->high[value], INFINITY)}, 2);
	g_array_sort(all, compare_cuts);

	double *cuts = (double *)all->data;
	size_t count = 1;

	for (size_t i = 1; i < all->len; i++)
		if (cuts[i] != cuts[count - 1])
			cuts[count++] = cuts[i];
	if (count > UINT16_MAX)
		errx(EXIT_FAILURE, "an attribute has %zu bounds, too many for two bytes", count);
	ranking->start = cuts[0];
	ranking->cells_per_unit = CELLS / (cuts[count - 1] - cuts[0]);
	for (size_t cell = 0, passed = 0; cell < CELLS; cell++) {
		while (passed < count && cell_of(ranking, cuts[passed]) < cell)
			passed++;
		ranking->cuts_before[cell] = passed;
	}
	ranking->cuts = g_array_append_vals(g_array_set_size(all, count), &(double){NAN}, 1);
}

static uint8_t *rank_within_run(const struct ranking *ranking, const struct box *boxes,
                                uint32_t count, size_t value)
{
	uint8_t *ranks = g_new0(uint8_t, ranking->cuts->len + 1);

	for (const struct box *box = boxes; box < boxes + count; box++) {
		ranks[rank_of(ranking, box->low[value])] = 1;
		ranks[rank_of(ranking, box->high[value]) + 1] = 1;
	}
	for (size_t i = 1; i <= ranking->cuts->len; i++)
		ranks[i] += ranks[i - 1];
	return ranks;
}

/* A key that matches no rule gives 0, so a box's number is stored with 1 added. */
static void add_rule(const struct acl_peer *peer, struct run *run, const struct box *box,
                     uint32_t number)
{
	struct rule rule = {.data = {.category_mask = 1,
	                             .priority = RTE_ACL_MAX_PRIORITY - (int32_t)number,
	                             .userdata = number + 1}};

	for (size_t i = 0; i < ACL_ATTRIBUTES; i++) {
		const struct ranking *ranking = &peer->rankings[i];

		rule.field[1 + i].value.u8 = run->ranks[i][rank_of(ranking, box->low[i])];
		rule.field[1 + i].mask_range.u8 = run->ranks[i][rank_of(ranking, box->high[i])];
	}

	int result = rte_acl_add_rules(run->context, (struct rte_acl_rule *)&rule, 1);

	if (result != 0)
		errx(EXIT_FAILURE, "rte_acl refuses box %u: %s", number, rte_strerror(-result));
}

static size_t heap_bytes(void)
{
	struct rte_malloc_socket_stats stats = {0};

	rte_malloc_get_socket_stats(0, &stats);
	return stats.heap_allocsz_bytes;
}

/* Returns the size of the tries. */
static size_t build_tries(struct rte_acl_ctx *context)
{
	/* With `max_size` it builds fewer tries, which are larger and were no quicker. */
	struct rte_acl_config config = {
		.num_categories = 1,
		.num_fields = FIELDS,
		.defs = {{.type = RTE_ACL_FIELD_TYPE_BITMASK, .size = 1}},
	};
	size_t before = heap_bytes();

	for (size_t i = 0; i < ACL_ATTRIBUTES; i++) {
		config.defs[1 + i] = (struct rte_acl_field_def){
			.type = RTE_ACL_FIELD_TYPE_RANGE,
			.size = 1,
			.field_index = 1 + i,
			.input_index = 1,
			.offset = offsetof(struct input, ranks) + i,
		};
	}

	int result = rte_acl_build(context, &config);

	if (result != 0)
		errx(EXIT_FAILURE, "rte_acl cannot build its tries: %s", rte_strerror(-result));
	return heap_bytes() - before;
}

static void add_run(struct acl_peer *peer, const struct box *boxes, uint32_t first, uint32_t count)
{
	struct run *run = &peer->runs[peer->run_count++];
	g_autofree char *name = g_strdup_printf("from %u", first);

	run->context = rte_acl_create(&(struct rte_acl_param){
		.name = name,
		.socket_id = SOCKET_ID_ANY,
		.rule_size = RTE_ACL_RULE_SZ(FIELDS),
		.max_rule_num = count,
	});
	if (run->context == NULL)
		errx(EXIT_FAILURE, "cannot start rte_acl: %s", rte_strerror(rte_errno));
	for (size_t i = 0; i < ACL_ATTRIBUTES; i++)
		run->ranks[i] = rank_within_run(&peer->rankings[i], &boxes[first], count, i);
	for (uint32_t box = first; box < first + count; box++)
		add_rule(peer, run, &boxes[box], box);
	peer->bytes += build_tries(run->context);
}

struct acl_peer *acl_build(const struct box *boxes, uint32_t count, uint32_t run_length)
{
	struct acl_peer *peer =
		g_malloc0(sizeof(*peer) + (count / run_length + 1) * sizeof(struct run));

	assert(run_length <= ACL_RUN_MAX);
	for (size_t i = 0; i < ACL_ATTRIBUTES; i++)
		make_ranking(&peer->rankings[i], boxes, count, i);
	for (uint32_t first = 0; first < count; first += run_length)
		add_run(peer, boxes, first, MIN(run_length, count - first));
	return peer;
}

void acl_free(struct acl_peer *peer)
{
	for (struct run *run = peer->runs; run < peer->runs + peer->run_count; run++) {
		for (size_t i = 0; i < ACL_ATTRIBUTES; i++)
			g_free(run->ranks[i]);
		rte_acl_free(run->context);
	}
	for (size_t i = 0; i < ACL_ATTRIBUTES; i++)
		g_array_unref(peer->rankings[i].cuts);
	g_free(peer);
}

size_t acl_bytes(const struct acl_peer *peer)
{
	return peer->bytes;
}

const char *acl_method_name(size_t method)
{
	return method < G_N_ELEMENTS(methods) ? methods[method].name : NULL;
}

bool acl_use_method(struct acl_peer *peer, size_t method)
{
	for (size_t i = 0; i < peer->run_count; i++)
		if (rte_acl_set_ctx_classify(peer->runs[i].context, methods[method].algorithm) != 0)
			return false;
	return true;
}

void acl_make_keys(const struct acl_peer *peer, const struct device_profile *profiles, size_t count,
                   struct acl_key *keys)
{
	for (size_t i = 0; i < ACL_ATTRIBUTES; i++)
		for (size_t key = 0; key < count; key++)
			keys[key].ranks[i] = rank_of(&peer->rankings[i], profiles[key].values[i]);
}

void acl_classify(const struct acl_peer *peer, const struct acl_key *keys, size_t count,
                  uint32_t *boxes)
{
	struct input inputs[ACL_BURST_MAX];
	const uint8_t *pointers[ACL_BURST_MAX];
	uint32_t results[ACL_BURST_MAX];
	uint32_t left[ACL_BURST_MAX]; /* the keys that have no box yet */

	assert(count <= ACL_BURST_MAX);
	for (size_t i = 0; i < count; i++) {
		inputs[i] = (struct input){0};
		pointers[i] = (const uint8_t *)&inputs[i];
		left[i] = i;
	}
	for (size_t number = 0; number < peer->run_count && count > 0; number++) {
		const struct run run = peer->runs[number];
		size_t kept = 0;

		for (size_t key = 0; key < count; key++)
#pragma GCC unroll 4
			for (size_t i = 0; i < ACL_ATTRIBUTES; i++)
				inputs[key].ranks[i] = run.ranks[i][keys[left[key]].ranks[i]];
		if (rte_acl_classify(run.context, pointers, results, count, 1) != 0)
			errx(EXIT_FAILURE, "rte_acl cannot classify");
		for (size_t key = 0; key < count; key++) {
			boxes[left[key]] = results[key] - 1;
			left[kept] = left[key];
			kept += results[key] == 0;
		}
		count = kept;
	}
}
