/*
 * Vectors as one run of bytes, for another process or a spill file of the same query.
 */
#ifndef FLAKE_WIRE_H
#define FLAKE_WIRE_H

#include "src/base/vector.h"

/*
 * Packs rows from "first" on, up to "end", into a message in "arena". Returns the row after the
 * last one packed, which is below "end" if the message would have grown large. A vector of
 * all zeros stands for an absent column, and takes no room.
 */
extern int flake_wire_pack(const FlakeVector *columns, int column_count, int first, int end,
						   FlakeArena *arena, FlakeString *message);

/* The same in fewer bytes, for a little more work on both sides. */
extern int flake_wire_pack_compact(const FlakeVector *columns, int column_count, int first, int end,
								   FlakeArena *arena, FlakeString *message);

/* Returns the number of rows. The vectors point into "arena" and "message", which is MAXALIGNed. */
extern int flake_wire_unpack(FlakeString message, FlakeVector *columns, int column_count,
							 FlakeArena *arena);

#endif
