/*
 * A manifest in the making: partitions whose rows can still be hidden, and loose inline rows.
 */
#ifndef FLAKE_OUTLINE_H
#define FLAKE_OUTLINE_H

#include "src/catalog/manifest.h"

typedef struct FlakeOutline FlakeOutline;

/* For at most so many partitions with pages and inline rows. "parent" keeps their parts alive. */
extern FlakeOutline *flake_outline_create(FlakeManifest *parent, uint64 store_id, int64 partitions,
										  int64 rows);

/* Both take any order. A row's bytes must stay until the outline is finished. */
extern void flake_outline_add_partition(FlakeOutline *outline, const FlakePartition *partition);
extern void flake_outline_add_row(FlakeOutline *outline, const FlakeInlineRow *row);

/* Hides or shows rows in the partitions, all of which were added. It copies their bitmaps first. */
extern void flake_outline_mark(FlakeOutline *outline, uint64 first, uint64 bits, bool hide);

/* Frees the outline. The manifest has one reference. */
extern FlakeManifest *flake_outline_finish(FlakeOutline *outline);

#endif
