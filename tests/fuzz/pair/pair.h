/*
 * A leader and a node of the real code, in one thread and in virtual time. They play a story: an
 * owner and a dozen devices who ask at the node. It is recorded once, so that a target can run one
 * side alone up to some step, and give it an input in place of what really came next.
 */
#pragma once

#include "sched/store/etcd/log_index.h"
#include "tests/fuzz/pair/memory_link.h"

#define STORY_STEPS 20

/* An input's first byte. Its second is the step. */
enum story_choice {
	STORY_OFFLINE = 1,
	STORY_VERSION_1 = 2,
	STORIES = 4,
};

struct recording {
	GBytes *sent[SIDES][STORY_STEPS];
	GBytes *committed[STORY_STEPS]; /* as a chunk of etcd's log */
};

const struct recording *story_recording(unsigned story);

/* A store whose commits are chunks in a log's index, as etcd's are. */
struct log_store {
	struct store store;
	struct log_index index;
};

/* It has what the story's leader had committed before that step. */
void log_store_init(struct log_store *log, unsigned story, unsigned step);
bool log_store_add(struct log_store *log, GBytes *chunk);
void log_store_free(struct log_store *log);

struct pair;

/* Neither side runs yet. Only one pair may exist at a time. */
struct pair *pair_create(unsigned story);
void pair_destroy(struct pair *pair);

/* Returns false if the leader refuses what is in the store. */
bool pair_start_leader(struct pair *pair, struct store *store);
void pair_start_node(struct pair *pair);

/* Plays a step of the story at each side that runs. `frame` is what a side that runs alone gets. */
void pair_play(struct pair *pair, unsigned step, GBytes *frame);

/* Lets so much time pass, and gives the sides a new link. Step 0 begins one. */
void pair_interrupt(struct pair *pair, int64_t milliseconds);

bool pair_node_serves(const struct pair *pair);

/* Whether a new leader would start from the store. */
bool story_can_resume(unsigned story, struct store *store);

void story_seed(uint8_t choices, uint8_t step, GBytes *bytes);
