module;
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>
module suffice.abc;

import :modes;
import :particles;

namespace suffice::abc {
namespace {

// Each example's component, drawn by responsibility, and its residuals there.
struct Assigned {
  Assigned(const Examples& examples, const Regression& regression, Stream& random)
      : residuals(examples.parameters), expected(regression.layout.components) {
    const Layout& layout = regression.layout;
    regression.to_frame(residuals.points);
    starts = residuals.points;
    const Array forecasts = regression.forecast(examples.data);
    Vector shares(layout.components);
    Array all({layout.components, layout.parameters});
    for (Index i = 0; i < forecasts.rows(); ++i) {
      layout.log_density(forecasts.row(i), residuals.points.row(i), shares, all);
      components.push_back(pick(shares, random));
      std::ranges::copy(all.row(components.back()), residuals.points.row(i).begin());
      layout.shares(forecasts.row(i), shares);
      for (Index k = 0; k < layout.components; ++k) expected[k] += residuals.weights[i] * shares[k];
    }
  }

  // The mean of ln |e|, which heavy tails do not upset.
  double log_radius() const {
    double sum = 0;
    for (Index i = 0; i < residuals.points.rows(); ++i) {
      sum += residuals.weights[i] * std::log(linalg::norm(residuals.points.row(i)) + 0.1);
    }
    return sum / total(residuals.weights);
  }

  // With one normal component this is the adjustment of Blum and Francois (2010),
  //   u' = m(observed) + sd(observed) (u - m(data)) / sd(data).
  // With several, each example moves with its own, and each component is then reweighted from its
  // weight in the window to its share at the observation. The examples are added to `moved`.
  void move_to(Values observed, const Regression& regression, Values in_window, double lag,
               Cloud& moved) const {
    const Layout& layout = regression.layout;
    const Array forecast = regression.forecast(as_row(observed));
    Vector shares(layout.components);
    layout.shares(forecast.flat(), shares);
    Array points = Array::unfilled(residuals.points.shape());
    for (Index i = 0; i < points.rows(); ++i) {
      const Index k = components[i];
      layout.from_residuals(layout.component(forecast.flat(), k), residuals.points.row(i),
                            points.row(i));
      for (Index j = 0; j < points.cols(); ++j) points(i, j) += lag * (starts(i, j) - points(i, j));
      regression.from_frame(points.row(i));
      moved.weights.push_back(residuals.weights[i] * (shares[k] + 1e-12) /
                              std::max(in_window[k], 1.0));
    }
    moved.points.append(points);
  }

