#include "sched/cluster/leader/nomination.h"

/* A node that has not sent its nominees in this time is left out. */
#define NOMINATION_MS 1000

static_assert(CLUSTER_NODES_MAX <= 32, "`awaited` has a bit for each node");

void nomination_init(struct nomination *nomination)
{
	*nomination =
		(struct nomination){.nominees = g_array_new(FALSE, FALSE, sizeof(struct nominee))};
}

void nomination_free(struct nomination *nomination)
{
	g_array_unref(nomination->nominees);
}

void nomination_start(struct nomination *nomination, const struct core *core,
                      GByteArray *const frames[CLUSTER_NODES_MAX])
{
	const struct settings *settings = core_settings(core);
	int64_t now = core_now(core);

	if (settings->mode != MODE_OFFLINE || nomination->awaited != 0 ||
	    nomination->nominees->len > 0 || now - nomination->started < settings->tick)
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
	if ((nomination->awaited >> node & 1) != 0 && attribute_list == nomination->attribute_list)
		g_array_append_val(nomination->nominees, nominee);
}

void nomination_stop_awaiting(struct nomination *nomination, unsigned node)
{
	nomination->awaited &= ~(1U << node);
}

void nomination_finish(struct nomination *nomination, struct core *core)
{
	if (nomination->awaited != 0 && core_now(core) - nomination->started < NOMINATION_MS)
		return;
	for (guint i = 0; i < nomination->nominees->len; i++)
		core_nominate(core, &g_array_index(nomination->nominees, struct nominee, i),
		              nomination->attribute_list);
	g_array_set_size(nomination->nominees, 0);
	nomination->awaited = 0;
}
