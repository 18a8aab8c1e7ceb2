module;
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <string>
#include <vector>
module suffice.core;

namespace suffice {

Shape::Shape(std::span<const Index> extents) : rank_(static_cast<int>(extents.size())) {
  require(extents.size() <= max_rank, "an array has {} axes; at most {} are supported",
          extents.size(), max_rank);
  std::ranges::copy(extents, extents_.begin());
  constexpr Index max_size = Index{1} << 56;  // leaves room to count bytes
  Index bound = 1;
  for (int axis = 0; axis < rank_; ++axis) {
    require(extents[axis] >= 0, "an array cannot have an axis of length {}", extents[axis]);
    if (__builtin_mul_overflow(bound, std::max<Index>(extents[axis], 1), &bound) ||
        bound > max_size) {
      fail("an array of shape {} is too large", *this);
    }
    if (axis > 0) cols_ *= extents[axis];
  }
}

Shape Shape::item() const { return rank_ == 0 ? Shape() : Shape(extents().subspan(1)); }

Shape Shape::batch(Index count) const {
  std::array<Index, max_rank + 1> extended{count};
  std::ranges::copy(extents(), extended.begin() + 1);
  return Shape(std::span(extended).first(rank_ + 1));
}

std::string Shape::text() const {
  std::string list;
  for (const Index extent : extents()) list += (list.empty() ? "" : ", ") + std::to_string(extent);
  return "[" + list + "]";
}

Array take_rows(ArrayView source, std::span<const Index> rows) {
  Array taken = Array::unfilled(source.shape().with_rows(std::ssize(rows)));
  for (Index i = 0; i < taken.rows(); ++i) {
    std::ranges::copy(source.row(rows[i]), taken.row(i).begin());
  }
  return taken;
}

Array take_columns(ArrayView source, std::span<const Index> columns) {
  Array taken = Array::unfilled({source.rows(), std::ssize(columns)});
  for (Index i = 0; i < taken.rows(); ++i) {
    for (Index j = 0; j < taken.cols(); ++j) taken(i, j) = source(i, columns[j]);
  }
  return taken;
}

Vector column(ArrayView source, Index index) {
  Vector values(source.rows());
  for (Index i = 0; i < source.rows(); ++i) values[i] = source(i, index);
  return values;
}

// glibc's aligned allocation is slow, and does not reuse a freed block for one of the same size, so
// a loop over large tensors would hold ten times their memory. The gap before an aligned block
// ends in its own length. AddressSanitizer must see the true edges.
#ifdef __SANITIZE_ADDRESS__
void* allocate_aligned(std::size_t bytes) { return ::operator new(bytes, std::align_val_t{64}); }
void free_aligned(void* pointer) { ::operator delete(pointer, std::align_val_t{64}); }
#else
void* allocate_aligned(std::size_t bytes) {
  auto* const block = static_cast<unsigned char*>(::operator new(bytes + 64));
  const auto gap = static_cast<unsigned char>(64 - std::bit_cast<std::uintptr_t>(block) % 64);
  block[gap - 1] = gap;
  return block + gap;
}

void free_aligned(void* pointer) {
  auto* const start = static_cast<unsigned char*>(pointer);
  ::operator delete(start - start[-1]);
}
#endif

Array transpose(ArrayView matrix) {
  constexpr Index band = 16;  // rows read together, so that both sides stay in cache
  Array flipped = Array::unfilled({matrix.cols(), matrix.rows()});
  for (Index first = 0; first < matrix.rows(); first += band) {
    const Index last = std::min(first + band, matrix.rows());
    for (Index j = 0; j < matrix.cols(); ++j) {
      for (Index i = first; i < last; ++i) flipped(j, i) = matrix(i, j);
    }
  }
  return flipped;
}

bool all_finite(Values values) {
  Index bad = 0;  // counted with no early exit, so that the loop is vectorised
  for (const double value : values) bad += !(std::abs(value) < infinity);
  return bad == 0;
}

std::vector<Index> finite_rows(ArrayView source) {
  std::vector<Index> rows;
  for (Index i = 0; i < source.rows(); ++i) {
    if (all_finite(source.row(i))) rows.push_back(i);
  }
  return rows;
}

}  // namespace suffice
