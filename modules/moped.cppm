// MOPED (Heavens, Jimenez and Lahav 2000): N Gaussian data become one number per parameter,
//   y_a = b_a . x,   b_a = C^-1 e_a,
// where the e_a are the derivatives of the mean, made orthonormal under C^-1. The y have unit
// variance, are uncorrelated, and keep the whole Fisher matrix at the fiducial point.
module;
#include <functional>
#include <string_view>
#include <vector>
export module suffice.moped;

import suffice.core;
import suffice.model;

export namespace suffice::moped {

// A noise covariance is anything that can apply C^-1. Copies share their numbers.
class Covariance {
 public:
  using Solve = std::function<void(View<double> rows)>;  // each row x <- C^-1 x

  Covariance() = default;
  Covariance(Index size, Solve solve);
  static Covariance dense(ArrayView matrix, const Context& context = {});
  static Covariance diagonal(Values variances);
  static Covariance blocks(std::vector<Covariance> parts);
  // The sample covariance of n mock data vectors, [n, N], with Hartlap's factor
  // (n - N - 2) / (n - 1) on its inverse. Failed mocks are left out.
  static Covariance from_mocks(ArrayView mocks, const Context& context = {});
  // C + U U', for U of [N, k], by the Woodbury identity.
  Covariance plus_low_rank(ArrayView u) const;

  Index size() const;
  Index mock_count() const;  // 0 where C is known exactly
  Array solve(ArrayView rows) const;
  Vector squared_lengths(ArrayView rows) const;  // x' C^-1 x for each row

  // ln L up to a constant, and its derivative by chi^2. It is -chi^2 / 2, or, for mocks, the
  // Student t of Sellentin and Heavens (2016).
  struct LogLikelihood {
    double value;
    double slope;
  };
  LogLikelihood log_likelihood(double chi_square) const;
  // The chance of a larger chi^2 after `fitted` parameters have been fitted.
  double p_value(double chi_square, Index fitted) const;

 private:
  double hartlap() const;

  Index size_ = 0;
  Index mock_count_ = 0;
  Solve solve_;
};

// Gram-Schmidt under C^-1, in time and memory linear in N.
class Basis {
 public:
  explicit Basis(Covariance covariance, Index expected_size = 0);
  // Adds the part of `direction` that is new. False if there is none.
  bool add(Values direction);
  // The same, given C^-1 direction. Solving for many at once takes a single pass over C.
  bool add(Values direction, Values solved);
  Index size() const;
  const Array& directions() const;  // e, [m, N]
  const Array& vectors() const;     // b = C^-1 e, [m, N]

 private:
  Covariance covariance_;
  Array directions_;
  Array vectors_;
};

// y = B x and, where the covariance depends on the parameters, y_a += (x - mu)' Q_a (x - mu) - t_a.
class Moped : public Model {
 public:
  struct Quadratic {
    Vector mean;     // mu
    Array matrices;  // Q, [m, N, N]
    Vector offsets;  // t_a = tr(Q_a C)
  };

  explicit Moped(Array vectors, Fiducial fiducial = {}, Quadratic quadratic = {});
  explicit Moped(const Record& record);

  const Array& vectors() const;  // B, [m, N]

  std::string_view kind() const override;
  Shape input_shape() const override;
  Index output_size() const override;
  void evaluate(ArrayView inputs, View<double> outputs, Workspace& workspace) const override;
  Record to_record() const override;
  const Fiducial* fiducial() const override;

 private:
  Array vectors_;
  Fiducial fiducial_;
  Quadratic quadratic_;
};

struct Options {
  Vector theta;  // the fiducial point, to be kept with the model
  Names names;
  // Parameters to project out (Alsing and Wandelt 2019). They get no summary, the others' do not
  // respond to them, and the Fisher matrix is that of the others, marginalised.
  std::vector<Index> nuisances;
  // dC/dtheta, [p, N, N]. The summaries are then those of the full score.
  Array covariance_derivatives;
};

// `jacobian` is [N, p]. A parameter that changes nothing, or nothing that earlier ones do not, gets
// no summary and is named in a warning.
Moped compress(Values mean, ArrayView jacobian, const Covariance& covariance,
               const Options& options = {});

}  // namespace suffice::moped