  Array starts;  // in the regression's frame
  Cloud residuals;
  std::vector<Index> components;
  Vector expected;  // the weight that the forecasts gave each component
};

Vector expected_weights(const Assigned& training, const Assigned& held_out) {
  Vector sums = training.expected;
  linalg::add_scaled(1, held_out.expected, sums);
  return sums;
}

void add_labels(const Examples& examples, const Regression& regression, Particles& particles) {
  const auto& [points, weights] = examples.parameters;
  const std::vector<Index> labels = modes_of(points, regression.chart, regression.modes);
  particles.labels.insert(particles.labels.end(), labels.begin(), labels.end());
  particles.unmoved_weights.insert(particles.unmoved_weights.end(), weights.begin(), weights.end());
}

// The particles, with each mode at no less than a quarter of its share of the window. One poor
// forecast of the modes' shares would otherwise lose a mode for good.
Cloud hedged(const Particles& particles) {
  Cloud cloud = particles.cloud;
  if (particles.unmoved_weights.empty()) return cloud;
  Vector moved(std::ranges::max(particles.labels) + 1);
  Vector unmoved = moved;
  for (Index i = 0; i < cloud.points.rows(); ++i) {
    moved[particles.labels[i]] += cloud.weights[i];
    unmoved[particles.labels[i]] += particles.unmoved_weights[i];
  }
  const double scale = total(moved) / total(unmoved) / 4;
  for (Index i = 0; i < cloud.points.rows(); ++i) {
    cloud.weights[i] *=
        std::max(1.0, scale * unmoved[particles.labels[i]] / moved[particles.labels[i]]);
  }
  return cloud;
}

// One mode for each scouted component, which takes in the fitted ones that are nearest to it.
Modes regrouped(const Mixture& fitted, const Mixture& scouted) {
  Modes modes{scouted, first_indices(scouted.size())};
  for (Component& one : modes.mixture.components) one.share = 1.0 / scouted.size();
  Array means;
  for (const Component& one : fitted.components) means.append(as_row(one.mean));
  const std::vector<Index> labels = modes.of(means);
  for (Index k = 0; k < fitted.size(); ++k) {
    modes.mixture.components.push_back(fitted.components[k]);
    modes.of_component.push_back(labels[k]);
  }
  return modes;
}

// Raises a component to the power 1 / inflation, and the prior to the rest:
//   precision = P / inflation + (1 - 1 / inflation) P_prior.
Component temper(const Component& one, const Component& prior, double inflation, double share) {
  Array precision = linalg::gram(one.whitening);
  Array prior_precision = linalg::gram(prior.whitening);
  for (double& entry : precision) entry /= inflation;
  for (double& entry : prior_precision) entry *= 1 - 1 / inflation;
  linalg::add_scaled(1, prior_precision.flat(), precision.flat());
  const linalg::Cholesky factor = factor_covariance(std::move(precision));

  Vector to_prior = prior.mean;
  linalg::add_scaled(-1, one.mean, to_prior);
  Vector mean = linalg::product(prior_precision, to_prior);
  factor.solve(mean);
  linalg::add_scaled(1, one.mean, mean);
  return {share, std::move(mean), factor.inverse()};
}

// In place; false if the prior does not allow it.
bool to_theta(const Chart& chart, const Space& space, std::span<double> point) {
  return chart.back(point) && space.to_theta(point, point) > -infinity;
}

// Within its component N(m, L L') a particle becomes m + sqrt(1 - h^2) (v - m) + h L noise, which
// keeps the mean and covariance that a plain kernel would widen.
class Smoother {
 public:
  Smoother(const Particles& particles, const Space& space)
      : particles_(particles),
        space_(space),
        mixture_(find_modes(particles.cloud, particles.labels, 16).mixture) {
    const auto& [points, weights] = particles.cloud;
    Vector log_densities(points.rows());
    responsibilities_ = transpose(mixture_.log_density(transpose(points), log_densities));
    const double silverman = std::pow(effective_size(weights), -1.0 / (points.cols() + 4));
    h_ = std::min(1.0, (points.cols() == 1 ? 1.5 : 2.5) * silverman);
  }

  // False if the prior does not allow the draw. One that changes an integer is tried again.
  bool draw(Index particle, Stream& random, std::span<double> theta, Vector& before) const {
    const Values source = particles_.cloud.points.row(particle);
    const Component& one = mixture_.components[pick(responsibilities_.row(particle), random)];
    const double pull = 1 - std::sqrt(1 - h_ * h_);
    before.assign(source.begin(), source.end());
    const bool was_allowed = to_theta(particles_.chart, space_, before);
    for (int attempt = 0;; ++attempt) {
      const double reach = attempt < 30 ? 1 : std::pow(0.8, attempt - 30);
      random.fill_normal(theta);
      one.covariance.colour(theta);
      for (Index j = 0; j < std::ssize(theta); ++j) {
        theta[j] = source[j] + reach * (h_ * theta[j] + pull * (one.mean[j] - source[j]));
      }
      if (!to_theta(particles_.chart, space_, theta)) return false;
      if (!was_allowed || same_integers(theta, before)) return true;
    }
  }

 private:
  bool same_integers(Values one, Values other) const {
    for (Index j = 0; j < std::ssize(one); ++j) {
      if (space_.prior().is_discrete(j) && one[j] != other[j]) return false;
    }
    return true;
  }

