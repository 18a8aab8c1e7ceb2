// The exact Bayes factors, Levenberg-Marquardt, the summaries and model criticism.
#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <numbers>
#include <span>
#include <utility>
#include <vector>

#include "problems/counts.h"
#include "problems/model_choice.h"

import suffice.calibration;
import suffice.criticism;
import suffice.gauss_newton;
import suffice.summaries;

using namespace suffice;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;

namespace {

Array table_of(const deepbf::Hypothesis& model, Index rows) {
  return simulate(model.simulator, model.prior.draw(rows, Key(1)), Key(2));
}

const Simulator normal_points({66}, [](Values theta, Stream& random, std::span<double> data) {
  for (double& y : data) y = random.normal(theta[0], theta[1]);
});

// Exact draws of a normal's mean and sd under the prior 1 / sd.
Samples normal_posterior(Values data, Stream& random) {
  const ArrayView points(data.data(), {std::ssize(data), 1});
  const double n = static_cast<double>(data.size());
  const double mean = linalg::column_means(points)[0];
  const double squares = linalg::covariance(points)[0] * (n - 1);
  Array theta({200, 2});
  for (Index i = 0; i < theta.rows(); ++i) {
    theta(i, 1) = std::sqrt(squares / (2 * random.gamma((n - 1) / 2)));
    theta(i, 0) = random.normal(mean, theta(i, 1) / std::sqrt(n));
  }
  return Samples(theta);
}

}  // namespace

TEST_CASE("The test problems' Bayes factors match values found by quadrature") {
  const Vector y{0, 3, 1, 0, 2, 5, 0, 1, 0, 2};
  const problems::Counts counts;
  CHECK_THAT(counts.log_factor(y), WithinAbs(0.845886153, 1e-8));
  CHECK_THAT(counts.log_factor(y) - counts.log_factor(y, 0.2), WithinAbs(0.744028977, 1e-8));
  CHECK_THAT(counts.log_factor(y, 2) - counts.log_factor(y), WithinAbs(0.956630786, 1e-8));
  CHECK_THAT(counts.log_factor(problems::horse_kicks()), WithinAbs(-7.743564, 1e-6));

  const Vector z{0.3, -1.2, 0.8, 2.9, 0.1, 0.5, -0.4, 1.1};
  CHECK_THAT(problems::NormalMean().log_factor(z), WithinAbs(-0.164723400, 1e-8));
  CHECK_THAT(problems::LaplaceNormal().log_factor(z), WithinAbs(0.254483420, 1e-8));
  const problems::MovingAverageOrder order;
  CHECK_THAT(order.log_likelihood(z, 0.6, 0.2), WithinAbs(-14.923898330, 1e-8));
  CHECK_THAT(order.log_factor(z), WithinAbs(1.008260909, 1e-6));

  Vector trend(20);
  for (Index i = 0; i < 20; ++i) trend[i] = 3 * std::numbers::pi / 2 * i / 19;
  CHECK_THAT(problems::NestedSeries(20).log_factor(trend), WithinAbs(0.386171460, 1e-8));
}

TEST_CASE("Levenberg-Marquardt finds the bottom of Rosenbrock's valley") {
  const auto objective = [](Values x, std::span<double> gradient) {
    const double across = 10 * (x[1] - x[0] * x[0]);
    gradient[0] = -20 * x[0] * across - (1 - x[0]);
    gradient[1] = 10 * across;
    return (across * across + (1 - x[0]) * (1 - x[0])) / 2;
  };
  const auto curvature = [](Values x) {
    return linalg::gram(Array({2, 2}, {-20 * x[0], 10, -1, 0}));
  };
  const auto minimum = optimize::levenberg_marquardt(objective, curvature, Vector{-1.2, 1});
  CHECK(minimum.converged);
  CHECK(minimum.evaluations < 50);
  CHECK_THAT(minimum.x[0], WithinAbs(1, 1e-5));
  CHECK_THAT(minimum.x[1], WithinAbs(1, 1e-5));
}

TEST_CASE("The tabulated item basis matches its functions") {
  const summaries::ItemBasis basis(Vector{-2, -1.5, -1, 0, 1, 1.5, 2, 3});
  for (const double z : {-300.0, -1.234, 0.0, 0.017, 7.7}) {
    Vector means(summaries::ItemBasis::size);
    basis.average(Vector{z}, means);
    CHECK_THAT(means[0], WithinAbs(z, 1e-12));
    CHECK_THAT(means[1], WithinAbs(z * z, 3e-4 * (1 + std::abs(z)) * (1 + std::abs(z))));
    CHECK_THAT(means[2], WithinAbs(std::asinh(z), 3e-4));
  }
}

