/*
 * A window's piece: its process's part of the rows that are spread over all (see sort/spread.h).
 * The pieces follow each other in the order of the processes, and their rows are numbered through.
 *
 * A piece is read whole. If the window's functions allow it, its first and last partition may go
 * on in other pieces, of which it gets the plan's halo. Otherwise each partition is collected in
 * the piece in which it starts.
 */
#ifndef FLAKE_WINDOW_PIECE_H
#define FLAKE_WINDOW_PIECE_H

#include "src/scan/window/levels.h"
#include "src/scan/window/span.h"

typedef struct FlakeWindowPiece
{
	FlakeStage *stage;
	FlakeArena *arena;
	struct FlakeOutline *outlines; /* by process */

	FlakeExtent extent;
	bool has_split_partitions; /* in any process */
	FlakeLevel first_level;	   /* of its first row, whose page says FLAKE_LEVEL_PARTITION */
	int64 peer_groups_before;  /* that start before it in its first partition */
} FlakeWindowPiece;

/*
 * All processes call it. Puts "batch", which may be NULL, and the rest of the input into the pages,
 * which are empty, and closes the input. It may reset "scratch".
 */
extern FlakeWindowPiece *flake_piece_read(FlakePages *pages, FlakeLevelFinder *finder,
										  FlakeBatch *batch, MemoryContext scratch);

/* Its rows of a partition, or of peers, that an earlier piece has started. There may be none. */
extern FlakeRowRange flake_piece_head(const FlakeWindowPiece *piece, FlakeLevel level);

/* Its rows of a partition that goes on in a later piece. */
extern FlakeRowRange flake_piece_tail(const FlakeWindowPiece *piece);

/* Has another process's piece, which is not empty, rows of the same partition or peers? */
extern bool flake_piece_meets(const FlakeWindowPiece *piece, int process, FlakeLevel level);

#endif
