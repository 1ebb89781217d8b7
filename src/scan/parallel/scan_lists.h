/*
 * How the partitions that a team's scans must read get from the leader to the workers.
 */
#ifndef FLAKE_SCAN_LISTS_H
#define FLAKE_SCAN_LISTS_H

#include "storage/dsm.h"

#include "src/scan/operator/stage.h"

typedef struct FlakeSharedScans FlakeSharedScans;

/* Do the processes of a team share this stage's rows out? */
extern bool flake_is_shared_scan(const FlakeStage *stage);

/* "stages" are the team's, and prepared. */
extern Size flake_shared_scans_size(List *stages);
extern void flake_shared_scans_fill(FlakeSharedScans *shared, List *stages, int processes,
									dsm_segment *segment);

/* For the leader, once it has workers. */
extern void flake_shared_scans_join(FlakeSharedScans *shared, List *stages);

/* For a worker. */
extern void flake_shared_scans_attach(FlakeSharedScans *shared, List *stages, dsm_segment *segment);

#endif
