// A vector exponential for kernels to inline. Highway includes this file once per target.
#if defined(SUFFICE_SIMD_EXP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SUFFICE_SIMD_EXP_INL_H
#undef SUFFICE_SIMD_EXP_INL_H
#else
#define SUFFICE_SIMD_EXP_INL_H
#endif

#include <hwy/highway.h>

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace suffice::simd::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The series of 2^r = e^(r ln 2), from the term k, whose coefficient is c, up to that of `degree`.
template <int k, int degree, class D>
HWY_INLINE hn::Vec<D> exp2_series(D d, hn::Vec<D> r, double c = 1) {
  const auto term = hn::Set(d, static_cast<hn::TFromD<D>>(c));
  if constexpr (k == degree) {
    return term;
  } else {
    return hn::MulAdd(exp2_series<k + 1, degree>(d, r, c * std::numbers::ln2 / (k + 1)), r, term);
  }
}

alignas(64) inline constexpr double sixteenth_roots_of_two[16] = {1.0,
                                                                  1.0442737824274138,
                                                                  1.0905077326652577,
                                                                  1.1387886347566916,
                                                                  1.189207115002721,
                                                                  1.241857812073484,
                                                                  1.2968395546510096,
                                                                  1.3542555469368927,
                                                                  1.4142135623730951,
                                                                  1.4768261459394993,
                                                                  1.5422108254079407,
                                                                  1.6104903319492543,
                                                                  1.681792830507429,
                                                                  1.7562521603732995,
                                                                  1.8340080864093424,
                                                                  1.9152065613971474};

// e^(-rate x) = 2^n 2^r with |r| <= 1/2, the exponent being kept above -limit so that no denormal
// is made. It must not overflow. Where two registers hold a table of sixteen doubles, n goes in
// sixteenths, which halves the series. The error is 3 ulp, and that of rounding the exponent.
template <class D>
HWY_INLINE hn::Vec<D> decay(D d, hn::Vec<D> x, double rate, double limit) {
  using T = hn::TFromD<D>;
  constexpr bool single = sizeof(T) == 4, tabled = !single && HWY_TARGET == HWY_AVX3;
  constexpr int degree = single || tabled ? 6 : 12;
  // Adding 1.5 * 2^mantissa_bits rounds to an integer and leaves it in the lowest bits.
  constexpr int mantissa_bits = single ? 23 : 52;
  const auto rounder = hn::Set(d, T(single ? 0x1.8p23 : tabled ? 0x1.8p48 : 0x1.8p52));
  const auto factor = hn::Set(d, T(-rate * std::numbers::log2e));
  x = hn::Min(hn::Set(d, T(limit / rate)), x);
  const auto shifted = hn::MulAdd(x, factor, rounder);
  const auto n = hn::Sub(shifted, rounder);
  const auto power = exp2_series<0, degree>(d, hn::MulSub(x, factor, n));
  const hn::RebindToSigned<D> bits;
  const auto steps = hn::BitCast(bits, shifted);
  if constexpr (tabled) {
    const auto root = hn::TwoTablesLookupLanes(
        d, hn::Load(d, sixteenth_roots_of_two), hn::Load(d, sixteenth_roots_of_two + 8),
        hn::IndicesFromVec(d, hn::And(steps, hn::Set(bits, 15))));
    return hn::MulByFloorPow2(hn::Mul(power, root), n);
  } else {
    return hn::BitCast(d, hn::Add(hn::BitCast(bits, power), hn::ShiftLeft<mantissa_bits>(steps)));
  }
}

}  // namespace suffice::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
