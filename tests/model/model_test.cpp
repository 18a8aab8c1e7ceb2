#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <vector>

import suffice.core;
import suffice.model;
import suffice.random;

using namespace suffice;
using Catch::Approx;
using Catch::Matchers::ContainsSubstring;

namespace {

double closest_pair(const Array& points) {
  double closest = infinity;
  for (Index a = 0; a < points.rows(); ++a) {
    for (Index b = 0; b < a; ++b) {
      closest =
          std::min(closest, std::hypot(points(a, 0) - points(b, 0), points(a, 1) - points(b, 1)));
    }
  }
  return closest;
}

// (theta + noise, noise); it fails for negative theta.
Simulator shifted_noise() {
  return {{2}, [](Values theta, Stream& random, std::span<double> data) {
            data[1] = random.normal();
            if (theta[0] >= 0) data[0] = theta[0] + data[1];
          }};
}

}  // namespace

TEST_CASE("each family agrees with SciPy 1.17 at its 30% point, and draws fall below it") {
  struct Case {
    Distribution family;
    double quantile;
    double log_density;
  };
  const std::vector<Case> cases{
      {uniform(-1, 3), 0.2, -1.3862943611198906},
      {loguniform(1e-9, 1e-6), 7.943282347242809e-09, 16.718294519335707},
      {normal(2, 3), 0.42679846187587733, -2.1550487707370105},
      {truncnormal(1, 2, -1, 2), 0.056190653544135216, -1.0938370915189353},
      {truncnormal(0, 1, 50, 51), 50.00713014091326, 3.5558901410972794},
      {lognormal(1, 0.5), 2.091328988688217, -1.1010890451549349},
      {suffice::gamma(0.7, 4), 0.043129950083402105, 1.4800802936212079},
      {invgamma(3, 180000), 49784.71339351545, -11.268431480494176},
      {beta(2, 0.6), 0.6902564336631469, 0.05729010971326515}};
  for (const auto& [family, quantile, log_density] : cases) {
    CAPTURE(family.lower, family.upper);
    const Prior prior = Prior().add("x", family);
    Vector x(1);
    Vector slope(1);
    prior.from_unit(Vector{0.3}, x);
    CHECK(x[0] == Approx(quantile).epsilon(1e-10));
    CHECK(prior.log_density(x, slope) == Approx(log_density).epsilon(1e-9));
    const double h = 1e-6 * x[0];
    const double rise = prior.log_density(Vector{x[0] + h}) - prior.log_density(Vector{x[0] - h});
    CHECK(slope[0] == Approx(rise / (2 * h)).epsilon(1e-5));
    const Array draws = prior.draw(10'000, Key(1));
    const auto below = std::ranges::count_if(draws, [&](double draw) { return draw < x[0]; });
    CHECK(std::abs(double(below) - 3000) < 4 * std::sqrt(10'000 * 0.3 * 0.7));
  }
}

TEST_CASE("a multivariate normal has SciPy's density and its own covariance") {
  const Prior prior =
      Prior().add_joint({"a", "b"}, mvnormal(Vector{1, -1}, Array({2, 2}, {2, 0.6, 0.6, 1})));
  Vector gradient(2);
  CHECK(prior.log_density(Vector{0.5, 0.25}, gradient) == Approx(-3.3428471385469116));
  CHECK(gradient[0] == Approx((0.5 + 0.6 * 1.25) / 1.64));
  const Samples samples(prior.draw(20'000, Key(2)), prior);
  CHECK(samples.mean()[1] == Approx(-1).margin(4 / std::sqrt(20'000)));
  CHECK(samples.covariance()(0, 1) == Approx(0.6).margin(4 * std::sqrt(2.36 / 20'000)));
}

TEST_CASE("constraints and integers shape the support") {
  Prior prior = Prior().add("t1", uniform(0, 1)).add("t2", uniform(0, 1));
  prior.constrain({{1, -1}, 0}).add("k", integer(2, 4));
  CHECK(prior.contains(Vector{0.2, 0.3, 4}));
  CHECK_FALSE(prior.contains(Vector{0.3, 0.2, 4}));
  CHECK_FALSE(prior.contains(Vector{0.2, 0.3, 2.5}));
  const Array draws = prior.draw(10'000, Key(3), Context(2));
  CHECK(draws == prior.draw(10'000, Key(3), Context(1)));
  const Vector mean = Samples(draws).mean();
  CHECK(mean[0] == Approx(1.0 / 3).margin(4 * std::sqrt(1.0 / 18 / 10'000)));
  CHECK(mean[2] == Approx(3).margin(4 * std::sqrt(2.0 / 3 / 10'000)));
  const Array points = design(prior, 30, Key(4));
  REQUIRE(points.rows() == 30);
  for (Index i = 0; i < 30; ++i) CHECK(prior.contains(points.row(i)));
}

TEST_CASE("a bad prior says why") {
  CHECK_THROWS_WITH(uniform(2, 1), "uniform 2 1: lo must be below hi");
  CHECK_THROWS_WITH(loguniform(0, 1), ContainsSubstring("lo must be positive"));
  CHECK_THROWS_WITH(normal(0, -1), ContainsSubstring("standard deviation"));
  CHECK_THROWS_WITH(Prior().add("a", normal(0, 1)).add("a", normal(0, 1)),
                    ContainsSubstring("'a'"));
}

TEST_CASE("a Latin hypercube fills every slice, and is near the best known spacing") {
  const Array points = latin_hypercube(50, 2, Key(5));
  for (const Index axis : {0, 1}) {
    Vector values = column(points, axis);
    std::ranges::sort(values);
    for (Index i = 0; i < 50; ++i) CHECK(values[i] == Approx((double(i) + 0.5) / 50));
  }
  // 50 points cannot be much over sqrt(50) slices apart; a random hypercube gets about sqrt(2).
  CHECK(50 * closest_pair(points) > 0.65 * std::sqrt(50));
}

TEST_CASE("a campaign shares seeds only within a group, and counts failures") {
  Campaign campaign(shifted_noise(), Key(6));
  const Array pairs = campaign.run_matched(Array({4, 1}, {1, 2, 1, 2}), 2);
  CHECK(pairs(0, 1) == pairs(1, 1));
  CHECK(pairs(0, 1) != pairs(2, 1));
  const Array singles = campaign.run(Array({2, 1}, {1, -1}));
  CHECK(singles(0, 1) != pairs(0, 1));
  CHECK(singles(0, 1) != pairs(2, 1));
  CHECK(std::isnan(singles(1, 1)));
  CHECK(campaign.calls() == 6);
  CHECK(campaign.failures() == 1);
}

TEST_CASE("simulations do not depend on threads or slices") {
  const Array theta({1000, 1}, 1.0);
  const Array whole = simulate(shifted_noise(), theta, Key(7), 0, Context(2));
  CHECK(Array(whole.slice(400, 600)) ==
        simulate(shifted_noise(), theta.slice(400, 600), Key(7), 400, Context(1)));
}

TEST_CASE("a composed simulator gives summaries, and NaN for failed runs") {
  const Compressor signal(2, 1,
                          [](Values data, std::span<double> out) { out[0] = data[0] - data[1]; });
  const Array summaries =
      simulate(compose(shifted_noise(), signal), Array({3, 1}, {3, -1, 5}), Key(8));
  CHECK(summaries[0] == Approx(3));
  CHECK(std::isnan(summaries[1]));
  CHECK(summaries[2] == Approx(5));
  CHECK_THROWS_WITH(signal(Array({4, 3})), ContainsSubstring("[4, 3]"));
}

TEST_CASE("weighted samples have the moments and quantiles of their weights") {
  Samples samples(Array({3, 1}, {1, 2, 4}));
  CHECK(samples.sd()[0] == Approx(std::sqrt(7.0 / 3)));
  samples.weights = {1, 0, 3};
  samples.add_derived("twice", Vector{2, 4, 8});
  CHECK(samples.mean() == Vector{3.25, 6.5});
  CHECK(samples.effective_size() == Approx(1.6));
  CHECK(samples.quantile(0, 0.2) == 1);
  CHECK(samples.summary()[1].number("median") == 8);
}
