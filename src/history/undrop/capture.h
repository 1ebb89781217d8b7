/*
 * Saving the definitions of the flake tables that a statement drops.
 */
#ifndef FLAKE_UNDROP_CAPTURE_H
#define FLAKE_UNDROP_CAPTURE_H

extern void flake_undrop_init(void);

#endif
