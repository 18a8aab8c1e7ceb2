// Which simulations count as near the observation, and by how much.
module;
#include <functional>
#include <span>
#include <string>
#include <vector>
module suffice.abc:window;

import suffice.core;
import suffice.random;
import suffice.model;
import suffice.abc;
import :mixture;
import :pool;
import :regression;

namespace suffice::abc {

struct Metric {
  std::string name;
  // The squared distance of each row from the observation.
  std::function<void(ArrayView data, std::span<double> squares)> measure;
};

Metric no_metric();
Metric user_metric(Distance distance, Vector observed);
// Mahalanobis under the summaries' covariance, which for estimates of theta is d' F d.
Metric fisher_metric(const Fiducial& fiducial, Vector observed);
// Each column over its spread in `recent`, with heavy tails drawn in.
Metric scaled_metric(ArrayView recent, Values observed);
// The summaries are the forecast itself, and the distance is Fisher's between two forecasts.
Metric learned_metric(const Regression& regression, Values observed);

// The latest round.
struct Latest {
  Index first = 0;    // its first row in the pool
  Proposal proposal;  // if its modes are to be kept track of
};

// The simulations of a pool under the kernel exp(-d^2 / 2 h^2).
class Neighbourhood {
 public:
  void measure(const Pool& pool, const Metric& metric, const Latest& latest,
               const Context& context);
  // Forgets, now and in later rounds, what lies far outside `selection` under the present metric.
  // A summary that is learned within the window cannot be trusted out there.
  void fence(const Selection& selection);

  // The largest effective size that any kernel gives.
  double capacity() const;
  // Rows of the pool, weighted by the narrowest kernel that keeps this effective size.
  // The heaviest are cut down until it is at least `least`, which biases them: fit for choosing the
  // next proposal, and not for the answer.
  // A `broad` kernel also reaches the part of the latest round that is furthest behind. Otherwise
  // the mode that closes in fastest would fill the window, and the others be lost.
  // Any kernel is wide enough to keep part of each mode of the latest proposal.
  Selection select(double size, Stream& random, double least = 0, bool broad = false);
  double bandwidth() const;  // the h of the last select()

 private:
  struct Fence {
    Metric metric;
    double limit;
  };
  double effective_size_at(double rate) const;
  double rate_keeping_modes(double size) const;

  std::vector<Fence> fences_;
  Metric metric_;
  Index seen_ = 0;
  std::vector<Index> rows_;
  std::vector<Index> labels_;  // the mode of the latest proposal that each is nearest
  Vector squares_;
  Vector log_weights_;
  // A share of the rows, on which kernels are tried, and a ladder of rates 1 / 2 h^2.
  Vector probe_squares_;
  Vector probe_log_weights_;
  Vector rates_;
  Vector sizes_;
  std::vector<Vector> squares_by_mode_;  // of the latest round
  double newest_reach_ = 0;
  double broad_rate_ = 0;
  double rate_ = 0;
};

// A simulation belongs to one fold in every round, and that fold is held out.
inline constexpr Index folds = 6;
Window split(const Pool& pool, const Selection& selection, Index fold = 0);

}  // namespace suffice::abc
