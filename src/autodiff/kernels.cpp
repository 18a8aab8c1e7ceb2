#include "simd/targets.h"

#include "autodiff/kernels.h"

#include <algorithm>
#include <cstdint>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "autodiff/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "simd/exp-inl.h"

HWY_BEFORE_NAMESPACE();
namespace suffice::autodiff::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;
namespace simd = suffice::simd::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;

// Loads and stores of a whole vector, or of the `count` numbers at the end of a row.
template <class T, bool whole>
struct Lanes {
  Count count;

  HWY_INLINE Vec<T> load(const T* from) const {
    if constexpr (whole) return hn::LoadU(Tag<T>(), from);
    return hn::LoadN(Tag<T>(), from, count);
  }
  HWY_INLINE void store(Vec<T> value, T* to) const {
    if constexpr (whole) return hn::StoreU(value, Tag<T>(), to);
    hn::StoreN(value, Tag<T>(), to, count);
  }
};

// body(first, lanes) for each vector of a row.
template <class T, class Body>
HWY_INLINE void along(Count length, const Body& body) {
  const Count width = hn::Lanes(Tag<T>());
  Count i = 0;
  for (; i + width <= length; i += width) body(i, Lanes<T, true>{width});
  if (i < length) body(i, Lanes<T, false>{length - i});
}

// `height` outputs by two vectors, held in registers while the terms go by.
template <int height, class T, class L>
HWY_INLINE void mix_tile(const Mix<T>& job, Count output, Count i, L left, L right) {
  const Tag<T> d;
  const Count next = left.count;
  auto a0 = hn::Zero(d), a1 = a0, b0 = a0, b1 = a0, c0 = a0, c1 = a0, e0 = a0, e1 = a0;
  const T* w = job.weights + output * job.per_output;
  for (Count t = 0; t < job.x.count; ++t, w += job.per_term) {
    const T* x = job.x[t] + i;
    const auto x0 = left.load(x), x1 = right.load(x + next);
    const auto add = [&](int row, Vec<T>& sum0, Vec<T>& sum1) HWY_ATTR {
      if (row >= height) return;
      const auto weight = hn::Set(d, w[row * job.per_output]);
      sum0 = hn::MulAdd(weight, x0, sum0);
      sum1 = hn::MulAdd(weight, x1, sum1);
    };
    add(0, a0, a1), add(1, b0, b1), add(2, c0, c1), add(3, e0, e1);
  }
  const auto store = [&](int row, Vec<T> sum0, Vec<T> sum1) HWY_ATTR {
    if (row >= height) return;
    T* y = job.y + (output + row) * job.y_stride + i;
    left.store(job.accumulate ? hn::Add(sum0, left.load(y)) : sum0, y);
    right.store(job.accumulate ? hn::Add(sum1, right.load(y + next)) : sum1, y + next);
  };
  store(0, a0, a1), store(1, b0, b1), store(2, c0, c1), store(3, e0, e1);
}

template <class T, class L>
HWY_INLINE void mix_strip(const Mix<T>& job, Count i, L left, L right) {
  Count output = 0;
  for (; output + 4 <= job.outputs; output += 4) mix_tile<4>(job, output, i, left, right);
  for (; output < job.outputs; ++output) mix_tile<1>(job, output, i, left, right);
}

template <class T>
void mix(const Mix<T>& shared) {
  const Mix<T> job = shared;  // a copy that the stores cannot alias
  const Count width = hn::Lanes(Tag<T>());
  Count i = 0;
  for (; i + 2 * width <= job.length; i += 2 * width) {
    mix_strip(job, i, Lanes<T, true>{width}, Lanes<T, true>{width});
  }
  if (i == job.length) return;
  const Count left = std::min(width, job.length - i);
  mix_strip(job, i, Lanes<T, false>{left}, Lanes<T, false>{job.length - i - left});
}

