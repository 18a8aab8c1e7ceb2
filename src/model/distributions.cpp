module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.model;

import suffice.linalg;

namespace suffice {
namespace {

constexpr double log_root_two_pi = 0.91893853320467274178;
// Where the support ends at 0 or 1 the density may be infinite, so draws stay just inside.
constexpr double above_zero = std::numeric_limits<double>::min();
constexpr double below_one = 1 - std::numeric_limits<double>::epsilon() / 2;
constexpr double largest = std::numeric_limits<double>::max();

struct LogDensity {
  double value;
  double slope;
};

Distribution marginal(double low, double high, auto log_density, auto quantile) {
  return {
      .lower = {low},
      .upper = {high},
      .log_density =
          [log_density](Values x, std::span<double> gradient) {
            const LogDensity at = log_density(x[0]);
            if (!gradient.empty()) gradient[0] = at.slope;
            return std::isnan(at.value) ? -infinity : at.value;  // 0 ln 0, on an open end
          },
      .from_unit = [=](Values unit,
                       std::span<double> x) { x[0] = std::clamp(quantile(unit[0]), low, high); }};
}

Distribution with_draw(Distribution distribution, auto draw) {
  distribution.draw = [draw](Stream& random, std::span<double> x) { x[0] = draw(random); };
  return distribution;
}

void require_positive(double value, const std::string& description, const char* name) {
  require(value > 0 && value < infinity, "{}: {} must be positive", description, name);
}

void require_interval(double low, double high, const std::string& description) {
  require(low < high, "{}: lo must be below hi", description);
  require(std::isfinite(high - low), "{}: lo and hi must be finite", description);
}

void require_location_and_scale(double location, double scale, const std::string& description) {
  require(std::isfinite(location), "{}: the first number must be finite", description);
  require_positive(scale, description, "the standard deviation");
}

// The z at which ln Phi(z) = log_probability, however far into the lower tail.
double normal_quantile_of_log(double log_probability) {
  if (log_probability > -600) return normal_quantile(std::min(std::exp(log_probability), 1.0));
  double z = -std::sqrt(-2 * log_probability);
  for (int step = 0; step < 6; ++step) z += (log_normal_cdf(z) - log_probability) / z;
  return z;
}

}  // namespace

Distribution uniform(double low, double high) {
  const std::string description = text("uniform {} {}", low, high);
  require_interval(low, high, description);
  const double log_height = -std::log(high - low);
  return marginal(
      low, high, [=](double /*x*/) { return LogDensity{log_height, 0}; },
      [=](double u) { return low + (high - low) * u; });
}

Distribution loguniform(double low, double high) {
  const std::string description = text("loguniform {} {}", low, high);
  require_positive(low, description, "lo");
  require_interval(low, high, description);
  const double log_low = std::log(low);
  const double span = std::log(high) - log_low;
  return marginal(
      low, high, [=](double x) { return LogDensity{-std::log(x) - std::log(span), -1 / x}; },
      [=](double u) { return std::exp(log_low + span * u); });
}

Distribution normal(double mean, double sd) {
  return with_draw(truncnormal(mean, sd, -infinity, infinity),
                   [=](Stream& random) { return random.normal(mean, sd); });
}

Distribution truncnormal(double mean, double sd, double low, double high) {
  const std::string description = text("truncnormal {} {} {} {}", mean, sd, low, high);
  require_location_and_scale(mean, sd, description);
  require(low < high, "{}: lo must be below hi", description);
  // Phi keeps its digits only in the lower tail, so an interval in the upper one is mirrored.
  const bool mirrored = low > mean;
  const double step = mirrored ? -sd : sd;
  const double log_top = log_normal_cdf(((mirrored ? low : high) - mean) / step);
  const double cut_share =
      std::exp(log_normal_cdf(((mirrored ? high : low) - mean) / step) - log_top);
  const double log_peak = -std::log(sd) - log_root_two_pi - log_top - std::log1p(-cut_share);
  require(std::isfinite(log_peak), "{}: the interval holds no probability", description);
  return marginal(
      low, high,
      [=](double x) {
        const double z = (x - mean) / sd;
        return LogDensity{log_peak - z * z / 2, -z / sd};
      },
      [=](double u) {
        const double share = cut_share + (1 - cut_share) * (mirrored ? 1 - u : u);
        return mean + step * normal_quantile_of_log(log_top + std::log(share));
      });
}

Distribution lognormal(double mu, double sigma) {
  const std::string description = text("lognormal {} {}", mu, sigma);
  require_location_and_scale(mu, sigma, description);
  return marginal(
      0, infinity,
      [=](double x) {
        const double z = (std::log(x) - mu) / sigma;
        return LogDensity{-z * z / 2 - std::log(x * sigma) - log_root_two_pi, -(z / sigma + 1) / x};
      },
      [=](double u) { return std::exp(mu + sigma * normal_quantile(u)); });
}

Distribution gamma(double shape, double rate) {
  const std::string description = text("gamma {} {}", shape, rate);
  require_positive(shape, description, "shape");
  require_positive(rate, description, "rate");
  const double constant = shape * std::log(rate) - log_gamma(shape);
  const auto log_density = [=](double x) {
    return LogDensity{constant + (shape - 1) * std::log(x) - rate * x, (shape - 1) / x - rate};
  };
  return with_draw(
      marginal(0, infinity, log_density, [=](double u) { return gamma_quantile(u, shape) / rate; }),
      [=](Stream& random) { return std::max(random.gamma(shape) / rate, above_zero); });
}

Distribution invgamma(double shape, double scale) {
  const std::string description = text("invgamma {} {}", shape, scale);
  require_positive(shape, description, "shape");
  require_positive(scale, description, "scale");
  const double constant = shape * std::log(scale) - log_gamma(shape);
  const auto log_density = [=](double x) {
    return LogDensity{constant - (shape + 1) * std::log(x) - scale / x,
                      (scale / x - shape - 1) / x};
  };
  return with_draw(marginal(0, infinity, log_density,
                            [=](double u) { return scale / gamma_quantile(1 - u, shape); }),
                   [=](Stream& random) { return std::min(scale / random.gamma(shape), largest); });
}

Distribution beta(double a, double b) {
  const std::string description = text("beta {} {}", a, b);
  require_positive(a, description, "a");
  require_positive(b, description, "b");
  const double constant = log_gamma(a + b) - log_gamma(a) - log_gamma(b);
  const auto log_density = [=](double x) {
    return LogDensity{constant + (a - 1) * std::log(x) + (b - 1) * std::log1p(-x),
                      (a - 1) / x - (b - 1) / (1 - x)};
  };
  const auto inside = [](double x) { return std::clamp(x, above_zero, below_one); };
  return with_draw(
      marginal(0, 1, log_density, [=](double u) { return inside(beta_quantile(u, a, b)); }),
      [=](Stream& random) { return inside(random.beta(a, b)); });
}

Distribution integer(double low, double high) {
  const std::string description = text("integer {} {}", low, high);
  require(low == std::floor(low) && high == std::floor(high) && std::abs(high - low) < 0x1p52,
          "{}: lo and hi must be whole numbers", description);
  require(low <= high, "{}: lo must not be above hi", description);
  const double count = high - low + 1;
  Distribution distribution = marginal(
      low, high,
      [=](double x) { return LogDensity{x == std::floor(x) ? -std::log(count) : -infinity, 0}; },
      [=](double u) { return low + std::floor(count * u); });
  distribution.discrete = true;
  return distribution;
}

Distribution mvnormal(Values mean, ArrayView covariance) {
  const Index size = std::ssize(mean);
  require(size > 0 && covariance.rows() == size && covariance.cols() == size,
          "mvnormal: the mean has {} numbers but the covariance is {}", size, covariance.shape());
  require_finite(mean, "mvnormal: the mean");
  const linalg::Cholesky factor(Array(covariance), "mvnormal: the covariance");
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < i; ++j) {
      const double scale = std::sqrt(covariance(i, i) * covariance(j, j));
      require(std::abs(covariance(i, j) - covariance(j, i)) <= 1e-5 * scale,
              "mvnormal: the covariance is not symmetric at row {}, column {}", i + 1, j + 1);
    }
  }
  const double constant = -factor.log_determinant() / 2 - double(size) * log_root_two_pi;
  const auto log_density = [=, centre = to_vector(mean), precision = factor.inverse()](
                               Values x, std::span<double> gradient) {
    double value = constant;
    for (Index i = 0; i < size; ++i) {
      double pull = 0;
      for (Index j = 0; j < size; ++j) pull += precision(i, j) * (centre[j] - x[j]);
      value += pull * (x[i] - centre[i]) / 2;
      if (!gradient.empty()) gradient[i] = pull;
    }
    return value;
  };
  // x <- mean + L x, from the last row up so that it can be done in place.
  const auto colour = [size, centre = to_vector(mean),
                       lower = factor.lower()](std::span<double> x) {
    for (Index i = size - 1; i >= 0; --i) {
      x[i] = centre[i] + linalg::dot(lower.row(i).first(i + 1), x.first(i + 1));
    }
  };
  return {.lower = Vector(size, -infinity),
          .upper = Vector(size, infinity),
          .log_density = log_density,
          .from_unit =
              [colour](Values unit, std::span<double> x) {
                std::ranges::transform(unit, x.begin(), normal_quantile);
                colour(x);
              },
          .draw =
              [colour](Stream& random, std::span<double> x) {
                random.fill_normal(x);
                colour(x);
              }};
}

}  // namespace suffice
