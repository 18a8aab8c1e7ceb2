// Spends the budget: which parameters are simulated, and when to stop.
module;
#include <algorithm>
#include <chrono>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.abc;

import :analysis;
import :particles;

namespace suffice::abc {
namespace {

void validate(const Prior& prior, const Options& options) {
  require(prior.size() > 0, "abc: the prior has no parameters");
  require(options.budget > 0 && options.budget <= seed_count,
          "abc: the budget is {}, not within 1 to {}", options.budget, seed_count);
  require(options.seconds > 0, "abc: the time limit is {} seconds", options.seconds);
  require(options.draws >= 0 && options.draws <= 100'000'000,
          "abc: draws is {}, not within 0 to 100 million", options.draws);
  require(options.guess.rows() == 0 || options.guess.cols() == prior.size(),
          "abc: the guess is {} but the prior has {} parameters", options.guess.shape(),
          prior.size());
}

// Data of the wrong size stop the batch at its first run, if the simulator tells of each.
Simulator checked(Simulator simulator, Index size) {
  return Simulator([simulator = std::move(simulator), size](Batch batch, const Context& context) {
    batch.on_finished = [size, next = std::move(batch.on_finished)](Index row, Values data) {
      if (std::ssize(data) != size && all_finite(data)) require_same_size(std::ssize(data), size);
      if (next) next(row, data);
    };
    return simulator(batch, context);
  });
}

Simulator source_of_summaries(const Simulator& simulator, Values observed, const Options& options) {
  Simulator raw = checked(simulator, std::ssize(observed));
  return options.compressor ? compose(std::move(raw), *options.compressor) : raw;
}

// The rounds of one run. Progress is the share of the budget or of the time, whichever is more.
class Run {
 public:
  Run(const Prior& prior, const Simulator& simulator, Values observed, const Options& options,
      const Key& key, const Context& context)
      : analysis(prior, observed, options, key.child(0), context),
        options_(options),
        context_(context),
        campaign_(source_of_summaries(simulator, observed, options), key.child(1)),
        key_(key.child(2)) {
    require(options.budget >= analysis.least_simulations(),
            "abc: the budget is {}, and {} parameters need at least {} simulations", options.budget,
            prior.size(), analysis.least_simulations());
  }

  bool spent() const {
    return campaign_.calls() == options_.budget || elapsed() >= options_.seconds;
  }

  // Simulates from `proposal` until the progress reaches `share`.
  void simulate_until(double share, const Proposal& proposal) {
    const Index goal = std::min<Index>(std::llround(share * options_.budget), options_.budget);
    while (campaign_.calls() < goal && elapsed() < share * options_.seconds) {
      const Index count = std::min(goal - campaign_.calls(), batch_size(share));
      const Draws draws =
          draw_from(proposal, analysis.space(), count, key_.child(campaign_.calls()), context_);
      const double before = elapsed();
      const Array data = campaign_.run(draws.theta, context_);
      simulating_ += elapsed() - before;
      analysis.add(draws, data, proposal);
    }
  }

  Posterior finish(const std::string& method) {
    Posterior posterior = analysis.finish();
    posterior.report.set("method", method);
    return posterior;
  }

  Analysis analysis;

 private:
  double elapsed() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

  // Against the clock, a batch is sized to take half of the time that is left.
  Index batch_size(double share) const {
    if (std::isinf(options_.seconds)) return options_.budget;
    const auto calls = static_cast<double>(campaign_.calls());
    const double fits = calls * (share * options_.seconds - elapsed()) / (2 * simulating_ + 1e-9);
    return std::max<Index>(std::min({fits, 4 * calls, 1e6}), context_.workers());
  }

