/*
 * The anchors that the supervisor looks at in a round.
 */
#ifndef FLAKE_AGENDA_H
#define FLAKE_AGENDA_H

#include "src/anchor/held.h"

/*
 * As flake_held_list(), but there may be more than "most". While more than those are due, it may
 * miss what has happened to the others in the last half second.
 */
extern List *flake_agenda(TimestampTz now, int most, TimestampTz *next);

#endif
