// Two halves of an ensemble take turns, each walker moving by the positions of the other half.
module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <utility>
#include <vector>
module suffice.mcmc;

import :peaks;
import :sampler;

namespace suffice::mcmc {
namespace {

struct Walker {
  Target target;
  Stream random;
  Point point;
  Point proposal;
  Index moves = 0;
  Index accepted = 0;

  void move(std::span<const Walker> others) {
    const Index size = std::ssize(point.free);
    const Index count = std::ssize(others);
    const Index first = random.below(count);
    const Vector& a = others[first].point.free;
    const double choice = random.uniform();
    double log_ratio = 0;
    if (choice < 0.15) {
      // Goodman and Weare's stretch: u' = a + z (u - a), with p(z) ~ z^-1/2 on [1/2, 2].
      const double z = std::pow(1 + random.uniform(), 2) / 2;
      for (Index j = 0; j < size; ++j) proposal.free[j] = a[j] + z * (point.free[j] - a[j]);
      log_ratio = (size - 1) * std::log(z);
    } else {
      // ter Braak's differential evolution: u' = u + gamma (a - b). gamma = 1 hops between modes,
      // and a small gamma still moves when the modes are far apart.
      const Vector& b = others[(first + 1 + random.below(count - 1)) % count].point.free;
      const double usual = 2.38 / std::sqrt(2.0 * size) * random.uniform(0.7, 1.3);
      const double gamma = choice < 0.25 ? 1 : choice < 0.35 ? usual / 5 : usual;
      for (Index j = 0; j < size; ++j) proposal.free[j] = point.free[j] + gamma * (a[j] - b[j]);
    }
    target.evaluate(proposal);
    ++moves;
    if (-random.exponential() < log_ratio + proposal.log_density - point.log_density) {
      std::swap(point, proposal);
      ++accepted;
    }
  }

  // Walkers that share a start would span too few directions, so each moves a little off it.
  void scatter() {
    for (int halvings = 0; halvings < 40; ++halvings) {
      const double size = std::ldexp(1e-3, -halvings);
      for (Index j = 0; j < std::ssize(point.free); ++j) {
        const double scale = point.free[j] == 0 ? 1 : std::abs(point.free[j]);
        proposal.free[j] = point.free[j] + size * scale * random.normal();
      }
      target.evaluate(proposal);
      if (proposal.log_density > -infinity) return std::swap(point, proposal);
    }
  }
};

class Ensemble final : public Sampler {
 public:
  Ensemble(const Prior& prior, const LogDensity& log_likelihood, const Options& options,
           const Key& key, const Context& context)
      : context_(context), size_(prior.size()) {
    const Index group = 2 * options.chains;
    const Index count = (std::max<Index>(48, 4 * size_) + group - 1) / group * group;
    for (Index k = 0; k < count; ++k) {
      walkers_.push_back({Target(prior, log_likelihood), Stream(key.child(k))});
    }
    context.for_each(count, [&](Index k, int /*worker*/) {
      Walker& walker = walkers_[k];
      walker.point = walker.proposal = walker.target.start(options.starts, k, false, walker.random);
      if (options.starts.rows() > 0) walker.scatter();
    });
  }

  Index traces() const override { return std::ssize(walkers_); }

  void warm_up(Index draws) override {
    for (Index i = 1; i <= draws; ++i) {
      context_.progress("warming up", i, draws);
      sweep();
      if (i == draws / 2 || i == 3 * draws / 4) recall_stragglers();
    }
  }

  Array advance(Index draws) override {
    Array block = Array::unfilled({traces(), draws, size_ + 1});
    for (Index i = 0; i < draws; ++i) {
      context_.progress("sampling", i, draws);
      sweep();
      for (Index k = 0; k < traces(); ++k) {
        const auto row = block.row(k).subspan(i * (size_ + 1), size_ + 1);
        walkers_[k].target.record(walkers_[k].point, row);
      }
    }
    return block;
  }

  void describe(Report& report) const override {
    Index evaluations = 0;
    double acceptance = 0;
    for (const Walker& walker : walkers_) {
      evaluations += walker.target.evaluations();
      acceptance += static_cast<double>(walker.accepted) / walker.moves / traces();
    }
    report.set("sampler", "ensemble").set("walkers", traces());
    report.set("evaluations", evaluations).set("acceptance", acceptance);
  }

 private:
  // The autocorrelation time grows as p, so a draw is kept after that many moves. Walkers make
  // several in a row while the other half stands still, which spares the threads most waiting.
  void sweep() {
    const Index half = traces() / 2;
    for (const Index first : {Index{0}, half}) {
      const auto others = std::span(walkers_).subspan(half - first, half);
      context_.for_each(half, [&](Index k, int /*worker*/) {
        for (Index i = 0; i < size_ + 2; ++i) walkers_[first + k].move(others);
      });
    }
  }

  // In equilibrium ln density has a standard deviation near sqrt(p / 2). A walker far below the
  // median is caught in a mode of no mass, and restarts from one of the better half.
  void recall_stragglers() {
    std::vector<Point> ranked;
    ranked.reserve(walkers_.size());
    for (const Walker& walker : walkers_) ranked.push_back(walker.point);
    std::ranges::stable_sort(ranked, std::greater(), &Point::log_density);
    const double floor = ranked[traces() / 2].log_density - 20 - 2 * size_;
    for (Walker& walker : walkers_) {
      if (walker.point.log_density < floor)
        walker.point = ranked[walker.random.below(traces() / 2)];
    }
  }

  const Context& context_;
  Index size_;
  std::vector<Walker> walkers_;
};

}  // namespace

Posterior ensemble(const Prior& prior, const LogDensity& log_likelihood, const Options& options,
                   const Key& key, const Context& context) {
  validate(prior, log_likelihood, options);
  constexpr Index beyond_walkers = Index{1} << 40;
  Peaks peaks(prior, log_likelihood, false, options, key.child(beyond_walkers), context);
  Ensemble sampler(prior, log_likelihood, peaks.options(), key, context);
  Posterior posterior = run_until_converged(sampler, prior, peaks.options(), context);
  peaks.check(posterior);
  return posterior;
}

}  // namespace suffice::mcmc
