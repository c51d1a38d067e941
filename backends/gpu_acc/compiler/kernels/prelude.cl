// The start of every program.
//
// A kernel is a template with definitions and generated functions before it. Each one is given
// KERNEL, its signature; THREADS, its work-group's size; BIND_ARGUMENTS, after which ARGUMENTS can
// be passed to a generated function; Index and Count, its signed and unsigned positions; and Sum,
// the type that it computes in.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// The runtime defines this as the device's limit.
#ifndef MOST_ARGUMENT_BYTES
#define MOST_ARGUMENT_BYTES INT_MAX
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#define PARTLY_UNROLLED _Pragma("unroll 4")
// A GPU needs these loops unrolled to keep arrays in registers. A CPU only builds more slowly.
#if defined(__x86_64__) || defined(__aarch64__)
#define HOT_LOOP ROLLED
#else
#define HOT_LOOP UNROLLED
#endif

#define ADD(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))
// NaN wins.
#define MINIMUM(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))
#define MAXIMUM(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))

// For results that are rounded to 16 bits. Only NVIDIA says how exact its native functions are.
#ifdef __NV_CL_C_VERSION
INLINE float coarse_exp2(float x) {
  float power;
  __asm__("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

INLINE float coarse_divide(float a, float b) {
  float quotient;
  __asm__("div.approx.ftz.f32 %0, %1, %2;" : "=f"(quotient) : "f"(a), "f"(b));
  return quotient;
}
#define coarse_exp(x) coarse_exp2((x) * M_LOG2E_F)
#else
#define coarse_exp2 exp2
#define coarse_exp exp
#define coarse_divide rounded_divide
#endif

// Two 16-bit floats share a word, the first in the low half.
#ifdef __NV_CL_C_VERSION
INLINE float from_float16(ushort bits) {
  float value;
  __asm__("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

INLINE ushort to_float16(float value) {
  ushort bits;
  __asm__("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#else
INLINE float from_float16(ushort bits) { return vload_half(0, (const half*)&bits); }

INLINE ushort to_float16(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}
#endif

INLINE float from_bfloat16(ushort bits) { return as_float((uint)bits << 16); }

INLINE ushort to_bfloat16(float value) {
  const uint bits = as_uint(value);
  return isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#if defined(__NV_CL_C_VERSION) && MATRIX_UNITS
#define DEFINE_PAIR(name, instruction)                                          \
  INLINE uint name(float first, float second) {                                 \
    uint bits;                                                                  \
    __asm__(instruction " %0, %2, %1;" : "=r"(bits) : "f"(first), "f"(second)); \
    return bits;                                                                \
  }
DEFINE_PAIR(pair_float16, "cvt.rn.f16x2.f32")
DEFINE_PAIR(pair_bfloat16, "cvt.rn.bf16x2.f32")
#else
INLINE uint pair_float16(float first, float second) {
  return to_float16(first) | (uint)to_float16(second) << 16;
}

INLINE uint pair_bfloat16(float first, float second) {
  return to_bfloat16(first) | (uint)to_bfloat16(second) << 16;
}
#endif

// Keeps the device busy while the host submits a kernel that is to be timed.
kernel void delay(global float* never, int rounds) {
  float x = 0;
  for (int i = 0; i < rounds; ++i) x = x * x + 0.25f;
  if (x > 1) *never = x;
}
