/* The members of the API's JSON, by a path such as "round.state". A missing one is 0 or false. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <string.h>

static inline json_t *member_at(const json_t *object, const char *path)
{
	size_t length = strcspn(path, ".");
	json_t *value = json_object_getn(object, path, length);

	return path[length] == '\0' ? value : member_at(value, path + length + 1);
}

static inline double number_at(const json_t *object, const char *path)
{
	return json_number_value(member_at(object, path));
}

static inline json_int_t count_at(const json_t *object, const char *path)
{
	return json_integer_value(member_at(object, path));
}

static inline bool has_state(const json_t *object, const char *state)
{
	return g_strcmp0(json_string_value(json_object_get(object, "state")), state) == 0;
}

static inline bool is_paused(const json_t *job)
{
	return json_is_true(json_object_get(job, "paused"));
}
