// The vector loops of a GP.
#pragma once

#include <cstddef>

namespace suffice::gp::kernels {

inline constexpr std::ptrdiff_t lanes = 8;  // rows of weights are padded to a multiple of this
inline constexpr std::ptrdiff_t block = 64;

struct Rows {
  const double* data;
  std::ptrdiff_t count;
  std::ptrdiff_t stride;
};

// [blocks, dimensions, block], which is read as one stream. Whole rows of each coordinate would be
// as many streams, and a quarter slower.
struct Points {
  const double* data;
  std::ptrdiff_t dimensions;

  // Of the first coordinate of a point; each next one is a block further on.
  const double* address(std::size_t point) const {
    return data + point / block * block * dimensions + point % block;
  }
};

// For the first `count` points: values = k(r) and slopes = -k'(r) / r, r being the distance from z.
// `kernel` counts as gp::Kernel does. `slopes` may be `values`, which then holds the slopes.
void correlate(int kernel, const double* z, Points points, std::ptrdiff_t count, double* values,
               double* slopes);

// means[i, j] += sum_t k(|queries[i] - points[t]|) weights[j][t]
void add_means(int kernel, Rows queries, Points points, Rows weights, double* means);

// out[j] = rows[j] . x
void dot_rows(Rows rows, const double* x, double* out);

// out[d] = sum_i (points[i][d] - z[d]) slopes[i] sum_j cotangent[j] weights[j][i].
// `scratch` holds `lanes` numbers for each dimension.
void pull_back(Rows weights, const double* cotangent, const double* slopes, Points points,
               const double* z, double* scratch, double* out);

}  // namespace suffice::gp::kernels
