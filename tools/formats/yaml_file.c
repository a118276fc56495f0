/* Builds the values from libyaml's events, which let it bound what aliases expand to. */
#include "tools/formats/yaml_file.h"

#include <stdbool.h>
#include <yaml.h>

#include "sched/spec/number.h"
#include "sched/spec/wording.h"
#include "tools/formats/json_events.h"
#include "tools/formats/text_file.h"

#define MERGE_KEY "<<"
#define STANDARD_TAGS "tag:yaml.org,2002:"

struct anchor {
	json_t *value;
	size_t weight;   /* the values in it, aliases expanded */
	unsigned height; /* how deep they nest */
};

/* Each parse_ function starts on its value's first event and ends on its last. */
struct reader {
	struct yaml_file *file;
	const char *text;
	bool is_json; /* then the events come from `json`, and not from `parser` */
	struct json_events json;
	yaml_parser_t parser;
	yaml_event_t event;
	GHashTable *anchors;
	size_t values;
	unsigned depth;
	unsigned deepest; /* within the value being read */
	GError **error;
};

static json_t *parse_value(struct reader *reader);

static char *key_place(const json_t *object, const char *key)
{
	return g_strdup_printf("%p %s", (const void *)object, key);
}

static char *item_place(const json_t *array, size_t index)
{
	return g_strdup_printf("%p %zu", (const void *)array, index);
}

size_t yaml_key_line(const struct yaml_file *file, const json_t *object, const char *key)
{
	g_autofree char *place = key_place(object, key);

	return GPOINTER_TO_SIZE(g_hash_table_lookup(file->lines, place));
}

size_t yaml_item_line(const struct yaml_file *file, const json_t *array, size_t index)
{
	g_autofree char *place = item_place(array, index);

	return GPOINTER_TO_SIZE(g_hash_table_lookup(file->lines, place));
}

static void set_key(struct yaml_file *file, json_t *object, const char *key, json_t *value,
                    size_t line)
{
	g_hash_table_insert(file->lines, key_place(object, key), GSIZE_TO_POINTER(line));
	json_object_set(object, key, value);
}

static void add_item(struct yaml_file *file, json_t *array, json_t *value, size_t line)
{
	g_hash_table_insert(file->lines, item_place(array, json_array_size(array)),
	                    GSIZE_TO_POINTER(line));
	json_array_append(array, value);
}

static size_t line_now(const struct reader *reader)
{
	return reader->event.start_mark.line + 1;
}

static bool refuse_at(struct reader *reader, size_t line, const char *text, const char *complaint)
{
	if (text == NULL)
		refuse(reader->error, PROBLEM_INVALID, "%s", complaint);
	else
		refuse_text(reader->error, text, "%s", complaint);
	return text_file_blame(reader->file->path, line, reader->error);
}

/* Passes on libyaml's message and place. */
static bool refuse_syntax(struct reader *reader)
{
	const yaml_parser_t *parser = &reader->parser;
	g_autoptr(GString) message = g_string_new("not valid YAML or JSON: ");

	if (parser->error == YAML_MEMORY_ERROR)
		return refuse(reader->error, PROBLEM_FAILED, "no memory to read %s",
		              reader->file->path);
	if (parser->error == YAML_READER_ERROR) {
		g_string_append_printf(message, "%s (U+%04X)", parser->problem,
		                       parser->problem_value);
		return refuse_at(reader, text_line_at(reader->text, parser->problem_offset), NULL,
		                 message->str);
	}
	g_string_append_printf(message, "column %zu: %s", parser->problem_mark.column + 1,
	                       parser->problem);
	if (parser->context != NULL)
		g_string_append_printf(message, " (%s from line %zu)", parser->context,
		                       parser->context_mark.line + 1);
	return refuse_at(reader, parser->problem_mark.line + 1, NULL, message->str);
}

static bool advance(struct reader *reader)
{
	yaml_event_delete(&reader->event);
	if (reader->is_json)
		return json_events_next(&reader->json, &reader->event) ||
		       refuse(reader->error, PROBLEM_FAILED, "no memory to read %s",
		              reader->file->path);
	return yaml_parser_parse(&reader->parser, &reader->event) || refuse_syntax(reader);
}

static bool count_values(struct reader *reader, size_t count)
{
	reader->values += count;
	return reader->values <= YAML_VALUES_MAX ||
	       refuse_at(reader, line_now(reader), NULL,
	                 "with its aliases expanded, the file has more than " G_STRINGIFY(
				 YAML_VALUES_MAX) " values");
}

