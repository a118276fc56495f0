/* What views do a slice at a time: joining a page's parts, walking the jobs, and ranking them. */
#include "sched/view/common.h"

#define WALK_WORK 100
#define SORT_WORK 1000

void view_progress_clear(struct view_progress *progress)
{
	json_decref(progress->items);
	if (progress->state != NULL)
		progress->free_state(progress->state);
	*progress = (struct view_progress){0};
}

struct page view_next_part(const struct view_progress *progress, struct page page,
                           int64_t item_work)
{
	size_t lacking = page.limit - json_array_size(progress->items);

	assert(progress->work_left > 0 && lacking > 0);
	return (struct page){MAX(page.from, progress->next),
	                     MIN(lacking, (size_t)(progress->work_left / item_work + 1))};
}

json_t *view_join_part(struct view_progress *progress, struct page page, int64_t item_work,
                       const char *key, json_t *part)
{
	json_t *items = json_object_get(part, key);
	json_t *next = json_object_get(part, "next");

	json_array_extend(view_items(progress), items);
	view_count_items(progress, json_array_size(items), item_work);
	if (json_is_null(next) || json_array_size(progress->items) == page.limit) {
		json_object_set_new(part, key, view_take_items(progress));
		return part;
	}
	progress->next = json_integer_value(next);
	json_decref(part);
	return NULL;
}

/* The job to go on from may have been pruned, so the ids after it are tried in turn. */
struct job *walk_resume(struct view_progress *progress, const struct model *model)
{
	const struct job *last = job_at(model->kept.tail);

	if (last != NULL)
		progress->next = MAX(progress->next, job_at(model->kept.head)->record.id);
	for (; last != NULL && progress->next <= last->record.id; progress->next++) {
		if (progress->work_left <= 0)
			return NULL;

		struct job *job = job_by_id(model, progress->next);

		if (job != NULL)
			return job;
		progress->work_left -= WALK_WORK;
	}
	progress->next = WALK_ENDED;
	return NULL;
}

struct job *walk_on(struct view_progress *progress, const struct job *job, enum walk walk)
{
	bool skips = walk == WALK_UNFINISHED && !job_is_finished(job);
	struct job *next = job_at(skips ? job->unfinished_node.next : job->kept_node.next);

	progress->next = next != NULL ? next->record.id : WALK_ENDED;
	progress->work_left -= WALK_WORK;
	return progress->work_left > 0 ? next : NULL;
}

/* A job with a copy of its scores, which holds still while the sorting pauses. */
struct ranked_job {
	struct pqueue_node node;
	struct rank_key key;
};

static const struct rank_key *key_of(const struct pqueue_node *node)
{
	return &CONTAINER_OF(node, const struct ranked_job, node)->key;
}

static bool ranks_before(const struct pqueue_node *a, const struct pqueue_node *b)
{
	return key_ranks_before(key_of(a), key_of(b));
}

static void ranking_begin(struct ranking *ranking, const struct core *core)
{
	const struct model *model = &core->model;

	ranking->capacity = model->unfinished.length;
	ranking->policy_count = core->ranker.stack->count;
	ranking->last_id = model->kept.tail != NULL ? job_at(model->kept.tail)->record.id : 0;
	ranking->ids = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), model->active.length);
	ranking->jobs = g_new(struct ranked_job, ranking->capacity);
	ranking->scores = g_new(double, ranking->capacity * 2 * ranking->policy_count);
	ranking->unsorted.before = ranks_before;
}

static void ranking_add(struct ranking *ranking, struct job *job)
{
	size_t index = ranking->unsorted.count;

	assert(index < ranking->capacity);

	struct ranked_job *ranked = &ranking->jobs[index];
	double *scores = &ranking->scores[index * 2 * ranking->policy_count];

	*ranked = (struct ranked_job){.key = choice_key(&(struct choice){job, .owner = STACK_MAX})};
	/* A reload may have changed the stack since the first job. */
	ranked->key.policy_count = (uint8_t)ranking->policy_count;
	key_copy_scores(&ranked->key, scores, scores + ranking->policy_count);
	pqueue_put(&ranking->unsorted, &ranked->node);
}

bool ranking_make(struct ranking *ranking, struct view_progress *progress, const struct core *core)
{
	if (ranking->ids == NULL)
		ranking_begin(ranking, core);
	for (struct job *job = walk_resume(progress, &core->model); job != NULL;
	     job = walk_on(progress, job, WALK_UNFINISHED)) {
		if (job->open != NULL && job->record.id <= ranking->last_id) {
			ranking_add(ranking, job);
			progress->work_left -= WALK_WORK;
		}
	}
	if (progress->next != WALK_ENDED)
		return false;
	for (; ranking->unsorted.count > 0 && progress->work_left > 0;
	     progress->work_left -= SORT_WORK) {
		struct pqueue_node *best = pqueue_first(&ranking->unsorted);

		g_array_append_val(ranking->ids, key_of(best)->job);
		pqueue_remove(&ranking->unsorted, best);
	}
	return ranking->unsorted.count == 0;
}

struct job *ranking_job(const struct ranking *ranking, const struct model *model, size_t position)
{
	struct job *job = job_by_id(model, g_array_index(ranking->ids, uint32_t, position));

	return job != NULL && job->open != NULL ? job : NULL;
}

void ranking_clear(struct ranking *ranking)
{
	g_clear_pointer(&ranking->ids, g_array_unref);
	g_free(ranking->jobs);
	g_free(ranking->scores);
	pqueue_free(&ranking->unsorted);
}
