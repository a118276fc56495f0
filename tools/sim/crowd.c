#include "tools/sim/crowd.h"

#include "tools/libmuster/constraint.h"
#include "tools/sim/chance.h"

/* So that two may be lost, as libmuster has it. */
#define PINGS_PER_HEARTBEAT 3

enum doing {
	LOOKING,
	HOLDING,
	WORKING,
};

struct member {
	struct pqueue_node node;
	enum doing doing;
	int64_t due;
	uint64_t number;
	size_t row;
	int64_t leaves;
	float speed;
	uint32_t tasks;
	struct lease_token lease;
	int64_t began;
	int64_t ends;
	uint32_t heartbeat_ms;
};

static bool wakes_before(const struct pqueue_node *a, const struct pqueue_node *b)
{
	const struct member *first = CONTAINER_OF(a, struct member, node);
	const struct member *second = CONTAINER_OF(b, struct member, node);

	return first->due != second->due ? first->due < second->due
	                                 : first->number < second->number;
}

void crowd_init(struct crowd *crowd, const struct scenario *scenario, struct server *server)
{
	*crowd = (struct crowd){scenario, server, .due.before = wakes_before};
}

void crowd_clear(struct crowd *crowd)
{
	for (uint32_t place = 1; place <= crowd->due.count; place++)
		g_free(CONTAINER_OF(crowd->due.nodes[place], struct member, node));
	pqueue_free(&crowd->due);
}

int64_t crowd_next_due(const struct crowd *crowd)
{
	const struct pqueue_node *first = pqueue_first(&crowd->due);

	return first != NULL ? CONTAINER_OF(first, struct member, node)->due : NEVER;
}

static int64_t now_of(const struct crowd *crowd)
{
	return core_now(crowd->server->core);
}

static uint32_t stay_left(const struct crowd *crowd, const struct member *member)
{
	int64_t left = member->leaves - now_of(crowd);

	return (uint32_t)CLAMP(left, 0, UINT32_MAX);
}

/* From here on, each function returns when the member next acts, or NEVER if it has gone. */
static int64_t look_again(const struct crowd *crowd, struct member *member, uint32_t delay_ms)
{
	member->doing = LOOKING;
	delay_ms = MAX(delay_ms, 1);
	return delay_ms < stay_left(crowd, member) ? now_of(crowd) + delay_ms : NEVER;
}

static int64_t work_on(const struct crowd *crowd, const struct member *member)
{
	if (member->heartbeat_ms == 0)
		return member->ends;
	return MIN(member->ends,
	           now_of(crowd) + MAX(member->heartbeat_ms / PINGS_PER_HEARTBEAT, 1));
}

static int64_t start_work(struct crowd *crowd, struct member *member,
                          const struct wire_assign *seat)
{
	const struct scenario *scenario = crowd->scenario;
	const struct options *options = scenario->options;
	double work = (double)scenario_job(scenario, seat->job - 1)->work;

	crowd->assigned++;
	if (options->dropout > 0 &&
	    chance(options->seed + member->tasks++, FOR_DROPOUT, member->number) < options->dropout)
		return NEVER;
	member->doing = WORKING;
	member->lease = seat->lease;
	member->heartbeat_ms = seat->heartbeat_ms;
	member->began = now_of(crowd);
	member->ends = member->began +
	               llround(work * scenario->population.fleet->work_scales[member->row]);
	return work_on(crowd, member);
}

static int64_t follow(struct crowd *crowd, struct member *member, const struct wire_reply *reply)
{
	switch (reply->header.type) {
	case WIRE_ASSIGN:
		return member->doing == WORKING ? work_on(crowd, member)
		                                : start_work(crowd, member, &reply->assign);
	case WIRE_HOLD:
		member->doing = HOLDING;
		member->lease = reply->hold.lease;
		return now_of(crowd) + MAX(reply->hold.delay_ms, 1);
	case WIRE_WAIT:
		return look_again(crowd, member, reply->wait.delay_ms);
	case WIRE_OFFER:
		return look_again(crowd, member, reply->offer.delay_ms);
	case WIRE_OK:
		member->speed = reply->ok.speed;
		return look_again(crowd, member, 0);
	default:
		/* After GONE, a device that was looking waits as long as a wanted one is told to.
		 */
		return look_again(crowd, member,
		                  member->doing == LOOKING
		                          ? crowd->scenario->options->config.settings.pacing.wanted
		                          : 0);
	}
}

