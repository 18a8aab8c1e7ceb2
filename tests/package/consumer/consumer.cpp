// Each method once, on a problem with a known answer: x ~ N(mu, 1), four times, with mu ~ N(0, 1).
#include <cmath>
#include <cstdio>
#include <span>
#include <vector>

import suffice;

using namespace suffice;

int main() {
  const Prior prior = Prior().add("mu", normal(0, 1));
  const Vector observed{1.5, 0.5, 2, 1};  // the posterior is N(1, 1/5)
  const Simulator simulator({4}, [](Values theta, Stream& random, std::span<double> data) {
    for (double& x : data) x = random.normal(theta[0], 1);
  });
  const Simulator theory({4}, [](Values theta, Stream& /*random*/, std::span<double> data) {
    for (double& x : data) x = theta[0];
  });
  const Simulator noise({4}, [](Values /*theta*/, Stream& random, std::span<double> data) {
    random.fill_normal(data);
  });

  const imnn::Estimator compressor = imnn::train(simulator, {.theta = {1}, .step = {0.1}});
  if (compressor.input_shape() != Shape{4}) return 1;
  const double by_abc =
      abc::smc(prior, simulator, observed, {.compressor = compressor}).samples.mean()[0];
  const double by_mcmc =
      emulation::infer({prior, observed, moped::Covariance::diagonal(Vector(4, 1.0))}, theory)
          .samples.mean()[0];
  const std::vector<deepbf::Hypothesis> models{{"free", prior, simulator},
                                               {"zero", Prior(), noise}};
  const double ln_b =
      deepbf::bayes_factor(deepbf::train(models, {.budget = 20'000}), observed).ln_b;
  const double exact_ln_b = 2.5 - std::log(5.0) / 2;

  std::printf("mu: %.3f by ABC, %.3f by MCMC, exactly 1; ln B: %.3f, exactly %.3f\n", by_abc,
              by_mcmc, ln_b, exact_ln_b);
  return std::abs(by_abc - 1) < 0.1 && std::abs(by_mcmc - 1) < 0.05 &&
                 std::abs(ln_b - exact_ln_b) < 0.3
             ? 0
             : 1;
}
