/*
 * Run-time choice between the AVX2 and the portable build of a loop.
 */
#ifndef FLAKE_CPU_H
#define FLAKE_CPU_H

/* For a loop body that is specialised by its callers' constant arguments. */
#define FLAKE_INLINE inline __attribute__((always_inline))

/* True when the CPU has AVX2 and flake.enable_avx2 is on. */
extern bool flake_use_avx2;

extern bool flake_cpu_has_avx2(void);

#if defined(__x86_64__)
#define FLAKE_HAVE_AVX2 1
#define FLAKE_AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt,lzcnt")))
#else
#define FLAKE_AVX2
#endif

/*
 * Defines the static function "name" as both builds of "call", a call of a FLAKE_INLINE function.
 * "parameters" is its parameter list and "arguments" the same names without types.
 */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists and types */
#define FLAKE_DISPATCH(type, name, parameters, arguments, call)                                    \
	static FLAKE_AVX2 type name##_avx2 parameters                                                  \
	{                                                                                              \
		return call;                                                                               \
	}                                                                                              \
	static type name parameters                                                                    \
	{                                                                                              \
		return flake_use_avx2 ? name##_avx2 arguments : call;                                      \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
