// Which SIMD targets are compiled. Include it before any Highway header.
#pragma once

// Scalable vectors (SVE) have no operators and no compile-time width, so NEON serves those
// machines. The other disabled targets add code without adding speed for these kernels.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
// Keeps the portable target when the compiler's baseline is already a better one.
#define HWY_COMPILE_ALL_ATTAINABLE
