/* In place of a node's HTTP thread: clients who submit jobs, by way of its link to the leader. */
#include "sched/api/http/listener.h"
#include "sched/api/routes/routes.h"
#include "tests/cluster/cluster.h"
#include "tests/system/ledger.h"

struct listener {
	struct process *process;
	GQueue commands;
};

WRAPS(listener_start);
struct listener *__wrap_listener_start(int socket UNUSED, unsigned connections UNUSED,
                                       struct tokens *tokens UNUSED,
                                       struct tls_identity *tls UNUSED, GError **error UNUSED)
{
	struct listener *listener = g_new0(struct listener, 1);

	listener->process = this_process();
	return listener->process->listener = listener;
}

WRAPS(listener_stop);
void __wrap_listener_stop(struct listener *listener)
{
	require(g_queue_is_empty(&listener->commands));
	g_free(listener);
}

void client_submit(struct process *process)
{
	struct command *command = command_create();
	json_t *name = json_sprintf("a%u", ++process->cluster->submissions);

	tell(process->cluster->world, "node %u: %s is submitted", process->host,
	     json_string_value(name));
	require(route_command(command, "POST", "/v1/jobs"));
	command->body = json_pack("{so si si si ss}", "name", name, "demand", 1, "total_round", 1,
	                          "exec_timeout", 3, "payload", "a");
	enter_process(process);
	command->received = g_get_monotonic_time();
	g_queue_push_tail(&process->listener->commands, command);
}

static void take(void *owner, GQueue *commands)
{
	struct listener *listener = owner;

	while (!g_queue_is_empty(&listener->commands))
		g_queue_push_tail(commands, g_queue_pop_head(&listener->commands));
}

static unsigned count_stored(const struct ledger *ledger, const char *name)
{
	unsigned count = 0;

	for (uint32_t id = 1; id <= ledger->jobs->len; id++)
		count += g_str_equal(ledger_job(ledger, id)->spec->name, name);
	return count;
}

static void give_back(void *owner, struct command *command)
{
	struct cluster *cluster = ((struct listener *)owner)->process->cluster;
	const char *name = json_string_value(json_object_get(command->body, "name"));

	tell(cluster->world, "%s gets status %u", name, command->status);
	if (command->status == MHD_HTTP_SERVICE_UNAVAILABLE) {
		cluster->met[MET_REFUSED_SUBMISSION]++;
	} else {
		require(command->status == MHD_HTTP_CREATED);
		require(count_stored(cluster->world->ledger, name) == 1 ||
		        g_ascii_strtoull(name + 1, NULL, 10) <= cluster->lost_submissions);
		cluster->met[MET_SUBMISSION]++;
	}
	command_free(command);
}

static bool client_left(const struct command *command UNUSED)
{
	return false;
}

static void close_source(void *owner)
{
	((struct listener *)owner)->process->listener = NULL;
}

WRAPS(listener_source);
struct command_source __wrap_listener_source(struct listener *listener)
{
	return (struct command_source){take, give_back, client_left, close_source, -1, listener};
}
