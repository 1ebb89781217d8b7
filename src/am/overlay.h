/*
 * Manifests that lay the transaction's own changes over the committed rows.
 */
#ifndef FLAKE_OVERLAY_H
#define FLAKE_OVERLAY_H

#include "src/am/pending.h"

/*
 * The table as a command sees it: with the changes of earlier commands, or of all if it is
 * InvalidCommandId. It may have to write the buffer out. Valid until the next change, unless lent.
 */
extern FlakeManifest *flake_overlay(FlakePending *pending, Relation relation,
									FlakeManifest *committed, CommandId command,
									const FlakeFinished *seen);

/* With all inserted rows, deleted or not, and one reference. */
extern FlakeManifest *flake_overlay_versions(FlakePending *pending, Relation relation,
											 FlakeManifest *committed);

/* With the written partitions only. Valid until the next change, unless lent. */
extern FlakeManifest *flake_overlay_for_planning(FlakePending *pending, FlakeManifest *committed);

/* A written partition, with a bitmap in the current context if it has rolled-back rows. */
extern FlakePartition flake_written_partition(const FlakePending *pending, int64 index);

#endif
