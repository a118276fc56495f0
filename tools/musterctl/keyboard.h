/* The keys of a command that runs until it is told to stop. */
#pragma once

/* From now on the key q ends the program with status 0, whatever it waits for, but not while it has
 * locked stdout. The terminal is restored however it ends, and while it is suspended. If the input
 * is no terminal, this does nothing. Call it once. */
void keyboard_exit_on_q(void);
