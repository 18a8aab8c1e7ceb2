// From derivatives to compression vectors.
module;
#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.moped;

import suffice.linalg;

namespace suffice::moped {

Basis::Basis(Covariance covariance, Index expected_size)
    : covariance_(std::move(covariance)),
      directions_({0, covariance_.size()}),
      vectors_({0, covariance_.size()}) {
  directions_.reserve(expected_size * covariance_.size());
  vectors_.reserve(expected_size * covariance_.size());
}

Index Basis::size() const { return vectors_.rows(); }
const Array& Basis::directions() const { return directions_; }
const Array& Basis::vectors() const { return vectors_; }

bool Basis::add(Values direction) {
  return add(direction, covariance_.solve(as_row(direction)).flat());
}

bool Basis::add(Values direction, Values solved_direction) {
  Array rest(as_row(direction)), solved(as_row(solved_direction));
  const auto take_out_known = [&] {
    const Array along = linalg::product(linalg::Form::a_bt, rest, vectors_);
    linalg::multiply(linalg::Form::ab, along, directions_, rest, -1.0, 1.0);
    linalg::multiply(linalg::Form::ab, along, vectors_, solved, -1.0, 1.0);
    return linalg::dot(along.flat(), along.flat());
  };
  const double explained = size() > 0 ? take_out_known() : 0;
  double squared_length = linalg::dot(rest.flat(), solved.flat());
  // Of a nearly parallel direction, one pass leaves too large a share of rounding errors.
  if (squared_length < explained) {
    take_out_known();
    if (squared_length < 1e-4 * explained) solved = covariance_.solve(rest);
    squared_length = linalg::dot(rest.flat(), solved.flat());
  }
  if (!(squared_length > 1e-16 * explained)) return false;
  const double length = std::sqrt(squared_length);
  for (double& entry : rest) entry /= length;
  for (double& entry : solved) entry /= length;
  directions_.append(rest);
  vectors_.append(solved);
  return true;
}

namespace {

// The Fisher matrix of a Gaussian is an inner product of the pairs (dmu, dC):
//   F_ab = dmu_a' C^-1 dmu_b + tr(C^-1 dC_a C^-1 dC_b) / 2.
// So score compression is MOPED on those pairs, under this operator.
Covariance score_metric(const Covariance& covariance) {
  const Index n = covariance.size();
  return {n + n * n, [covariance, n](View<double> rows) {
            for (Index r = 0; r < rows.rows(); ++r) {
              const View<double> pair(&rows(r, 0), {1 + n, n});
              const Array once = covariance.solve(pair);
              const Array twice = covariance.solve(transpose(once.slice(1, n)));
              std::copy_n(once.begin(), n, pair.begin());
              for (Index i = 0; i < n * n; ++i) pair[n + i] = twice[i] / 2;
            }
          }};
}

Array score_directions(ArrayView by_mean, ArrayView by_covariance) {
  const Index n = by_mean.cols();
  require(by_covariance.rows() == by_mean.rows() && by_covariance.cols() == n * n,
          "moped: covariance_derivatives are {}, but must be [{}, {}, {}]", by_covariance.shape(),
          by_mean.rows(), n, n);
  require_finite(by_covariance.flat(), "moped: covariance_derivatives");
  Array pairs({by_mean.rows(), n + n * n});
  for (Index a = 0; a < pairs.rows(); ++a) {
    std::copy_n(by_mean.row(a).begin(), n, &pairs(a, 0));
    std::copy_n(by_covariance.row(a).begin(), n * n, &pairs(a, n));
  }
  return pairs;
}

Moped score_compressor(ArrayView vectors, ArrayView directions, Values mean,
                       const Covariance& covariance, Fiducial fiducial) {
  const Index m = vectors.rows();
  const Index n = covariance.size();
  Array linear({m, n});
  Moped::Quadratic quadratic{to_vector(mean), Array({m, n, n}), Vector(m)};
  for (Index a = 0; a < m; ++a) {
    std::copy_n(&vectors(a, 0), n, &linear(a, 0));
    std::copy_n(&vectors(a, n), n * n, &quadratic.matrices(a, 0));
    const Array ratio = covariance.solve(ArrayView(&directions(a, n), {n, n}));
    for (Index i = 0; i < n; ++i) quadratic.offsets[a] += ratio(i, i) / 2;
  }
  return Moped(std::move(linear), std::move(fiducial), std::move(quadratic));
}

// Why parameter `lost` got no vector, when those in `kept` each got one.
std::string explain_loss(const Basis& basis, ArrayView derivatives, std::span<const Index> kept,
                         Index lost, const Names& names) {
  Vector rest = linalg::product(basis.vectors(), derivatives.row(lost));
  const double length = linalg::norm(rest);
  if (length == 0) return text("the data do not depend on {}, so it has no summary", names[lost]);
  std::string partners;
  // Back substitution: the derivative of kept[k] lies within the first k + 1 directions.
  for (Index k = std::ssize(kept) - 1; k >= 0; --k) {
    const Vector own = linalg::product(basis.vectors(), derivatives.row(kept[k]));
    const double share = rest[k] / own[k];
    linalg::add_scaled(-share, own, rest);
    if (std::abs(share) * linalg::norm(own) < 1e-4 * length) continue;
    partners.insert(0, names[kept[k]] + (partners.empty() ? "" : ", "));
  }
  return text("{} is degenerate with {}, so it has no summary of its own", names[lost], partners);
}

// The parameters that are not nuisances.
std::vector<Index> of_interest(Index p, const Options& options) {
  for (const Index a : options.nuisances) {
    require(a >= 0 && a < p, "moped: nuisance {} is not among the {} parameters", a + 1, p);
  }
  std::vector<Index> result;
  for (Index a = 0; a < p; ++a) {
    if (std::count(options.nuisances.begin(), options.nuisances.end(), a) == 0) result.push_back(a);
  }
  return result;
}

void validate(Values mean, ArrayView jacobian, const Covariance& covariance,
              const Options& options) {
  const Index n = std::ssize(mean);
  require(jacobian.rows() == n && !jacobian.empty(),
          "moped: jacobian is {}, but the mean has {} numbers, so it must be [{}, p]",
          jacobian.shape(), n, n);
  require(covariance.size() == n, "moped: the covariance is of {} data, but the mean has {}",
          covariance.size(), n);
  require_finite(mean, "moped: mean");
  require_finite(jacobian.flat(), "moped: jacobian");
  const Index p = jacobian.cols();
  require(options.theta.empty() || std::ssize(options.theta) == p,
          "moped: theta has {} numbers, but the jacobian has {} columns", options.theta.size(), p);
  require(options.names.empty() || std::ssize(options.names) == p,
          "moped: {} names, but the jacobian has {} columns", options.names.size(), p);
}

}  // namespace

Moped compress(Values mean, ArrayView jacobian, const Covariance& covariance,
               const Options& options) {
  validate(mean, jacobian, covariance, options);
  const bool score = !options.covariance_derivatives.empty();
  Array derivatives = transpose(jacobian);
  if (score) derivatives = score_directions(derivatives, options.covariance_derivatives);
  Names names = options.names;
  while (std::ssize(names) < jacobian.cols()) names.push_back(text("p{}", names.size() + 1));

  const Covariance metric = score ? score_metric(covariance) : covariance;
  const Array solved = metric.solve(derivatives);
  Basis basis(metric, derivatives.rows());
  const auto is_new = [&](Index a) { return basis.add(derivatives.row(a), solved.row(a)); };
  std::vector<Index> kept;
  for (const Index a : options.nuisances) {
    if (a >= 0 && a < jacobian.cols() && is_new(a)) kept.push_back(a);
  }
  const Index first = basis.size();
  const std::vector<Index> wanted = of_interest(jacobian.cols(), options);
  Report report;
  Fiducial fiducial;
  Names wanted_names;
  for (const Index a : wanted) {
    if (is_new(a)) {
      kept.push_back(a);
    } else {
      report.warn(explain_loss(basis, derivatives, kept, a, names));
    }
    wanted_names.push_back(names[a]);
    if (!options.theta.empty()) fiducial.theta.push_back(options.theta[a]);
  }
  const Index m = basis.size() - first;
  require(m > 0, "moped: the data depend on no parameter of interest: there is nothing to keep");

  const ArrayView vectors = basis.vectors().slice(first, m);
  const Array response =
      take_columns(linalg::product(linalg::Form::a_bt, vectors, derivatives), wanted);
  fiducial.fisher = linalg::gram(response);
  fiducial.covariance = linalg::identity(m);
  report.set("data_size", covariance.size()).set("summaries", m).set("names", wanted_names);
  if (covariance.mock_count() > 0) report.set("mocks", covariance.mock_count());
  report.set("fisher", fiducial.fisher);
  const auto factor = linalg::Cholesky::attempt(fiducial.fisher);
  if (factor && m == std::ssize(wanted)) {
    const Array inverse = factor->inverse();
    Vector errors;
    for (Index a = 0; a < m; ++a) errors.push_back(std::sqrt(inverse(a, a)));
    report.set("marginal_errors", errors);
  }

  Moped model = score ? score_compressor(vectors, basis.directions().slice(first, m), mean,
                                         covariance, std::move(fiducial))
                      : Moped(Array(vectors), std::move(fiducial));
  report.set("fiducial_summaries", model(mean));
  model.report = std::move(report);
  return model;
}

}  // namespace suffice::moped
