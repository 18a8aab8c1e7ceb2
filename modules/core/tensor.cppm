// Row-major, batch-first arrays: Tensor owns its numbers, View borrows them.
module;
#include <algorithm>
#include <array>
#include <cassert>
#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <limits>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>
export module suffice.core:tensor;

export namespace suffice {

using Index = std::ptrdiff_t;
using Vector = std::vector<double>;
using Values = std::span<const double>;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

// The extents of an array. The first axis counts rows; the others, flattened, count columns.
class Shape {
 public:
  static constexpr int max_rank = 8;

  Shape() = default;
  Shape(std::initializer_list<Index> extents) : Shape(std::span(extents.begin(), extents.size())) {}
  // Throws on a negative extent, on too many axes, and on a size that overflows.
  explicit Shape(std::span<const Index> extents);

  inline int rank() const { return rank_; }
  inline Index operator[](int axis) const { return extents_[axis]; }
  inline std::span<const Index> extents() const { return std::span(extents_).first(rank_); }
  inline Index rows() const { return extents_[0]; }
  inline Index cols() const { return cols_; }
  inline Index size() const { return rows() * cols_; }

  Shape item() const;              // [n, a, b] -> [a, b]
  Shape batch(Index count) const;  // [a, b] -> [count, a, b]
  inline Shape with_rows(Index count) const {
    Shape shape = *this;
    shape.extents_[0] = count;
    shape.rank_ = std::max(rank_, 1);
    return shape;
  }

  std::string text() const;  // "[3, 2]"
  // Written out, since GCC would make a defaulted one in each importer, which needs <array> there.
  inline bool operator==(const Shape& other) const {
    return rank_ == other.rank_ && extents_ == other.extents_;
  }

 private:
  std::array<Index, max_rank> extents_{1};  // rank 0 is a scalar: one row, one column
  Index cols_ = 1;
  int rank_ = 0;
};

// Contiguous numbers that belong to someone else.
template <class T>
class View {
 public:
  View() = default;
  inline View(T* data, const Shape& shape) : data_(data), shape_(shape) {}
  // From a mutable View or a Tensor.
  template <class Other>
    requires requires(Other& other) {
      { other.data() } -> std::convertible_to<T*>;
      other.shape();
    }
  inline View(Other&& other)  // NOLINT(bugprone-forwarding-reference-overload)
      : data_(other.data()), shape_(other.shape()) {}

  inline T* data() const { return data_; }
  inline const Shape& shape() const { return shape_; }
  inline Index rows() const { return shape_.rows(); }
  inline Index cols() const { return shape_.cols(); }
  inline Index size() const { return shape_.size(); }
  inline bool empty() const { return size() == 0; }
  inline T* begin() const { return data_; }
  inline T* end() const { return data_ + size(); }

  inline T& operator[](Index flat) const {
    assert(flat >= 0 && flat < size());
    return data_[flat];
  }
  inline T& operator()(Index row, Index col) const {
    assert(row >= 0 && row < rows() && col >= 0 && col < cols());
    return data_[row * cols() + col];
  }
  inline std::span<T> flat() const { return {data_, static_cast<std::size_t>(size())}; }
  inline std::span<T> row(Index index) const {
    assert(index >= 0 && index < rows());
    return {data_ + index * cols(), static_cast<std::size_t>(cols())};
  }
  inline View slice(Index first, Index count) const {
    assert(first >= 0 && count >= 0 && first + count <= rows());
    return {data_ + first * cols(), shape_.with_rows(count)};
  }
  inline View reshaped(const Shape& shape) const {
    assert(shape.size() == size());
    return {data_, shape};
  }

 private:
  T* data_ = nullptr;
  Shape shape_ = Shape().with_rows(0);
};

void* allocate_aligned(std::size_t bytes);  // to 64 bytes
void free_aligned(void* pointer);

// Cache-line aligned, and leaves numbers unwritten unless a value is given.
template <class T>
struct AlignedAllocator {
  using value_type = T;

