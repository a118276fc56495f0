/* Conditions on a device's attributes: as people write them, and compiled for each reader. */
#pragma once

#include "sched/spec/problem.h"
#include "shm/types/device.h"

/* The name under which a public condition bounds DEVICE_SPEED. */
#define CONDITION_SPEED "muster.speed"

/* The most boxes that one condition may expand to. */
#define CONDITION_BOXES_MAX 64

/* The most characters in a condition, as typed and as spelt back, and its deepest brackets. */
#define CONDITION_LENGTH_MAX 4096
#define CONDITION_DEPTH_MAX 16

/* A parsed condition. It knows attributes by name, so it survives a change of their list. */
struct condition;

/* An error's message gives the column of the fault. */
struct condition *condition_parse(const char *text, GError **error);
void condition_free(struct condition *condition);

/* The canonical text: its operands are sorted, and it parses to the same condition again. The
 * condition owns it. */
const char *condition_text(const struct condition *condition);

/* The operands of the outermost AND, or the condition itself. They belong to the condition. */
size_t condition_clause_count(const struct condition *condition);
const struct condition *condition_clause(const struct condition *condition, size_t index);

/* The plain evaluator, against which the compiled forms are tested. */
bool condition_holds(const struct condition *condition, const struct attribute_list *attributes,
                     const struct device_profile *profile);

/* The program that a device runs for a private constraint: no bytes for "*", and an error if it is
 * too long for an offer. */
GBytes *condition_code(const struct condition *condition, GError **error);

/* The devices that lie in any of some boxes; with no box, none. The caller frees a set with
 * g_free(). */
struct device_set {
	uint32_t count;
	struct box boxes[];
};

/* Refuses an attribute that is not in the list, and a result of too many boxes. */
struct device_set *condition_expand(const struct condition *condition,
                                    const struct attribute_list *attributes, GError **error);

/* Every device that has these runtimes. */
struct device_set *device_set_all(uint64_t runtimes);

/* Refuses a result of too many boxes. */
struct device_set *device_set_intersect(const struct device_set *a, const struct device_set *b,
                                        GError **error);
bool device_set_overlaps(const struct device_set *a, const struct device_set *b);
bool device_set_holds(const struct device_set *set, const struct device_profile *profile);
