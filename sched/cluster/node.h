/*
 * A musterd in a cluster. Its main thread takes the control thread's place beside the workers: it
 * keeps their copy of the plan, and passes on to the leader all that is to be decided. Only that
 * thread calls these, except where one says otherwise.
 */
#pragma once

#include "sched/api/api.h"
#include "sched/cluster/membership/membership.h"

struct node;

/* Publishes a first plan, after which workers may start. `options` and `shm`, which has the
 * membership's seed, must outlive it. The reloader gets no core unless this node leads, and then
 * runs on the control thread. The node takes over `listener`, a
 * socket for its links; with -1 it binds one. */
struct node *node_create(const struct cluster_options *options, const struct membership *membership,
                         struct shm *shm, const struct settings *settings, struct reloader reloader,
                         int listener, GError **error);

/* Before node_run(): it has another's ports, and cannot tell which holders used them. */
void node_note_takeover(struct node *node);

/* Before node_listen(): follows the leader for at most so long. Returns whether the node serves. */
bool node_catch_up(struct node *node, int64_t milliseconds);

struct api *node_listen(struct node *node, const struct api_options *options, GError **error);

/* Stands for election, and runs until `interrupt`, a descriptor, is readable. */
void node_run(struct node *node, int interrupt);

/* Whether it has the leader's state, and is in touch with the leader. */
bool node_serves(const struct node *node);

/* It stays the node's. */
int node_link_socket(const struct node *node);

/* Gives up on the answers that the leader owes, and links to it again. */
void node_drop_link(struct node *node);

void node_request_reload(struct node *node);

/* Sets the settings that this node would lead with from now on. The reloader calls this, on the
 * main thread or on the control thread. */
void node_configure(struct node *node, const struct settings *settings);

/* The reloader calls this once it has read the files, whether or not they were good. */
void node_note_reload(struct node *node, int64_t asked);

/* Ends the term and gives up the lead, if this node has it, and leaves the election. */
void node_finish(struct node *node);

/* The workers must have stopped. */
void node_destroy(struct node *node);
