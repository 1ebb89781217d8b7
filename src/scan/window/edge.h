/*
 * The head or tail of a frame that is given by an offset.
 */
#ifndef FLAKE_WINDOW_EDGE_H
#define FLAKE_WINDOW_EDGE_H

#include "src/scan/window/span.h"

typedef struct FlakeFrameEdge FlakeFrameEdge;

/* Once for a node. */
extern FlakeFrameEdge *flake_frame_edge_create(FlakeStage *stage, bool is_tail);

/* Evaluates and checks the offset, and widens "reach" by what the edge needs. */
extern void flake_frame_edge_open(FlakeFrameEdge *edge, FlakePages *pages, FlakeReach *reach);

/* Where it is for each row of the span after the one before, within that row's partition. */
extern void flake_frame_edge_locate(FlakeFrameEdge *edge, const FlakeSpan *span, int64 *bounds);

#endif
