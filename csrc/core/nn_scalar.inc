/* The vector types at width one. A file pays only for what it uses. */
#include <stdint.h>

#ifdef __GNUC__
#define INLINE static inline __attribute__((unused))
#else
#define INLINE static inline
#endif

typedef float vf;
typedef int32_t vi;

INLINE vf vsplat(float x) { return x; }
INLINE vf vmin(vf a, vf b) { return a < b ? a : b; }
INLINE vf vmax(vf a, vf b) { return a > b ? a : b; }
INLINE vf vstep(vf a) { return a >= 0.0f ? 1.0f : 0.0f; }

INLINE vi visplat(int32_t x) { return x; }
INLINE vi vimin(vi a, vi b) { return a < b ? a : b; }
INLINE vi vimax(vi a, vi b) { return a > b ? a : b; }
INLINE vi vlookup(const int32_t *table, vi index) { return table[index]; }