  const Particles& particles_;
  const Space& space_;
  Mixture mixture_;
  Array responsibilities_;
  double h_ = 1;
};

}  // namespace

Particles adjust(const Window& window, const Regression& regression, Values observed, double lag,
                 Stream& random) {
  Assigned training(window.training, regression, random);
  const Assigned held_out(window.held_out, regression, random);
  // A regression fits its training examples too well. The held-out ones tell by how much; a ratio
  // within their sampling error is shrunk towards 1.
  const double gap = std::max(held_out.log_radius() - training.log_radius(), 0.0);
  const double noise =
      0.5 / (regression.layout.parameters * effective_size(held_out.residuals.weights));
  const double stretch = std::exp(gap * gap * gap / (gap * gap + noise));
  for (double& residual : training.residuals.points) residual *= stretch;

  Particles particles{regression.chart};
  const Vector expected = expected_weights(training, held_out);
  training.move_to(observed, regression, expected, lag, particles.cloud);
  held_out.move_to(observed, regression, expected, lag, particles.cloud);
  for (const Examples* examples : {&window.training, &window.held_out}) {
    add_labels(*examples, regression, particles);
  }
  return particles;
}

Particles adjust_by_folds(const Pool& pool, const Selection& selection,
                          std::span<const Regression> regressions, Values observed,
                          Stream& random) {
  Particles particles{regressions.front().chart};
  for (Index fold = 0; fold < folds; ++fold) {
    const Regression& regression = regressions[fold];
    const Window window = split(pool, selection, fold);
    const Assigned training(window.training, regression, random);
    const Assigned held_out(window.held_out, regression, random);
    held_out.move_to(observed, regression, expected_weights(training, held_out), 0,
                     particles.cloud);
    add_labels(window.held_out, regressions.front(), particles);
  }
  return particles;
}

Samples allowed(const Particles& particles, const Space& space) {
  Array theta = particles.cloud.points;
  Selection kept;
  for (Index i = 0; i < theta.rows(); ++i) {
    if (!to_theta(particles.chart, space, theta.row(i))) continue;
    kept.rows.push_back(i);
    kept.weights.push_back(particles.cloud.weights[i]);
  }
  Samples samples(take_rows(theta, kept.rows), space.prior());
  samples.weights = std::move(kept.weights);
  return samples;
}

Samples smooth(const Particles& particles, const Space& space, Index count, const Key& key,
               const Context& context) {
  const Smoother smoother(particles, space);
  Stream order(key.child(0));
  std::vector<Index> sources =
      resample(particles.cloud.weights, std::max<Index>(count, 20'000), order);
  order.shuffle(std::span(sources));
  Array theta = Array::unfilled({count, space.prior().size()});
  context.for_chunks(count, 1024, [&](Index first, Index rows, int /*worker*/) {
    Stream random(key.child(1).child(first));
    Vector scratch;
    Index tries = 0;
    for (Index i = first; i < first + rows; ++i) {
      for (Index source = sources[i]; !smoother.draw(source, random, theta.row(i), scratch);) {
        require(++tries < 100'000 * rows, "abc: the prior allows almost none of the posterior");
        source = sources[random.below(std::ssize(sources))];
      }
    }
  });
  return {std::move(theta), space.prior()};
}

Proposal propose(const Particles& particles, const Space& space, double inflation,
                 const Mixture& scouted) {
  Modes posterior = find_modes(hedged(particles), particles.labels, 8);
  if (scouted.size() > posterior.size()) posterior = regrouped(posterior.mixture, scouted);
  const Component prior = space.outline(particles.chart);
  // A closer kernel serves a mode far out in the prior's tail, though in few dimensions only.
  const double close = std::min(0.3, 1.0 / space.prior().size());
  // Roots favour the minor modes, and the minor parts of each.
  Vector of_modes = posterior.shares();
  for (double& share : of_modes) share = std::sqrt(share);
  Vector sums(posterior.size());
  for (Index k = 0; k < posterior.mixture.size(); ++k) {
    sums[posterior.of_component[k]] += std::sqrt(posterior.mixture.components[k].share);
  }
  Proposal proposal{particles.chart};
  auto& [mixture, of_component] = proposal.modes;
  for (Index k = 0; k < posterior.mixture.size(); ++k) {
    const Component& one = posterior.mixture.components[k];
    const Index mode = posterior.of_component[k];
    const double share = of_modes[mode] / total(of_modes) * std::sqrt(one.share) / sums[mode];
    of_component.insert(of_component.end(), 2, mode);
    mixture.components.push_back(temper(one, prior, inflation, (1 - close) * share));
    Array covariance = linalg::gram(transpose(one.covariance.lower()));
    for (double& entry : covariance) entry *= 2;
    mixture.components.emplace_back(close * share, one.mean, std::move(covariance));
  }
  return proposal;
}

}  // namespace suffice::abc
