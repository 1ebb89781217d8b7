/*
 * Catching an error and going on.
 */
#ifndef FLAKE_BASE_ATTEMPT_H
#define FLAKE_BASE_ATTEMPT_H

/*
 * Runs the action in a subtransaction. Returns its error, after the rollback, or else NULL. The
 * action starts in the current memory context, which also gets the error and is current afterwards.
 */
extern ErrorData *flake_attempt(void (*action)(void *argument), void *argument);

#endif
