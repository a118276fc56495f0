#include "sched/base/pqueue.h"

static void settle_at(struct pqueue *queue, uint32_t place, struct pqueue_node *node)
{
	queue->nodes[place] = node;
	node->place = place;
}

static void sift(struct pqueue *queue, uint32_t place, struct pqueue_node *node)
{
	for (; place > 1 && queue->before(node, queue->nodes[place / 2]); place /= 2)
		settle_at(queue, place, queue->nodes[place / 2]);
	for (uint32_t child = 2 * place; child <= queue->count; place = child, child *= 2) {
		if (child < queue->count &&
		    queue->before(queue->nodes[child + 1], queue->nodes[child]))
			child++;
		if (!queue->before(queue->nodes[child], node))
			break;
		settle_at(queue, place, queue->nodes[child]);
	}
	settle_at(queue, place, node);
}

void pqueue_put(struct pqueue *queue, struct pqueue_node *node)
{
	if (node->place == 0) {
		node->place = ++queue->count;
		if (queue->count >= queue->capacity) {
			queue->capacity = 2 * queue->count + 2;
			queue->nodes = g_renew(struct pqueue_node *, queue->nodes, queue->capacity);
		}
	}
	sift(queue, node->place, node);
}

void pqueue_remove(struct pqueue *queue, struct pqueue_node *node)
{
	if (node->place == 0)
		return;

	struct pqueue_node *last = queue->nodes[queue->count--];

	if (last != node)
		sift(queue, node->place, last);
	node->place = 0;
}

void pqueue_free(struct pqueue *queue)
{
	g_free(queue->nodes);
	*queue = (struct pqueue){.before = queue->before};
}
