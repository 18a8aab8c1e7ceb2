// A search for the density's peaks from many more starts than there are chains.
module;
#include <vector>
module suffice.mcmc:peaks;

import suffice.core;
import suffice.random;
import suffice.model;
import suffice.mcmc;
import :sampler;

namespace suffice::mcmc {

class Peaks {
 public:
  // There is no search if the options give starts. Without a gradient it takes differences.
  Peaks(const Prior& prior, const LogDensity& log_likelihood, bool with_gradient,
        const Options& options, const Key& key, const Context& context);

  // The options as given or, if there are several peaks, with starts at the highest of them.
  const Options& options() const { return options_; }
  // Fails a check if the draws never reached a high peak for which no chain was left.
  void check(Posterior& posterior);

 private:
  bool valley_between(const Point& one, const Point& other);
  void keep_distinct(std::vector<Point> summits);
  void choose_starts(const std::vector<Point>& draws);

  Target target_;
  Bounds bounds_;
  Options options_;
  std::vector<Point> peaks_;  // the highest first
  Index evaluations_ = 0;
};

}  // namespace suffice::mcmc
