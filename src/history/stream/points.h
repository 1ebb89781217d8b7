/*
 * The arguments that say from when a source's changes are wanted.
 */
#ifndef FLAKE_STREAM_POINTS_H
#define FLAKE_STREAM_POINTS_H

#include "src/am/past/point.h"
#include "src/catalog/past.h"
#include "src/history/stream/source.h"

/* A point that time travel would refuse is an error. Waits for the commits up to it. */
extern FlakeInstant flake_source_instant(const FlakeStreamSource *source, FlakePoint point);

/* Raises an error unless all changes since the instant are there for a flake_own_snapshot(). */
extern void flake_check_history_reaches(Snapshot snapshot, const FlakeStreamSource *source,
										FlakeInstant instant);

#endif