TEST_CASE("The filter summaries recover an autoregression") {
  Array series({1, 20'000});
  Stream random{Key(3)};
  for (Index i = 2; i < series.size(); ++i) {
    series[i] = 0.5 * series[i - 1] - 0.3 * series[i - 2] + random.normal();
  }
  const Array found = summaries::Summaries("filter", series, 1)(series);
  CHECK_THAT(found[3], WithinAbs(0.5, 0.03));  // the impulse response
  CHECK_THAT(found[4], WithinAbs(0.25 - 0.3, 0.03));
  CHECK_THAT(found[12], WithinAbs(-0.3, 0.03));  // the second and third partial correlations
  CHECK_THAT(found[13], WithinAbs(0, 0.03));
}

TEST_CASE("The regression summaries split a cubic into Hermite polynomials") {
  // y = He_1 + He_2 + He_3 + noise, whose terms have the variances 1, 2, 6 and 1.
  Array pairs({1, 400'000});
  Stream random{Key(3)};
  for (Index i = 0; i < pairs.size(); i += 2) {
    const double x = pairs[i] = normal_quantile((i + 1.0) / pairs.size());
    pairs[i + 1] = x + (x * x - 1) + (x * x * x - 3 * x) + random.normal();
  }
  const std::vector<Index> order = random.permutation(pairs.size() / 2);
  pairs = take_rows(pairs.view().reshaped({pairs.size() / 2, 2}), order);
  pairs.reshape({1, pairs.size()});
  const Array found = summaries::Summaries("regression", pairs, 2)(pairs);
  REQUIRE(found.size() == 26);
  const Values of_y = found.flat().last(12);
  const double noise = std::exp(of_y[7]);  // in the summaries' own units
  CHECK_THAT(of_y[0] / noise, WithinAbs(1, 0.03));
  CHECK_THAT(of_y[3] / noise, WithinAbs(2, 0.06));
  CHECK_THAT(of_y[6] / noise, WithinAbs(6, 0.18));
  CHECK_THAT(std::exp(of_y[1]) / noise, WithinAbs(9, 0.27));
  CHECK_THAT(std::exp(of_y[4]) / noise, WithinAbs(7, 0.21));
  // The residuals are normal, and their size does not depend on x.
  CHECK_THAT(of_y[9], WithinAbs(std::sqrt(2 / std::numbers::pi), 0.005));
  CHECK_THAT(of_y[10], WithinAbs(0, 0.005));
  CHECK_THAT(of_y[11], WithinAbs(0, 0.005));
}

TEST_CASE("Merging two whitenings keeps their one real contrast and drops the noise") {
  Stream random((Key()));
  Array plain({4000, 12}), stretched({4000, 12});
  random.fill_normal(plain.flat());
  random.fill_normal(stretched.flat());
  for (Index i = 0; i < stretched.rows(); ++i) stretched(i, 3) *= 2;
  const summaries::Whitening base(plain, {});
  summaries::Whitening other(stretched, {});
  other.merge_with(base, 0.4);
  const Vector contrasts = other.contrasts(base);
  CHECK(std::abs(contrasts.front() + std::log(4)) < 0.15);  // its sd is sqrt(4 / 4000)
  CHECK(std::max(-contrasts[1], contrasts.back()) < 1e-9);
}

TEST_CASE("Sets, sets of pairs and series are told apart") {
  const auto layout = [](const Array& table) {
    return summaries::find_layout(std::span(&table, 1), Key());
  };
  CHECK(layout(table_of(problems::Counts{12}.models()[0], 1000)).exchangeable);
  CHECK_FALSE(layout(table_of(problems::MovingAverageOrder{24}.models()[0], 1000)).exchangeable);

  const Simulator pairs({12}, [](Values slope, Stream& random, std::span<double> data) {
    for (Index i = 0; i < 12; i += 2)
      data[i + 1] = random.normal(slope[0] * (data[i] = random.normal()), 1);
  });
  const auto found = layout(table_of({"", Prior().add("slope", normal(0, 1)), pairs}, 1000));
  CHECK(found.exchangeable);
  CHECK(found.channels == 2);
}

TEST_CASE("Criticism rejects a normal model of Newcomb's passage times") {
  const Vector times{28, -44, 29, 30, 24, 28, 37, 32, 36, 27, 26, 28, 29, 26, 27, 22, 23,
                     20, 25,  25, 36, 23, 31, 32, 24, 27, 33, 16, 24, 29, 36, 21, 28, 26,
                     27, 27,  32, 25, 28, 24, 40, 21, 31, 32, 28, 26, 30, 27, 26, 24, 32,
                     29, 34,  -2, 25, 19, 36, 29, 30, 22, 28, 33, 39, 25, 16, 23};
  Stream random{Key(4)};
  const auto verdict = criticism::criticize(
      times, calibration::replicate(normal_posterior(times, random), normal_points, 999));
  CHECK(verdict.tail_probability <= 0.002);
  CHECK_FALSE(verdict.report.passed());
  CHECK_THROWS_WITH(criticism::criticize(times, Array({5, 66})), ContainsSubstring("needs 19"));
}

TEST_CASE("Criticism rejects a true model no more often than its level", "[slow]") {
  Stream random{Key(5)};
  int rejected = 0;
  for (int trial = 0; trial < 200; ++trial) {
    Vector data(66);
    random.fill_normal(data);
    const Array replicates = calibration::replicate(normal_posterior(data, random), normal_points,
                                                    99, Key(trial), Context(1));
    const auto verdict = criticism::criticize(data, replicates, {}, Context(1));
    rejected += verdict.tail_probability <= 0.1 ? 1 : 0;
  }
  CHECK(rejected <= 28);  // 20, and two standard deviations
  CHECK(rejected >= 2);
}