  const Options& options_;
  const Context& context_;
  Campaign campaign_;
  Key key_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double simulating_ = 0;  // seconds
};

Proposal proposal_around(ArrayView guess, const Space& space, const Key& key,
                         const Context& context) {
  const Cloud cloud{given_draws(guess, space, key, context).free, Vector(guess.rows(), 1.0)};
  return propose({{}, cloud, std::vector<Index>(guess.rows())}, space, 3.0 + guess.cols());
}

// A table that was drawn from another distribution gives the posterior under that one. Each
// parameter is compared with fresh prior draws by Kolmogorov and Smirnov's test, at about 1e-6.
void check_drawn_from(const Prior& prior, ArrayView theta, const Key& key, Report& report) {
  const Array fresh = prior.draw(20'000, key, Context(1));
  const double limit = 2.7 * std::sqrt(1.0 / fresh.rows() + 1.0 / theta.rows());
  for (Index j = 0; j < prior.size(); ++j) {
    Vector given = column(theta, j);
    Vector expected = column(fresh, j);
    std::ranges::sort(given);
    std::ranges::sort(expected);
    const auto share_up_to = [](const Vector& sorted, double value) {
      return static_cast<double>(std::ranges::upper_bound(sorted, value) - sorted.begin()) /
             sorted.size();
    };
    if (std::ranges::any_of(expected, [&](double value) {
          return std::abs(share_up_to(given, value) - share_up_to(expected, value)) > limit;
        })) {
      report.fail_check(text(
          "the table's values of {} were not drawn from this prior: give the prior that made them",
          prior.names()[j]));
    }
  }
}

}  // namespace

Posterior smc(const Prior& prior, const Simulator& simulator, Values observed,
              const Options& options, const Key& key, const Context& context) {
  validate(prior, options);
  const linalg::SingleThreadedBlas single_threaded;
  Run run(prior, simulator, observed, options, key, context);
  const Index rounds = std::clamp<Index>(options.budget / (100 + 40 * prior.size()), 1, 6);
  // The first round is a third larger than the others, since it alone must find every mode.
  const auto share_after = [&](double done) { return (done + 1.0 / 3) / (rounds + 1.0 / 3); };
  if (options.guess.rows() > 0) {
    run.simulate_until(share_after(1) / 2, {});
    run.simulate_until(share_after(1),
                       proposal_around(options.guess, run.analysis.space(), key.child(3), context));
  }
  run.simulate_until(share_after(1), {});
  for (Index round = 1; round < rounds && !run.spent(); ++round) {
    context.progress("round", round, rounds);
    const bool enough = run.analysis.successes() >= 2 * run.analysis.least_simulations();
    const Proposal proposal = enough ? run.analysis.next_proposal() : Proposal();
    // A twentieth still comes from the prior, where a missed mode may yet show.
    run.simulate_until(share_after(round + 0.05), {});
    run.simulate_until(share_after(round + 1), proposal);
  }
  return run.finish("smc");
}

Posterior rejection(const Prior& prior, const Simulator& simulator, Values observed,
                    const Options& options, const Key& key, const Context& context) {
  validate(prior, options);
  const linalg::SingleThreadedBlas single_threaded;
  Run run(prior, simulator, observed, options, key, context);
  run.simulate_until(1, {});
  return run.finish("rejection");
}

Posterior rejection(const Prior& prior, ArrayView theta, ArrayView values, Values observed,
                    const Options& options, const Key& key, const Context& context) {
  validate(prior, options);
  require(theta.cols() == prior.size() && theta.rows() == values.rows(),
          "abc: theta is {} and values is {}, but the prior has {} parameters and each "
          "simulation takes a row of both",
          theta.shape(), values.shape(), prior.size());
  for (Index i = 0; i < theta.rows(); ++i) {
    require(prior.contains(theta.row(i)), "abc: row {} of theta, {}, is outside the prior", i + 1,
            theta.row(i));
  }
  const linalg::SingleThreadedBlas single_threaded;
  Analysis analysis(prior, observed, options, key.child(0), context);
  const Draws draws = given_draws(theta, analysis.space(), key.child(1), context);
  const Array summaries = options.compressor ? (*options.compressor)(values, context) : Array();
  analysis.add(draws, options.compressor ? summaries.view() : values, {});
  Posterior posterior = analysis.finish();
  posterior.report.set("method", "rejection");
  check_drawn_from(prior, theta, key.child(2), posterior.report);
  return posterior;
}

}  // namespace suffice::abc
