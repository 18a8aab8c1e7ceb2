#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>
#include <string>
#include <vector>
import suffice.core;
import suffice.random;
import suffice.model;
import suffice.mcmc;

using namespace suffice;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;

namespace {

constexpr decltype(&mcmc::nuts) samplers[] = {mcmc::nuts, mcmc::ensemble};

double no_data(Values /*theta*/, std::span<double> gradient, Workspace& /*workspace*/) {
  for (double& slope : gradient) slope = 0;
  return 0;
}

// With 4000 effective draws, 0.07 sd and 7% are over four standard errors.
void check_moments(const Posterior& posterior, const Vector& mean, const Vector& sd) {
  CHECK(posterior.report.failures() == Names{});
  for (Index j = 0; j < std::ssize(mean); ++j) {
    CHECK_THAT(posterior.samples.mean()[j], WithinAbs(mean[j], 0.07 * sd[j]));
    CHECK_THAT(posterior.samples.sd()[j], WithinRel(sd[j], 0.07));
  }
}

// Four autoregressive chains, rounded so that there are ties, the first of them shifted.
Array rounded_chains(double memory, double shift) {
  Array draws({4, 501});
  std::int64_t state = 1;
  for (Index chain = 0; chain < 4; ++chain) {
    double value = 0;
    for (double& draw : draws.row(chain)) {
      state = state * 48271 % 2147483647;
      value = memory * value + static_cast<double>(state) / 2147483647 - 0.5;
      draw = std::round(value * 64) + (chain == 0 ? shift * 64 : 0);
    }
  }
  return draws;
}

}  // namespace

TEST_CASE("R-hat and ESS are those of ArviZ 0.23.4") {
  struct Case {
    double memory, shift, r_hat, bulk, tail;
  };
  for (const Case& arviz : {Case{0.7, 0, 1.0072536512288817, 373.47463641060733, 769.405140669982},
                            {-0.3, 0, 1.0011093937111502, 4367.289223766939, 2159.215898978856},
                            {0.5, 0.4, 1.1305392186135534, 22.51247928280349, 40.58014561560257}}) {
    const auto ours = mcmc::diagnose(rounded_chains(arviz.memory, arviz.shift));
    CHECK_THAT(ours.r_hat, WithinRel(arviz.r_hat, 1e-9));
    CHECK_THAT(ours.bulk_ess, WithinRel(arviz.bulk, 1e-9));
    CHECK_THAT(ours.tail_ess, WithinRel(arviz.tail, 1e-9));
  }
}

TEST_CASE("the bounds transform inverts, and its gradient matches finite differences") {
  const mcmc::Bounds bounds(Vector{-1, 2, -infinity, -infinity}, Vector{3, infinity, 5, infinity});
  const Vector theta{2.5, 7, -1, 4};
  Vector free(4);
  bounds.to_free(theta, free);
  Vector gradient(4, 1.0);  // of the sum of theta
  bounds.pull_back(theta, gradient);
  Vector back(4);
  for (Index j = 0; j < 4; ++j) {
    const auto value = [&](double step) {
      Vector moved = free;
      moved[j] += step;
      const double log_jacobian = bounds.to_bounded(moved, back);
      return log_jacobian + back[j];
    };
    CHECK_THAT(gradient[j], WithinRel((value(1e-5) - value(-1e-5)) / 2e-5, 1e-7));
    value(0);
    CHECK_THAT(back[j], WithinRel(theta[j], 1e-14));
  }
}

TEST_CASE("a thin, tilted normal is found from a prior 10,000 times wider", "[slow]") {
  const Vector scale{1e-10, 1, 1e10};
  Prior prior;
  prior.add("a", uniform(-1e-6, 1e-6)).add("b", normal(0, 1e4)).add("c", uniform(0, 1e14));
  const double mean = 50;
  const double link = 0.999;  // z_j = link z_j-1 + noise, each z of unit variance
  const auto density = [&](Values theta, std::span<double> gradient, Workspace& workspace) {
    no_data(theta, gradient, workspace);
    double total = 0;
    for (Index j = 0; j < 3; ++j) {
      const double before = j == 0 ? 0 : theta[j - 1] / scale[j - 1] - mean;
      const double residual = theta[j] / scale[j] - mean - link * before;
      const double pull = residual / (j == 0 ? 1 : 1 - link * link);
      total -= residual * pull / 2;
      if (gradient.empty()) continue;
      gradient[j] -= pull / scale[j];
      if (j > 0) gradient[j - 1] += link * pull / scale[j - 1];
    }
    return total;
  };
  for (const auto sample : samplers) {
    const Posterior posterior = sample(prior, density, {}, Key(1), Context());
    check_moments(posterior, {mean * 1e-10, mean, mean * 1e10}, scale);
  }
}

TEST_CASE("bounds and linear constraints are respected", "[slow]") {
  Prior prior;
  prior.add("low", uniform(0, 1)).add("high", uniform(0, 1)).add("rate", gamma(4, 2));
  prior.constrain({.coefficients = {1, -1}});
  for (const auto sample : samplers) {
    const Posterior posterior = sample(prior, no_data, {}, Key(2), Context());
    check_moments(posterior, {1.0 / 3, 2.0 / 3, 2}, {std::sqrt(1.0 / 18), std::sqrt(1.0 / 18), 1});
    const Samples& samples = posterior.samples;
    CHECK_THAT(samples.log_density[7], WithinAbs(prior.log_density(samples.theta.row(7)), 1e-12));
  }
}

