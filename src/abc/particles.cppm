// From the simulations near the observation to draws from the posterior, and to the next proposal.
module;
#include <span>
#include <vector>
module suffice.abc:particles;

import suffice.core;
import suffice.random;
import suffice.model;
import :mixture;
import :pool;
import :regression;
import :window;

namespace suffice::abc {

// Weighted points in the coordinates of a chart. Adjustment may have moved some beyond the prior.
// They stay, so that what is fitted to the cloud is cut at the prior's edge only once.
struct Particles {
  Chart chart;
  Cloud cloud;
  std::vector<Index> labels;  // the mode of the window that each came from
  Vector unmoved_weights;     // empty if they were not moved
};

// Moves each example's parameters to where they would lie had its data been the observation, or
// short of that by the share `lag` of the way.
Particles adjust(const Window& window, const Regression& regression, Values observed, double lag,
                 Stream& random);
// The same with one regression for each fold, none of which was trained on the fold that it moves.
// They share a chart.
Particles adjust_by_folds(const Pool& pool, const Selection& selection,
                          std::span<const Regression> regressions, Values observed, Stream& random);

// The particles that the prior allows.
Samples allowed(const Particles& particles, const Space& space);
// `count` distinct draws of equal weight.
Samples smooth(const Particles& particles, const Space& space, Index count, const Key& key,
               const Context& context);

// Local normal kernels on the posterior, their variances widened by `inflation`, though never
// beyond the prior's. If `scouted` holds more modes than the particles show, they get kernels too.
Proposal propose(const Particles& particles, const Space& space, double inflation,
                 const Mixture& scouted = {});

}  // namespace suffice::abc
