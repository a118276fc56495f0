#include "sched/policy/stack.h"

#include <math.h>

#include "sched/policy/options.h"

#define EACH_POLICY(each, stack)                         \
	for (struct policy * (each) = (stack)->policies; \
	     (each) < (stack)->policies + (stack)->count; (each)++)

G_GNUC_PRINTF(2, 3) static void fail(struct muster_host *host, const char *format, ...)
{
	struct policy *policy = policy_of(host);
	va_list arguments;

	if (policy->stack->failure != NULL)
		return;
	va_start(arguments, format);
	char *cause = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	char *text = g_strdup_printf("policy %s: %s", policy->definition.hooks.name, cause);

	policy->stack->failure = g_utf8_make_valid(text, -1);
	g_free(text);
	g_free(cause);
}

bool stack_take_failure(struct stack *stack, GError **error)
{
	if (stack->failure == NULL)
		return true;
	refuse(error, PROBLEM_INVALID, "%s", stack->failure);
	g_clear_pointer(&stack->failure, g_free);
	return false;
}

static bool is_listed(const struct stack *stack, const char *name)
{
	for (unsigned i = 0; i < stack->count; i++)
		if (strcmp(stack->policies[i].definition.hooks.name, name) == 0)
			return true;
	return false;
}

static bool append(struct stack *stack, json_t *item, const struct muster_host *services,
                   GError **error)
{
	const char *path = json_string_value(json_object_get(item, "load"));
	const char *name = json_string_value(json_object_get(item, "name"));
	struct policy *policy = &stack->policies[stack->count];
	const struct muster_policy *hooks = &policy->definition.hooks;

	if (path == NULL && name == NULL)
		return refuse(error, PROBLEM_INVALID,
		              "a policy needs a `name` or a file to `load`");
	if (path != NULL ? !definition_load(&policy->definition, path, error)
	                 : !definition_find(&policy->definition, name, error))
		return false;
	if (is_listed(stack, hooks->name)) {
		refuse(error, PROBLEM_INVALID, "the policy %s is listed twice", hooks->name);
		definition_close(&policy->definition);
		return false;
	}
	policy->host = *services;
	policy->host.fail = fail;
	policy->stack = stack;
	policy->place = stack->count++;
	options_open(policy, item);
	stack->serves_gangs |= (hooks->flags & MUSTER_SERVES_GANGS) != 0;
	stack->shares |= hooks->admits != NULL;
	stack->loaded |= path != NULL;
	return true;
}

static bool names_shim(json_t *item)
{
	const char *name = json_string_value(json_object_get(item, "name"));

	return name != NULL && g_ascii_strcasecmp(name, "shim") == 0;
}

struct stack *stack_open(json_t *list, const struct muster_host *services, void *owner,
                         GError **error)
{
	struct stack *stack = g_new0(struct stack, 1);
	json_t *shim = json_pack("{ss}", "name", "shim");
	bool good = true;

	stack->owner = owner;
	for (size_t i = 0; good && i < json_array_size(list); i++) {
		json_t *item = json_array_get(list, i);

		if (names_shim(item))
			g_warning("the policy shim is always on; listing it changes nothing");
		else if (stack->count == STACK_MAX - 1)
			good = refuse(error, PROBLEM_LIMIT, "a stack has at most %d policies",
			              STACK_MAX - 1);
		else
			good = append(stack, item, services, error);
	}
	if (!good || !append(stack, shim, services, error))
		stack_destroy(g_steal_pointer(&stack));
	json_decref(shim);
	return stack;
}

bool stack_start(struct stack *stack, GError **error)
{
	EACH_POLICY(policy, stack) {
		const struct muster_policy *hooks = &policy->definition.hooks;

		/* Never NULL, which marks a policy that was not started. */
		policy->state = g_malloc0(MAX(hooks->state_size, 1));
		if (hooks->create != NULL)
			hooks->create(policy->state, &policy->host);
		options_check_all_read(policy);
		if (!stack_take_failure(stack, error))
			return false;
	}
	return true;
}

void stack_destroy(struct stack *stack)
{
	if (stack == NULL)
		return;
	EACH_POLICY(policy, stack) {
		if (policy->state != NULL && policy->definition.hooks.destroy != NULL)
			policy->definition.hooks.destroy(policy->state);
		g_free(policy->state);
		g_clear_pointer(&policy->groups, g_ptr_array_unref);
		options_close(policy);
		definition_close(&policy->definition);
	}
	g_free(stack->failure);
	g_free(stack);
}

