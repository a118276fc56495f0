#include "sched/cluster/leader/nomination.h"

/* A node that has not sent its nominees in this time is left out. */
#define NOMINATION_MS 1000

static_assert(CLUSTER_NODES_MAX <= 32, "`awaited` has a bit for each node");

void nomination_init(struct nomination *nomination)
{
	*nomination = (struct nomination){0};
	for (unsigned node = 0; node < CLUSTER_NODES_MAX; node++)
		nomination->nominees[node] = g_array_new(FALSE, FALSE, sizeof(struct nominee));
}

void nomination_free(struct nomination *nomination)
{
	for (unsigned node = 0; node < CLUSTER_NODES_MAX; node++)
		g_array_unref(nomination->nominees[node]);
}

void nomination_start(struct nomination *nomination, const struct core *core,
                      GByteArray *const frames[CLUSTER_NODES_MAX])
{
	const struct settings *settings = core_settings(core);
	int64_t now = core_now(core);

	if (settings->mode != MODE_OFFLINE || nomination->awaited != 0 || nomination->count > 0 ||
	    now - nomination->started < settings->tick)
		return;
	nomination->number++;
	nomination->started = now;
	nomination->attribute_list = settings->attributes.id;
	for (unsigned i = 0; i < CLUSTER_NODES_MAX; i++) {
		if (frames[i] == NULL)
			continue;
		code_number(NEW_MESSAGE(frames[i], MESSAGE_NOMINATION), nomination->number,
		            UINT64_MAX);
		nomination->awaited |= 1U << i;
	}
}

void nomination_read_nominee(struct nomination *nomination, unsigned node, struct codec *codec)
{
	struct nominee nominee = {0};
	uint32_t attribute_list = 0;

	code_nominee(codec, &nominee, &attribute_list);
	if ((nomination->awaited >> node & 1) == 0 || attribute_list != nomination->attribute_list)
		return;
	g_array_append_val(nomination->nominees[node], nominee);
	nomination->count++;
}

void nomination_stop_awaiting(struct nomination *nomination, unsigned node)
{
	nomination->awaited &= ~(1U << node);
}

GPtrArray *nomination_merge(const struct nomination *nomination)
{
	guint count = MIN(nomination->count, MERGED_NOMINEES_MAX);
	GPtrArray *merged = g_ptr_array_sized_new(count);
	guint taken[CLUSTER_NODES_MAX] = {0};

	while (merged->len < count) {
		struct nominee *earliest = NULL;
		unsigned from = 0;

		for (unsigned node = 0; node < CLUSTER_NODES_MAX; node++) {
			const GArray *walk = nomination->nominees[node];

			if (taken[node] == walk->len)
				continue;

			struct nominee *next = &g_array_index(walk, struct nominee, taken[node]);

			if (earliest == NULL || next->position < earliest->position) {
				earliest = next;
				from = node;
			}
		}
		g_ptr_array_add(merged, earliest);
		taken[from]++;
	}
	return merged;
}

void nomination_finish(struct nomination *nomination, struct core *core)
{
	if (nomination->awaited != 0 && core_now(core) - nomination->started < NOMINATION_MS)
		return;
	nomination->awaited = 0;
	if (nomination->count == 0)
		return;

	g_autoptr(GPtrArray) merged = nomination_merge(nomination);

	/* A binder that is in the middle of its tick takes the last one first, as they lie. */
	for (guint i = merged->len; i-- > 0;)
		core_nominate(core, merged->pdata[i], nomination->attribute_list);
	for (unsigned node = 0; node < CLUSTER_NODES_MAX; node++)
		g_array_set_size(nomination->nominees[node], 0);
	nomination->count = 0;
}
