/*
 * Rows as records, so that one pass can deal a batch out to many places. A record has its row's
 * hash, and needs no alignment.
 */
#ifndef FLAKE_RECORDS_H
#define FLAKE_RECORDS_H

#include "src/scan/aggregate/groups.h"

/* Each row's bytes. */
extern const uint32 *flake_records_measure(const FlakeLayout *layout, FlakeParcel parcel);

/*
 * Writes each row, which has a hash, to its place. It may spoil FLAKE_PADDING bytes after a place,
 * so places that are next to each other must be in the order of their rows.
 */
extern void flake_records_write(const FlakeLayout *layout, FlakeParcel parcel, const uint32 *sizes,
								char *const *places);

/* Sets the parcel's columns and hashes from its "count" records, to which they may point. */
extern void flake_records_read(const FlakeLayout *layout, const char *records, FlakeParcel *parcel);

#endif
