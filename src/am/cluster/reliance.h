/*
 * Transactions that rely on rows keeping their numbers, for whose end background reclustering
 * waits. One that keeps its snapshot could not change a moved row, and its predicate locks would
 * stay behind. WHERE CURRENT OF would not find a cursor's row.
 */
#ifndef FLAKE_RELIANCE_H
#define FLAKE_RELIANCE_H

#include "nodes/plannodes.h"

/* Call before any plan runs. */
extern void flake_note_reliance(const PlannedStmt *statement);
extern void flake_reliance_end_transaction(void);

/* May be falsely true. */
extern bool flake_is_relied_on(Oid relation_id);

#endif
