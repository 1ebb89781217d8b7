/*
 * The type flake.point, which says when. It is passed by reference.
 */
#ifndef FLAKE_POINT_H
#define FLAKE_POINT_H

#include "datatype/timestamp.h"

/* These reach disk, in views and in users' columns. */
typedef enum FlakePointKind
{
	FLAKE_POINT_TIME = 1,
	FLAKE_POINT_OFFSET, /* microseconds from the transaction's start */
	FLAKE_POINT_BEFORE, /* a statement's transaction */
	FLAKE_POINT_AFTER,

	/* Only in plans: the rows that the stream with this OID shows. SQL cannot make one. */
	FLAKE_POINT_STREAM
} FlakePointKind;

typedef struct FlakePoint
{
	int64 kind;
	int64 value;
} FlakePoint;

#define FLAKE_GETARG_POINT(n) (*(const FlakePoint *) PG_GETARG_POINTER(n))

/* Raises no error for bad text, and needs no transaction unless that names a time zone. */
extern bool flake_parse_point(const char *text, FlakePoint *point);

/* The greatest commit stamp that it includes. An unknown statement is an error. */
extern TimestampTz flake_point_time(FlakePoint point);

/* False for an unknown statement. */
extern bool flake_try_point_time(FlakePoint point, TimestampTz *time);

#endif
