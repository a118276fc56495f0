/*
 * A connection between a node and the leader: frames over TLS 1.3, under a key that only those who
 * can read the cluster's secret have. Nothing here blocks. A link belongs to the thread that made
 * it.
 */
#pragma once

#include "sched/store/codec.h"

#define LINK_KEY_SIZE 32

/* One call stops after about this much, so that a flood on one link cannot prolong a turn. What is
 * read makes a few thousand messages, each of which costs more than its bytes. */
#define LINK_READ_BYTES (256 << 10)
#define LINK_WRITE_BYTES (1 << 20)
#define LINKS_AT_FULL_PACE 4

struct link;

/* Returns the socket, or -1. A port of 0 becomes the one that was chosen. */
int link_listen(const char *host, uint16_t *port, GError **error);

/* link_accept() returns NULL if nobody is waiting. */
struct link *link_accept(int listener, const uint8_t key[LINK_KEY_SIZE]);
struct link *link_connect(const char *host, uint16_t port, const uint8_t key[LINK_KEY_SIZE],
                          GError **error);
void link_close(struct link *link);

/*
 * A link outlasts the key that opened it, since its traffic is under keys of its own. Each end
 * sends the other a token, which shows that it has the new key and is good on this link alone.
 */
#define LINK_TOKEN_SIZE 32

bool link_has_key(const struct link *link, const uint8_t key[LINK_KEY_SIZE]);

/* Once a frame has come. It writes the token to send. From `patience_ms` on, link_read() fails
 * unless the other end's token is for this key too. */
void link_change_key(struct link *link, const uint8_t key[LINK_KEY_SIZE], int64_t patience_ms,
                     uint8_t token[LINK_TOKEN_SIZE]);

/* The other end's, which may come before this end has the key. */
void link_take_token(struct link *link, const uint8_t token[LINK_TOKEN_SIZE]);

/* Makes the link fail once the other machine has left bytes unacknowledged for this long. */
void link_set_timeout(struct link *link, int64_t milliseconds);

/* Of a thread's `count` links, each moves less once they are more than LINKS_AT_FULL_PACE. */
void link_set_sharers(struct link *link, unsigned count);

int link_descriptor(const struct link *link);

/* Queues the bytes as one frame, unless there are none. */
void link_send(struct link *link, const GByteArray *frame);

/* Each moves what it can without waiting. After an error the link is good only for closing. */
bool link_write(struct link *link, GError **error);
bool link_read(struct link *link, GError **error);

/* Makes `frame` a reader of the next frame that has come whole. It is good until link_read(). */
bool link_next_frame(struct link *link, struct codec *frame);

/* Bytes that are queued and not yet written. */
size_t link_backlog(const struct link *link);

/* The time since anything was last read, or else since the link opened. */
int64_t link_silence_ms(const struct link *link);

/* The bytes of all frames so far, in both directions. */
uint64_t link_traffic(const struct link *link);
