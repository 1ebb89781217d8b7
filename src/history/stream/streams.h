/*
 * The hooks that streams need.
 */
#ifndef FLAKE_STREAMS_H
#define FLAKE_STREAMS_H

#include "nodes/plannodes.h"

/* Call it after the hooks that rewrite queries or take write locks, so that these run first. */
extern void flake_streams_init(void);

extern void flake_stream_planning_init(void);
extern void flake_stream_members_init(void);

/* The OIDs of the streams in a plan's query, ascending, whether or not it scans them. */
extern List *flake_planned_streams(const PlannedStmt *plan);

/* Before a table's history is cut. Waits for its streams' consumers. */
extern void flake_streams_before_purge(Oid table_id);
extern void flake_purged_streams_before_commit(void);
extern void flake_purged_streams_abort_subtransaction(SubTransactionId subtransaction);
extern void flake_purged_streams_end_transaction(void);

extern void flake_cursors_before_commit(void);
extern void flake_cursors_abort_subtransaction(SubTransactionId subtransaction);
extern void flake_cursors_end_transaction(void);

#endif
