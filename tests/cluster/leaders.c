/* Where a term's control loop lets the owners give their commands, and is audited. */
#include "sched/cluster/leader/standby.h"
#include "sched/cluster/leader/term.h"
#include "sched/committer.h"
#include "sched/core/state.h"
#include "shm/base/xxh.h"
#include "tests/cluster/cluster.h"
#include "tests/system/ledger.h"

#define COMMANDS_PAUSE (25 * MS)

/* Less than the gap that the control loop takes for a stall, and leaves out. */
#define RACE_STEP_MS 400

/* Makes the term's core the one that tests/system commands and audits. */
static struct world *look_at(const struct process *process)
{
	struct world *world = process->cluster->world;
	struct core *core = process->leader->turn->core;

	world->server.core = core;
	world->server.shm = core->model.shm;
	world->server.stepped_at = process->leader->stepped_at;
	world->keeps_old_format = core->model.keeps_old_format;
	return world;
}

WRAPS(term_begin);
struct term *__wrap_term_begin(const struct term_setup *setup, const struct settings *settings)
{
	struct process *process = this_process();
	struct cluster *cluster = process->cluster;

	tell(cluster->world, "node %u: term %" PRId64 " begins", process->host, setup->number);
	process->leader = g_new0(struct leader, 1);
	g_ptr_array_add(cluster->leaders, process->leader);
	return __real_term_begin(setup, settings);
}

/* No fault here lasts so long that a node should give itself up. */
WRAPS(term_has_hung);
bool __wrap_term_has_hung(struct term *term)
{
	require(!__real_term_has_hung(term));
	return false;
}

WRAPS(turn_start);
bool __wrap_turn_start(struct turn *turn, GError **error)
{
	static const size_t limits[] = {1, 3, COMMIT_EVENTS_MAX, COMMIT_EVENTS_MAX};
	struct process *process = this_process();
	struct cluster *cluster = process->cluster;

	process->leader->turn = turn;
	turn->events_max = DRAW_FROM(cluster->world, limits);
	slices_draw(look_at(process));
	/* Every holder has a whole heartbeat timeout again, from the stored clock on. */
	if (process->leader->commit_known == cluster->last_commit)
		ledger_hear_all(cluster->world->ledger, cluster->world->ledger->server.clock);
	return __real_turn_start(turn, error);
}

/* A leader that has been replaced does not know it, and takes commands too. */
WRAPS(api_act);
void __wrap_api_act(struct api *api)
{
	struct process *process = this_process();
	struct cluster *cluster = process->cluster;
	struct leader *leader = process->leader;
	struct core *core = leader->turn->core;

	leader->stepped_at = core_now(core);
	__real_api_act(api);
	if (cluster->now < leader->next_commands || process->is_dead)
		return;
	leader->next_commands = cluster->now + COMMANDS_PAUSE;
	owner_act(look_at(process));
	for (uint8_t phone = 0; phone < REGULARS && !cluster->world->stormy; phone++)
		core_reinstate(core, &(struct device_id){{phone}});
	cluster->met[MET_TWO_LEADERS] += leader->commit_known != cluster->last_commit;
	cluster->met[core->model.settings.mode == MODE_ONLINE ? MET_ONLINE : MET_OFFLINE]++;
}

static void audit_leader(struct process *process)
{
	struct cluster *cluster = process->cluster;
	struct leader *leader = process->leader;
	struct world *world = look_at(process);
	const struct model *model = &world->server.core->model;
	bool is_ahead = leader->turn->events > 0;

	if (leader->commit_published != cluster->last_commit || draw(world, 64) == 0) {
		audit_shown(world);
		if (!is_ahead)
			audit_server(world);
	}
	leader->commit_published = cluster->last_commit;
	cluster->is_at_rest = !is_ahead && model->unfinished.length == 0;
	if (cluster->is_at_rest)
		require(model->leases + model->bindings == 0);
}

/* The turn's commit has been published, and its frames are on their way. */
WRAPS(api_respond);
void __wrap_api_respond(struct api *api)
{
	struct process *process = this_process();
	struct cluster *cluster = process->cluster;
	struct shm *shm = process->leader->turn->core->model.shm;

	__real_api_respond(api);
	/* The reply to a commit may come after a restore has undone it. */
	if (process->leader->commit_known != cluster->last_commit) {
		process->leader->commit_published = process->leader->commit_known;
		return;
	}
	audit_leader(process);
	heartbeats_after_leader_turn(cluster, process->leader);
	if (cluster->races_left > 0) {
		cluster->races_left--;
		shm_set_clock(shm, shm_now(shm) + RACE_STEP_MS);
	}
}

/* A node that has read all that follows from the latest commit shows its workers just that. */
void audit_node(struct process *process)
{
	struct cluster *cluster = process->cluster;

	if (process->commit_audited == cluster->last_commit || process->uplink == NULL ||
	    !node_serves(process->node))
		return;

	const struct leader *leader = socket_leader(process->uplink);

	if (leader == NULL || leader->commit_published != cluster->last_commit ||
	    !socket_has_read_all(process->uplink))
		return;
	audit_table(cluster->world, process->shm);
	process->commit_audited = cluster->last_commit;
	cluster->met[MET_AUDITED_NODE]++;
}

/* The product cleans only a log of over a megabyte, which no storm writes. */
WRAPS(log_index_copy_oldest);
int64_t __wrap_log_index_copy_oldest(const struct log_index *index, GByteArray *out, size_t size,
                                     int64_t next)
{
	struct cluster *cluster = this_process()->cluster;

	if (size == 0 && mishap(cluster->world, 20)) {
		size = 1 + draw(cluster->world, 4000);
		cluster->met[MET_CLEANING]++;
	}
	return __real_log_index_copy_oldest(index, out, size, next);
}

/* A stale standby takes itself to have the chunks that came after its last poll. */
WRAPS(standby_lend);
struct log_index *__wrap_standby_lend(struct standby *standby)
{
	struct cluster *cluster = this_process()->cluster;
	struct log_index *index = __real_standby_lend(standby);
	bool is_behind = index->next > 0 && index->next < cluster->next_chunk;

	cluster->met[MET_STANDBY_BEHIND] += is_behind;
	if (is_behind && cluster->defect == DEFECT_STALE_STANDBY) {
		g_autoptr(GBytes) last = read_chunk(cluster, cluster->next_chunk - 1);

		index->next = cluster->next_chunk;
		index->last_digest =
			XXH3_64bits(g_bytes_get_data(last, NULL), g_bytes_get_size(last));
	}
	return index;
}

WRAPS(committer_begin);
void __wrap_committer_begin(struct committer *committer)
{
	struct process *process = this_process();
	struct intake *intake = process->leader->turn->intake;

	if (process->cluster->defect == DEFECT_EARLY_ANSWER) {
		intake->operations->send(intake);
		intake->operations->seal(intake);
	}
	__real_committer_begin(committer);
}
