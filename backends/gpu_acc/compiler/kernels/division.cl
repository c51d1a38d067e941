// Correctly rounded float32 division and square root. Unless a device promises more, OpenCL lets
// them be off by three units in the last place, and Floor(7 * n / n) may then be 6. The runtime
// defines ROUGH_DIVISION for such a device.
//
// The driver's result for the significands is corrected by its exact remainder. That is found in
// integers, since some drivers emulate fma. It is small, so only its low 32 bits are computed.

#ifdef ROUGH_DIVISION

INLINE float rounded_divide(float a, float b) {
  // The significands' reciprocals neither overflow nor vanish. Zero, infinity and NaN stay as such.
  int aExponent, bExponent;
  const float x = frexp(a, &aExponent), y = frexp(b, &bExponent);
  const float rough = x / y;
  if (!isnormal(rough)) return rough;

  const int dividend = fabs(x) * 0x1p24f, divisor = fabs(y) * 0x1p24f;
  const int shift = dividend < divisor ? 24 : 23;  // which gives the quotient 24 bits
  int quotient = fabs(rough) * (1 << shift);
  int remainder = as_int(((uint)dividend << shift) - (uint)quotient * divisor);
  const int steps = (float)remainder / divisor;
  remainder -= steps * divisor;
  quotient += steps + (2 * remainder > divisor) - (2 * remainder < -divisor);
  return copysign(ldexp((float)quotient, aExponent - bExponent - shift), rough);
}

INLINE float rounded_sqrt(float a) {
  int exponent;
  float x = frexp(a, &exponent);
  if (exponent & 1) x *= 0.5f, ++exponent;
  const float rough = sqrt(x);
  if (!isnormal(rough)) return rough;

  // x is from 1/4 to 1, so that the root of x * 2^48 has 24 bits.
  const uint square = (uint)(x * 0x1p25f) << 23;
  int root = rough * 0x1p24f;
  root += (int)(as_int(square - (uint)root * root) / (2.0f * root));
  const int remainder = as_int(square - (uint)root * root);
  root += (remainder > root) - (remainder <= -root);
  return ldexp((float)root, exponent / 2 - 24);
}

#else

INLINE float rounded_divide(float a, float b) { return a / b; }
#define rounded_sqrt sqrt

#endif