TEST_CASE("leaps cross a curved ridge, and keep its moments up to the bounds", "[slow]") {
  // x is uniform, and y is x^2 plus a little normal noise.
  constexpr double sd = 0.03;
  const Prior prior = Prior().add("x", uniform(-1, 1)).add("y", uniform(-1, 2));
  const auto ridge = [](Values t, std::span<double> gradient, Workspace& /*workspace*/) {
    const double pull = (t[1] - t[0] * t[0]) / (sd * sd);
    if (!gradient.empty()) gradient[0] = 2 * t[0] * pull, gradient[1] = -pull;
    return -pull * pull * sd * sd / 2;
  };
  const auto [samples, report] = mcmc::nuts(prior, ridge, {.effective_size = 20'000});
  CHECK(report.number("leaps_taken") > 0.2 * report.number("leaps_tried"));
  const double spread = std::sqrt(4.0 / 45 + sd * sd), error = 4 / std::sqrt(20'000);
  CHECK(std::abs(samples.mean()[0]) < error / std::sqrt(3));
  CHECK(std::abs(samples.mean()[1] - 1.0 / 3) < error * spread);
  CHECK(std::abs(samples.sd()[1] / spread - 1) < error);
}

TEST_CASE("two distant modes get their true weights", "[slow]") {
  const auto density = [](Values theta, std::span<double> gradient, Workspace& /*workspace*/) {
    const double offset = theta[0] - (theta[0] > 0 ? 20 : -20);
    if (!gradient.empty()) gradient[0] = -offset;
    return std::log(theta[0] > 0 ? 0.75 : 0.25) - offset * offset / 2;
  };
  const Prior prior = mcmc::flat_prior(Vector{-40}, Vector{40});
  for (const auto sample : samplers) {
    check_moments(sample(prior, density, {}, Key(3), Context()), {10}, {std::sqrt(301.0)});
  }
}

TEST_CASE("a narrow mode is found though few prior draws lie in its basin", "[slow]") {
  // Two normals of equal mass. The first one's basin is a twentieth of the prior.
  const auto density = [](Values theta, std::span<double> gradient, Workspace& /*workspace*/) {
    const double narrow = (theta[0] - 0.2) / 0.001;
    const double wide = (theta[0] - 0.75) / 0.03;
    const double terms[] = {std::log(30) - narrow * narrow / 2, -wide * wide / 2};
    const double sum = log_sum_exp(terms);
    if (!gradient.empty()) {
      gradient[0] =
          -std::exp(terms[0] - sum) * narrow / 0.001 - std::exp(terms[1] - sum) * wide / 0.03;
    }
    return sum;
  };
  const Prior prior = Prior().add("x", uniform(0, 1));
  for (const auto sample : samplers) {
    for (const int seed : {1, 2, 3, 4, 5, 6}) {
      const Posterior posterior =
          sample(prior, density, {.effective_size = 500}, Key(seed), Context());
      CHECK_THAT(posterior.samples.mean()[0], WithinAbs(0.475, 0.05));  // four standard errors
    }
  }
}

TEST_CASE("more peaks than chains get more chains, or else fail a check") {
  // Twelve equal modes, at the half integers.
  const auto density = [](Values theta, std::span<double> gradient, Workspace& /*workspace*/) {
    const double angle = std::numbers::pi * theta[0];
    if (!gradient.empty()) gradient[0] = 200 * std::numbers::pi * std::sin(2 * angle);
    return -200 * std::pow(std::cos(angle), 2);
  };
  const Prior prior = Prior().add("x", uniform(-6, 6));
  const Posterior posterior = mcmc::nuts(prior, density);
  check_moments(posterior, {0}, {std::sqrt(143.0 / 12)});
  CHECK(posterior.report.integer("chains") == 12);
  CHECK_THAT(mcmc::nuts(prior, density, {.chains = 1}).report.failures().back(),
             ContainsSubstring("12 separate peaks"));
}

TEST_CASE("one key gives one result at any thread count, and a short run fails its check") {
  const Prior prior = Prior().add("x", normal(1, 2)).add("y", beta(2, 3));
  const mcmc::Options options{.warmup = 40, .max_draws = 600, .starts = Array({1, 2}, {0, 0.5})};
  for (const auto sample : samplers) {
    const Posterior one = sample(prior, no_data, options, Key(4), Context(1));
    CHECK(one.samples.theta == sample(prior, no_data, options, Key(4), Context(3)).samples.theta);
    CHECK_THAT(one.report.failures().at(0), ContainsSubstring("not converged"));
  }
}

TEST_CASE("a NaN density names its point, and a bad start is refused") {
  const Prior prior = Prior().add("x", uniform(0, 1));
  const auto broken = [](Values, std::span<double>, Workspace&) { return not_a_number; };
  CHECK_THROWS_WITH(mcmc::nuts(prior, broken, {.starts = Array({1, 1}, {0.5})}),
                    ContainsSubstring("nan at theta") && ContainsSubstring("0.5"));
  CHECK_THROWS_WITH(mcmc::ensemble(prior, no_data, {.starts = Array({1, 1}, {2})}),
                    ContainsSubstring("zero at the start"));
  CHECK_THROWS_WITH(mcmc::nuts(Prior().add("n", integer(1, 5)), no_data),
                    ContainsSubstring("n is an integer"));
}
