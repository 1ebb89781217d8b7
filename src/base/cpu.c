/*
 * CPU feature detection.
 */
#include "postgres.h"

#include "src/base/cpu.h"

bool flake_use_avx2 = false;

bool
flake_cpu_has_avx2(void)
{
#ifdef FLAKE_HAVE_AVX2
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#else
	return false;
#endif
}
