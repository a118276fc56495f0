/*
 * How many queues a memif client has brought. The driver does not tell, yet a server must know: a
 * queue that the client left out points at the first queue's ring, and polling it would ruin both.
 */
#pragma once

/* For a process with one memif port, while that is connected. 0 if the rings can't be found. */
unsigned memif_queue_pairs(void);
