/* A binary heap of nodes that know their index, so any can be moved or removed. GLib has none. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONTAINER_OF(pointer, type, member) \
	((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct pqueue_node {
	uint32_t index; /* from 1; 0 outside any queue */
};

struct pqueue {
	bool (*before)(const struct pqueue_node *a, const struct pqueue_node *b);
	struct pqueue_node **nodes; /* by index */
	uint32_t count;
	uint32_t capacity;
};

static inline struct pqueue_node *pqueue_first(const struct pqueue *queue)
{
	return queue->count > 0 ? queue->nodes[1] : NULL;
}

/* Adds the node, or moves it to where its changed key belongs. */
void pqueue_put(struct pqueue *queue, struct pqueue_node *node);
void pqueue_remove(struct pqueue *queue, struct pqueue_node *node);

/* Forgets its nodes without touching them. */
void pqueue_free(struct pqueue *queue);
