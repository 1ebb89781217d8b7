/*
 * A transaction's first use of a stream fixes the window that all its statements read.
 */
#ifndef FLAKE_STREAM_CURSOR_H
#define FLAKE_STREAM_CURSOR_H

#include "src/history/stream/delta.h"
#include "src/history/stream/source.h"

/* A stale stream is an error. Valid until the transaction ends. */
extern const FlakeStreamWindow *flake_stream_window(Oid stream_id);

/* Has some table lost rows in that window, even if only to renumbering? */
extern bool flake_stream_deletes(Oid stream_id);

/* A flake_own_snapshot(), or the transaction's if that has one and the offset has moved since. */
extern Snapshot flake_snapshot_for_stream(Oid stream_id);

/* NULL if the transaction has not used the stream. */
extern const FlakeStreamWindow *flake_fixed_window(Oid stream_id);

/* Checks the current user's right to move the offset, and waits for others who do. */
extern void flake_lock_offset(Oid stream_id);

/* Moves the offset to the window's end. The caller has locked it. */
extern void flake_consume_stream(Oid stream_id);

/* Sets the offset anew, for the tables that the source has now. The caller has locked it. */
extern void flake_set_offset(FlakeOffset offset, const FlakeStreamSource *source);

/* What the transaction sees as finished if it asks now. In the current memory context. */
extern FlakeInstant flake_present_instant(void);

#endif
