// What is done with the simulations after each round.
module;
#include <string>
#include <vector>
module suffice.abc:analysis;

import suffice.core;
import suffice.random;
import suffice.model;
import suffice.abc;
import :mixture;
import :particles;
import :pool;
import :regression;
import :window;

namespace suffice::abc {

// Throws unless a successful simulation is as long as the observation.
void require_same_size(Index simulated, Index observed);

class Analysis {
 public:
  Analysis(const Prior& prior, Values observed, const Options& options, const Key& key,
           const Context& context);

  const Space& space() const;
  // Whether networks are trained.
  bool learns() const;
  // The fewest successful simulations from which anything is inferred.
  Index least_simulations() const;
  Index successes() const;

  // `data` are as the simulator gave them, or else already compressed.
  void add(const Draws& draws, ArrayView data, const Proposal& proposal);
  // Each takes in all that was added since the last.
  Proposal next_proposal();
  Posterior finish();

 private:
  double inflation() const;  // of the variance of adjusted particles, for a proposal
  bool paced(bool final) const;
  Metric fixed_metric() const;
  void begin_round();
  Regression fit(Window window);
  Particles note_round(Particles particles, const std::string& adjustment);
  void regress(double size, bool final);
  void narrow_while_it_helps(double size);
  std::vector<Regression> fit_each_fold() const;
  Particles move(const Selection& selection, bool final);
  Particles particles(double size, bool final);
  Mixture scouted(const Chart& chart) const;
  void check(Posterior& posterior);

  const Options& options_;
  const Context& context_;
  Key key_;
  Stream random_;
  Space space_;
  Vector observed_;  // after the compressor
  Pool pool_;
  Index attempts_ = 0;
  Latest latest_;
  double least_size_ = 0;  // of a window, by cutting weights if need be
  Index fits_ = 0;

  Search search_;
  Metric metric_;
  Neighbourhood neighbourhood_;
  Selection fitted_on_;
  Regression regression_;
  std::vector<Record> rounds_;
  Vector widths_;  // the posterior's sd after the latest round, and after the one before
  Vector widths_before_;
  Vector widths_unmoved_;  // of the last window
};

}  // namespace suffice::abc
