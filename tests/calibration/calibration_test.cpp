#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <numbers>
#include <span>
#include <string>
#include <vector>
import suffice.core;
import suffice.random;
import suffice.model;
import suffice.abc;
import suffice.calibration;
#include "problems/sbibm.h"

using namespace suffice;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;

namespace {

const Prior prior = problems::repeated(1, normal(0, 1));
const Simulator simulator = problems::add_noise(1, 1);

// The exact posterior, N(x / 2, 1 / 2), shifted and stretched by so many of its sd.
Posterior distorted(Values observed, double shift, double stretch, Index draws, const Key& key) {
  const double sd = std::sqrt(0.5);
  const Prior exact = problems::repeated(1, normal(observed[0] / 2 + shift * sd, stretch * sd));
  return {Samples(exact.draw(draws, key, Context(1)), prior)};
}

Report rank_report(double shift, double stretch) {
  const auto infer = [=](Values observed, const Key& key, const Context& /*context*/) {
    return distorted(observed, shift, stretch, 200, key);
  };
  return calibration::ranks(prior, simulator, infer, 500).report;
}

}  // namespace

TEST_CASE("ranks pass the exact posterior, and fail a shifted, narrow or wide one") {
  const Report exact = rank_report(0, 1);
  CHECK(exact.passed());
  CHECK_THAT(exact.records("coverage")[0].number("coverage_68"), WithinAbs(0.68, 0.07));
  const Report narrow = rank_report(0, 0.5);
  CHECK_THAT(narrow.records("coverage")[0].number("coverage_95"), WithinAbs(0.673, 0.07));
  CHECK_THAT(narrow.failures().at(0), ContainsSubstring("ranks of t1 are not uniform"));
  CHECK_FALSE(rank_report(0.5, 1).passed());
  CHECK_FALSE(rank_report(0, 1.6).passed());
}

TEST_CASE("ABC is calibrated on an integer parameter and data with ties", "[slow]") {
  const Prior counts = Prior().add("n", integer(1, 6)).add("rate", gamma(4, 4));
  const Simulator poisson({1}, [](Values t, Stream& random, std::span<double> x) {
    x[0] = random.poisson(3 * t[0] * t[1]);
  });
  const auto infer = [&](Values observed, const Key& key, const Context& context) {
    return abc::rejection(counts, poisson, observed, {.budget = 1500, .draws = 300}, key, context);
  };
  CHECK(calibration::ranks(counts, poisson, infer, 100).report.failures() == Names{});
}

TEST_CASE("a predictive check names the number that does not fit") {
  const Samples truth(Array({1, 6}));
  const Array replicates = calibration::replicate(truth, problems::add_noise(6, 1), 400);
  CHECK(calibration::predictive_check(Vector{1, -1, 0, 2, 0.5, 0}, replicates).passed());
  const Report misfit = calibration::predictive_check(Vector{1, -1, 0, 12, 0.5, 0}, replicates);
  CHECK_THAT(misfit.failures().at(0), ContainsSubstring("its number 4"));
}

TEST_CASE("check passes the exact posterior, and fails one that is too narrow or shifted") {
  const Vector observed{1};
  const auto check = [&](double shift, double stretch) {
    return calibration::check(distorted(observed, shift, stretch, 4000, Key(1)), prior, simulator,
                              observed);
  };
  const Report exact = check(0, 1);
  CHECK(exact.failures() == Names{});
  const Record interval = exact.record("coverage").records("intervals").at(0);
  CHECK_THAT(interval.number("coverage_68"), WithinAbs(0.68, 0.05));
  CHECK_THAT(check(0, 0.5).failures().at(0), ContainsSubstring("intervals of t1 cover"));
  CHECK_FALSE(check(2, 1).passed());
}

TEST_CASE("check fails a narrow posterior though its own run is starved") {
  const Simulator fragile({1}, [](Values t, Stream& random, std::span<double> x) {
    x[0] = random.uniform() < 0.024 ? random.normal(t[0], 1) : not_a_number;
  });
  const Vector observed{1};
  const Report report =
      calibration::check(distorted(observed, 0, 0.3, 4000, Key(1)), prior, fragile, observed);
  CHECK(report.record("coverage").number("effective_size") < 80);
  CHECK_THAT(report.failures().at(0), ContainsSubstring("intervals of t1 cover"));
}
