#include <algorithm>
#include <atomic>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "problems/theories.h"

import suffice.gp;
import suffice.linalg;

using namespace suffice;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;
using emulation::infer;
using problems::Theory;

namespace {

// With 4000 effective draws on each side, a mean differs by 0.022 sd and a width by about 2%.
void check_agreement(const Posterior& found, Values mean, Values sd) {
  const auto worst = problems::compare(found.samples, mean, sd);
  CAPTURE(found.report.failures());
  CHECK(found.report.passed());
  CHECK(worst.mean < 0.1);
  CHECK(worst.width < 0.07);
}

void check_against_exact(const Theory& theory, const Posterior& found) {
  const Samples exact = theory.exact_posterior(4000).samples;
  check_agreement(found, exact.mean(), exact.sd());
}

std::string failures(const Report& report) {
  std::string all;
  for (const std::string& failure : report.failures()) all += failure;
  return all;
}

// x_i = slope t_i + offset, at t = -1, 0, 1, 2 with unit noise.
const Vector times{-1, 0, 1, 2};
Theory line() {
  return {{Prior().add("slope", uniform(-1e3, 1e3)).add("offset", normal(0, 100)),
           {0.5, 3.5, 4.5, 7.5},
           moped::Covariance::diagonal(Vector(4, 1.0))},
          [](Values theta, std::span<double> mean) {
            for (Index i = 0; i < 4; ++i) mean[i] = theta[0] * times[i] + theta[1];
          }};
}
const Vector line_mean{2.2, 2.9};
const Vector line_sd{std::sqrt(0.2), std::sqrt(0.3)};
const mcmc::Options few_draws{.effective_size = 300, .max_r_hat = 1.1};

Vector curve(Values x) {
  return {std::exp(4 * x[0]) * (2 + x[1]), 3 * std::sin(3 * x[0]) + x[1] * x[1]};
}

Array curve_table(const Array& theta) {
  Array values;
  for (Index i = 0; i < theta.rows(); ++i) values.append(as_row(curve(theta.row(i))));
  return values;
}

}  // namespace

TEST_CASE("an emulator predicts new points, with a gradient, a variance and a reach") {
  const Array theta = latin_hypercube(60, 2, Key());
  Array values = curve_table(theta);
  values(7, 1) = not_a_number;
  const Vector x{0.4, 0.7};
  const bool near_data = GENERATE(false, true);
  const auto emulator =
      emulation::emulate(theta, values, {.observed = near_data ? curve(x) : Vector{}});
  CHECK(emulator.report.passed());
  CHECK(emulator.report.integer("failed_rows") == 1);
  CHECK(emulation::Emulator(emulator.to_record())(x) == emulator(x));

  Workspace workspace;
  Vector variances(2);
  emulator.variance(x, variances, workspace);
  for (Index j = 0; j < 2; ++j) {
    CHECK_THAT(emulator(x)[j], WithinAbs(curve(x)[j], 5e-3));
    CHECK_THAT(emulator(x)[j], WithinAbs(curve(x)[j], 6 * std::sqrt(variances[j]) + 1e-6));
  }
  CHECK(emulator.within_reach(x, emulator(x), workspace));
  CHECK_FALSE(emulator.within_reach(Vector{0.4, 1.2}, emulator(x), workspace));
}

TEST_CASE("repeated runs do not flatter an emulator's leave-one-out error") {
  const Array once = latin_hypercube(12, 2, Key());
  Array twice = once;
  twice.append(once);
  const auto errors = [](const Array& theta) {
    return emulation::emulate(theta, curve_table(theta)).report.numbers("median_error_over_sd");
  };
  CHECK(errors(twice) == errors(once));
}

TEST_CASE("the gradient of every coding matches finite differences") {
  const emulation::Coding coding =
      GENERATE(emulation::Coding{{true, false}}, emulation::Coding{{false, false}, true});
  const Array theta = latin_hypercube(20, 2, Key());
  Array codes({20, coding.size()});
  for (Index i = 0; i < 20; ++i) coding.encode(curve(theta.row(i)), codes.row(i));
  std::vector<Index> order{1, 0, 2};
  order.resize(coding.size());
  const gp::Process process({theta, take_columns(codes, order)}, {}, {.lengths = {0.5, 0.5}});
  const emulation::Emulator emulator({coding, {process}, order, {0, 0}, {1, 1}});
  CHECK_THAT(emulator(theta.row(3))[1], WithinRel(curve(theta.row(3))[1], 1e-2));

  Workspace workspace;
  const Vector cotangent{0.3, -2};
  Vector gradient(2);
  emulator.pull_back(emulator.predict(Vector{0.4, 0.7}, workspace), cotangent, gradient, workspace);
  const auto at = [&](double x) { return linalg::dot(emulator(Vector{x, 0.7}), cotangent); };
  CHECK_THAT(gradient[0], WithinRel((at(0.40001) - at(0.39999)) / 2e-5, 1e-6));
}

TEST_CASE("a straight line gives the closed-form posterior, whatever the thread count") {
  const Theory theory = line();
  const auto one = infer(theory.problem, theory.simulator(), {.budget = 60}, Key(3), Context(1));
  check_agreement(one, line_mean, line_sd);
  CHECK(one.report.integer("calls") <= 60);
  CHECK_THAT(one.report.number("chi_square"), WithinAbs(0.8, 0.05));
  const auto two = infer(theory.problem, theory.simulator(), {.budget = 60}, Key(3), Context(2));
  CHECK(one.samples.theta == two.samples.theta);

  const auto compressor = emulation::compress_at_best_fit(theory.problem, theory.simulator());
  CHECK_THAT(compressor.fiducial()->theta[0], WithinAbs(2.2, 0.25));
  CHECK_THAT(compressor.report.numbers("marginal_errors")[1], WithinRel(line_sd[1], 1e-6));
}