static bool reach_depth(struct reader *reader, unsigned depth)
{
	reader->deepest = MAX(reader->deepest, depth);
	return depth <= YAML_DEPTH_MAX ||
	       refuse_at(reader, line_now(reader), NULL,
	                 "lists and keys may nest only " G_STRINGIFY(YAML_DEPTH_MAX) " deep");
}

static bool spells_null(const char *text)
{
	return *text == '\0' || strcmp(text, "~") == 0 || g_ascii_strcasecmp(text, "null") == 0;
}

static json_t *parse_scalar(struct reader *reader)
{
	const char *text = (const char *)reader->event.data.scalar.value;
	bool quoted = reader->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE ||
	              g_strcmp0((const char *)reader->event.data.scalar.tag, YAML_STR_TAG) == 0;

	if (strlen(text) != reader->event.data.scalar.length) {
		refuse_at(reader, line_now(reader), NULL, "text cannot hold a zero byte");
		return NULL;
	}
	if (!quoted && spells_null(text))
		return json_null();

	json_t *string = json_string_nocheck(text);

	if (quoted)
		g_hash_table_add(reader->file->quoted, json_incref(string));
	return string;
}

static json_t *parse_alias(struct reader *reader)
{
	const char *name = (const char *)reader->event.data.alias.anchor;
	const struct anchor *anchor = g_hash_table_lookup(reader->anchors, name);

	if (anchor == NULL) {
		refuse_at(reader, line_now(reader), name,
		          "is no finished anchor; if the \"*\" is part of the text, put quotes "
		          "around it");
		return NULL;
	}
	if (!count_values(reader, anchor->weight) ||
	    !reach_depth(reader, reader->depth + anchor->height))
		return NULL;
	return json_incref(anchor->value);
}

static json_t *parse_sequence(struct reader *reader)
{
	json_auto_t *array = json_array();

	while (advance(reader)) {
		if (reader->event.type == YAML_SEQUENCE_END_EVENT)
			return json_incref(array);

		size_t line = line_now(reader);
		json_auto_t *item = parse_value(reader);

		if (item == NULL)
			break;
		add_item(reader->file, array, item, line);
	}
	return NULL;
}

static bool parse_pair(struct reader *reader, json_t *object)
{
	size_t line = line_now(reader);
	json_auto_t *key = parse_value(reader);
	const char *name = json_string_value(key);

	if (key == NULL)
		return false;
	if (name == NULL)
		return refuse_at(reader, line, NULL,
		                 "expected a key, which is a word before a colon");
	if (json_object_get(object, name) != NULL) {
		g_autofree char *complaint =
			g_strdup_printf("is given twice, first on line %zu; remove one, or part "
		                        "two documents with ---",
		                        yaml_key_line(reader->file, object, name));

		return refuse_at(reader, line, name, complaint);
	}

	json_auto_t *value = advance(reader) ? parse_value(reader) : NULL;

	if (value != NULL)
		set_key(reader->file, object, name, value, line);
	return value != NULL;
}

static bool merge_one(struct reader *reader, json_t *object, json_t *source, size_t line)
{
	const char *key;
	json_t *value;

	if (!json_is_object(source))
		return refuse_at(reader, line, MERGE_KEY,
		                 "takes keys with values, or a list of such");
	json_object_foreach(source, key, value)
		if (json_object_get(object, key) == NULL)
			set_key(reader->file, object, key, value,
			        yaml_key_line(reader->file, source, key));
	return true;
}

/* `<<: *defaults` supplies the keys that a mapping lacks. */
static bool merge(struct reader *reader, json_t *object)
{
	json_auto_t *sources = json_incref(json_object_get(object, MERGE_KEY));

	if (sources == NULL)
		return true;

	size_t line = yaml_key_line(reader->file, object, MERGE_KEY);

	json_object_del(object, MERGE_KEY);
	if (!json_is_array(sources))
		return merge_one(reader, object, sources, line);
	for (size_t i = 0; i < json_array_size(sources); i++)
		if (!merge_one(reader, object, json_array_get(sources, i), line))
			return false;
	return true;
}

static json_t *parse_mapping(struct reader *reader)
{
	json_auto_t *object = json_object();

	while (advance(reader)) {
		if (reader->event.type == YAML_MAPPING_END_EVENT)
			return merge(reader, object) ? json_incref(object) : NULL;
		if (!parse_pair(reader, object))
			break;
	}
	return NULL;
}

static json_t *parse_container(struct reader *reader)
{
	if (!reach_depth(reader, ++reader->depth))
		return NULL;

	json_t *value = reader->event.type == YAML_MAPPING_START_EVENT ? parse_mapping(reader)
	                                                               : parse_sequence(reader);

	reader->depth--;
	return value;
}

