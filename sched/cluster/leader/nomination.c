#include "sched/cluster/leader/nomination.h"

#include "sched/cluster/membership/options.h"
#include "sched/core/remote.h"

#define PATIENCE_MS 1000

void call_init(struct call *call)
{
	*call = (struct call){.nominees = g_array_new(FALSE, FALSE, sizeof(struct nominee))};
}

void call_free(struct call *call)
{
	g_array_unref(call->nominees);
}

void call_make(struct call *call, struct core *core, GByteArray *const *frames)
{
	const struct settings *settings = core_settings(core);

	if (settings->mode != MODE_OFFLINE || call->awaited != 0 || call->nominees->len > 0 ||
	    core_now(core) - call->made < settings->tick)
		return;
	call->number++;
	call->made = core_now(core);
	call->attribute_list = settings->attributes.id;
	for (unsigned slot = 0; slot < CLUSTER_NODES_MAX; slot++) {
		if (frames[slot] == NULL)
			continue;

		struct codec codec = start_message(frames[slot], MESSAGE_CALL);

		code_number(&codec, call->number, UINT64_MAX);
		call->awaited |= 1U << slot;
	}
}

void call_add(struct call *call, unsigned slot, const struct nominee *nominee,
              uint32_t attribute_list)
{
	if ((call->awaited >> slot & 1) != 0 && attribute_list == call->attribute_list)
		g_array_append_vals(call->nominees, nominee, 1);
}

void call_note_answer(struct call *call, unsigned slot, uint64_t number)
{
	if (number == call->number)
		call->awaited &= ~(1U << slot);
}

void call_conclude(struct call *call, struct core *core)
{
	if (call->awaited != 0 && core_now(core) - call->made < PATIENCE_MS)
		return;
	for (guint i = 0; i < call->nominees->len; i++)
		core_nominate(core, &g_array_index(call->nominees, struct nominee, i),
		              call->attribute_list);
	g_array_set_size(call->nominees, 0);
	call->awaited = 0;
}
