#include "tests/fuzz/scene.h"

#include <sys/prctl.h>

#include "tests/fuzz/fuzz.h"

/* Under ASan, rings of their real size would take most of the time. See meson.build. */
__typeof__(ring_create) __real_ring_create, __wrap_ring_create;
struct ring *__wrap_ring_create(size_t capacity, size_t item_size)
{
	return __real_ring_create(MIN(capacity, 63), item_size);
}

void scene_settle(struct scene *scene)
{
	size_t count;

	core_step(scene->core);

	const struct change *changes = core_changes(scene->core, &count);

	for (size_t i = 0; i < count; i++) {
		if (changes[i].kind != RECORD_JOB || changes[i].erase)
			continue;

		json_auto_t *stored = job_spec_to_json(changes[i].job->spec);
		struct job_spec *loaded = job_spec_from_json(stored, NULL, NULL);

		REQUIRE(loaded != NULL && job_spec_equal(loaded, changes[i].job->spec));
		job_spec_free(loaded);
	}
	core_committed(scene->core);
	REQUIRE(core_publish(scene->core));
}

void scene_start(struct scene *scene, const struct settings *settings)
{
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
	scene->core = core_create(scene->shm, settings, (const uint8_t[CORE_SEED_SIZE]){1}, NULL);
	REQUIRE(scene->core != NULL && core_start(scene->core, NULL));
	REQUIRE(core_submit(scene->core, job_spec_from_json(job, NULL, NULL), &created, NULL));
	scene_settle(scene);
	REQUIRE(core_handle(scene->core, &accept, &answer) && answer.outcome == OUTCOME_SEATED);
	scene_settle(scene);
}

void scene_stop(struct scene *scene)
{
	core_destroy(scene->core);
	shm_destroy(scene->shm);
}
