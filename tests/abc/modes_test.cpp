// Narrow modes of unequal mass, with learned summaries. Where the noise is small, a mode's mass is
// the prior's density over the Jacobian, and its widths follow from the derivatives.
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <cmath>
#include <numbers>
#include <span>
#include <string>
#include <vector>
import suffice.core;
import suffice.random;
import suffice.model;
import suffice.abc;

using namespace suffice;
using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;

namespace {

// The draws whose first parameter is below `cut`, once their share is checked. With 500 effective
// simulations, 0.07 is four standard errors.
Samples minor_mode(const Posterior& posterior, double cut, double share) {
  CHECK(posterior.report.failures() == Names{});
  const Array& theta = posterior.samples.theta;
  Array below;
  for (Index i = 0; i < theta.rows(); ++i) {
    if (theta(i, 0) < cut) below.append(theta.slice(i, 1));
  }
  REQUIRE_THAT(static_cast<double>(below.rows()) / theta.rows(), WithinAbs(share, 0.07));
  return Samples(below);
}

}  // namespace

TEST_CASE("a minor mode 5000 times narrower than the prior keeps its mass and width", "[slow]") {
  // (a + b, a sqrt b) is the same at (0.7, 2) and (2.548, 0.1509).
  const Prior prior = Prior().add("a", uniform(-3, 3)).add("b", loguniform(0.1, 10));
  const Simulator folded({4}, [](Values t, Stream& random, std::span<double> x) {
    random.fill_normal(x);
    x[0] = t[0] + t[1] + 1e-3 * x[0];
    x[1] = t[0] * std::sqrt(t[1]) + 1e-3 * x[1];
  });
  const Vector observed{2.7, 0.7 * std::numbers::sqrt2, 0.3, -1};
  const Samples minor =
      minor_mode(abc::smc(prior, folded, observed, {}, Key(GENERATE(1, 2, 3))), 1.6, 0.158);
  CHECK_THAT(minor.mean()[0], WithinAbs(0.7, 3e-4));
  CHECK_THAT(minor.sd()[0], WithinRel(8.83e-4, 0.2));
}

TEST_CASE("a minor mode is found that the first forecast does not show", "[slow]") {
  // Two decays can swap their rates, and the prior favours one order five to one.
  const Prior prior = Prior()
                          .add("one", uniform(0, 4))
                          .add("other", loguniform(0.1, 10))
                          .add("floor", normal(0, 1));
  const auto mean = [](Values t, Index i) {
    return std::exp(-t[0] * i / 4) + std::exp(-t[1] * i / 4) + t[2];
  };
  const Simulator decays({12}, [&](Values t, Stream& random, std::span<double> x) {
    for (Index i = 0; i < 12; ++i) x[i] = random.normal(mean(t, i), 1e-4);
  });
  const Array observed = simulate(decays, as_row(Vector{0.5, 2.5, 0.3}), Key(9));
  const Key key(GENERATE(13, 14, 16));
  minor_mode(abc::smc(prior, decays, observed.flat(), {}, key), 1.5, 1.0 / 6);
}

TEST_CASE("a second mode that only the finest detail rules out is dropped", "[slow]") {
  const Simulator tilted({4}, [](Values t, Stream& random, std::span<double> x) {
    random.fill_normal(x);
    for (double& value : x) value = std::abs(t[0]) + 1e-3 * value;
    x[3] += 5e-3 * t[0];
  });
  // The mode at -1 would need x[3] to be ten noise widths lower.
  const Samples samples =
      abc::smc(Prior().add("a", uniform(-3, 3)), tilted, Vector{1, 1, 1, 1.005}).samples;
  CHECK_THAT(samples.quantile(0, 0.16), WithinAbs(1 - 5e-4, 1.5e-4));
  CHECK(samples.quantile(0, 0.01) > 0);
}
