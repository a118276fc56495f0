/* The handlers of /v1/drain, which concerns the server or node that is reached and no other. */
#include "sched/api/routes/routes.h"
#include "sched/spec/duration.h"

static void set_drained(const struct route_args *args, bool is_drained)
{
	const struct api_context *context = args->context;

	if (context->kind == API_LEADER || shm_is_drained(context->shm) == is_drained)
		return;
	shm_set_drained(context->shm, is_drained);
	if (is_drained)
		g_message("drained: no new offers are made here, and holders are served on");
	else
		g_message("no longer drained: offers are made here again");
}

void start_drain(const struct route_args *args)
{
	set_drained(args, true);
}

void end_drain(const struct route_args *args)
{
	set_drained(args, false);
}

/* -1 if it is not known. */
static int64_t count_holders(const struct api_context *context)
{
	if (context->kind == API_NODE)
		return context->node.count_holders(context->node.owner);
	return context_may_read_core(context) ? (int64_t)view_lease_count(context->core) : -1;
}

json_t *show_drain(const struct route_args *args)
{
	const struct api_context *context = args->context;
	int64_t began = context->shm->drained_at;

	/* A leader's control thread may not read its node's plan, and is never asked. */
	if (began == 0 || context->kind == API_LEADER)
		return json_pack("{sb sn sn sn sb}", "drained", false, "ago", "offers_lapse",
		                 "holders", "done", false);

	int64_t ago = (g_get_monotonic_time() - began) / G_TIME_SPAN_MILLISECOND;
	int64_t lapse = MAX(plan_current(context->shm)->rules.offer_ttl_ms - ago, 0);
	int64_t holders = count_holders(context);

	return json_pack("{sb so so so sb}", "drained", true, "ago", duration_to_json(ago),
	                 "offers_lapse", duration_to_json(lapse), "holders",
	                 holders >= 0 ? json_integer(holders) : json_null(), "done",
	                 lapse == 0 && holders == 0);
}
