#include "simd/targets.h"

#include "gp/kernels.h"

#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gp/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace suffice::gp::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<double, lanes>;
using Pack = hn::Vec<Tag>;
using std::ptrdiff_t;

// e^(-rate x), kept far above the denormal numbers, which would slow the factorisation.
HWY_INLINE Pack decay(Pack x, double rate) {
  return simd::HWY_NAMESPACE::decay(Tag(), x, rate, 60);
}

template <int kernel>
HWY_INLINE void profile(Pack squared_distance, Pack& value, Pack& slope) {
  const Tag d;
  if constexpr (kernel == 0) {  // exp(-r^2 / 2)
    value = slope = decay(squared_distance, 0.5);
  } else {
    const Pack scaled = hn::Mul(squared_distance, hn::Set(d, kernel == 1 ? 5.0 : 3.0));
    const Pack s = hn::Sqrt(hn::Min(scaled, hn::Set(d, 3600.0)));
    const Pack tail = decay(s, 1);
    const Pack linear = hn::MulAdd(s, tail, tail);
    if constexpr (kernel == 1) {  // (1 + s + s^2 / 3) e^-s, s = sqrt(5) r
      value = hn::MulAdd(hn::Mul(hn::Mul(s, s), hn::Set(d, 1.0 / 3)), tail, linear);
      slope = hn::Mul(linear, hn::Set(d, 5.0 / 3));
    } else {  // (1 + s) e^-s, s = sqrt(3) r
      value = linear;
      slope = hn::Mul(tail, hn::Set(d, 3.0));
    }
  }
}

// body(i, count) for runs of `count` vectors from point i up to `end`. Long runs hide the latency
// of sums and series. None crosses a block, if the first starts at one.
template <int count = 8, class Body>
HWY_INLINE void in_runs(ptrdiff_t i, ptrdiff_t end, const Body& body) {
  const auto width = static_cast<ptrdiff_t>(hn::Lanes(Tag()));
  for (; i + (count - 1) * width < end; i += count * width)
    body(i, std::integral_constant<int, count>());
  if constexpr (count > 1) in_runs<count / 2>(i, end, body);
}

// visit(i, k(r), -k'(r) / r) for each vector of points from `first` up to `end`.
template <int kernel, int longest = 8, class Visit>
HWY_INLINE void visit_profiles(const double* z, Points points, ptrdiff_t first, ptrdiff_t end,
                               const Visit& visit) {
  const Tag d;
  const auto width = static_cast<ptrdiff_t>(hn::Lanes(d));
  in_runs<longest>(first, end, [&](ptrdiff_t i, auto count) HWY_ATTR {
    Pack sums[count];
    for (Pack& sum : sums) sum = hn::Zero(d);
    const double* row = points.address(i);
    for (ptrdiff_t k = 0; k < points.dimensions; ++k, row += block) {
      for (int v = 0; v < count; ++v) {
        const Pack gap = hn::Sub(hn::Set(d, z[k]), hn::LoadU(d, row + v * width));
        sums[v] = hn::MulAdd(gap, gap, sums[v]);
      }
    }
    HWY_UNROLL(8)
    for (int v = 0; v < count; ++v) {
      Pack value, slope;
      profile<kernel>(sums[v], value, slope);
      visit(i + v * width, value, slope);
    }
  });
}

template <int kernel>
void correlate_with(const double* z, Points points, ptrdiff_t count, double* values,
                    double* slopes) {
  const Tag d;
  const ptrdiff_t whole = count - count % static_cast<ptrdiff_t>(hn::Lanes(d));
  visit_profiles<kernel>(z, points, 0, whole, [&](ptrdiff_t i, Pack value, Pack slope) HWY_ATTR {
    hn::StoreU(value, d, values + i);
    hn::StoreU(slope, d, slopes + i);
  });
  visit_profiles<kernel, 1>(z, points, whole, count,
                            [&](ptrdiff_t i, Pack value, Pack slope) HWY_ATTR {
                              hn::StoreN(value, d, values + i, count - i);
                              hn::StoreN(slope, d, slopes + i, count - i);
                            });
}

void correlate(int kernel, const double* z, Points points, ptrdiff_t count, double* values,
               double* slopes) {
  if (kernel == 0) correlate_with<0>(z, points, count, values, slopes);
  if (kernel == 1) correlate_with<1>(z, points, count, values, slopes);
  if (kernel == 2) correlate_with<2>(z, points, count, values, slopes);
}

