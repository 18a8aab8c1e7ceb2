// Every simulation of a run, weighted as one sample from the prior.
module;
#include <span>
#include <vector>
module suffice.abc:pool;

import suffice.core;
import suffice.random;
import suffice.model;
import suffice.mcmc;
import :mixture;
import :modes;
import :regression;

namespace suffice::abc {

// The free coordinates u, in which no parameter has a bound. An integer n stands for the interval
// n +- 1/2, which makes it continuous.
class Space {
 public:
  Space(const Prior& prior, const Key& key, const Context& context);

  const Prior& prior() const;
  Vector lower() const;
  Vector upper() const;
  // The normal distribution with the prior's mean and covariance in those coordinates.
  Component outline(const Chart& chart) const;
  // Both return the prior's log density of u, which is -infinity where a constraint fails.
  double to_free(Values theta, Stream& random, std::span<double> free, Vector& scratch) const;
  double to_theta(Values free, std::span<double> theta) const;

 private:
  const Prior& prior_;
  mcmc::Bounds bounds_;
  Array prior_draws_;
  double log_mass_ = 0;  // of Prior::log_density, which need not be normalised
};

// With no components, it is the prior.
struct Proposal {
  Chart chart;
  Modes modes;
};

// Parameters that are yet to be simulated.
struct Draws {
  Array theta;
  Array free;
  Vector log_prior;
  Index tries = 0;  // with those that fell outside the prior
};
// Row i depends on the key and on i alone.
Draws draw_from(const Proposal& proposal, const Space& space, Index count, const Key& key,
                const Context& context);
Draws given_draws(ArrayView theta, const Space& space, const Key& key, const Context& context);

// Rounds drawn from proposals q_r, n_r times each, are one sample from sum n_r q_r. So each weighs
//   w = prior / (n_0 prior + sum n_r q_r),
// whichever round it came from, and the n_0 draws from the prior itself bound the weights.
class Pool {
 public:
  // Failed simulations count towards n_r and are not stored.
  void add(const Draws& draws, ArrayView data, const Proposal& proposal);
  // Brings log_weights up to date with all that was added.
  void reweight(const Context& context);

  Index size() const;
  Array free;
  Array data;
  Vector log_weights;

 private:
  Vector log_prior_;
  Vector log_proposal_;  // ln sum n_r q_r, over the rounds and rows known to the last reweight()
  Index prior_draws_ = 0;
  Index pending_draws_ = 0;
  std::vector<Proposal> weighed_;  // their shares are numbers of draws
  Proposal pending_;               // there is at most one between two calls of reweight()
};

}  // namespace suffice::abc
