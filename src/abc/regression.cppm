// Regressions of the parameters on the data. Each forecasts, for any data, a normal mixture.
module;
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>
module suffice.abc:regression;

import suffice.core;
import suffice.linalg;
import suffice.random;
import suffice.mcmc;
import suffice.nn;
import :mixture;
import :modes;

namespace suffice::abc {

// A forecast is a row of numbers. For each component: its logit; its mean m [p]; the logarithms of
// its precisions s [p]; and the strict lower triangle of a matrix A. A point r has the residuals
//   e = diag(s) (I + A) (r - m),
// which that component takes to be standard normal.
struct Layout {
  Index parameters = 0;
  Index components = 1;

  Index stride() const;
  Index size() const;
  Values component(Values forecast, Index k) const;
  Values mean(Values component) const;
  Values log_precisions(Values component) const;

  void shares(Values forecast, std::span<double> shares) const;
  void to_residuals(Values component, Values point, std::span<double> residuals) const;
  void from_residuals(Values component, Values residuals, std::span<double> point) const;
  // Up to a constant. Also gives each component's responsibility, and residuals [components, p].
  double log_density(Values forecast, Values point, std::span<double> responsibilities,
                     View<double> residuals) const;
};

struct Examples {
  Array data;
  Cloud parameters;  // in free coordinates
};
struct Window {
  Examples training;
  Examples held_out;
};

// The coordinates v in which a regression works. The free coordinates keep every adjusted point
// within bounds, but bend relations that are straight in theta. So each parameter's bounds are
// moved out by whichever margin fits best, and the few points that then cross them are dropped.
class Chart {
 public:
  Chart() = default;  // v = u
  Chart(const Window& window, Values lower, Values upper);

  Vector forward(Array& points) const;       // u to v; returns each ln |dv/du|
  bool back(std::span<double> point) const;  // false if it lies beyond a bound

 private:
  struct Axis {
    Axis(double lower, double upper, double margin);
    double forward(double& value) const;

    mcmc::Bounds tight;
    mcmc::Bounds loose;
    double lower;
    double upper;
  };
  std::vector<std::optional<Axis>> axes_;
};

// The mode of each of the points u, where `modes` are in the chart's coordinates.
std::vector<Index> modes_of(ArrayView free, const Chart& chart, const Modes& modes);

struct Regression {
  std::string name;
  Layout layout;
  // Forecasts are of r = frame^-1 (v - origin).
  Vector origin;
  linalg::Cholesky frame;
  std::function<Array(ArrayView data)> forecast;  // [n, layout.size()]
  Chart chart;
  Modes modes;  // of its window, in v

  // u to r. Returns each ln |dr/du|.
  Vector to_frame(Array& points) const;
  void from_frame(std::span<double> point) const;  // r to v

  // ln density(u | data) of each example: a proper scoring rule.
  Vector score(const Examples& examples) const;
};

// Whether the weighted mean of `scores` tops that of `rival` by this many standard errors.
bool beats(Values scores, Values rival, Values weights, double standard_errors);
bool beats(const Regression& one, const Regression& rival, const Examples& examples,
           double standard_errors);

inline constexpr Index widest_linear = 2000;  // columns; ridge regression costs their cube

// Centred rows, times the roots of weights that sum to 1.
struct Design {
  ArrayView data;
  ArrayView parameters;
};
// [columns, p]. Each parameter takes the penalty that predicts the held-out rows best.
Array ridge_slopes(const Design& training, const Design& held_out);

// ln of the squared part of the data that no linear change of the parameters explains. A noise
// level shows in it at once, however small it is beside the signal.
class Scatter {
 public:
  Scatter(ArrayView data, const Cloud& parameters);
  Vector operator()(ArrayView data) const;

 private:
  Array unexplained(ArrayView data) const;

  Vector centre_;
  Vector widths_;
  Array directions_;  // orthonormal rows that span the linear response
  Vector gains_;      // give each column's residual a unit size
  double mean_ = 0;
  double sd_ = 1;
  double least_ = -infinity;
};

// Ridge regression on robustly scaled columns, which the other regressions start from.
class Trend {
 public:
  // Through `columns`, read as items of `channels` numbers. With no slopes, or with
  // too many columns, it is only a mean.
  Trend(const Window& window, std::vector<Index> columns, Index channels, bool slopes);

  const nn::Scaling& scaling() const;
  Vector errors() const;  // the rms residual of each parameter
  // [n, features()]: the columns and, if they outnumber the parameters, their Scatter.
  Tensor<float> scale(ArrayView data) const;
  Index features() const;
  // In the frame, where the residuals have unit covariance.
  Array predict(const Tensor<float>& scaled) const;
  // The predictions as p features of unit variance.
  Tensor<float> project(const Tensor<float>& scaled) const;
  Array residuals(const Examples& examples) const;
  // The prediction from one row of data, with the residuals' covariance.
  Component forecast(ArrayView data) const;
  // `refine` forecasts the residuals from the scaled data.
  Regression with(std::string name, Layout layout,
                  std::function<Array(const Tensor<float>& scaled)> refine) const;

 private:
  void fit_slopes(const Window& window);

  std::vector<Index> columns_;
  nn::Scaling scaling_;
  std::optional<Scatter> scatter_;
  Vector data_mean_;
  Array slopes_;  // [columns, p]
  Vector origin_;
  linalg::Cholesky frame_;
  linalg::Cholesky prediction_spread_;
};

Array centred(Array rows, Values centre);
// So that products of columns are weighted means.
Array times_root_weights(Array rows, Values weights);
// The data of `count` examples, drawn by weight.
Array typical_data(const Examples& examples, Index count);
// The columns whose value or size is correlated with some parameter or its square.
std::vector<Index> informative_columns(const Examples& examples);

// A fixed mixture about the trend: classical linear adjustment or, with no slopes, none.
Regression fit_shifted(std::string name, const Trend& trend, const Window& window,
                       Index components);
// A mixture of linear regressions, so that each mode or stretch of a curve has its own slopes.
Regression fit_piecewise(const Trend& trend, const Window& window, Index components);

struct Architecture {
  std::string name;
  Trend trend;
  nn::Candidate candidate;
  bool projected = false;  // it reads the trend's predictions, not the data
};
// A mixture density network. `effort` scales the number of training steps.
Regression fit_network(const Architecture& architecture, const Window& window, double effort,
                       const Key& key, const Context& context);

// The sharp modes at which local linear regressions come to rest, each with its error.
Mixture scout(const Examples& examples, Values observed);

struct Search {
  bool networks = false;
  bool must_adjust = false;
  bool thorough = false;       // for the final answer rather than for the next proposal
  std::string network;         // the one to train; empty to race them all
  bool apart = false;          // one regression for each mode won the last contest
  bool networks_apart = true;  // a network for each mode has not yet lost one
};
// The regression that scores best on the held-out examples. Sets search.network.
Regression best_joint_regression(const Window& window, Search& search, const Key& key,
                                 const Context& context);
// That one or, if the window has separate modes and they score better so, one for each mode.
Regression best_regression(const Window& window, Search& search, const Key& key,
                           const Context& context);

}  // namespace suffice::abc
