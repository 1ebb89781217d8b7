/*
 * Starts upkeep for tables that autovacuum would come to late.
 */
#include "postgres.h"

#include "src/am/upkeep/upkeep.h"

void
flake_upkeep_note_commit(Relation relation, uint64 store_id)
{
}
