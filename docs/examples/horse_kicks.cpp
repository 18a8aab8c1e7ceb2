// Are deaths by horse kick geometric or Poisson? DeepBF answers from simulations alone.
#include <cmath>
#include <cstdio>

#include "problems/counts.h"

int main() {
  using namespace suffice;
  const Vector deaths = problems::horse_kicks();
  const problems::Counts problem{.size = std::ssize(deaths)};

  // The models are a prior and a simulator each. No likelihood is used.
  const deepbf::Classifier classifier =
      deepbf::train(problem.models(), {.budget = 400'000, .smaller_sets = false});
  const deepbf::Factor factor = deepbf::bayes_factor(classifier, deaths);

  const double exact = problem.log_factor(deaths);
  std::printf("Horse kicks in the Prussian army: geometric against Poisson, by DeepBF\n");
  std::printf("  ln B from simulations  %.2f +- %.2f\n", factor.ln_b, factor.error);
  std::printf("  ln B in closed form    %.2f\n", exact);
  std::printf("  a factor so low comes from %.2g of geometric data sets\n", factor.first_tail);
  std::printf("  and one so high from %.2g of Poisson data sets\n", factor.second_tail);

  const bool agrees = factor.report.passed() && factor.bound == deepbf::Bound::none &&
                      std::abs(factor.ln_b - exact) < 0.4;
  std::printf("%s\n", agrees ? "  They agree within 0.4." : "  THEY DISAGREE.");
  return agrees ? 0 : 1;
}
