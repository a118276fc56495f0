/*
 * The control loop: the one thread that decides. Each turn drains the rings and the API's queue,
 * steps the core, commits, publishes and answers, in that order. All of this is for that thread.
 * It is no RCU reader, so its commits and naps hold up nobody.
 */
#pragma once

#include "sched/api/remote.h"
#include "sched/intake.h"
#include "sched/store/store.h"

struct control;

/* Builds the core and its policy stack, which checks the settings. `shm` must outlive it. */
struct control *control_create(struct shm *shm, const struct settings *settings,
                               struct reloader reloader, GError **error);

/* Whether a control loop could be made with them. */
bool control_check(const struct settings *settings, GError **error);

/* Restores the core, starts the service clock and publishes the first plan, after which workers
 * may start. `store` must stay open until control_destroy(). */
bool control_start(struct control *control, struct store *store, GError **error);

/* Starts the API, which lasts until control_destroy(). */
struct api *control_listen(struct control *control, const struct api_options *options,
                           GError **error);

/* In place of that, at a cluster's leader: events and commands come from its nodes. The API shows
 * the counters of `workers`. */
void control_serve_nodes(struct control *control, struct intake *intake,
                         const struct courier *courier, const struct shm *workers);
struct core *control_core(const struct control *control);

/* Takes turns until `interrupt`, a descriptor, is readable. */
void control_run(struct control *control, int interrupt);

/* Reloads in the next turn that can decide. */
void control_request_reload(struct control *control);

/* The last commit, with the clock, so that no deadline moves across a restart. */
bool control_finish(struct control *control, GError **error);

/* The workers have stopped. */
void control_destroy(struct control *control);
