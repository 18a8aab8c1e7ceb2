// What the two samplers share: the density in free coordinates, and the loop that runs them.
module;
#include <span>
#include <vector>
module suffice.mcmc:sampler;

import suffice.core;
import suffice.random;
import suffice.model;
import suffice.mcmc;

namespace suffice::mcmc {

// A state of a chain.
struct Point {
  Vector free;                     // u
  Vector gradient;                 // d log_density / du; empty for a sampler that needs none
  double log_density = -infinity;  // of u, so it includes the Jacobian
};

// prior x likelihood as a density of u. One copy serves one thread at a time, and is aligned so
// that two copies never share a cache line.
class alignas(64) Target {
 public:
  Target(const Prior& prior, const LogDensity& log_likelihood);

  Index size() const;
  Index evaluations() const;
  void evaluate(Point& point);
  Point draw(bool with_gradient, Stream& random);  // from the prior
  // Row `index` mod k of `starts`, or else a prior draw at which the density is not zero.
  Point start(ArrayView starts, Index index, bool with_gradient, Stream& random);
  // Writes theta and then ln prior + ln likelihood.
  void record(const Point& point, std::span<double> row) const;

 private:
  const Prior* prior_;
  const LogDensity* log_likelihood_;
  Bounds bounds_;
  Vector theta_;
  Vector prior_gradient_;
  Workspace workspace_;
  Index evaluations_ = 0;
};

class Sampler {
 public:
  virtual ~Sampler() = default;
  virtual Index traces() const = 0;  // chains or walkers: a multiple of Options::chains
  virtual void warm_up(Index draws) = 0;
  // [traces, draws, p + 1], by Target::record.
  virtual Array advance(Index draws) = 0;
  // Whether the draws since the last warm-up show that the tuning is poor.
  virtual bool poorly_tuned() const { return false; }
  // Before more draws: those since the last warm-up are worth this many independent ones.
  virtual void learn_from_draws(double /*effective_size*/) {}
  virtual void describe(Report& report) const = 0;
};

void validate(const Prior& prior, const LogDensity& log_likelihood, const Options& options);
Posterior run_until_converged(Sampler& sampler, const Prior& prior, const Options& options,
                              const Context& context);

}  // namespace suffice::mcmc