// Four rows of a against two of b. Past the last row it repeats that row and drops the result.
template <class T>
HWY_INLINE void correlate_tile(const Rows<T>& a, Count i, const Rows<T>& b, Count j, Count first,
                               Count length, T* out) {
  const Tag<T> d;
  const auto row = [first](const Rows<T>& rows, Count k) {
    return rows[std::min(k, rows.count - 1)] + first;
  };
  const T *p0 = row(a, i), *p1 = row(a, i + 1), *p2 = row(a, i + 2), *p3 = row(a, i + 3);
  const T *q0 = row(b, j), *q1 = row(b, j + 1);
  auto a0 = hn::Zero(d), a1 = a0, b0 = a0, b1 = a0, c0 = a0, c1 = a0, e0 = a0, e1 = a0;
  along<T>(length, [&](Count k, auto lanes) HWY_ATTR {
    const auto y0 = lanes.load(q0 + k), y1 = lanes.load(q1 + k);
    const auto add = [&](const T* p, Vec<T>& sum0, Vec<T>& sum1) HWY_ATTR {
      const auto x = lanes.load(p + k);
      sum0 = hn::MulAdd(x, y0, sum0);
      sum1 = hn::MulAdd(x, y1, sum1);
    };
    add(p0, a0, a1), add(p1, b0, b1), add(p2, c0, c1), add(p3, e0, e1);
  });
  const auto store = [&](Count k, Vec<T> sum0, Vec<T> sum1) HWY_ATTR {
    if (k >= a.count) return;
    out[k * b.count + j] += hn::ReduceSum(d, sum0);
    if (j + 1 < b.count) out[k * b.count + j + 1] += hn::ReduceSum(d, sum1);
  };
  store(i, a0, a1), store(i + 1, b0, b1), store(i + 2, c0, c1), store(i + 3, e0, e1);
}

template <class T>
void correlate(const Rows<T>& a, const Rows<T>& b, Count length, T* out) {
  constexpr Count block = 1024;  // so that a tile's rows stay in the first-level cache
  for (Count first = 0; first < length; first += block) {
    for (Count i = 0; i < a.count; i += 4) {
      for (Count j = 0; j < b.count; j += 2) {
        correlate_tile(a, i, b, j, first, std::min(block, length - first), out);
      }
    }
  }
}

template <class T>
void row_dots(const Rows<T>& a, const T* b, Count length, T factor, T* out) {
  const Tag<T> d;
  const auto ones = hn::Set(d, T(1));
  if (length == 1 && a.stride == 1) {
    return along<T>(a.count, [&](Count i, auto lanes) HWY_ATTR {
      const auto product = hn::Mul(lanes.load(a.data + i), b ? lanes.load(b + i) : ones);
      lanes.store(hn::MulAdd(hn::Set(d, factor), product, lanes.load(out + i)), out + i);
    });
  }
  for (Count row = 0, first = 0; row < a.count; ++row, first += a.stride) {
    // Two sums take turns, so that neither waits for the last addition.
    auto sum = hn::Zero(d), other = sum;
    along<T>(length, [&](Count i, auto lanes) HWY_ATTR {
      const auto x = lanes.load(a.data + first + i);
      const auto next = hn::MulAdd(x, b ? lanes.load(b + first + i) : ones, other);
      other = sum;
      sum = next;
    });
    out[row] += factor * hn::ReduceSum(d, hn::Add(sum, other));
  }
}

template <class T>
void spread(const T* values, Count rows, Count length, T factor, T* out) {
  for (Count row = 0; row < rows; ++row, out += length) {
    const auto value = hn::Set(Tag<T>(), factor * values[row]);
    along<T>(length, [&](Count i, auto lanes) HWY_ATTR { lanes.store(value, out + i); });
  }
}

