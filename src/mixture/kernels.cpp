#include "mixture/kernels.h"

#include <cmath>
#include <cstddef>

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "mixture/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace suffice::mixture::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using std::ptrdiff_t;
using Tag = hn::ScalableTag<double>;

// e^x, but zero where products of it would be denormal and slow.
HWY_INLINE hn::Vec<Tag> exp_or_zero(Tag d, hn::Vec<Tag> x) {
  return hn::IfThenElseZero(hn::Gt(x, hn::Set(d, -200)),
                            simd::HWY_NAMESPACE::decay(d, hn::Neg(x), 1, 200));
}

void normal_terms(const double* points, ptrdiff_t dimensions, ptrdiff_t count, const double* mean,
                  const double* whitening, double constant, double* terms) {
  const Tag d;
  for (ptrdiff_t i = 0; i < count; i += hn::Lanes(d)) {
    auto squares = hn::Zero(d);
    for (ptrdiff_t row = 0; row < dimensions; ++row) {
      auto white = hn::Zero(d);
      for (ptrdiff_t j = 0; j <= row; ++j) {
        const auto x = hn::LoadN(d, points + j * count + i, count - i);
        white = hn::MulAdd(hn::Set(d, whitening[row * dimensions + j]),
                           hn::Sub(x, hn::Set(d, mean[j])), white);
      }
      squares = hn::MulAdd(white, white, squares);
    }
    hn::StoreN(hn::MulAdd(squares, hn::Set(d, -0.5), hn::Set(d, constant)), d, terms + i,
               count - i);
  }
}

void softmax_columns(double* terms, ptrdiff_t components, ptrdiff_t count, double* log_totals) {
  const Tag d;
  const auto lanes = static_cast<ptrdiff_t>(hn::Lanes(d));
  for (ptrdiff_t i = 0; i < count; i += lanes) {
    const ptrdiff_t left = count - i;
    double* const first = terms + i;
    auto top = hn::Set(d, -1e300);
    for (ptrdiff_t k = 0; k < components; ++k) {
      top = hn::Max(top, hn::LoadN(d, first + k * count, left));
    }
    auto total = hn::Set(d, 1e-300);
    for (ptrdiff_t k = 0; k < components; ++k) {
      const auto term = exp_or_zero(d, hn::Sub(hn::LoadN(d, first + k * count, left), top));
      total = hn::Add(total, term);
      hn::StoreN(term, d, first + k * count, left);
    }
    const auto inverse = hn::Div(hn::Set(d, 1), total);
    for (ptrdiff_t k = 0; k < components; ++k) {
      hn::StoreN(hn::Mul(hn::LoadN(d, first + k * count, left), inverse), d, first + k * count,
                 left);
    }
    HWY_ALIGN double totals[hn::MaxLanes(d)];
    hn::Store(total, d, totals);
    hn::StoreN(top, d, log_totals + i, left);
    for (ptrdiff_t j = 0; j < HWY_MIN(lanes, left); ++j) log_totals[i + j] += std::log(totals[j]);
  }
}

void kernel_weights(const double* log_weights, const double* squares, ptrdiff_t count, double rate,
                    double* weights) {
  const Tag d;
  const auto lowest = hn::Set(d, -1e300);
  auto top = lowest;
  for (ptrdiff_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto term = hn::NegMulAdd(hn::Set(d, rate), hn::LoadN(d, squares + i, count - i),
                                    hn::LoadNOr(lowest, d, log_weights + i, count - i));
    top = hn::Max(top, term);
    hn::StoreN(term, d, weights + i, count - i);
  }
  top = hn::MaxOfLanes(d, top);
  for (ptrdiff_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto term = hn::Sub(hn::LoadN(d, weights + i, count - i), top);
    hn::StoreN(exp_or_zero(d, term), d, weights + i, count - i);
  }
}

}  // namespace suffice::mixture::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace suffice::mixture::kernels {

void normal_terms(const double* points, std::ptrdiff_t dimensions, std::ptrdiff_t count,
                  const double* mean, const double* whitening, double constant, double* terms) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(normal_terms)
  (points, dimensions, count, mean, whitening, constant, terms);
}

void softmax_columns(double* terms, std::ptrdiff_t components, std::ptrdiff_t count,
                     double* log_totals) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(softmax_columns)(terms, components, count, log_totals);
}

void kernel_weights(const double* log_weights, const double* squares, std::ptrdiff_t count,
                    double rate, double* weights) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(kernel_weights)(log_weights, squares, count, rate, weights);
}

}  // namespace suffice::mixture::kernels
#endif
