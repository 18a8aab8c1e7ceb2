#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <span>
#include <vector>

import suffice.core;
import suffice.gp;
import suffice.random;

using namespace suffice;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;
using gp::Kernel;
using gp::Trend;

namespace {

gp::Training smooth_table(Index rows, double noise = 0, Index seed = 1) {
  Stream random((Key(seed)));
  gp::Training table{Array({rows, 2}), Array({rows, 2})};
  for (Index i = 0; i < rows; ++i) {
    const double a = table.inputs(i, 0) = random.uniform(1, 3);
    const double b = table.inputs(i, 1) = random.uniform(-50, 50);
    table.outputs(i, 0) = std::sin(2 * a) + b / 40 + noise * random.normal();
    table.outputs(i, 1) = 7 + a * std::cos(b / 30) + noise * random.normal();
  }
  return table;
}

gp::Training rows_of(const gp::Training& table, Index first, Index count) {
  return {Array(table.inputs.slice(first, count)), Array(table.outputs.slice(first, count))};
}

Vector mean_at(const gp::Process& process, const Vector& x) {
  Workspace workspace;
  Vector mean(process.output_size());
  process.predict(x, mean, workspace);
  return mean;
}

const gp::Hyperparameters some{{0.4, 0.9}, {1.5, -0.7}, 1e-3, 1.3};

}  // namespace

TEST_CASE("mean, variance and likelihood are those of scikit-learn") {
  // GaussianProcessRegressor(RBF or Matern([0.5, 0.8]), alpha=noise, optimizer=None) on this table.
  struct Case {
    Kernel kernel;
    double mean, variance, log_likelihood;
  };
  const Case known =
      GENERATE(Case{Kernel::squared_exponential, 0.2562198817771, 0.1735675391206, -5.076124606977},
               Case{Kernel::matern52, 0.2461761845997, 0.2924005355851, -5.261964708001},
               Case{Kernel::matern32, 0.2232954770101, 0.3694923141815, -5.404250722231});
  const gp::Training table{Array({5, 2}, {0, 0, 1, 0.3, 0.4, 1, 0.7, 0.6, 0.2, 0.5}),
                           Array({5, 1}, {0.3, -1, 0.8, 0.1, 1.2}),
                           {0.01, 0.02, 0.03, 0.04, 0.05}};
  const gp::Form form{known.kernel, Trend::zero, true};
  const gp::Hyperparameters fixed{.lengths = {0.5, 0.8}, .noise = 1};
  const gp::Process process(table, form, fixed);
  Workspace workspace;
  const Vector x{0.55, 0.2};
  CHECK_THAT(mean_at(process, x)[0], WithinRel(known.mean, 1e-9));
  CHECK_THAT(process.relative_variance(x, workspace), WithinRel(known.variance, 1e-9));
  CHECK_THAT(process.relative_covariance(as_row(x))[0], WithinRel(known.variance, 1e-9));
  CHECK_THAT(-gp::negative_log_likelihood(table, form, fixed, {}) - 2.5 * std::log(2 * M_PI),
             WithinRel(known.log_likelihood, 1e-9));
}

TEST_CASE("gradients by hyperparameters and by inputs match finite differences") {
  const gp::Form form{GENERATE(Kernel::squared_exponential, Kernel::matern52, Kernel::matern32),
                      GENERATE(Trend::zero, Trend::linear), GENERATE(false, true)};
  gp::Training table = smooth_table(77, 0.05);
  for (Index i = 0; i < 77; ++i) table.noise_shape.push_back(1 + i % 5);
  const Context serial(1);
  Vector gradient(6);
  gp::negative_log_likelihood(table, form, some, gradient, serial);
  for (Index k = 0; k < 6; ++k) {
    const auto at = [&](double step) {
      Vector packed = some.pack();
      packed[k] += step;
      return gp::negative_log_likelihood(table, form, gp::Hyperparameters::unpack(packed), {},
                                         serial);
    };
    CHECK_THAT(gradient[k], WithinAbs((at(1e-4) - at(-1e-4)) / 2e-4, 1e-4));
  }

  const gp::Process process(table, form, some);
  const Vector cotangent{0.7, -1.3};
  for (const Vector& x : {Vector{1.7, 12}, Vector{3.2, -60}}) {  // the second is outside the table
    Workspace workspace;
    Vector mean(2);
    Vector slope(2);
    process.pull_back(process.predict(x, mean, workspace), cotangent, slope, workspace);
    for (Index d = 0; d < 2; ++d) {
      const auto at = [&](double step) {
        Vector moved = x;
        moved[d] += step;
        const Vector y = mean_at(process, moved);
        return cotangent[0] * y[0] + cotangent[1] * y[1];
      };
      CHECK_THAT(slope[d], WithinAbs((at(1e-5) - at(-1e-5)) / 2e-5, 1e-6));
    }
  }
}

