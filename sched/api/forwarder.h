/*
 * Commands in a cluster. A node answers what concerns itself, and forwards the rest to the leader
 * as JSON, each under a number. That JSON is part of the link's format, so both ends of it are
 * here. A round's input follows it, packed, after a NUL. From version 2 on, a node also
 * sends the audit trail's entries for what it has done by itself, one at a time.
 */
#pragma once

#include "sched/api/api.h"

/* The node's end. Only the thread that owns the node's API may call these. */
struct forwarder;

/* Queues a request for the leader. A request of NULL withdraws the earlier one of that number. */
typedef void request_writer(void *context, uint64_t number, const char *request, size_t size);

/* `patience` is how many microseconds a command waits for a link to the leader. */
struct forwarder *forwarder_create(struct api *api, int64_t patience, request_writer *write,
                                   void *context);

/* Call this just before api_stop(), which refuses the reads that were still with the leader. */
void forwarder_destroy(struct forwarder *forwarder);

/* Takes the place of api_collect() and both halves. `version` is the link's, or 0 while there is
 * none. `leads`: this node is the leader. */
void forwarder_run(struct forwarder *forwarder, unsigned version, bool leads);

void forwarder_take_response(struct forwarder *forwarder, uint64_t number, const char *response,
                             size_t size);

/* The link has closed. Reads wait for the next one, and changes are refused. */
void forwarder_link_lost(struct forwarder *forwarder);

/* The leader's end. The command that is read has failed already if the request makes no sense. The
 * response is a new string. */
struct command *forwarded_command_read(const char *request, size_t size);
char *forwarded_command_response(const struct command *command);
