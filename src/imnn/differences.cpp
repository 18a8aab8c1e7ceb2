// Stored finite differences, and the names of the losses: what the front ends hand on.
module;
#include <string_view>
#include <vector>
module suffice.imnn;

import suffice.core;

namespace suffice::imnn {

std::vector<Derivative> Differences::derivatives(Values theta) const {
  const Index p = std::ssize(theta);
  const bool even = theta_plus.empty() && theta_minus.empty();
  if (even) require_point(theta, step);
  require(even || (step.empty() && std::ssize(theta_plus) == p && std::ssize(theta_minus) == p),
          "imnn: give either step, or theta_plus and theta_minus with a value for each of the {} "
          "parameters",
          p);
  require(std::ssize(plus) == p && std::ssize(minus) == p,
          "imnn: there are {} tables of plus and {} of minus for {} parameters", plus.size(),
          minus.size(), p);
  for (const More& more : more_runs) {
    require(more.parameter >= 0 && more.parameter < p,
            "imnn: more_runs names a parameter that is not one of the {}", p);
  }
  std::vector<Derivative> result;
  for (Index a = 0; a < p; ++a) {
    // Measured from the fiducial point, a lone pair's step is free of rounding.
    const double origin = even && more_runs.empty() ? 0 : theta[a];
    std::vector<Offset> offsets{{even ? origin + step[a] : theta_plus[a], plus[a]},
                                {even ? origin - step[a] : theta_minus[a], minus[a]}};
    for (const More& more : more_runs) {
      if (more.parameter == a) offsets.push_back(more.offset);
    }
    result.push_back(Derivative::from_offsets(origin, offsets));
  }
  return result;
}

Loss loss_named(std::string_view name) {
  require(name == "closed-form" || name == "published",
          "imnn: the loss is closed-form or published, not '{}'", name);
  return name == "published" ? Loss::published : Loss::closed_form;
}

}  // namespace suffice::imnn
