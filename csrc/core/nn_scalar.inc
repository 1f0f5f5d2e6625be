/* The floating-point vector type at width one. */
#define INLINE static inline

typedef float vf;

INLINE vf vsplat(float x) { return x; }
INLINE vf vmin(vf a, vf b) { return a < b ? a : b; }
INLINE vf vmax(vf a, vf b) { return a > b ? a : b; }
INLINE vf vstep(vf a) { return a >= 0.0f ? 1.0f : 0.0f; }
