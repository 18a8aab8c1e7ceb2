// Gaussian-process regression. Output j of a process is
//   y_j(x) = h(x) . beta_j + sigma_j (f_j(x) + noise),   cov(f_j(x), f_j(x')) = k(|z(x) - z(x')|),
// where z warps each input and divides it by its length. The outputs of one process share k and z,
// and so one Cholesky factor; beta_j and sigma_j have closed forms.
module;
#include <optional>
#include <span>
#include <utility>
#include <vector>
export module suffice.gp;

import suffice.core;
import suffice.linalg;
import suffice.random;

export namespace suffice::gp {

inline constexpr Index max_rows = 20'000;

enum class Kernel { squared_exponential, matern52, matern32 };
enum class Trend { zero, constant, linear };  // h(x)

// Duplicate rows and constant columns are ordinary input.
struct Training {
  Array inputs;   // [n, p]
  Array outputs;  // [n, m]
  // Optional, [n]: row i has the noise variance sigma_j^2 noise * noise_shape[i]^noise_power.
  Vector noise_shape;
};

struct Form {
  Kernel kernel = Kernel::squared_exponential;
  Trend trend = Trend::constant;
  // noise_shape holds the noise variances themselves, which ties every sigma_j^2 to 1 / noise.
  bool known_noise = false;
};

// Each input is first mapped so that the training rows span u = 0..1.
struct Hyperparameters {
  Vector lengths;
  Vector warps;  // a, in w(u) = ln(1 + (e^a - 1) u) / a. Zero, or an empty list, leaves u alone.
  double noise = 1e-6;
  double noise_power = 1;

  // ln lengths, warps, ln noise, noise_power: the order of a gradient.
  Vector pack() const;
  static Hyperparameters unpack(Values packed);
};

// -ln p(outputs | hyperparameters) up to a constant, with beta integrated out and each sigma_j at
// its best value. Infinite if the kernel matrix cannot be factorised. `gradient` may be empty.
double negative_log_likelihood(const Training& training, const Form& form,
                               const Hyperparameters& hyperparameters, std::span<double> gradient,
                               const Context& context = {});

// A process conditioned on its training rows. Const calls are thread-safe, and those that take a
// workspace allocate nothing once it has grown.
class Process {
 public:
  Process(Training training, const Form& form, Hyperparameters hyperparameters,
          const Context& context = {});
  explicit Process(const Record& record);
  Record to_record() const;

  Index input_size() const;
  Index output_size() const;
  const Training& training() const;
  const Form& form() const;
  const Hyperparameters& hyperparameters() const;
  const Vector& signal_variances() const;  // sigma_j^2
  double jitter() const;                   // added to the diagonal, in units of sigma_j^2

  // What predict() leaves in the workspace for pull_back().
  struct Trace {
    Values z;
    Values z_slopes;
    Values kernel_slopes;
  };
  Trace predict(Values x, std::span<double> mean, Workspace& workspace) const;
  // The means alone, of many queries: [c, p] -> [c, m].
  void predict_rows(ArrayView queries, View<double> means, Workspace& workspace) const;
  // gradient += sum_j cotangent[j] d mean_j / dx. A unit cotangent gives a row of the Jacobian.
  void pull_back(const Trace& trace, Values cotangent, std::span<double> gradient,
                 Workspace& workspace) const;
  // The variance of output j, noise apart, is sigma_j^2 times this.
  double relative_variance(Values x, Workspace& workspace) const;
  Vector relative_variances(ArrayView queries, const Context& context = {}) const;
  Array relative_covariance(ArrayView queries) const;  // [c, p] -> [c, c]

  // Each training row as all the other rows predict it.
  struct LeftOut {
    Array means;                // [n, m]
    Vector relative_variances;  // the row's noise included
  };
  LeftOut leave_one_out(const Context& context = {}) const;
  // Conditions on more rows, at n^2 operations each, and keeps the hyperparameters.
  void add(const Training& more);

 private:
  void factorise(const Context& context);
  void solve_for_weights();
  void place(Values x, std::span<double> z, std::span<double> z_slopes) const;
  void add_trend(Values x, std::span<double> mean, Workspace& workspace) const;
  Trace correlate(Values x, std::span<double> correlations, Workspace& workspace) const;
  // For each query, L^-1 k and what explain() gives.
  std::pair<Array, Array> whitened_correlations(ArrayView queries) const;
  void explain(Values x, std::span<double> correlations, std::span<double> trend) const;

  Training training_;
  Form form_;
  Hyperparameters hyperparameters_;
  Vector origin_;  // u = (x - origin) * scale
  Vector scale_;
  Vector stretch_;  // e^a - 1
  double jitter_ = 0;
  linalg::Cholesky factor_;        // of K
  linalg::Cholesky trend_factor_;  // of H' K^-1 H
  Array points_;                   // z, in blocks of rows
  Array weights_;                  // alpha, [m, padded n]
  Array solved_basis_;             // (K^-1 H)', [q, n]
  Array coefficients_;             // beta, [m, q]
  Vector signal_variances_;
};

struct Options {
  Form form;
  bool warp = true;
  std::optional<Hyperparameters> start;
  Index restarts = 0;  // further searches, from random starts
  Index max_evaluations = 100;
  bool keep_all_rows = false;  // for a caller that has applied informative_rows() itself
};

struct Fit {
  Process process;
  Report report;
};

// The rows that hold no NaN. If equal inputs always have equal outputs, as in a chain of a theory's
// runs, the repeats go too: they would pass for evidence that the function is easy to predict.
std::vector<Index> informative_rows(ArrayView inputs, ArrayView outputs);

// Maximises the marginal likelihood of the informative rows, under weak priors, by L-BFGS.
Fit fit(Training training, const Options& options = {}, const Key& key = Key(),
        const Context& context = {});

}  // namespace suffice::gp
