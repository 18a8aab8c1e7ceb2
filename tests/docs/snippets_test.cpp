// The C++ blocks of the guides, word for word, in a setting where their answers are known.
// tests/program/test_pages.py fails on a block that is neither here nor in docs/examples.
#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <memory>
#include <numbers>
#include <span>
#include <vector>

#include "support/support.h"

import suffice;

using namespace suffice;

namespace {

// Some blocks write files where they run.
struct InScratchFolder {
  InScratchFolder() { std::filesystem::current_path(folder.path()); }
  ~InScratchFolder() { std::filesystem::current_path(before); }

  std::filesystem::path before = std::filesystem::current_path();
  support::TemporaryFolder folder;
};

// `size` unit normals around theta[0].
Simulator shifted_noise(Index size) {
  return {{size}, [](Values theta, Stream& random, std::span<double> data) {
            for (double& x : data) x = random.normal(theta[0], 1);
          }};
}

// Means within 0.3 sd and widths within 20%: three or more standard errors of 200 effective draws.
void check_first_parameter(const Posterior& posterior, double mean, double sd) {
  CHECK(posterior.report.failures() == Names{});
  CHECK(std::abs(posterior.samples.mean()[0] - mean) < 0.3 * sd);
  CHECK(std::abs(posterior.samples.sd()[0] / sd - 1) < 0.2);
}

}  // namespace

TEST_CASE("abc.md", "[slow]") {
  const Prior prior = Prior().add("level", uniform(-3, 3)).add("noise", uniform(0.99, 1.01));
  Vector observed(20);
  Stream(Key(5)).fill_normal(observed);

  Simulator simulator({20}, [](Values theta, Stream& random, std::span<double> data) {
    for (double& x : data) x = random.normal(theta[0], theta[1]);
  });
  Posterior posterior = abc::smc(prior, simulator, observed, {.budget = 10'000}, Key(1));

  check_first_parameter(posterior, linalg::dot(observed, Vector(20, 0.05)), std::sqrt(0.05));
}

TEST_CASE("imnn.md: from a simulator to a posterior", "[slow]") {
  const Prior prior = Prior().add("mu", uniform(-3, 3));
  const Simulator simulator = shifted_noise(4);
  const Vector theta{0}, step{0.1}, observed{0.5, -1, 1.5, 0};
  const Key key(1);

  auto triplets = imnn::simulate_triplets(simulator, theta, step, {.seeds = 2000}, key.child(0));
  imnn::Estimator summaries = imnn::train(triplets, {}, key.child(1));
  auto posterior = abc::smc(prior, simulator, observed, {.compressor = summaries}, key.child(2));

  check_first_parameter(posterior, 0.25, 0.5);
}

TEST_CASE("imnn.md: layers of one's own", "[slow]") {
  const auto triplets =
      imnn::simulate_triplets(shifted_noise(64), Vector{0}, Vector{0.05}, {.seeds = 1000});

  using namespace nn;
  const Layer body = sequence({convolution(8, Activation::silu, {.edges = Edges::periodic}),
                               skip(dense(8, Activation::silu)), mean_pool()});
  auto summaries = imnn::train(triplets, {.architectures = {{"mine", {8, 8, 1}, body}}});

  CHECK(summaries.report.string("network") == "mine");
  CHECK(std::abs(summaries.report.number("det_fisher") / 64 - 1) < 0.3);  // 10% from 200 seeds
}

TEST_CASE("emulation.md", "[slow]") {
  const Prior prior = Prior().add("mu", uniform(-10, 10));
  const Vector observed{1, 2};
  const Array covariance = linalg::identity(2);
  const Simulator theory({2}, [](Values theta, Stream& /*random*/, std::span<double> mean) {
    mean[0] = mean[1] = theta[0];
  });

  const emulation::Problem problem{prior, observed, moped::Covariance::dense(covariance)};
  const auto result = emulation::infer(problem, theory, {.budget = 200});

  check_first_parameter(result, 1.5, std::sqrt(0.5));
}

TEST_CASE("deepbf.md", "[slow]") {
  const Prior prior1 = Prior().add("p", beta(1, 1));
  const Prior prior2 = Prior().add("rate", suffice::gamma(1, 1));
  const Simulator simulator1({2}, [](Values p, Stream& random, std::span<double> data) {
    for (double& count : data) count = random.geometric(p[0]);
  });
  const Simulator simulator2({2}, [](Values rate, Stream& random, std::span<double> data) {
    for (double& count : data) count = random.poisson(rate[0]);
  });
  const Vector observed{1, 1};

  const std::vector<deepbf::Hypothesis> models{{"geometric", prior1, simulator1},
                                               {"poisson", prior2, simulator2}};
  const deepbf::Classifier classifier = deepbf::train(models, {.budget = 50'000});
  const deepbf::Factor factor = deepbf::bayes_factor(classifier, observed);

  // The evidences are B(3, 3) = 1/30 and 2! / 3^3. Counting 830 and 1850 such sets errs by 0.04.
  CHECK(std::abs(factor.ln_b - std::log(27.0 / 60)) < 0.15);
}

TEST_CASE_METHOD(InScratchFolder, "samplers.md") {
  const double x = 1;

  Prior prior = Prior().add("mu", uniform(-10, 10)).add("sigma", loguniform(0.5, 2));
  auto log_likelihood = [&](Values theta, std::span<double> gradient, Workspace&) {
    const double z = (x - theta[0]) / theta[1];
    if (!gradient.empty()) {
      gradient[0] = z / theta[1];
      gradient[1] = (z * z - 1) / theta[1];
    }
    return -z * z / 2 - std::log(theta[1]);
  };
  Posterior posterior = mcmc::nuts(prior, log_likelihood);
  if (posterior.report.passed()) files::save_posterior("run", posterior);

  // mu's variance is the prior mean of sigma^2.
  check_first_parameter(files::load_posterior("run"), x, std::sqrt(3.75 / 4 / std::numbers::ln2));
}

TEST_CASE_METHOD(InScratchFolder, "simulators.md") {
  std::ofstream("sim.py") << "import sys\n"
                             "for line in sys.stdin: print('=', line.split()[1], flush=True)\n";

  external::Options options{.timeout = 600, .log = "run.log"};
  options.journal = std::make_shared<external::Journal>("run.journal", Record().set("seed", "1"),
                                                        external::Journal::Mode::resume);
  const Simulator simulator = external::Command("python sim.py", options).simulator();

  const Array theta({2, 1}, {3, 4});
  CHECK(simulate(simulator, theta, Key()) == theta);
  CHECK(options.journal->runs() == 2);
}