TEST_CASE("leaving a row out, and adding rows, equal conditioning afresh") {
  gp::Training table = smooth_table(30);
  // The first two rows fix the box in which lengths are measured.
  std::ranges::copy(Vector{1, -50, 3, 50}, table.inputs.begin());
  const gp::Form form{Kernel::matern52, Trend::linear};
  const gp::Process whole(table, form, some);
  const gp::Process without_last(rows_of(table, 0, 29), form, some);
  const Vector last = to_vector(table.inputs.row(29));
  const auto left_out = whole.leave_one_out();
  Workspace workspace;
  CHECK_THAT(left_out.means(29, 1), WithinRel(mean_at(without_last, last)[1], 1e-8));
  CHECK_THAT(left_out.relative_variances[29],
             WithinRel(without_last.relative_variance(last, workspace) + some.noise, 1e-7));

  gp::Process grown(rows_of(table, 0, 19), form, some);
  grown.add(rows_of(table, 19, 11));
  CHECK_THAT(mean_at(grown, {2, 5})[0], WithinRel(mean_at(whole, {2, 5})[0], 1e-8));
  CHECK(mean_at(gp::Process(whole.to_record()), {2, 5}) == mean_at(whole, {2, 5}));
}

TEST_CASE("a batch of queries gives what each gives alone") {
  const gp::Process process(smooth_table(301), {Kernel::matern32, Trend::linear}, some);
  const Array queries = smooth_table(500).inputs;
  Array means({500, process.output_size()});
  Workspace workspace;
  process.predict_rows(queries, means, workspace);
  const Vector variances = process.relative_variances(queries);
  for (const Index i : {0, 63, 64, 400, 499}) {
    CHECK_THAT(means(i, 1), WithinRel(mean_at(process, to_vector(queries.row(i)))[1], 1e-9));
    CHECK_THAT(variances[i], WithinRel(process.relative_variance(queries.row(i), workspace), 1e-6));
  }
}

TEST_CASE("a fit learns the function and the size of its noise, at any thread count") {
  const gp::Training table = smooth_table(200, 0.02);
  const gp::Process process = gp::fit(table, {.restarts = 1}, Key(), Context(1)).process;
  CHECK_THAT(mean_at(process, {2, 20})[0], WithinAbs(std::sin(4.0) + 0.5, 0.02));
  const double variance = process.signal_variances()[0] * process.hyperparameters().noise;
  CHECK_THAT(std::sqrt(variance), WithinRel(0.02, 0.2));
  CHECK(gp::fit(table, {.restarts = 1}, Key(), Context(2)).process.hyperparameters().pack() ==
        process.hyperparameters().pack());
}

TEST_CASE("duplicate rows, constant columns and failed runs are ordinary input") {
  gp::Training table{Array({41, 2}, 5.0), Array({41, 2}, 3.0)};
  for (Index i = 0; i < 41; ++i) {
    table.inputs(i, 0) = 0.01 + static_cast<double>(i % 20) / 19;
    table.outputs(i, 0) = std::log(table.inputs(i, 0));
  }
  table.outputs(40, 0) = not_a_number;
  const gp::Fit fit = gp::fit(table, {.form = {.trend = Trend::linear}});
  CHECK(fit.report.integer("rows_left_out") == 21);
  CHECK_THAT(mean_at(fit.process, {0.3, 5})[0], WithinAbs(std::log(0.3), 1e-3));
  CHECK_THAT(mean_at(fit.process, {0.3, 5})[1], WithinAbs(3, 1e-9));
}

TEST_CASE("exact repeats change no fit, and noisy ones all count") {
  const gp::Training once = smooth_table(40);
  gp::Training repeated;
  for (int copy = 0; copy < 15; ++copy) {
    repeated.inputs.append(once.inputs);
    repeated.outputs.append(once.outputs);
  }
  CHECK(gp::fit(repeated).process.hyperparameters().pack() ==
        gp::fit(once).process.hyperparameters().pack());
  repeated.outputs[0] += 0.1;
  CHECK(gp::informative_rows(repeated.inputs, repeated.outputs).size() == 600);
}

TEST_CASE("bad shapes are named") {
  CHECK_THROWS_WITH(gp::fit({Array({4, 2}), Array({3, 1})}), ContainsSubstring("[3, 1]"));
  Record record = gp::Process(smooth_table(9), {}, some).to_record();
  CHECK_THROWS_WITH(gp::Process(record.set("lengths", Vector{1})), ContainsSubstring("1 lengths"));
}