TEST_CASE("a table, with a linear amplitude and a derived quantity") {
  emulation::Problem problem = line().problem;
  problem.linear = Array({4, 1}, 1.0);
  problem.derived = {"square"};
  Array theta({40, 1});
  Array values({40, 5});
  for (Index i = 0; i < 40; ++i) {
    theta[i] = -2 + 0.2 * static_cast<double>(i);
    for (Index j = 0; j < 4; ++j) values(i, j) = theta[i] * times[j];
    values(i, 4) = theta[i] * theta[i];
  }
  const auto result = infer(problem, theta, values);
  check_agreement(result, line_mean, line_sd);
  CHECK_THAT(result.samples.theta(9, 2), WithinRel(std::pow(result.samples.theta(9, 0), 2), 1e-3));
  const auto short_table =
      infer(problem, theta.slice(0, 21), values.slice(0, 21), {.sampler = few_draws});
  CHECK_THAT(failures(short_table.report), ContainsSubstring("outside the range"));
}

TEST_CASE("the emulator's variance, and exact calls, leave a good posterior as it is", "[slow]") {
  const Theory theory = line();
  check_agreement(infer(theory.problem, theory.simulator(), {.carry_variance = true}), line_mean,
                  line_sd);
  const auto exact =
      infer(theory.problem, theory.simulator(), {.budget = 4060, .exact_calls = 4000});
  check_agreement(exact, line_mean, line_sd);
  CHECK(exact.report.number("reweighted_effective_size") > 3990);
}

TEST_CASE("plain MOPED has a false mode on a sinusoid, and the whole route has none", "[slow]") {
  const Theory theory = problems::sinusoid();
  const auto plain = emulation::compress_at_best_fit(theory.problem, theory.simulator());
  double closest = infinity;
  Vector mean(theory.size());
  for (int step = 0; step < 500; ++step) {  // frequencies of 1 to 6, far from the true 7.3
    theory.predict(Vector{1 + step / 100.0}, mean);
    closest = std::min(closest, std::abs(plain(mean)[0] - plain(theory.problem.observed)[0]));
  }
  CHECK(closest < 0.5);  // in sigma: as good a fit to the summary as the true frequency gives
  check_against_exact(theory, infer(theory.problem, theory.simulator()));
}

TEST_CASE("several modes, and wide priors with a bound, give the exact posterior", "[slow]") {
  const Theory theory = GENERATE(problems::two_modes(), problems::decay());
  check_against_exact(theory, infer(theory.problem, theory.simulator()));
}

TEST_CASE("a budget too small to find the second mode fails a check", "[slow]") {
  const Theory theory = problems::two_modes();
  for (const int seed : {1, 2, 3}) {
    const auto result =
        infer(theory.problem, theory.simulator(), {.budget = 40, .sampler = few_draws}, Key(seed));
    CHECK(result.report.integer("modes") == 1);
    CHECK_THAT(failures(result.report), ContainsSubstring("too little to search for other modes"));
  }
}

TEST_CASE("noise and failures at random are bridged", "[slow]") {
  const Theory theory = line();
  std::atomic<Index> calls = 0;
  const Simulator rough({4}, [&](Values theta, Stream& random, std::span<double> mean) {
    ++calls;
    theory.predict(theta, mean);
    for (double& value : mean) value += 0.02 * random.normal();
    if (random.uniform() < 0.1) mean[0] = not_a_number;
  });
  const auto result = infer(theory.problem, rough, {.budget = 150});
  check_agreement(result, line_mean, line_sd);
  CHECK(result.report.integer("calls") == calls);
  CHECK(result.report.integer("failed_calls") > 0);
}

TEST_CASE("a result that cannot be trusted fails a check", "[slow]") {
  Theory theory = line();
  const emulation::Options options{.budget = 120, .sampler = few_draws};
  const auto check = [&](const char* message, Theory::Function fault) {
    const Simulator faulty({4}, [&](Values theta, Stream&, std::span<double> mean) {
      theory.predict(theta, mean);
      fault(theta, mean);
    });
    for (const int seed : {0, 1, 2}) {
      const auto result = infer(theory.problem, faulty, options, Key(seed));
      CHECK_THAT(failures(result.report), ContainsSubstring(message));
    }
  };
  check("fails over a region", [](Values theta, std::span<double> mean) {
    if (theta[0] > 2.4) mean[0] = not_a_number;
  });
  check("too coarse", [](Values theta, std::span<double> mean) {
    mean[1] += std::sin(25 * theta[0]) * std::sin(31 * theta[1]);
  });
  check("the fit is poor", [](Values, std::span<double> mean) { mean[1] += 20; });
}

TEST_CASE("bad input to the whole route is named") {
  const Theory theory = line();
  const auto run = [&](const emulation::Options& options) {
    infer(theory.problem, theory.simulator(), options);
  };
  CHECK_THROWS_WITH(run({.budget = 5}), ContainsSubstring("needs at least 20"));
  CHECK_THROWS_WITH(run({.start = {2e3, 0}}), ContainsSubstring("outside the prior"));
  CHECK_THROWS_WITH(infer(theory.problem, Array({9, 2}), Array({9, 3})),
                    ContainsSubstring("gives 3 numbers"));
  const Simulator broken({4}, [](Values, Stream&, std::span<double> mean) { mean[0] = infinity; });
  CHECK_THROWS_WITH(infer(theory.problem, broken), ContainsSubstring("the theory failed"));
}