static void free_anchor(void *anchor)
{
	json_decref(((struct anchor *)anchor)->value);
	g_free(anchor);
}

static json_t *parse_value(struct reader *reader)
{
	if (reader->event.type == YAML_ALIAS_EVENT)
		return parse_alias(reader);

	/* Scalars, sequences and mappings all begin with these two members. */
	const char *tag = (const char *)reader->event.data.scalar.tag;
	g_autofree char *name = g_strdup((const char *)reader->event.data.scalar.anchor);
	size_t values_before = reader->values;
	unsigned deepest_before = reader->deepest;

	if (tag != NULL && !g_str_has_prefix(tag, STANDARD_TAGS)) {
		refuse_at(reader, line_now(reader), tag,
		          "is an unknown tag; if the \"!\" is part of the text, put quotes around "
		          "it");
		return NULL;
	}
	if (!count_values(reader, 1))
		return NULL;
	reader->deepest = reader->depth;

	json_t *value = reader->event.type == YAML_SCALAR_EVENT ? parse_scalar(reader)
	                                                        : parse_container(reader);

	if (value != NULL && name != NULL) {
		struct anchor anchor = {json_incref(value), reader->values - values_before,
		                        reader->deepest - reader->depth};

		g_hash_table_insert(reader->anchors, g_steal_pointer(&name),
		                    g_memdup2(&anchor, sizeof(anchor)));
	}
	reader->deepest = MAX(reader->deepest, deepest_before);
	return value;
}

static bool parse_documents(struct reader *reader)
{
	while (advance(reader)) {
		if (reader->event.type == YAML_STREAM_END_EVENT)
			return true;
		if (reader->event.type != YAML_DOCUMENT_START_EVENT)
			continue;
		if (!advance(reader))
			break;

		size_t line = line_now(reader);
		json_auto_t *document = parse_value(reader);

		if (document == NULL)
			break;
		if (!json_is_null(document))
			add_item(reader->file, reader->file->documents, document, line);
	}
	return false;
}

static bool parse_text(struct yaml_file *file, const char *text, GError **error)
{
	struct reader reader = {.file = file, .text = text, .error = error};

	if (!yaml_parser_initialize(&reader.parser))
		return refuse(error, PROBLEM_FAILED, "no memory to read %s", file->path);
	yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, strlen(text));
	reader.is_json = json_events_open(&reader.json, text);
	reader.anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_anchor);

	bool parsed = parse_documents(&reader);

	g_hash_table_unref(reader.anchors);
	yaml_event_delete(&reader.event);
	yaml_parser_delete(&reader.parser);
	return parsed;
}

static void release_value(void *value)
{
	json_decref(value);
}

struct yaml_file *yaml_text_read(const char *name, const char *text, GError **error)
{
	struct yaml_file *file = g_new(struct yaml_file, 1);

	*file = (struct yaml_file){
		.path = g_strdup(name),
		.documents = json_array(),
		.lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
		.quoted = g_hash_table_new_full(NULL, NULL, release_value, NULL),
	};
	if (parse_text(file, text, error))
		return file;
	yaml_file_free(file);
	return NULL;
}

struct yaml_file *yaml_file_read(const char *path, GError **error)
{
	g_autofree char *text = text_file_read(path, YAML_SIZE_MAX, LEGACY_REFUSED, error);

	return text != NULL ? yaml_text_read(path, text, error) : NULL;
}

void yaml_file_free(struct yaml_file *file)
{
	if (file == NULL)
		return;
	g_hash_table_unref(file->quoted);
	g_hash_table_unref(file->lines);
	json_decref(file->documents);
	g_free(file->path);
	g_free(file);
}

static json_t *typed_scalar(json_t *string)
{
	const char *text = json_string_value(string);
	double number = 0;

	if (g_ascii_strcasecmp(text, "true") == 0 || g_ascii_strcasecmp(text, "false") == 0)
		return json_boolean(g_ascii_tolower(*text) == 't');
	return number_parse_exact(text, &number, NULL) ? number_to_json(number)
	                                               : json_incref(string);
}

json_t *yaml_typed(const struct yaml_file *file, json_t *value)
{
	if (json_is_string(value) && !g_hash_table_contains(file->quoted, value))
		return typed_scalar(value);

	json_t *copy = json_copy(value);
	const char *key;
	size_t index;
	json_t *member;

	json_object_foreach(value, key, member)
		json_object_set_new(copy, key, yaml_typed(file, member));
	json_array_foreach(value, index, member)
		json_array_set_new(copy, index, yaml_typed(file, member));
	return copy;
}
