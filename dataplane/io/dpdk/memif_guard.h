/*
 * Makes a memif port safe against its peer's coming and going.
 *
 * DPDK's driver unmaps the rings from EAL's interrupt thread as soon as the peer leaves, even under
 * a thread that is reading them. So that thread is kept waiting in an alarm callback, and let out
 * for a moment only when no poller is inside the gate. A poller steps out just to sleep after a
 * lull, so a busy one pays nothing; and a peer that has left sends nothing, so all soon step out.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct memif_gate;

/* For the main thread, on a port that is configured. Starts the port, now or, for a client, once
 * its server is there; and again whenever that server comes back. */
struct memif_gate *memif_gate_open(uint16_t port, unsigned queues, bool server);

/* For the main thread, with no poller inside. The interrupt thread is never let out again, since
 * the driver leaves callbacks registered on what closing the port frees. */
void memif_gate_close(struct memif_gate *gate);

/* For pollers. Returns how many queues the peer has connected, which holds until the caller
 * leaves. No other queue may be touched. */
unsigned memif_gate_enter(struct memif_gate *gate);
void memif_gate_leave(struct memif_gate *gate);

/* What entering returned, for a thread that has not left since. */
unsigned memif_gate_queues(const struct memif_gate *gate);
