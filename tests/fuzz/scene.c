#include "tests/fuzz/scene.h"

#include <sys/prctl.h>

#include "tests/fuzz/fuzz.h"

static enum commit_outcome check_jobs(struct store *store G_GNUC_UNUSED,
                                      const struct change *changes, size_t count,
                                      GError **error G_GNUC_UNUSED)
{
	for (size_t i = 0; i < count; i++) {
		if (changes[i].kind != RECORD_JOB || changes[i].erase)
			continue;

		json_auto_t *stored = job_spec_to_json(changes[i].job->spec);
		struct job_spec *loaded = job_spec_from_json(stored, NULL, NULL);

		REQUIRE(loaded != NULL && job_spec_equal(loaded, changes[i].job->spec));
		job_spec_free(loaded);
	}
	return COMMIT_STORED;
}

void scene_start(struct scene *scene, const struct settings *settings)
{
	static const struct store_operations operations = {.commit = check_jobs};
	json_auto_t *job =
		json_pack("{ss ss si sb}", "name", "a", "tenant", "t", "demand", 3, "auto", true);
	struct event accept = {
		.kind = EVENT_ACCEPT,
		.device = {{7}},
		.accept = {.job = 1, .round = 1, .attribute_list = settings->attributes.id},
	};
	struct answer answer;
	bool created;

	/* Clearing huge pages would take most of the time. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	scene->shm = shm_create(&(struct shm_options){.workers = 1, .single_threaded = true});
	REQUIRE(scene->shm != NULL);
	scene->turn = (struct turn){0};
	REQUIRE(turn_init(&scene->turn, scene->shm, settings, (const uint8_t[CORE_SEED_SIZE]){1},
	                  NULL));
	REQUIRE(turn_start(&scene->turn, NULL));
	scene->store.operations = &operations;
	scene->turn.store = &scene->store;
	REQUIRE(core_submit(scene->turn.core, job_spec_from_json(job, NULL, NULL), &created, NULL));
	turn_take(&scene->turn);
	REQUIRE(core_handle(scene->turn.core, &accept, &answer) &&
	        answer.outcome == OUTCOME_SEATED);
	turn_take(&scene->turn);
}

void scene_stop(struct scene *scene)
{
	turn_free(&scene->turn);
	shm_destroy(scene->shm);
}
