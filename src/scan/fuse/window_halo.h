/*
 * Whether a window can be computed in pieces that cut through its partitions.
 */
#ifndef FLAKE_FUSE_WINDOW_HALO_H
#define FLAKE_FUSE_WINDOW_HALO_H

#include "nodes/plannodes.h"

/* For FlakeWindowPlan. */
extern int flake_window_halo(const WindowAgg *node);

#endif
