/* A binary heap of nodes that know their place, so any can be moved or removed. GLib has none. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONTAINER_OF(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct heap_node {
	uint32_t place; /* from 1; 0 outside any heap */
};

struct heap {
	bool (*before)(const struct heap_node *a, const struct heap_node *b);
	struct heap_node **nodes; /* by place */
	uint32_t count;
	uint32_t capacity;
};

static inline struct heap_node *heap_first(const struct heap *heap)
{
	return heap->count > 0 ? heap->nodes[1] : NULL;
}

/* Adds the node, or moves it to where its changed key belongs. */
void heap_put(struct heap *heap, struct heap_node *node);
void heap_remove(struct heap *heap, struct heap_node *node);

/* Forgets its nodes without touching them. */
void heap_free(struct heap *heap);
