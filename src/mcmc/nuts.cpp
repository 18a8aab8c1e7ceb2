// Parallel NUTS chains: their warm-up, and the jumps between the modes that they find.
module;
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.mcmc;

import suffice.linalg;
import :leaps;
import :peaks;
import :sampler;
import :trajectory;
import :tuning;

namespace suffice::mcmc {
namespace {

// A first metric: each parameter's interquartile range under the prior, in free coordinates.
Ellipsoid prior_ellipsoid(const Prior& prior, const Key& key, const Context& context) {
  Array draws = prior.draw(64, key, context);
  const Bounds bounds(prior.lower(), prior.upper());
  for (Index i = 0; i < draws.rows(); ++i) bounds.to_free(draws.row(i), draws.row(i));
  Vector widths;
  for (Index j = 0; j < prior.size(); ++j) {
    Vector values = column(draws, j);
    std::ranges::sort(values);
    widths.push_back(std::clamp(values[47] - values[16], 1e-150, 1e150));
  }
  return axis_aligned(linalg::column_means(draws), widths);
}

struct Chain {
  Target target;
  Stream random;
  Trajectory trajectory;
  Ellipsoid metric;
  Point point;
  Point proposal;
  Vector scratch;
  double step = 0.1;
  Index divergences = 0;
  Index cut_short = 0;
  Array visited;  // u, since the last warm-up
  Index leaps_taken = 0;

  Transition move(int max_depth) {
    return trajectory.move(point, target, metric.covariance.lower(), step, max_depth, random);
  }

  // An independence Metropolis move, which visits each mode in proportion to its mass.
  void jump(const ModeMixture& modes) {
    modes.draw(random, proposal.free);
    target.evaluate(proposal);
    const double log_ratio = proposal.log_density - modes.log_density(proposal.free, scratch) -
                             point.log_density + modes.log_density(point.free, scratch);
    if (-random.exponential() < log_ratio) std::swap(point, proposal);
  }
};

class Nuts final : public Sampler {
 public:
  Nuts(const Prior& prior, const LogDensity& log_likelihood, const Options& options, const Key& key,
       const Context& context)
      : prior_(prior),
        options_(options),
        context_(context),
        acceptance_(options.target_acceptance) {
    const Ellipsoid metric = prior_ellipsoid(prior, key.child(0), context);
    for (Index k = 0; k < options.chains; ++k) {
      Chain chain{Target(prior, log_likelihood), Stream(key.child(1).child(k)),
                  Trajectory(prior.size(), options.max_depth), metric};
      chain.point = chain.proposal = chain.target.start(options.starts, k, true, chain.random);
      chains_.push_back(std::move(chain));
    }
  }

  Index traces() const override { return options_.chains; }

  void warm_up(Index draws) override {
    if (divergence_rate() > tolerable_divergence) acceptance_ = 1 - (1 - acceptance_) / 3;
    // Short, shallow windows reach the posterior and learn its scales; longer ones its shape.
    each_chain([&](Chain& chain, Index /*k*/) {
      const int shallow = std::min(options_.max_depth, 5);
      for (int window = 0; window < 3; ++window) tune(chain, draws / 20, Learn::widths, shallow);
      tune(chain, draws / 10, Learn::shape, std::min(options_.max_depth, 7));
      tune(chain, draws / 5, Learn::shape, options_.max_depth);
      tune(chain, 3 * draws / 10, Learn::shape, options_.max_depth);
    });
    std::vector<Ellipsoid> ellipsoids;
    ellipsoids.reserve(chains_.size());
    for (const Chain& chain : chains_) ellipsoids.push_back(chain.metric);
    // Modes seen in an earlier warm-up stay on offer, though no chain may be in them now.
    if (jumping_) ellipsoids.insert(ellipsoids.end(), found_.begin(), found_.end());
    found_ = ellipsoids;
    modes_ = ModeMixture(std::move(ellipsoids));
    jumping_ = modes_.has_separate_modes();
    each_chain([&](Chain& chain, Index /*k*/) {
      if (jumping_) {  // a chain caught in a mode of no mass leaves it here
        for (Index i = 0; i < draws / 2; ++i) chain.jump(modes_);
        chain.metric = modes_.nearest(chain.point.free);
      }
      tune(chain, draws / 4, Learn::step, options_.max_depth);
      chain.divergences = chain.cut_short = 0;
      chain.visited = {};
    });
    draws_ = 0;
  }

