/*
 * What differs between PostgreSQL 15, 16, 17 and 18, under the newest name.
 */
#ifndef FLAKE_COMPAT_H
#define FLAKE_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "flake needs PostgreSQL 15 or later"
#endif
#if !defined(HAVE_INT128) || SIZEOF_VOID_P != 8 || defined(WORDS_BIGENDIAN)
#error "flake needs a 64-bit little-endian platform"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* Storage */

/* Access method */

/* Planner and executor */

#endif
