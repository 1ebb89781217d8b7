/*
 * Gives the planner column statistics that are current after every load, with no ANALYZE.
 */
#ifndef FLAKE_STATISTICS_H
#define FLAKE_STATISTICS_H

#include "catalog/pg_attribute.h"

#include "src/catalog/manifest.h"

extern void flake_statistics_init(void);

/* The mean bytes of a value as a tuple would hold it uncompressed, or 0 if that is unknown. */
extern int32 flake_mean_width(const FlakeManifest *manifest, Form_pg_attribute attribute);

#endif
