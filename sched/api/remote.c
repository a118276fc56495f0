#include "sched/api/remote.h"

#include <microhttpd.h>

#include "sched/api/desk.h"
#include "sched/api/routes/request.h"
#include "sched/api/routes/routes.h"

/* Each node has its own limit, on connections. */
#define WAITERS_MAX 100000

struct remote {
	struct desk desk;
	struct courier courier;
	GQueue *arrivals; /* during a fetch */
	GHashTable *open; /* struct slip, by itself */
	bool is_closed;
};

/* What a remote command has in place of a connection. */
struct slip {
	uint64_t sender;
	uint64_t number;
	bool is_withdrawn;
};

static guint hash_slip(const void *slip)
{
	return g_int64_hash(&((const struct slip *)slip)->number);
}

static gboolean same_slip(const void *a, const void *b)
{
	const struct slip *first = a;
	const struct slip *second = b;

	return first->sender == second->sender && first->number == second->number;
}

static void answer(struct desk *desk, struct command *command)
{
	struct remote *remote = (struct remote *)desk;
	const struct slip *slip = command->slip;

	if (!remote->is_closed && !slip->is_withdrawn) {
		json_auto_t *response = json_pack("{si sO}", "status", command->status, "response",
		                                  command->response);
		g_autofree char *text = json_dumps(response, JSON_COMPACT);

		remote->courier.reply(remote->courier.owner, slip->sender, slip->number, text);
	}
	g_hash_table_remove(remote->open, slip);
	command_free(command);
}

/* Its node has checked the sender, and the role. */
static bool read_request(struct command *command, json_t *request)
{
	const char *method;
	const char *path;
	const char *tenant;
	json_t *query;
	int role;
	json_int_t age;

	if (json_unpack(request, "{ss ss so sO si ss sI}", "method", &method, "path", &path,
	                "query", &query, "body", &command->body, "role", &role, "tenant", &tenant,
	                "age", &age) != 0)
		return command_refuse(command, MHD_HTTP_BAD_GATEWAY,
		                      "the leader cannot read what this node has forwarded");
	command->received = g_get_monotonic_time() - age;
	command->grant.role = role;
	g_strlcpy(command->grant.tenant, tenant, sizeof(command->grant.tenant));
	return route_command(command, method, path) && request_read_forwarded_query(command, query);
}

void remote_deliver(struct remote *remote, uint64_t sender, uint64_t number, const char *request,
                    size_t size)
{
	json_auto_t *document = json_loadb(request, size, 0, NULL);
	struct slip slip = {.sender = sender, .number = number};

	if (g_hash_table_contains(remote->open, &slip))
		return;

	struct command *command = command_create(NULL);

	command->slip = g_memdup2(&slip, sizeof(slip));
	g_hash_table_add(remote->open, command->slip);
	if (read_request(command, document))
		g_queue_push_tail(remote->arrivals, command);
	else
		answer(&remote->desk, command);
}

static void withdraw_if_from(void *slip, void *value G_GNUC_UNUSED, void *sender)
{
	((struct slip *)slip)->is_withdrawn |= ((struct slip *)slip)->sender == *(uint64_t *)sender;
}

void remote_withdraw(struct remote *remote, uint64_t sender, uint64_t number)
{
	struct slip *slip = g_hash_table_lookup(remote->open,
	                                        &(struct slip){.sender = sender, .number = number});

	if (slip != NULL)
		slip->is_withdrawn = true;
	if (number == 0)
		g_hash_table_foreach(remote->open, withdraw_if_from, &sender);
}

static void take(struct desk *desk, GQueue *commands)
{
	struct remote *remote = (struct remote *)desk;

	remote->arrivals = commands;
	if (!remote->is_closed)
		remote->courier.fetch(remote->courier.owner, remote);
}

static bool client_left(const struct command *command)
{
	return command->slip->is_withdrawn;
}

static void close_desk(struct desk *desk)
{
	((struct remote *)desk)->is_closed = true;
}

static void stop(struct desk *desk)
{
	g_hash_table_unref(((struct remote *)desk)->open);
	g_free(desk);
}

struct api *api_start_remote(const struct courier *courier, const struct api_context *context)
{
	struct remote *remote = g_new(struct remote, 1);

	*remote = (struct remote){
		.desk = {take, answer, client_left, close_desk, stop, courier->descriptor},
		.courier = *courier,
		.open = g_hash_table_new_full(hash_slip, same_slip, g_free, NULL),
	};
	return api_create(&remote->desk, context, WAITERS_MAX);
}
