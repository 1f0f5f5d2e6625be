/* Vectors of LANES values, on which GCC and Clang give C's operators their usual meaning. */
#define INLINE static inline __attribute__((always_inline))
#define APART static __attribute__((noinline)) /* so that its caller's values stay in registers */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* as happens under a sanitizer */
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef double vd __attribute__((vector_size(4 * LANES)));

INLINE vf vsplat(float x) { return x - (vf){0}; }
INLINE vi visplat(int32_t x) { return x + (vi){0}; }
INLINE vf vstep(vf a) { return (vf)((a >= 0.0f) & (vi)vsplat(1.0f)); }
