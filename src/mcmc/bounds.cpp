module;
#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
module suffice.mcmc;

namespace suffice::mcmc {

Bounds::Bounds(Values lower, Values upper) : lower_(to_vector(lower)), upper_(to_vector(upper)) {
  require(lower.size() == upper.size(), "bounds: {} lower bounds but {} upper ones", lower.size(),
          upper.size());
  for (Index j = 0; j < std::ssize(lower); ++j) {
    require(lower[j] < upper[j], "bounds: parameter {} has the empty range {} to {}", j + 1,
            lower[j], upper[j]);
  }
}

void Bounds::to_free(Values theta, std::span<double> free) const {
  const auto log_gap = [](double gap, double bound) {
    if (std::isinf(bound)) return 0.0;
    const double resolution = std::abs(bound) * std::numeric_limits<double>::epsilon();
    return std::log(std::max({gap, resolution, std::numeric_limits<double>::min()}));
  };
  for (Index j = 0; j < std::ssize(lower_); ++j) {
    const double low = lower_[j];
    const double high = upper_[j];
    const bool unbounded = std::isinf(low) && std::isinf(high);
    free[j] = unbounded ? theta[j] : log_gap(theta[j] - low, low) - log_gap(high - theta[j], high);
  }
}

double Bounds::to_bounded(Values free, std::span<double> theta) const {
  double log_jacobian = 0;
  for (Index j = 0; j < std::ssize(lower_); ++j) {
    const double low = lower_[j];
    const double high = upper_[j];
    const double u = free[j];
    if (std::isfinite(low) && std::isfinite(high)) {
      // Measured from the nearer bound, which keeps its precision.
      const double odds = std::exp(-std::abs(u));
      const double gap = (high - low) * odds / (1 + odds);
      theta[j] = u < 0 ? low + gap : high - gap;
      log_jacobian += std::log(gap / (1 + odds));
    } else if (std::isfinite(low)) {
      theta[j] = low + std::exp(u);
      log_jacobian += u;
    } else if (std::isfinite(high)) {
      theta[j] = high - std::exp(-u);
      log_jacobian -= u;
    } else {
      theta[j] = u;
    }
  }
  return log_jacobian;
}

void Bounds::pull_back(Values theta, std::span<double> gradient) const {
  for (Index j = 0; j < std::ssize(lower_); ++j) {
    const double below = theta[j] - lower_[j];
    const double above = upper_[j] - theta[j];
    if (std::isfinite(below) && std::isfinite(above)) {
      gradient[j] = (gradient[j] * below * above + above - below) / (below + above);
    } else if (std::isfinite(below)) {
      gradient[j] = gradient[j] * below + 1;
    } else if (std::isfinite(above)) {
      gradient[j] = gradient[j] * above - 1;
    }
  }
}

Prior flat_prior(Values lower, Values upper) {
  const Bounds bounds(lower, upper);
  Names names;
  for (Index j = 0; j < std::ssize(lower); ++j) names.push_back(text("p{}", j + 1));
  Distribution flat{.lower = to_vector(lower), .upper = to_vector(upper)};
  flat.log_density = [](Values /*theta*/, std::span<double> gradient) {
    std::ranges::fill(gradient, 0.0);
    return 0.0;
  };
  // Draws serve only as starts. A logistic u is uniform between two finite bounds.
  flat.from_unit = [bounds](Values unit, std::span<double> theta) {
    std::ranges::transform(unit, theta.begin(), [](double x) { return std::log(x / (1 - x)); });
    bounds.to_bounded(theta, theta);
  };
  return Prior().add_joint(names, flat);
}

}  // namespace suffice::mcmc
