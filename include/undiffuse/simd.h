/* Function multiversioning and SIMD constants. */
#ifndef UNDIFFUSE_SIMD_H
#define UNDIFFUSE_SIMD_H

/* Compiles a function for AVX-512, AVX2 and the baseline; the loader picks one. Build with
 * -DUND_VECTORISED= to compile only for the compiler's own target. */
#ifndef UND_VECTORISED
#if defined(__x86_64__) && !defined(__clang__)
#define UND_VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define UND_VECTORISED
#endif
#endif

/* For helpers of UND_VECTORISED functions, which otherwise call the baseline's version. */
#define UND_INLINE static inline __attribute__((always_inline))

/* Whether the CPU has AVX-512's 32 registers of 16 floats, for register-blocked kernels. */
#ifdef __x86_64__
#define UND_WIDE_REGISTERS __builtin_cpu_supports("avx512f")
#else
#define UND_WIDE_REGISTERS 0
#endif

/* Tile widths are multiples of this, so that no loop over lanes has a scalar tail, which could
 * round differently. */
enum { UND_LANES = 16 };

#endif