// 1/k + s2/(k + 2) + s2^2/(k + 4) + ..., the series of atanh(s)/s in s2 = s^2 for k = 1.
template <int k, int last, class T>
HWY_INLINE Vec<T> atanh_series(Vec<T> s2) {
  const auto term = hn::Set(Tag<T>(), T(1) / k);
  if constexpr (k == last) {
    return term;
  } else {
    return hn::MulAdd(atanh_series<k + 2, last, T>(s2), s2, term);
  }
}

constexpr double leak = 0.01;

// Exponents stop at -30 in float: beyond it nothing changes but that products become denormal.
template <class T>
HWY_INLINE Vec<T> decay(Vec<T> x) {
  return simd::decay(Tag<T>(), hn::Abs(x), 1, sizeof(T) == 4 ? 30 : 100);
}

template <Curve curve, class T>
HWY_INLINE Vec<T> value_and_slope(Vec<T> z, Vec<T>& slope) {
  const Tag<T> d;
  const auto one = hn::Set(d, T(1));
  if constexpr (curve == Curve::relu) {
    return hn::ZeroIfNegative(z);
  } else if constexpr (curve == Curve::leaky_relu) {
    return hn::Max(z, hn::Mul(z, hn::Set(d, T(leak))));
  } else if constexpr (curve == Curve::tanh) {
    const auto e = decay<T>(hn::Add(z, z));
    return hn::CopySignToAbs(hn::Div(hn::Sub(one, e), hn::Add(one, e)), z);
  } else if constexpr (curve == Curve::softplus) {
    // max(z, 0) + ln(1 + e), and ln(1 + e) = 2 atanh(e / (2 + e)). One division serves both.
    const auto e = decay<T>(z), e1 = hn::Add(e, one), e2 = hn::Add(e1, one);
    const auto inverse = hn::Div(one, hn::Mul(e1, e2));
    const auto s = hn::Mul(hn::Mul(e, e1), inverse);
    slope = hn::Mul(hn::IfNegativeThenElse(z, e, one), hn::Mul(e2, inverse));
    const auto series = atanh_series<1, sizeof(T) == 4 ? 11 : 31, T>(hn::Mul(s, s));
    return hn::MulAdd(hn::Add(s, s), series, hn::ZeroIfNegative(z));
  } else if constexpr (curve == Curve::silu) {
    const auto e = decay<T>(z);
    const auto sigmoid = hn::Div(hn::IfNegativeThenElse(z, e, one), hn::Add(one, e));
    const auto y = hn::Mul(z, sigmoid);
    slope = hn::MulAdd(y, hn::Sub(one, sigmoid), sigmoid);
    return y;
  } else if constexpr (curve == Curve::square) {
    slope = hn::Add(z, z);
    return hn::Mul(z, z);
  } else {
    return z;
  }
}

template <Curve curve, class T>
void activate_with(T* z, const T* bias, Count rows, Count length, T* slope) {
  const auto apply = [z, slope](Count i, auto lanes, Vec<T> shift) HWY_ATTR {
    auto derivative = shift;
    lanes.store(value_and_slope<curve, T>(hn::Add(lanes.load(z + i), shift), derivative), z + i);
    if (saves_slope(curve) && slope) lanes.store(derivative, slope + i);
  };
  if (length == 1) {
    return along<T>(rows,
                    [&](Count i, auto lanes) HWY_ATTR { apply(i, lanes, lanes.load(bias + i)); });
  }
  for (Count row = 0; row < rows; ++row) {
    const auto shift = hn::Set(Tag<T>(), bias[row]);
    along<T>(length, [&](Count i, auto lanes) HWY_ATTR { apply(row * length + i, lanes, shift); });
  }
}

template <class T>
void activate(Curve curve, T* z, const T* bias, Count rows, Count length, T* slope) {
  static constexpr void (*table[])(T*, const T*, Count, Count, T*) = {
      activate_with<Curve::identity, T>,   activate_with<Curve::relu, T>,
      activate_with<Curve::leaky_relu, T>, activate_with<Curve::tanh, T>,
      activate_with<Curve::softplus, T>,   activate_with<Curve::silu, T>,
      activate_with<Curve::square, T>};
  table[static_cast<int>(curve)](z, bias, rows, length, slope);
}

