// The search for the posterior's modes, by Gauss-Newton on the theory itself.
module;
#include <optional>
#include <vector>
module suffice.emulation:search;

import suffice.core;
import suffice.random;
import :runs;

namespace suffice::emulation {

// A run, and the theory's linearisation about it.
struct Mode {
  Index run = 0;
  Vector z;
  Array jacobian;   // [p, N], by theta
  Array fisher;     // [p, p], by theta
  double cost = 0;  // chi^2 + |z|^2, which is -2 ln posterior in z
  bool settled = false;
  bool noisy = false;  // the theory's numerical noise matters here
};

// The theory's numerical noise at a run, as one sample of it. It takes two calls, or four.
Vector measure_noise(const Runs& runs, Caller& caller, const Mode& at);

// Descends from a run until it settles, or until only `reserve` calls remain. It gives nothing if
// it is heading for one of the `known` modes, or if the theory fails all around. A
// theory that is known to be `quiet` is spared the measurement of its noise.
std::optional<Mode> descend(const Runs& runs, Caller& caller, Index run, bool quiet,
                            const std::vector<Mode>& known, Index reserve);
// A run that a mode's linearisation predicts lies in that mode's basin.
bool explains(const Runs& runs, const std::vector<Mode>& modes, Index run);
// The curvature of the posterior in z.
Array precision_at(const Space& space, const Mode& mode);

struct Survey {
  std::vector<Mode> modes;  // those that may hold mass, the best first
  Vector noise;             // measured at the best
  Index descents = 0;
  bool finished = true;        // false if the calls ran out before the search would have stopped
  bool cursory = false;        // and so early that a second mode could well have been missed
  bool still_finding = false;  // or its last descents were finding new modes
};

// A Latin hypercube over the prior, and descents from the start and from its most promising runs.
class Surveyor {
 public:
  Surveyor(const Runs& runs, Caller& caller, const Key& key);
  const Survey& result() const { return result_; }

  // Leaves `reserve` calls or, once the data are fitted well, half of the budget.
  void search(Values start, Index reserve);
  // Goes on where a lack of calls stopped the search. True if it finds a mode of note.
  bool search_further();

 private:
  void keep_descending(Index reserve, Index reserve_once_fitted);
  void explore(Index count, Values start);
  bool fits_well() const;
  bool looks_one_to_one() const;
  std::optional<Index> next_start();
  void descend_from(Index run, Index reserve);

  const Runs& runs_;
  Caller& caller_;
  Key key_;
  Index p_;
  Survey result_;
  std::vector<Index> explored_;  // the runs of the hypercubes
  std::vector<Index> unused_;    // those from which no descent has started
  bool given_start_ = false;
  Index hypercube_size_ = 0;
  Index fruitless_ = 0;  // descents since the last that found a mode of note
  Index since_exploring_ = 0;
};

}  // namespace suffice::emulation
