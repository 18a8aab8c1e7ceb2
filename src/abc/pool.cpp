module;
#include <algorithm>
#include <atomic>
#include <cmath>
#include <span>
#include <utility>
#include <vector>
module suffice.abc;

import :mixture;
import :pool;

namespace suffice::abc {
namespace {

constexpr Index chunk_rows = 1024;

Vector widened(const Prior& prior, Vector bounds, double margin) {
  for (Index j = 0; j < prior.size(); ++j) bounds[j] += prior.is_discrete(j) ? margin : 0;
  return bounds;
}

double log_add(double a, double b) {
  const double top = std::max(a, b);
  return std::isinf(top) ? top : top + std::log1p(std::exp(-std::abs(a - b)));
}

// log_sums[i] gains the proposal's density of u at row i.
void add_density(const Proposal& proposal, ArrayView rows, std::span<double> log_sums,
                 const Context& context) {
  if (proposal.modes.mixture.size() == 0) return;
  context.for_chunks(rows.rows(), 256, [&](Index first, Index count, int /*worker*/) {
    Array points(rows.slice(first, count));
    const Vector log_jacobians = proposal.chart.forward(points);
    Vector terms(count);
    proposal.modes.mixture.log_density(transpose(points), terms);
    for (Index i = 0; i < count; ++i) {
      log_sums[first + i] = log_add(log_sums[first + i], terms[i] + log_jacobians[i]);
    }
  });
}

}  // namespace

// Constraints cut the prior's mass Z below 1. Bridge sampling from the outline g finds it:
//   Z = E_g[sqrt(prior / g)] / E_prior[sqrt(g / prior)].
Space::Space(const Prior& prior, const Key& key, const Context& context)
    : prior_(prior), bounds_(lower(), upper()) {
  constexpr Index count = 4096;
  Draws draws = draw_from({}, *this, count, key.child(0), context);
  prior_draws_ = draws.free;
  const Proposal bridge{.modes = {{{outline({})}}, {0}}};
  const auto log_mean_root = [&](double sign) {
    Vector terms(count);
    bridge.modes.mixture.log_density(transpose(draws.free), terms);
    for (Index i = 0; i < count; ++i) {
      const double log_ratio = draws.log_prior[i] - terms[i];
      terms[i] = std::isfinite(log_ratio) ? sign * log_ratio / 2 : -infinity;
    }
    return log_sum_exp(terms) - std::log(draws.tries);
  };
  const double under_prior = log_mean_root(-1);
  draws = draw_from(bridge, *this, count, key.child(1), context);
  log_mass_ = log_mean_root(1) - under_prior;
}

const Prior& Space::prior() const { return prior_; }

Vector Space::lower() const { return widened(prior_, prior_.lower(), -0.5); }

Vector Space::upper() const { return widened(prior_, prior_.upper(), 0.5); }

Component Space::outline(const Chart& chart) const {
  Cloud cloud{prior_draws_, Vector(prior_draws_.rows(), 1.0)};
  chart.forward(cloud.points);
  return {1, cloud.mean(), cloud.covariance()};
}

double Space::to_free(Values theta, Stream& random, std::span<double> free, Vector& scratch) const {
  for (Index j = 0; j < prior_.size(); ++j) {
    free[j] = theta[j] + (prior_.is_discrete(j) ? random.uniform(-0.5, 0.5) : 0);
  }
  bounds_.to_free(free, free);
  scratch.resize(free.size());
  return prior_.log_density(theta) + bounds_.to_bounded(free, scratch) - log_mass_;
}

double Space::to_theta(Values free, std::span<double> theta) const {
  const double log_jacobian = bounds_.to_bounded(free, theta);
  for (Index j = 0; j < prior_.size(); ++j) {
    if (prior_.is_discrete(j)) theta[j] = std::floor(theta[j] + 0.5);
  }
  const double log_density = prior_.log_density(theta) + log_jacobian - log_mass_;
  return std::isfinite(log_density) ? log_density : -infinity;
}

Draws given_draws(ArrayView theta, const Space& space, const Key& key, const Context& context) {
  Draws draws{Array(theta), Array(theta), Vector(theta.rows()), theta.rows()};
  context.for_chunks(theta.rows(), chunk_rows, [&](Index first, Index count, int /*worker*/) {
    Stream random(key.child(first));
    Vector scratch;
    for (Index i = first; i < first + count; ++i) {
      draws.log_prior[i] = space.to_free(theta.row(i), random, draws.free.row(i), scratch);
    }
  });
  return draws;
}

Draws draw_from(const Proposal& proposal, const Space& space, Index count, const Key& key,
                const Context& context) {
  if (proposal.modes.mixture.size() == 0) {
    return given_draws(space.prior().draw(count, key.child(0), context), space, key.child(1),
                       context);
  }
  const Shape shape{count, space.prior().size()};
  Draws draws{Array::unfilled(shape), Array::unfilled(shape), Vector(count, -infinity)};
  std::atomic<Index> all_tries = 0;
  context.for_chunks(count, chunk_rows, [&](Index first, Index rows, int /*worker*/) {
    Stream random(key.child(first));
    Index tries = 0;
    for (Index i = first; i < first + rows; ++i) {
      while (draws.log_prior[i] == -infinity) {
        require(++tries < 100'000 * rows, "abc: the prior allows almost none of the proposals");
        proposal.modes.mixture.draw(random, draws.free.row(i));
        if (!proposal.chart.back(draws.free.row(i))) continue;
        draws.log_prior[i] = space.to_theta(draws.free.row(i), draws.theta.row(i));
      }
    }
    all_tries += tries;
  });
  draws.tries = all_tries;
  return draws;
}

Index Pool::size() const { return free.rows(); }

void Pool::add(const Draws& draws, ArrayView simulated, const Proposal& proposal) {
  const std::vector<Index> rows = finite_rows(simulated);
  free.append(take_rows(draws.free, rows));
  data.append(take_rows(simulated, rows));
  for (const Index row : rows) log_prior_.push_back(draws.log_prior[row]);

  // Counting the draws that the prior refused renormalises the proposal over what it allows.
  if (proposal.modes.mixture.size() == 0) {
    prior_draws_ += draws.tries;
  } else {
    pending_ = proposal;
    pending_draws_ += draws.tries;
  }
}

void Pool::reweight(const Context& context) {
  const Index known = std::ssize(log_proposal_);
  log_proposal_.resize(size(), -infinity);
  for (const Proposal& earlier : weighed_) {
    add_density(earlier, free.slice(known, size() - known), std::span(log_proposal_).subspan(known),
                context);
  }
  for (Component& one : pending_.modes.mixture.components) one.share *= pending_draws_;
  add_density(pending_, free, log_proposal_, context);
  weighed_.push_back(std::exchange(pending_, {}));
  pending_draws_ = 0;

  log_weights.resize(size());
  const double log_prior_draws = std::log(prior_draws_);
  context.for_chunks(size(), 4 * chunk_rows, [&](Index first, Index count, int /*worker*/) {
    for (Index i = first; i < first + count; ++i) {
      // A prior draw that was rounded onto a bound has no finite density, and no proposal near it.
      const bool regular = std::isfinite(log_prior_[i]);
      log_weights[i] =
          -log_add(log_prior_draws, regular ? log_proposal_[i] - log_prior_[i] : -infinity);
    }
  });
}

}  // namespace suffice::abc