template <class T>
void activate_adjoint(Curve curve, T* dy, const T* saved, Count size) {
  if (curve == Curve::identity) return;
  const Tag<T> d;
  const auto one = hn::Set(d, T(1));
  const auto below = hn::Set(d, T(curve == Curve::relu ? 0 : leak));
  along<T>(size, [&](Count i, auto lanes) HWY_ATTR {
    auto slope = lanes.load(saved + i);
    if (curve == Curve::tanh) {
      slope = hn::NegMulAdd(slope, slope, one);
    } else if (!saves_slope(curve)) {
      slope = hn::IfThenElse(hn::Gt(slope, hn::Zero(d)), one, below);
    }
    lanes.store(hn::Mul(lanes.load(dy + i), slope), dy + i);
  });
}

// A strip of rows at a time, so that each cache line of x is fetched once.
template <class T>
void transpose(const T* x, Count rows, Count cols, T* y) {
  const Tag<T> d;
  const hn::RebindToSigned<Tag<T>> integers;
  const Count width = hn::Lanes(d);
  Count row = 0;
  if (cols < INT32_MAX / width) {
    const auto starts = hn::Mul(hn::Iota(integers, 0), hn::Set(integers, cols));
    for (; row + width <= rows; row += width) {
      for (Count col = 0; col < cols; ++col) {
        hn::StoreU(hn::GatherIndex(d, x + row * cols + col, starts), d, y + col * rows + row);
      }
    }
  }
  for (; row < rows; ++row) {
    for (Count col = 0; col < cols; ++col) y[col * rows + row] = x[row * cols + col];
  }
}

template <class T>
void add_scaled(T factor, const T* x, Count size, T* y) {
  const auto a = hn::Set(Tag<T>(), factor);
  along<T>(size, [&](Count i, auto lanes) HWY_ATTR {
    lanes.store(hn::MulAdd(a, lanes.load(x + i), lanes.load(y + i)), y + i);
  });
}

}  // namespace suffice::autodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace suffice::autodiff::kernels {

template <class T>
void Kernels<T>::mix(const Mix<T>& job) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(mix<T>)(job);
}
template <class T>
void Kernels<T>::correlate(const Rows<T>& a, const Rows<T>& b, Count length, T* out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(correlate<T>)(a, b, length, out);
}
template <class T>
void Kernels<T>::row_dots(const Rows<T>& a, const T* b, Count length, T factor, T* out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(row_dots<T>)(a, b, length, factor, out);
}
template <class T>
void Kernels<T>::spread(const T* values, Count rows, Count length, T factor, T* out) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(spread<T>)(values, rows, length, factor, out);
}
template <class T>
void Kernels<T>::activate(Curve curve, T* z, const T* bias, Count rows, Count length, T* slope) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(activate<T>)(curve, z, bias, rows, length, slope);
}
template <class T>
void Kernels<T>::activate_adjoint(Curve curve, T* dy, const T* saved, Count size) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(activate_adjoint<T>)(curve, dy, saved, size);
}
template <class T>
void Kernels<T>::transpose(const T* x, Count rows, Count cols, T* y) {
  if constexpr (std::is_same_v<T, float>) {
    if (wide_transpose({x, rows, cols}, cols, y, rows)) return;
  }
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(transpose<T>)(x, rows, cols, y);
}
template <class T>
void Kernels<T>::add_scaled(T factor, const T* x, Count size, T* y) {
  HWY_EXPORT_AND_DYNAMIC_DISPATCH_T(add_scaled<T>)(factor, x, size, y);
}

template struct Kernels<float>;
template struct Kernels<double>;

}  // namespace suffice::autodiff::kernels
#endif