void stack_tell(struct stack *stack, enum job_news news, const struct muster_job *job)
{
	EACH_POLICY(policy, stack) {
		const struct muster_policy *hooks = &policy->definition.hooks;
		void (*const listeners[])(void *, struct muster_host *,
		                          const struct muster_job *) = {
			[JOB_REGISTERED] = hooks->job_registered,
			[JOB_FINISHED] = hooks->job_finished,
			[JOB_ROUND_OPENED] = hooks->round_opened,
			[JOB_CHANGED] = hooks->job_changed,
		};

		if (listeners[news] != NULL)
			listeners[news](policy->state, &policy->host, job);
	}
}

void stack_tell_task(struct stack *stack, const struct muster_job *job,
                     const struct muster_ended_task *task)
{
	EACH_POLICY(policy, stack)
		if (policy->definition.hooks.task_ended != NULL)
			policy->definition.hooks.task_ended(policy->state, &policy->host, job,
			                                    task);
}

void stack_tick(struct stack *stack)
{
	EACH_POLICY(policy, stack)
		if (policy->definition.hooks.tick != NULL)
			policy->definition.hooks.tick(policy->state, &policy->host);
}

bool stack_instruct(struct stack *stack, const char *document, GError **error)
{
	EACH_POLICY(policy, stack) {
		if (policy->definition.hooks.instruct != NULL) {
			policy->definition.hooks.instruct(policy->state, &policy->host, document);
			return stack_take_failure(stack, error);
		}
	}
	return refuse(error, PROBLEM_CONFLICT,
	              "no policy takes a plan: add `external` to `policies`, and reload");
}

static void keep_score(struct policy *policy, double score, const char *whose, double *scores)
{
	if (isfinite(score))
		scores[policy->place] = score;
	else
		fail(&policy->host, "its score for %s is %s, not a finite number", whose,
		     isnan(score) ? "NaN" : "infinite");
}

void stack_score_job(struct stack *stack, const struct muster_job *job, double *scores)
{
	EACH_POLICY(policy, stack) {
		const struct muster_policy *hooks = &policy->definition.hooks;

		if (hooks->score != NULL)
			keep_score(policy, hooks->score(policy->state, &policy->host, job),
			           job->name, scores);
	}
}

void stack_score_tenant(struct stack *stack, const char *tenant, double *scores)
{
	EACH_POLICY(policy, stack) {
		const struct muster_policy *hooks = &policy->definition.hooks;

		if (hooks->tenant_score != NULL)
			keep_score(policy,
			           hooks->tenant_score(policy->state, &policy->host, tenant),
			           tenant, scores);
	}
}

uint32_t stack_cap(struct stack *stack, const struct muster_job *job)
{
	uint32_t least = UINT32_MAX;

	EACH_POLICY(policy, stack) {
		if (policy->definition.hooks.cap != NULL) {
			uint32_t cap =
				policy->definition.hooks.cap(policy->state, &policy->host, job);

			least = MIN(least, cap);
		}
	}
	return least;
}

bool stack_admits(struct stack *stack, const struct muster_job *job,
                  const struct muster_fleet_device *device, uint32_t count)
{
	if (!stack->shares)
		return true;
	EACH_POLICY(policy, stack) {
		const struct muster_policy *hooks = &policy->definition.hooks;

		if (hooks->admits != NULL &&
		    !hooks->admits(policy->state, &policy->host, job, device, count))
			return false;
	}
	return true;
}

bool stack_ends_phase(struct stack *stack, enum phase phase, const struct muster_job *job,
                      const struct muster_turn *turn)
{
	/* Agreement alone ends no turn that has placed nothing, so every stack allocates. */
	bool ends = turn->placed > 0;

	EACH_POLICY(policy, stack) {
		const struct muster_policy *hooks = &policy->definition.hooks;
		enum muster_verdict (*judge)(void *, struct muster_host *,
		                             const struct muster_job *,
		                             const struct muster_turn *) =
			phase == PHASE_DISPATCH ? hooks->fulfilled : hooks->ready;
		enum muster_verdict verdict =
			judge != NULL ? judge(policy->state, &policy->host, job, turn)
				      : MUSTER_ABSTAIN;

		if (verdict == MUSTER_VETO)
			ends = false;
		else if (verdict != MUSTER_AGREE && verdict != MUSTER_ABSTAIN)
			fail(&policy->host, "its verdict on %s is %d, which is no muster_verdict",
			     job->name, (int)verdict);
	}
	return ends;
}
