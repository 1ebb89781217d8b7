/*
 * What a writer tells the leader about some rows.
 */
#ifndef FLAKE_PARCEL_H
#define FLAKE_PARCEL_H

#include "src/am/parallel_write.h"
#include "src/catalog/manifest.h"

/*
 * The partition's header follows it. If "partition" has only its store and rows, those rows follow
 * instead, in their inline form and each as a string.
 */
typedef struct FlakeParcel
{
	FlakeRowOrigin origin; /* of the first row */
	FlakePartitionRef partition;
} FlakeParcel;

#endif
