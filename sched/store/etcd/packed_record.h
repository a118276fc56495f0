/*
 * Records as bytes, for a store that has no columns. An item is a key and a value, each a span of
 * codec.h; an empty value erases. Keys sort, byte by byte, in the order that records are loaded.
 */
#pragma once

#include "sched/store/codec.h"
#include "sched/store/store.h"

struct item {
	struct span key;
	struct span value;
};

#define KEY_MAX (1 + sizeof(struct device_id))

static inline struct item code_item(struct codec *codec, struct item item)
{
	item.key = code_span(codec, item.key);
	item.value = code_span(codec, item.value);
	return item;
}

void pack_change(GByteArray *out, const struct change *change);

/* Unpacks an item that is no erasure, and hands it to the visitor. */
bool visit_item(struct item item, store_visitor *visit, void *context, GError **error);
