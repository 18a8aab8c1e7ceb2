// Kernels that need the 32 registers of AVX-512. They read their operands in place, where BLAS
// would first pack them, which on cache-sized chunks is a fifth of its time.
#include "simd/targets.h"

#include "autodiff/kernels.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "autodiff/wide_kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace suffice::autodiff::kernels::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
using Floats = hn::Full512<float>;
constexpr Count width = 16, strip = 4 * width;
constexpr Count depth = 128;  // terms at a time: a strip of them fills the first-level cache

// `height` outputs by up to so many vectors of columns, over terms first .. end - 1.
template <int height, int vectors, bool whole>
HWY_NOINLINE void wide_tile(const Mix<float>& job, Count output, Count column, Count first,
                            Count end) {
  const Floats d;
  const auto inside = hn::FirstN(d, job.length - column - (vectors - 1) * width);
  const auto is_whole = [](int v) { return whole || v + 1 < vectors; };
  const auto load = [&](const float* row, int v) HWY_ATTR {
    return is_whole(v) ? hn::LoadU(d, row + v * width) : hn::MaskedLoad(inside, d, row + v * width);
  };
  const Count per_output = job.per_output, per_term = job.per_term, y_stride = job.y_stride;
  float* const y = job.y + output * y_stride + column;
  const bool fresh = first == 0 && !job.accumulate;
  hn::Vec<Floats> sums[height * vectors];
  HWY_UNROLL(24)
  for (int k = 0; k < height * vectors; ++k) {
    sums[k] = fresh ? hn::Zero(d) : load(y + k / vectors * y_stride, k % vectors);
  }
  const float* w = job.weights + output * per_output + first * per_term;
  const float* x = job.x.data + first * job.x.stride + column;
  for (Count t = first; t < end; ++t, w += per_term, x += job.x.stride) {
    hn::Vec<Floats> row[vectors];
    for (int v = 0; v < vectors; ++v) row[v] = load(x, v);
    HWY_UNROLL(24)
    for (int k = 0; k < height * vectors; ++k) {
      sums[k] = hn::MulAdd(hn::Set(d, w[k / vectors * per_output]), row[k % vectors], sums[k]);
    }
  }
  HWY_UNROLL(24)
  for (int k = 0; k < height * vectors; ++k) {
    float* const to = y + k / vectors * y_stride + k % vectors * width;
    is_whole(k % vectors) ? hn::StoreU(sums[k], d, to) : hn::BlendedStore(sums[k], inside, d, to);
  }
}

template <int vectors, bool whole = false>
void wide_strip(const Mix<float>& job, Count column, Count first, Count end) {
  Count o = 0;
  for (; o + 6 <= job.outputs; o += 6) wide_tile<6, vectors, whole>(job, o, column, first, end);
  for (; o + 2 <= job.outputs; o += 2) wide_tile<2, vectors, whole>(job, o, column, first, end);
  if (o < job.outputs) wide_tile<1, vectors, whole>(job, o, column, first, end);
}

bool wide_mix_here(const Mix<float>* shared) {
  if (shared == nullptr) return true;
  const Mix<float> job = *shared;
  const Count blocks = (job.x.count + depth - 1) / depth;
  for (Count block = 0; block < blocks; ++block) {
    const Count first = job.x.count * block / blocks, end = job.x.count * (block + 1) / blocks;
    Count column = 0;
    for (; column + strip <= job.length; column += strip)
      wide_strip<4, true>(job, column, first, end);
    constexpr std::array last_strips{wide_strip<1>, wide_strip<2>, wide_strip<3>, wide_strip<4>};
    if (column < job.length)
      last_strips[(job.length - column - 1) / width](job, column, first, end);
  }
  return true;
}

// Four perfect shuffles of sixteen rows transpose them.
bool wide_transpose_here(const Rows<float>& from, Count cols, float* y, Count y_stride) {
  const float* const x = from.data;
  const Count rows = from.count, x_stride = from.stride;
  if (rows < width || cols < width) return false;
  const Floats d;
  for (Count next_row = 0; next_row < rows; next_row += width) {
    for (Count next_col = 0; next_col < cols; next_col += width) {
      // The last blocks overlap those before them.
      const Count row = std::min(next_row, rows - width), col = std::min(next_col, cols - width);
      hn::Vec<Floats> block[5][width];
      HWY_UNROLL(16)
      for (int k = 0; k < width; ++k) {
        block[0][k] = hn::LoadU(d, x + (row + k) * x_stride + col);
        hwy::Prefetch(x + (std::min(row + width, rows - width) + k) * x_stride + col);
      }
      HWY_UNROLL(32)
      for (int step = 0; step < 32; ++step) {
        const int round = step / 8, k = step % 8;
        block[round + 1][2 * k] = hn::InterleaveWholeLower(d, block[round][k], block[round][k + 8]);
        block[round + 1][2 * k + 1] =
            hn::InterleaveWholeUpper(d, block[round][k], block[round][k + 8]);
      }
      HWY_UNROLL(16)
      for (int k = 0; k < width; ++k) hn::StoreU(block[4][k], d, y + (col + k) * y_stride + row);
    }
  }
  return true;
}
#else
bool wide_mix_here(const Mix<float>* /*job*/) { return false; }
bool wide_transpose_here(const Rows<float>& /*x*/, Count /*cols*/, float* /*y*/,
                         Count /*y_stride*/) {
  return false;
}
#endif

}  // namespace suffice::autodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace suffice::autodiff::kernels {

HWY_EXPORT(wide_mix_here);
HWY_EXPORT(wide_transpose_here);
bool has_wide_mix() { return HWY_DYNAMIC_DISPATCH(wide_mix_here)(nullptr); }
void wide_mix(const Mix<float>& job) { HWY_DYNAMIC_DISPATCH(wide_mix_here)(&job); }
bool wide_transpose(const Rows<float>& x, Count cols, float* y, Count y_stride) {
  return HWY_DYNAMIC_DISPATCH(wide_transpose_here)(x, cols, y, y_stride);
}

}  // namespace suffice::autodiff::kernels
#endif
