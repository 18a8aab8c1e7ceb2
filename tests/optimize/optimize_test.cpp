#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>

#include <cmath>
#include <span>
#include <vector>

import suffice.core;
import suffice.optimize;

using namespace suffice;
using namespace suffice::optimize;
using Catch::Approx;

namespace {

double rosenbrock(Values x, std::span<double> gradient) {
  const double valley = x[1] - x[0] * x[0];
  gradient[0] = -400 * x[0] * valley - 2 * (1 - x[0]);
  gradient[1] = 200 * valley;
  return 100 * valley * valley + (1 - x[0]) * (1 - x[0]);
}

}  // namespace

TEST_CASE("L-BFGS follows Rosenbrock's valley to (1, 1)") {
  const Minimum minimum = lbfgs(rosenbrock, Vector{-1.2, 1});
  CHECK(minimum.converged);
  CHECK(minimum.x[0] == Approx(1).epsilon(1e-5));
  CHECK(minimum.x[1] == Approx(1).epsilon(1e-5));
  CHECK(minimum.evaluations < 70);
  CHECK_FALSE(lbfgs(rosenbrock, Vector{-1.2, 1}, {.max_evaluations = 5}).converged);
}

TEST_CASE("L-BFGS stops on a bound and goes on in the other directions") {
  const Minimum minimum = lbfgs(rosenbrock, Vector{-1.2, 1}, {.upper = {0.5, infinity}});
  CHECK(minimum.converged);
  CHECK(minimum.x[0] == 0.5);
  CHECK(minimum.x[1] == Approx(0.25).epsilon(1e-6));
}

TEST_CASE("L-BFGS backs away from where the objective is undefined") {
  const auto barrier = [](Values x, std::span<double> gradient) {
    gradient[0] = 100 - 1 / x[0];
    return 100 * x[0] - std::log(x[0]);
  };
  CHECK(lbfgs(barrier, Vector{0.5}).x[0] == Approx(0.01).epsilon(1e-5));
  CHECK_FALSE(lbfgs(barrier, Vector{-1}).converged);
}

TEST_CASE("L-BFGS takes the first step that it is given, and stops at either tolerance") {
  Vector tried;
  const auto bowl = [&](Values x, std::span<double> gradient) {
    tried.push_back(x[0]);
    gradient[0] = 4 * std::pow(x[0], 3);
    return std::pow(x[0], 4);
  };
  const Minimum rough = lbfgs(bowl, Vector{3}, {.gradient_tolerance = 0.1, .first_step = 0.25});
  CHECK(tried[1] == Approx(2.75));
  CHECK(4 * std::pow(rough.x[0], 3) <= 0.1);
  CHECK(4 * std::pow(rough.x[0], 3) > 1e-3);
  const Minimum flat = lbfgs(bowl, Vector{3}, {.value_tolerance = 1e-3});
  CHECK(flat.value < 1e-3);
  CHECK(flat.value > 1e-6);
}

TEST_CASE("Adam takes the steps of its published algorithm, across a save") {
  constexpr Index size = 19;  // not a whole number of vectors
  std::vector<float> weights(size, 2);
  Adam adam(size, {.first_decay = 0.8, .second_decay = 0.99, .epsilon = 0.01, .weight_decay = 0.1});
  double weight = 2;
  double mean = 0;
  double square = 0;
  for (int step = 1; step <= 10; ++step) {
    adam.step(weights, std::vector(size, std::cos(weights[0])), 0.05);
    adam = Adam(adam.to_record());
    const double gradient = std::cos(weight);
    mean = 0.8 * mean + 0.2 * gradient;
    square = 0.99 * square + 0.01 * gradient * gradient;
    const double size_of_gradient = std::sqrt(square / (1 - std::pow(0.99, step))) + 0.01;
    weight -= 0.05 * (mean / (1 - std::pow(0.8, step)) / size_of_gradient + 0.1 * weight);
  }
  CHECK(weights.front() == Approx(weight).epsilon(1e-5));
  CHECK(weights.back() == weights.front());
}
