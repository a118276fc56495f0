/* Conditions on a device's attributes: as people write them, and compiled for each reader. */
#pragma once

#include "sched/spec/problem.h"
#include "shm/device.h"

/* The name under which a public condition bounds DEVICE_SPEED. */
#define CONDITION_SPEED "muster.speed"

/* The most boxes that one condition may expand to. */
#define CONDITION_BOXES_MAX 64

/* The most characters in a condition, as typed and as spelt back, and how deep its brackets nest.
 */
#define CONDITION_LENGTH_MAX 4096
#define CONDITION_DEPTH_MAX 16

/* A parsed condition. It knows attributes by name, so it survives a change of their list. */
struct condition;

/* An error gives the column. */
struct condition *condition_parse(const char *text, GError **error);
void condition_free(struct condition *condition);

/* In one spelling, with operands sorted, which parses to the same again. It belongs to the
 * condition. */
const char *condition_text(const struct condition *condition);

/* The operands of the outermost AND, or the condition itself. They belong to the condition. */
size_t condition_clause_count(const struct condition *condition);
const struct condition *condition_clause(const struct condition *condition, size_t index);

/* The plain evaluator, against which the compiled forms are tested. */
bool condition_holds(const struct condition *condition, const struct attribute_list *attributes,
                     const struct device_profile *profile);

/* As shm/constraint_code.h has it; no bytes for "*". An error if it is too long. */
GBytes *condition_code(const struct condition *condition, GError **error);

/* The devices in any of some boxes. One allocation, for g_free(). No boxes: no device. */
struct device_set {
	uint32_t count;
	struct box boxes[];
};

/* An error for an attribute that is not in the list, or for too many boxes. */
struct device_set *condition_expand(const struct condition *condition,
                                    const struct attribute_list *attributes, GError **error);

/* Every device that has these runtimes. */
struct device_set *device_set_all(uint64_t runtimes);

/* An error for too many boxes. */
struct device_set *device_set_intersect(const struct device_set *a, const struct device_set *b,
                                        GError **error);
bool device_set_overlaps(const struct device_set *a, const struct device_set *b);
bool device_set_holds(const struct device_set *set, const struct device_profile *profile);
