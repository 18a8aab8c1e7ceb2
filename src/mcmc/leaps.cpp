module;
#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>
module suffice.mcmc;

import suffice.linalg;
import suffice.mixture;
import :leaps;
import :sampler;

namespace suffice::mcmc {
namespace {

// A density that reaches its bounds has exponential tails in u, where normal proposals would leave
// a chain stuck. In z, with u = z sqrt(a + z^2 / 4), a uniform density is almost exactly normal.
constexpr double a = 2.55;
constexpr Index most_components = 16;

}  // namespace

Leaps::Leaps(const Prior& prior, Array draws) {
  for (Index j = 0; j < prior.size(); ++j) {
    if (std::isfinite(prior.upper()[j] - prior.lower()[j])) bounded_.push_back(j);
  }
  for (Index i = 0; i < draws.rows(); ++i) to_chart(draws.row(i));
  const Vector weights(draws.rows(), 1.0);
  mixture_ = mixture::fit_mixture({std::move(draws), weights}, most_components);
  // A chain sticks where q is far below p, so each component gets a wider twin for the tails.
  constexpr double twin_share = 0.1, twin_variance = 3;
  std::vector<mixture::Component> twins;
  for (mixture::Component& one : mixture_.components) {
    Array covariance = linalg::gram(transpose(one.covariance.lower()));
    for (double& entry : covariance) entry *= twin_variance;
    twins.emplace_back(twin_share * one.share, one.mean, std::move(covariance));
    one.share *= 1 - twin_share;
  }
  mixture_.components.insert(mixture_.components.end(), twins.begin(), twins.end());
}

void Leaps::to_chart(std::span<double> point) const {
  for (const Index j : bounded_) point[j] *= std::sqrt(2 / (std::hypot(a, point[j]) + a));
}

double Leaps::from_chart(std::span<double> point) const {
  double log_slope = 0;
  for (const Index j : bounded_) {
    const double square = point[j] * point[j], root = std::sqrt(a + square / 4);
    log_slope += std::log((a + square / 2) / root);
    point[j] *= root;
  }
  return log_slope;
}

// A proposal is accepted with the ratio of its weight p(z) / q(z) to that of the present point.
Index Leaps::move(Point& point, Target& target, Stream& random) const {
  Array places = Array::unfilled({1 + count, target.size()});
  std::ranges::copy(point.free, places.begin());
  to_chart(places.row(0));
  for (Index i = 1; i <= count; ++i) mixture_.draw(random, places.row(i));
  Vector log_proposals(1 + count);
  mixture_.log_density(transpose(places), log_proposals);

  double log_weight = point.log_density + from_chart(places.row(0)) - log_proposals[0];
  Index accepted = 0;
  Point trial;
  for (Index i = 1; i <= count; ++i) {
    const double log_slope = from_chart(places.row(i));
    trial.free.assign(places.row(i).begin(), places.row(i).end());
    target.evaluate(trial);
    const double trial_weight = trial.log_density + log_slope - log_proposals[i];
    if (!(-random.exponential() < trial_weight - log_weight)) continue;
    log_weight = trial_weight;
    point.free = trial.free;
    ++accepted;
  }
  if (accepted > 0) target.evaluate(point);
  return accepted;
}

}  // namespace suffice::mcmc
