// Checks of a posterior, or of the method that made it, against simulations.
module;
#include <functional>
#include <optional>
export module suffice.calibration;

import suffice.core;
import suffice.random;
import suffice.model;

export namespace suffice::calibration {

// Any way from data to a posterior. It is called from many threads, each with a serial context.
using Inference = std::function<Posterior(Values observed, const Key& key, const Context& context)>;

// Simulation-based calibration (Talts et al. 2018). For parameters drawn from the prior, the
// posterior's mass below the true value is uniform on (0, 1) if the method is right.
struct Ranks {
  // [trials, p + 1]. The last column tests the parameters jointly: it is the mass that is nearer
  // than the truth to a random reference point (Lemos et al. 2023).
  Array ranks;
  // "coverage" has, for each column, how often the central 68% and 95% intervals held the truth,
  // and the p-value of uniform ranks. The check fails at a false alarm rate of 0.001.
  Report report;
};
Ranks ranks(const Prior& prior, const Simulator& simulator, const Inference& infer,
            Index trials = 200, const Key& key = Key(), const Context& context = {});

// `count` data sets [count, ...], simulated at draws from the posterior.
Array replicate(const Samples& posterior, const Simulator& simulator, Index count,
                const Key& key = Key(), const Context& context = {});
// Posterior-predictive checks: the numbers of the observation that lie furthest into the tails of
// their replicates, and whether as a whole it looks like any of them.
Report predictive_check(Values observed, ArrayView replicates);

// The mass that `reference` puts in the central 68% and 95% intervals of `posterior`.
Report interval_coverage(const Samples& posterior, const Samples& reference);

struct Options {
  Index budget = 10'000;  // simulations in all
  std::optional<Compressor> compressor;
};
// All that can be checked of one posterior: predictive checks, criticism by a classifier, and the
// coverage of its intervals by new simulations that resemble the observation.
Report check(const Posterior& posterior, const Prior& prior, const Simulator& simulator,
             Values observed, const Options& options = {}, const Key& key = Key(),
             const Context& context = {});

}  // namespace suffice::calibration
