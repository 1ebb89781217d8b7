/*
 * The rows by which a table's present differs from its past.
 */
#ifndef FLAKE_TRAVEL_DIFFERENCE_H
#define FLAKE_TRAVEL_DIFFERENCE_H

#include "src/catalog/manifest.h"

/* These are good only for walks, and only while the two manifests last. */
typedef struct FlakeDifference
{
	FlakeManifest lost;	  /* the past's rows that the present lacks */
	FlakeManifest gained; /* and the other way round */
} FlakeDifference;

/*
 * A row is in both if it has the same number in "one_store", or else the same lineage and values.
 * Only rows whose numbers differ are read.
 */
extern FlakeDifference flake_difference(Relation relation, const FlakeManifest *past,
										const FlakeManifest *present, bool one_store);

#endif
