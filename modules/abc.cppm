// Approximate Bayesian computation: a posterior from a simulator alone.
module;
#include <functional>
#include <optional>
export module suffice.abc;

import suffice.core;
import suffice.random;
import suffice.model;

export namespace suffice::abc {

// Between the summaries of one simulation and those of the observation. Called from many threads.
using Distance = std::function<double(Values simulated, Values observed)>;

enum class Choice { automatic, never, always };

struct Options {
  Index budget = 10'000;      // simulations in all, failed ones included
  double seconds = infinity;  // no simulation starts after this long
  Index draws = 10'000;       // distinct and of equal weight; 0 gives the weighted particles

  // IMNN, MOPED or the user's own, applied to the simulations and to the observation.
  std::optional<Compressor> compressor;
  // Whether summaries are learned from the run's own simulations.
  Choice learn_summaries = Choice::automatic;
  // By default Fisher's for a compressor that has a fiducial point, else robustly scaled.
  Distance distance;
  // Regression adjustment. By default it is applied where cross-validation says that it helps.
  Choice adjust = Choice::automatic;
  // [n, p]: draws from a rough posterior, around which the first round of smc() also simulates.
  Array guess;
};

// Rounds of simulations that close in on the posterior, all of them reused in the result.
Posterior smc(const Prior& prior, const Simulator& simulator, Values observed,
              const Options& options = {}, const Key& key = Key(), const Context& context = {});

// One round, from the prior.
Posterior rejection(const Prior& prior, const Simulator& simulator, Values observed,
                    const Options& options = {}, const Key& key = Key(),
                    const Context& context = {});
// The same from a stored table: row i of `values` was simulated at row i of `theta`, a prior draw.
Posterior rejection(const Prior& prior, ArrayView theta, ArrayView values, Values observed,
                    const Options& options = {}, const Key& key = Key(),
                    const Context& context = {});

// Whether an observation looks like any of the simulations [n, ...], by the distance from each to
// its nearest neighbours among the rest. It reads at most 1000 of them.
struct Typicality {
  double p_value = 1;    // the share of all these that are at least as isolated as the observation
  bool outlier = false;  // it is well beyond every simulation
};
Typicality typicality(ArrayView simulated, Values observed);

}  // namespace suffice::abc
