/*
 * Pooling the bits of a filter between the processes of a stage.
 */
#ifndef FLAKE_POOL_H
#define FLAKE_POOL_H

#include "src/scan/operator/stage.h"

/* Needs a team. Sets each bit that is set in any process. */
extern void flake_pool_bits(FlakeStage *stage, uint64 *bits, Size length);

#endif
