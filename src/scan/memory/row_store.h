/*
 * Rows kept in memory, from which vectors can be gathered in any order: a join's build side, a
 * sort's rows, a window's partition. Rows are numbered from 0 as they are appended.
 */
#ifndef FLAKE_ROW_STORE_H
#define FLAKE_ROW_STORE_H

#include "src/base/vector.h"

typedef struct FlakeRowStore FlakeRowStore;

/* Gathers as NULL, where that is allowed. */
#define FLAKE_NO_ROW PG_UINT32_MAX

/* A store's owner spills before it has this many. */
#define FLAKE_MOST_STORED_ROWS ((uint32) PG_INT32_MAX - FLAKE_BATCH_ROWS)

/* In the current memory context. There may be no columns. An empty store costs next to nothing. */
extern FlakeRowStore *flake_row_store_create(const FlakeType *types, int column_count);

/* Copies the rows at "positions", which need not ascend. Strings that were gathered before stay
 * where they are. */
extern void flake_row_store_append(FlakeRowStore *store, const FlakeVector *columns,
								   const FlakePosition *positions, int count);

extern uint32 flake_row_store_count(const FlakeRowStore *store);
extern Size flake_row_store_memory(const FlakeRowStore *store);

/*
 * "count" is at most FLAKE_BATCH_ROWS. The result may point into the store, and lasts until that is
 * appended to or reset. Strings that came with dictionaries, and are few, come back with one.
 */
extern FlakeVector flake_row_store_gather(const FlakeRowStore *store, int column,
										  const uint32 *rows, int count, bool has_absent_rows,
										  FlakeArena *arena);

/* The same for consecutive rows. */
extern FlakeVector flake_row_store_slice(const FlakeRowStore *store, int column, uint32 first,
										 int count, FlakeArena *arena);

/* Forgets the rows, and keeps some memory for the next ones. */
extern void flake_row_store_reset(FlakeRowStore *store);
extern void flake_row_store_free(FlakeRowStore *store);

#endif