static struct wire_request request_from(const struct member *member, enum wire_type type)
{
	return (struct wire_request){
		.header = {.type = type, .device = fleet_device_id(0, member->number)}};
}

static bool pick(const struct model *model, struct wire_bytes entries, struct wire_entry *entry)
{
	while (wire_entry_next(&entries, entry))
		if (entry->constraint.size == 0 || constraint_met(entry->constraint, model->whole))
			return true;
	return false;
}

static int64_t look(struct crowd *crowd, struct member *member)
{
	const struct scenario *scenario = crowd->scenario;
	const struct attribute_list *attributes = &scenario->options->config.settings.attributes;
	const struct model *model = &scenario->models[member->row];
	struct wire_request request = request_from(member, WIRE_CHECKIN);
	double values[DEVICE_ATTRIBUTES_MAX];
	uint8_t ticket[WIRE_TICKET_MAX];
	struct wire_reply reply;
	struct wire_entry entry;

	for (uint32_t i = 0; i < attributes->count; i++)
		values[i] =
			model->public.values[i] != VALUE_MISSING ? model->public.values[i] : NAN;
	request.profile =
		(struct wire_profile){attributes->id,          member->speed, attributes->count,
	                              scenario->runtime_count, values,        scenario->runtimes};
	request.checkin.stay_ms = stay_left(crowd, member);
	for (;;) {
		server_ask(crowd->server, &request, &reply);
		if (reply.header.type == WIRE_OFFER && pick(model, reply.entries, &entry))
			break;
		if (reply.header.type != WIRE_OFFER || reply.offer.cursor == 0)
			return follow(crowd, member, &reply);
		request.checkin.cursor = reply.offer.cursor;
	}
	memcpy(ticket, entry.ticket.data, entry.ticket.size);
	request.header.type = WIRE_ACCEPT;
	request.accept = (struct wire_accept){entry.job, entry.round, {ticket, entry.ticket.size}};
	server_ask(crowd->server, &request, &reply);
	return follow(crowd, member, &reply);
}

static int64_t tend_lease(struct crowd *crowd, struct member *member)
{
	bool is_done = member->doing == WORKING && now_of(crowd) >= member->ends;
	struct wire_request request = request_from(member, is_done ? WIRE_REPORT : WIRE_PING);
	struct wire_reply reply;

	request.lease = member->lease;
	request.report = (struct wire_report){
		.took_ms = (uint32_t)MIN(member->ends - member->began, UINT32_MAX),
		.stay_ms = stay_left(crowd, member)};
	server_ask(crowd->server, &request, &reply);
	return follow(crowd, member, &reply);
}

void crowd_admit(struct crowd *crowd, const struct arrival *arrival)
{
	struct member member = {.number = arrival->number,
	                        .row = arrival->row,
	                        .leaves = now_of(crowd) + arrival->stay};

	member.due = look(crowd, &member);
	if (member.due != NEVER)
		pqueue_put(&crowd->due,
		           &((struct member *)g_memdup2(&member, sizeof(member)))->node);
}

void crowd_wake_next(struct crowd *crowd)
{
	struct member *member = CONTAINER_OF(pqueue_first(&crowd->due), struct member, node);

	member->due = member->doing == LOOKING ? look(crowd, member) : tend_lease(crowd, member);
	if (member->due != NEVER) {
		pqueue_put(&crowd->due, &member->node);
	} else {
		pqueue_remove(&crowd->due, &member->node);
		g_free(member);
	}
}
