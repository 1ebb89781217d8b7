/*
 * Gives back the space of a past that has expired, in tables that nobody maintains any more.
 */
#ifndef FLAKE_EXPIRY_H
#define FLAKE_EXPIRY_H

#include "datatype/timestamp.h"

/* A duty of the supervisor. */
extern TimestampTz flake_expire_pasts(void);

#endif