  Array advance(Index draws) override {
    const Index width = chains_.front().target.size() + 1;
    Array block = Array::unfilled({traces(), draws, width});
    each_chain([&](Chain& chain, Index k) {
      for (Index i = 0; i < draws; ++i) {
        if (i % 64 == 0) context_.progress("sampling", draws_ + k * draws + i);
        const Transition transition = chain.move(options_.max_depth);
        chain.divergences += transition.diverged ? 1 : 0;
        chain.cut_short += transition.cut_short ? 1 : 0;
        if (jumping_) chain.jump(modes_);
        if (leaps_) chain.leaps_taken += leaps_->move(chain.point, chain.target, chain.random);
        chain.visited.append(as_row(chain.point.free));
        chain.target.record(chain.point, block.row(k).subspan(i * width, width));
      }
    });
    draws_ += draws * traces();
    if (leaps_) leaps_tried_ += draws * traces() * Leaps::count;
    return block;
  }

  bool poorly_tuned() const override {
    return divergence_rate() > tolerable_divergence || total(&Chain::cut_short) > draws_ / 10;
  }

  void learn_from_draws(double effective_size) override {
    // Nearly independent draws cannot be bettered, and leaps that were refused would be again.
    leaps_.reset();
    if (leaps_tried_ == 0 ? effective_size > 0.5 * draws_
                          : total(&Chain::leaps_taken) < 0.02 * leaps_tried_)
      return;
    Array draws;
    const Index gap =
        1 + static_cast<Index>(draws_ / std::clamp(4 * effective_size, 400.0, 4000.0));
    for (const Chain& chain : chains_) {
      for (Index i = 0; i < chain.visited.rows(); i += gap) draws.append(chain.visited.slice(i, 1));
    }
    leaps_.emplace(prior_, std::move(draws));
  }

  void describe(Report& report) const override {
    Index evaluations = 0;
    for (const Chain& chain : chains_) evaluations += chain.target.evaluations();
    const Index divergences = total(&Chain::divergences);
    report.set("sampler", "nuts").set("evaluations", evaluations);
    report.set("divergences", divergences).set("mode_jumps", jumping_);
    report.set("leaps_tried", leaps_tried_).set("leaps_taken", total(&Chain::leaps_taken));
    if (divergences == 0) return;
    const std::string message = text(
        "{} of {} trajectories diverged, so a narrow part of the posterior may be missed: check "
        "the gradient, reparameterise, or raise target_acceptance",
        divergences, draws_);
    if (divergence_rate() > 2 * tolerable_divergence) {
      report.fail_check(message);
    } else {
      report.warn(message);
    }
  }

 private:
  enum class Learn { step, widths, shape };
  static constexpr double tolerable_divergence = 0.005;

  template <class Body>
  void each_chain(const Body& body) {
    context_.for_each(traces(), [&](Index k, int /*worker*/) { body(chains_[k], k); });
  }

  Index total(Index Chain::* count) const {
    Index sum = 0;
    for (const Chain& chain : chains_) sum += chain.*count;
    return sum;
  }

  double divergence_rate() const {
    return static_cast<double>(total(&Chain::divergences)) / std::max<Index>(draws_, 1);
  }

  // One window of warm-up.
  void tune(Chain& chain, Index length, Learn learn, int max_depth) const {
    length = std::max<Index>(length, 5);
    Array draws({length, chain.target.size()});
    Array gradients = draws;
    StepTuner tuner(chain.step, acceptance_);
    for (Index i = 0; i < length; ++i) {
      if (i % 16 == 0) context_.progress("warming up", i, length);
      chain.step = tuner.next_step(chain.move(max_depth).acceptance);
      std::ranges::copy(chain.point.free, draws.row(i).begin());
      std::ranges::copy(chain.point.gradient, gradients.row(i).begin());
    }
    if (learn == Learn::step) {
      chain.step = tuner.settled_step();
    } else {
      chain.metric = fit_ellipsoid(draws, gradients, chain.metric, learn == Learn::shape);
      chain.step = std::pow(static_cast<double>(draws.cols()), -0.25);  // right for a normal
    }
  }

  const Prior& prior_;
  const Options& options_;
  const Context& context_;
  double acceptance_;
  std::vector<Chain> chains_;
  std::vector<Ellipsoid> found_;
  ModeMixture modes_;
  bool jumping_ = false;
  std::optional<Leaps> leaps_;  // after each trajectory, once there are draws to fit
  Index leaps_tried_ = 0;
  Index draws_ = 0;  // since the last warm-up
};

}  // namespace

Posterior nuts(const Prior& prior, const LogDensity& log_likelihood, const Options& options,
               const Key& key, const Context& context) {
  validate(prior, log_likelihood, options);
  Peaks peaks(prior, log_likelihood, true, options, key.child(2), context);
  Nuts sampler(prior, log_likelihood, peaks.options(), key, context);
  Posterior posterior = run_until_converged(sampler, prior, peaks.options(), context);
  peaks.check(posterior);
  return posterior;
}

}  // namespace suffice::mcmc
