// Dense linear algebra: the library's only calls to BLAS and LAPACKE.
// A call that takes no Context runs on the calling thread, and callers split their own work.
module;
#include <concepts>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
export module suffice.linalg;

import suffice.core;

export namespace suffice::linalg {

// A matrix, or a rectangle within one. A tensor of higher rank is taken as [rows, cols].
template <class T>
struct Block {
  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;
  Index stride = 0;  // between rows

  inline Block(T* first, Index row_count, Index col_count, Index row_stride)
      : data(first), rows(row_count), cols(col_count), stride(row_stride) {}
  template <class Matrix>
    requires std::convertible_to<Matrix&, View<T>>
  inline Block(Matrix&& matrix)  // NOLINT(bugprone-forwarding-reference-overload)
      : Block(matrix.data(), matrix.rows(), matrix.cols(), matrix.cols()) {}
  inline operator Block<const T>() const { return {data, rows, cols, stride}; }

  inline Block part(Index first_row, Index first_col, Index row_count, Index col_count) const {
    return {data + first_row * stride + first_col, row_count, col_count, stride};
  }
};

// Which factors of a product are transposed.
enum class Form { ab, at_b, a_bt };

// c = alpha a b + beta c, or a' b, or a b'.
void multiply(Form form, Block<const float> a, Block<const float> b, Block<float> c,
              float alpha = 1, float beta = 0);
void multiply(Form form, Block<const double> a, Block<const double> b, Block<double> c,
              double alpha = 1, double beta = 0);
// c = alpha a b' + beta c as many small products, which multiply prefers where OpenBLAS has kernels
// for them.
void multiply_in_pieces(Block<const double> a, Block<const double> b, Block<double> c, double alpha,
                        double beta);
Array product(Form form, Block<const double> a, Block<const double> b);
Vector product(Block<const double> a, Values x);  // a x
Vector product(Values x, Block<const double> a);  // x' a

// The lower triangle of c = alpha a' a + beta c, at half the cost of multiply.
void add_gram(Block<const float> a, Block<float> c, float alpha = 1, float beta = 1);
void add_gram(Block<const double> a, Block<double> c, double alpha = 1, double beta = 1);
void mirror_lower(View<double> square);
Array gram(Block<const double> a);  // a' a

double dot(Values a, Values b);
double norm(Values a);
void add_scaled(double alpha, Values x, std::span<double> y);  // y += alpha x
Array identity(Index size);

Vector column_means(ArrayView rows);
Array covariance(ArrayView rows);            // over n - 1
Array minus(ArrayView rows, Values origin);  // from each row
void sort(std::span<double> values);         // ascending, any NaN last
// Interpolated between neighbours in order, as NumPy's is. It sorts the values.
double quantile(std::span<double> values, double probability);

// A = L L', of a symmetric positive definite A, of which only the lower triangle is read.
class Cholesky {
 public:
  Cholesky() = default;
  // Throws, naming the matrix and the row at which it stops being positive definite.
  Cholesky(Array matrix, std::string_view name);
  static std::optional<Cholesky> attempt(Array matrix);
  // The same over threads, in tiles that do not depend on their number. These do not clear what
  // lies above the diagonal, so half of a large unfilled matrix never takes up memory.
  Cholesky(Array matrix, std::string_view name, const Context& context);
  static std::optional<Cholesky> attempt(Array matrix, const Context& context);
  // From a factor computed or extended elsewhere.
  static Cholesky from_lower(Array lower);

  Index size() const;
  const Array& lower() const;
  double log_determinant() const;
  Array inverse() const;
  Vector inverse_diagonal(const Context& context) const;
  // The lower triangle of A^-1, in the factor's own memory. What lies above it means nothing.
  Array lower_inverse(const Context& context) &&;

  void solve(std::span<double> x) const;   // x <- A^-1 x
  void whiten(std::span<double> x) const;  // x <- L^-1 x
  void colour(std::span<double> x) const;  // x <- L x
  // The same for each row.
  void solve_rows(Block<double> rows) const;
  void whiten_rows(Block<double> rows) const;

 private:
  Array lower_;
};

// A = sum_k values[k] v_k v_k', values ascending, v_k being row k of `vectors`.
struct Eigen {
  Vector values;
  Array vectors;
};
Eigen symmetric_eigen(Array matrix);
// sum_k f(values[k]) v_k v_k'
Array matrix_function(Array matrix, const std::function<double(double)>& f);

// A = u diag(values) vt, thin, values descending.
struct Svd {
  Array u;
  Vector values;
  Array vt;
};
Svd svd(Array matrix);

// The x of least norm that minimises |a x - b|. Singular values below cutoff times the largest
// count as zero, so give the columns of a similar scales.
Array least_squares(ArrayView a, ArrayView b, double cutoff = 1e-12);

// OpenBLAS's thread count is process-wide. Each call above pins it to 1 and the last one out
// restores it; holding one of these across many small calls saves the switching.
class SingleThreadedBlas {
 public:
  SingleThreadedBlas();
  ~SingleThreadedBlas();
  SingleThreadedBlas(const SingleThreadedBlas&) = delete;
  SingleThreadedBlas& operator=(const SingleThreadedBlas&) = delete;
};
// For a host that manages that count itself.
void leave_blas_threads_alone(bool leave);
// The OpenBLAS version and the kernel in use.
std::string blas_description();

}  // namespace suffice::linalg
