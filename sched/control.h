/*
 * The control thread's loop around its turns: the service clock, naps, the API, and what happens
 * while commits fail. The thread that calls control_create() is the control thread, and no other
 * may call these. It is no RCU reader, so its waits and naps hold up nobody.
 */
#pragma once

#include "sched/api/api.h"
#include "sched/turn.h"

struct control;

/* Builds the core and its policy stack, which checks the settings. `shm` must outlive it. */
struct control *control_create(struct shm *shm, const struct settings *settings,
                               struct reloader reloader, GError **error);

/* Whether a control loop could be made with them, and restored from `store` unless that is NULL. It
 * commits nothing. */
bool control_check(const struct settings *settings, struct store *store, GError **error);

/* Restores the core, starts the service clock and publishes the first plan, after which workers
 * may start. `store` must stay open until control_destroy(). */
bool control_start(struct control *control, struct store *store, GError **error);

/* Adds the figures, which must outlive the control loop, to its metrics. */
void control_show_etcd(struct control *control, const struct etcd_figures *figures);

/* For a leader, before control_serve_nodes(). */
void control_keep_secret(struct control *control, struct secret_keeper keeper);

/* Starts the API, which lasts until control_destroy(). */
struct api *control_listen(struct control *control, const struct api_options *options,
                           GError **error);

/* Takes the place of control_listen() at a cluster's leader: events and commands come from its
 * nodes. The API shows the counters of `workers`. */
void control_serve_nodes(struct control *control, struct intake *intake,
                         const struct command_source *commands, struct shm *workers);
struct core *control_core(const struct control *control);

/* Takes turns until `interrupt`, a descriptor, is readable. A turn ends with its commit, so none is
 * on its way when this returns. */
void control_run(struct control *control, int interrupt);

/* Reloads in the first turn that can decide once the settings are read. The audit trail names
 * `cause`, a constant, or else the signal. */
void control_request_reload(struct control *control);
void control_request_reload_for(struct control *control, const char *cause);

/* For a takeover: commits all that it has, and then leaves the store alone and the clock standing.
 * Turns go on, but only tell devices to ask again. After a failure it is not paused. */
bool control_pause(struct control *control, GError **error);

/* Ends a pause: its own, or that of the server whose store it has loaded. Devices were told to
 * wait, so nothing times out until they have had time to ask again. */
void control_resume(struct control *control);

/* Makes the last commit, with the clock, so that no deadline moves across a restart. */
bool control_finish(struct control *control, GError **error);

/* The first part of control_destroy(): every command goes back to its source. No turn may follow.
 */
void control_stop_api(struct control *control);

/* The workers must have stopped. */
void control_destroy(struct control *control);