  AlignedAllocator() = default;
  template <class U>
  inline AlignedAllocator(const AlignedAllocator<U>& /*other*/) {}
  inline T* allocate(std::size_t count) {
    return static_cast<T*>(allocate_aligned(count * sizeof(T)));
  }
  inline void deallocate(T* pointer, std::size_t /*count*/) { free_aligned(pointer); }
  inline void construct(T* /*pointer*/) {}
  bool operator==(const AlignedAllocator&) const = default;
};

template <class T>
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(const Shape& shape, T fill = T{}) : values_(shape.size(), fill), shape_(shape) {}
  // Row by row: Array({2, 2}, {1, 0, 0, 1}).
  Tensor(const Shape& shape, std::initializer_list<T> values) : Tensor(shape) {
    assert(std::ssize(values) == size());
    std::copy_n(values.begin(), std::min(size(), std::ssize(values)), begin());
  }
  // A copy, converted to T.
  template <class U>
  explicit Tensor(View<U> source) : values_(source.begin(), source.end()), shape_(source.shape()) {}
  static Tensor unfilled(const Shape& shape) {
    Tensor tensor;
    tensor.values_.resize(shape.size());
    tensor.shape_ = shape;
    return tensor;
  }

  inline View<T> view() { return {values_.data(), shape_}; }
  inline View<const T> view() const { return {values_.data(), shape_}; }
  inline T* data() { return values_.data(); }
  inline const T* data() const { return values_.data(); }
  inline const Shape& shape() const { return shape_; }
  inline Index rows() const { return shape_.rows(); }
  inline Index cols() const { return shape_.cols(); }
  inline Index size() const { return shape_.size(); }
  inline bool empty() const { return size() == 0; }
  inline T* begin() { return data(); }
  inline T* end() { return data() + size(); }
  inline const T* begin() const { return data(); }
  inline const T* end() const { return data() + size(); }

  inline T& operator[](Index flat) { return values_[flat]; }
  inline const T& operator[](Index flat) const { return values_[flat]; }
  inline T& operator()(Index row, Index col) { return values_[offset(row, col)]; }
  inline const T& operator()(Index row, Index col) const { return values_[offset(row, col)]; }
  inline std::span<T> flat() { return values_; }
  inline std::span<const T> flat() const { return values_; }
  inline std::span<T> row(Index index) { return flat().subspan(index * cols(), cols()); }
  inline std::span<const T> row(Index index) const {
    return flat().subspan(index * cols(), cols());
  }
  inline View<T> slice(Index first, Index count) { return view().slice(first, count); }
  inline View<const T> slice(Index first, Index count) const { return view().slice(first, count); }

  void reshape(const Shape& shape) {
    assert(shape.size() == size());
    shape_ = shape;
  }
  // Adds rows at the end. A tensor with no rows takes their shape.
  void append(View<const T> more) {
    assert(rows() == 0 || more.cols() == cols());
    shape_ = rows() == 0 ? more.shape() : shape_.with_rows(rows() + more.rows());
    values_.insert(values_.end(), more.begin(), more.end());
  }
  // Room for so many numbers, so that append() copies none that are there.
  void reserve(Index count) { values_.reserve(count); }
  bool operator==(const Tensor&) const = default;

 private:
  inline Index offset(Index row, Index col) const {
    assert(row >= 0 && row < rows() && col >= 0 && col < cols());
    return row * cols() + col;
  }

  std::vector<T, AlignedAllocator<T>> values_;
  Shape shape_ = Shape().with_rows(0);
};

using Array = Tensor<double>;
using ArrayView = View<const double>;

// A list of n numbers as a batch of one, [1, n].
inline ArrayView as_row(Values values) { return {values.data(), {1, std::ssize(values)}}; }
inline Vector to_vector(Values values) { return {values.begin(), values.end()}; }

Array take_rows(ArrayView source, std::span<const Index> rows);
Array take_columns(ArrayView source, std::span<const Index> columns);
Vector column(ArrayView source, Index index);
Array transpose(ArrayView matrix);
bool all_finite(Values values);
// The rows that hold no NaN and no infinity, such as the simulations that did not fail.
std::vector<Index> finite_rows(ArrayView source);

}  // namespace suffice
