/* The configured policies, in order, and what they say together. For the core's thread. */
#pragma once

#include <jansson.h>

#include "sched/policy/catalog.h"

/* With `shim`, which every stack ends in. */
#define STACK_MAX 16

struct policy {
	struct muster_host host; /* first, so that a host leads to its policy */
	struct stack *stack;
	unsigned place;
	struct definition definition;
	void *state;
	json_t *options;
	json_t *asked_options;
	GPtrArray *option_texts; /* what create() was handed */
	GPtrArray *groups;       /* the core's; NULL while it publishes none */
};

struct stack {
	void *owner; /* for the host's functions */
	bool serves_gangs;
	bool shares;   /* some policy has `admits` */
	bool loaded;   /* some policy came from a file */
	char *failure; /* the first since stack_take_failure() */
	unsigned count;
	struct policy policies[STACK_MAX];
};

/* The stack adds `fail` and the options to `services`. It is NULL-safe to destroy. */
struct stack *stack_open(json_t *list, const struct muster_host *services, void *owner,
                         GError **error);
void stack_destroy(struct stack *stack);

/* Runs each create(). Apart from stack_open(), since policies may call their host at once. */
bool stack_start(struct stack *stack, GError **error);

static inline struct policy *policy_of(struct muster_host *host)
{
	return (struct policy *)host;
}

/* False, with the error set, if a policy has failed since the last call. */
bool stack_take_failure(struct stack *stack, GError **error);

enum job_news {
	JOB_REGISTERED,
	JOB_FINISHED,
	JOB_ROUND_OPENED,
	JOB_CHANGED,
};

void stack_tell(struct stack *stack, enum job_news news, const struct muster_job *job);
void stack_tell_task(struct stack *stack, const struct muster_job *job,
                     const struct muster_ended_task *task);
void stack_tick(struct stack *stack);
bool stack_instruct(struct stack *stack, const char *document, GError **error);

/* Each updates a score per policy. One that is not finite is a failure, and keeps the old. */
void stack_score_job(struct stack *stack, const struct muster_job *job, double *scores);
void stack_score_tenant(struct stack *stack, const char *tenant, double *scores);

uint32_t stack_cap(struct stack *stack, const struct muster_job *job);
bool stack_admits(struct stack *stack, const struct muster_job *job,
                  const struct muster_fleet_device *device, uint32_t count);

enum phase {
	PHASE_DISPATCH, /* ended by `fulfilled` */
	PHASE_ALLOCATE, /* ended by `ready` */
	PHASES,
};

bool stack_ends_phase(struct stack *stack, enum phase phase, const struct muster_job *job,
                      const struct muster_turn *turn);
