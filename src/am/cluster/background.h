/*
 * Reclustering by an upkeep worker, and what asks for one.
 */
#ifndef FLAKE_BACKGROUND_H
#define FLAKE_BACKGROUND_H

#include "src/am/upkeep/rounds.h"

/* Has it clustering keys, and is auto_cluster on? */
extern bool flake_clusters_itself(Oid relation_id);

/* These have a worker look at the table once the transaction has committed, if that may pay. */
extern void flake_cluster_note_options(Oid relation_id);
extern void flake_cluster_note_partitions(Relation relation, bool are_reclustered);
extern void flake_cluster_end_transaction(bool committed);

/*
 * Rounds of reclustering, with compaction after each. Call it in a courteous worker, outside of any
 * transaction and with the table locked for the session. Returns whether it moved rows.
 */
extern bool flake_cluster_in_background(Oid relation_id, FlakePolicy policy, FlakeTally *tally);

#endif
