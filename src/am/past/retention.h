/*
 * How much of its past a table keeps.
 */
#ifndef FLAKE_AM_RETENTION_H
#define FLAKE_AM_RETENTION_H

#include "utils/relcache.h"

#include "src/catalog/history.h"

/* How far back time travel goes, in microseconds. 0 for a temporary or unlogged table. */
extern int64 flake_table_retention(Relation relation);

/* What may not be given up now. The caller's lock keeps out those who could ask for more. */
extern FlakeKeep flake_table_keep(Relation relation);

#endif
