#include "sched/core/heap.h"

static void settle_at(struct heap *heap, uint32_t place, struct heap_node *node)
{
	heap->nodes[place] = node;
	node->place = place;
}

static void sift(struct heap *heap, uint32_t place, struct heap_node *node)
{
	for (; place > 1 && heap->before(node, heap->nodes[place / 2]); place /= 2)
		settle_at(heap, place, heap->nodes[place / 2]);
	for (uint32_t child = 2 * place; child <= heap->count; place = child, child *= 2) {
		if (child < heap->count && heap->before(heap->nodes[child + 1], heap->nodes[child]))
			child++;
		if (!heap->before(heap->nodes[child], node))
			break;
		settle_at(heap, place, heap->nodes[child]);
	}
	settle_at(heap, place, node);
}

void heap_put(struct heap *heap, struct heap_node *node)
{
	if (node->place == 0) {
		node->place = ++heap->count;
		if (heap->count >= heap->capacity) {
			heap->capacity = 2 * heap->count + 2;
			heap->nodes = g_renew(struct heap_node *, heap->nodes, heap->capacity);
		}
	}
	sift(heap, node->place, node);
}

void heap_remove(struct heap *heap, struct heap_node *node)
{
	if (node->place == 0)
		return;

	struct heap_node *last = heap->nodes[heap->count--];

	if (last != node)
		sift(heap, node->place, last);
	node->place = 0;
}

void heap_free(struct heap *heap)
{
	g_free(heap->nodes);
	*heap = (struct heap){.before = heap->before};
}
