/*
 * The stage at the top of a loading team. It checks each row against the table's rules and has it
 * written. Of the rows that fail, the leader yields the first, for PostgreSQL to refuse.
 *
 * If it is given no table, the leader yields all the team's rows, in the order of their ordinals.
 */
#ifndef FLAKE_ENCODE_H
#define FLAKE_ENCODE_H

#include "src/am/parallel_write.h"
#include "src/scan/sink/number.h"

/* In the leader, after preparing and before there are workers. */
extern void flake_encode_set_table(FlakeStage *stage, Oid table, FlakeParallelWrite *write);

extern const FlakeOrdinalPath *flake_encode_path(const FlakeStage *stage);

#endif