HWY_INLINE double dot(const double* a, const double* b, ptrdiff_t count) {
  const Tag d;
  const auto width = static_cast<ptrdiff_t>(hn::Lanes(d));
  const auto add = [&](Pack sum, ptrdiff_t i) HWY_ATTR {
    return hn::MulAdd(hn::LoadU(d, a + i), hn::LoadU(d, b + i), sum);
  };
  Pack sums[4] = {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  ptrdiff_t i = 0;
  for (; i + 4 * width <= count; i += 4 * width) {
    for (int v = 0; v < 4; ++v) sums[v] = add(sums[v], i + v * width);
  }
  for (; i < count; i += width) sums[0] = add(sums[0], i);
  return hn::ReduceSum(d, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
}

// A stretch of points stays in the first-level cache while the queries go by. The first output is
// summed on the way.
template <int kernel>
void add_means_with(Rows queries, Points points, Rows weights, double* means) {
  constexpr ptrdiff_t stretch = 8 * block;
  const Tag d;
  HWY_ALIGN double values[stretch];
  for (ptrdiff_t first = 0; first < weights.stride; first += stretch) {
    const ptrdiff_t count = HWY_MIN(stretch, weights.stride - first);
    for (ptrdiff_t q = 0; q < queries.count; ++q) {
      Pack sum = hn::Zero(d);
      visit_profiles<kernel>(queries.data + q * queries.stride, points, first, first + count,
                             [&](ptrdiff_t i, Pack value, Pack /*slope*/) HWY_ATTR {
                               hn::Store(value, d, values + (i - first));
                               sum = hn::MulAdd(value, hn::LoadU(d, weights.data + i), sum);
                             });
      double* const own = means + q * weights.count;
      own[0] += hn::ReduceSum(d, sum);
      for (ptrdiff_t j = 1; j < weights.count; ++j)
        own[j] += dot(weights.data + j * weights.stride + first, values, count);
    }
  }
}

void add_means(int kernel, Rows queries, Points points, Rows weights, double* means) {
  if (kernel == 0) add_means_with<0>(queries, points, weights, means);
  if (kernel == 1) add_means_with<1>(queries, points, weights, means);
  if (kernel == 2) add_means_with<2>(queries, points, weights, means);
}

void dot_rows(Rows rows, const double* x, double* out) {
  for (ptrdiff_t j = 0; j < rows.count; ++j) {
    out[j] = dot(rows.data + j * rows.stride, x, rows.stride);
  }
}

void pull_back(Rows weights, const double* cotangent, const double* slopes, Points points,
               const double* z, double* scratch, double* out) {
  const Tag d;
  const auto width = static_cast<ptrdiff_t>(hn::Lanes(d));
  for (ptrdiff_t k = 0; k < points.dimensions; ++k) hn::StoreU(hn::Zero(d), d, scratch + k * lanes);
  in_runs(0, weights.stride, [&](ptrdiff_t i, auto count) HWY_ATTR {
    Pack pulls[count];
    for (Pack& pull : pulls) pull = hn::Zero(d);
    for (ptrdiff_t j = 0; j < weights.count; ++j) {
      const double* const row = weights.data + j * weights.stride + i;
      for (int v = 0; v < count; ++v)
        pulls[v] = hn::MulAdd(hn::LoadU(d, row + v * width), hn::Set(d, cotangent[j]), pulls[v]);
    }
    for (int v = 0; v < count; ++v)
      pulls[v] = hn::Mul(pulls[v], hn::LoadU(d, slopes + i + v * width));
    const double* row = points.address(i);
    for (ptrdiff_t k = 0; k < points.dimensions; ++k, row += block) {
      Pack sum = hn::LoadU(d, scratch + k * lanes);
      for (int v = 0; v < count; ++v)
        sum =
            hn::NegMulAdd(hn::Sub(hn::Set(d, z[k]), hn::LoadU(d, row + v * width)), pulls[v], sum);
      hn::StoreU(sum, d, scratch + k * lanes);
    }
  });
  for (ptrdiff_t k = 0; k < points.dimensions; ++k)
    out[k] = hn::ReduceSum(d, hn::LoadU(d, scratch + k * lanes));
}

}  // namespace suffice::gp::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace suffice::gp::kernels {

HWY_EXPORT(correlate);
HWY_EXPORT(add_means);
HWY_EXPORT(dot_rows);
HWY_EXPORT(pull_back);

void correlate(int kernel, const double* z, Points points, std::ptrdiff_t count, double* values,
               double* slopes) {
  HWY_DYNAMIC_DISPATCH(correlate)(kernel, z, points, count, values, slopes);
}

void add_means(int kernel, Rows queries, Points points, Rows weights, double* means) {
  HWY_DYNAMIC_DISPATCH(add_means)(kernel, queries, points, weights, means);
}

void dot_rows(Rows rows, const double* x, double* out) {
  HWY_DYNAMIC_DISPATCH(dot_rows)(rows, x, out);
}

void pull_back(Rows weights, const double* cotangent, const double* slopes, Points points,
               const double* z, double* scratch, double* out) {
  HWY_DYNAMIC_DISPATCH(pull_back)(weights, cotangent, slopes, points, z, scratch, out);
}

}  // namespace suffice::gp::kernels
#endif
