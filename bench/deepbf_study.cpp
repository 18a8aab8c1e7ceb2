// The accuracy of DeepBF under default options, against exact Bayes factors.
//
//   study_deepbf PROBLEM SIZE SIMULATIONS [SEEDS] [NETWORK]
//
// PROBLEM is counts, variants, normal, laplace, series, ma, pine, kicks or alpha. Each line is one
// seed, and the last the median. Only `variants` trains on smaller sets, which change no other
// figure.
// With -blind after PROBLEM the parameters are hidden, as in tables, so there is no per-point
// ratio.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <functional>
#include <numbers>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "support/support.h"
// Headers that import come last.
#include "problems/counts.h"
#include "problems/model_choice.h"

using namespace suffice;

namespace {

using Figures = std::vector<std::pair<std::string, double>>;

struct Problem {
  problems::Hypotheses models;
  std::function<double(Values)> exact;
  Vector observed;  // real data, if there are any
  Index test_sets = 20'000;
};

template <class Pair>
Problem problem_of(const Pair& pair, Vector observed = {}, Index test_sets = 20'000) {
  return {pair.models(), [pair](Values data) { return pair.log_factor(data); }, std::move(observed),
          test_sets};
}

Vector csv_column(const std::string& file, int index) {
  std::ifstream stream(support::data_file(file));
  Vector values;
  std::string line;
  for (std::getline(stream, line); std::getline(stream, line);) {
    for (int skipped = 0; skipped < index; ++skipped) line.erase(0, line.find(',') + 1);
    values.push_back(std::stod(line));
  }
  return values;
}

Vector maize() {
  Vector differences = csv_column("darwin_maize/darwin_maize.csv", 2);
  const Vector selfed = csv_column("darwin_maize/darwin_maize.csv", 3);
  for (Index i = 0; i < std::ssize(selfed); ++i) differences[i] = (differences[i] - selfed[i]) / 5;
  return differences;
}

Problem find_problem(const std::string& name, Index size) {
  if (name == "counts" || name == "variants") return problem_of(problems::Counts{size});
  if (name == "normal") return problem_of(problems::NormalMean{size}, maize());
  if (name == "laplace") return problem_of(problems::LaplaceNormal{size}, maize());
  if (name == "series") return problem_of(problems::NestedSeries(size));
  if (name == "ma") return problem_of(problems::MovingAverageOrder{size}, {}, 1000);
  if (name == "kicks") return problem_of(problems::Counts{200}, problems::horse_kicks());
  if (name == "alpha") {
    const Vector intervals = csv_column("rutherford_geiger/rutherford_geiger.csv", 1);
    const Vector counts = problems::from_frequencies({intervals.begin(), intervals.end()});
    require(!counts.empty(), "alpha needs SUFFICE_DATA");
    return problem_of(problems::Counts{std::ssize(counts)}, counts, 1000);
  }
  require(name == "pine", "there is no problem '{}'", name);
  const auto pine = [](int index) { return csv_column("radiata_pine/radiata_pine.csv", index); };
  require(!pine(0).empty(), "pine needs SUFFICE_DATA");
  return problem_of(problems::CovariateChoice{pine(2), pine(1)}, pine(0), 10'000);
}

// Each simulator draws its own parameters, so training sees only what stored tables would hold.
problems::Hypotheses without_parameters(problems::Hypotheses models) {
  for (deepbf::Hypothesis& model : models) {
    const auto run = [model](const Batch& batch, const Context& context) {
      const Array theta =
          model.prior.draw(batch.theta.rows(), Key(batch.seeds[0]).child(1), context);
      return model.simulator({theta, batch.seeds}, context);
    };
    model = {model.name, Prior(), Simulator(run)};
  }
  return models;
}

Array test_sets(const problems::Hypotheses& models, Index count) {
  Array sets;
  for (Index k = 0; k < 2; ++k) {
    const Key key = Key(2024).child(k);
    sets.append(
        simulate(models[k].simulator, models[k].prior.draw(count / 2, key), key.child(count)));
  }
  return sets;
}

struct Mean {
  double sum = 0;
  double count = 0;
  void add(double value) { sum += value, ++count; }
  double value() const { return sum / count; }
};

Figures accuracy(const deepbf::Classifier& classifier, const Array& sets, const Vector& exact) {
  const Array evidences = classifier(sets);
  Mean near, far, farther, covered, error, bounds_hold;
  for (Index i = 0; i < sets.rows(); ++i) {
    const double square = std::pow(evidences(i, 0) - evidences(i, 1) - exact[i], 2);
    const double size = std::abs(exact[i]);
    if (size < 20) (size < 5 ? near : size < 10 ? far : farther).add(square);
    if (i % (sets.rows() / 1000) != 0) continue;
    const deepbf::Factor factor = deepbf::bayes_factor(classifier, sets.row(i));
    if (factor.bound == deepbf::Bound::none) {
      covered.add(std::abs(factor.ln_b - exact[i]) <= 1.96 * factor.error);
      if (size < 5) error.add(factor.error * factor.error);
    } else if (factor.bound != deepbf::Bound::unknown) {
      bounds_hold.add((factor.bound == deepbf::Bound::lower) == (exact[i] > factor.ln_b));
    }
  }
  return {{"rmse<5", std::sqrt(near.value())},   {"5-10", std::sqrt(far.value())},
          {"10-20", std::sqrt(farther.value())}, {"stated<5", std::sqrt(error.value())},
          {"coverage", covered.value()},         {"numbers", covered.count / 1000},
          {"bounds", bounds_hold.count / 1000},  {"bounds_hold", bounds_hold.value()}};
}

// On sets of 10 counts, with training size 2 and fraction 0.2. The posterior factor needs SIZE 20.
Figures variant_accuracy(const deepbf::Classifier& classifier) {
  const problems::Counts problem{10};
  const Array sets = test_sets(problem.models(), 600);
  Names names{"partial", "arithmetic", "geometric", "fractional"};
  if (classifier.accepts(20)) names.emplace_back("posterior");
  std::vector<Mean> squares(names.size());
  Mean covered;
  for (Index i = 0; i < sets.rows(); ++i) {
    const Values y = sets.row(i);
    const double whole = problem.log_factor(y);
    Vector partials;
    double mean = 0;
    for (Index a = 0; a < 10; ++a) {
      for (Index b = a + 1; b < 10; ++b) {
        mean += partials.emplace_back(whole - problem.log_factor(Vector{y[a], y[b]})) / 45;
      }
    }
    const Vector exact{partials[0], log_sum_exp(partials) - std::log(45), mean,
                       whole - problem.log_factor(y, 0.2), problem.log_factor(y, 2) - whole};
    for (Index v = 0; v < std::ssize(names); ++v) {
      if (std::abs(exact[v]) >= 5) continue;
      const auto factor =
          deepbf::bayes_factor(classifier, y, {.variant = deepbf::variant_named(names[v])});
      covered.add(std::abs(factor.ln_b - exact[v]) <= 1.96 * factor.error);
      if (factor.bound == deepbf::Bound::none) squares[v].add(std::pow(factor.ln_b - exact[v], 2));
    }
  }
  Figures figures;
  double numbers = 0;
  for (Index v = 0; v < std::ssize(names); ++v) {
    figures.emplace_back(names[v], std::sqrt(squares[v].value()));
    numbers += squares[v].count;
  }
  figures.insert(figures.end(),
                 {{"coverage", covered.sum / numbers}, {"numbers", numbers / covered.count}});
  return figures;
}

void print(const std::string& label, const Figures& figures) {
  std::printf("%-20s", label.c_str());
  for (const auto& [name, value] : figures) std::printf(" %s %.3f", name.c_str(), value);
  std::printf("\n");
  std::fflush(stdout);
}

Figures medians(const std::vector<Figures>& runs) {
  Figures figures = runs.front();
  for (Index f = 0; f < std::ssize(figures); ++f) {
    Vector values;
    for (const Figures& run : runs) {
      if (!std::isnan(run[f].second)) values.push_back(run[f].second);
    }
    std::sort(values.begin(), values.end());
    figures[f].second = values.empty() ? not_a_number : values[values.size() / 2];
  }
  return figures;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) {
    std::fprintf(stderr, "usage: study_deepbf PROBLEM SIZE SIMULATIONS [SEEDS] [NETWORK]\n");
    return 2;
  }
  std::string name = argv[1];
  const bool blind = name.ends_with("-blind");
  if (blind) name.erase(name.rfind('-'));
  const Problem problem = find_problem(name, std::stol(argv[2]));
  const deepbf::Options options{.budget = static_cast<Index>(std::stod(argv[3])),
                                .network = argc > 5 ? argv[5] : "",
                                .smaller_sets = name == "variants"};
  const Array sets = test_sets(problem.models, problem.test_sets);
  Vector exact(sets.rows());
  for (Index i = 0; i < sets.rows(); ++i) exact[i] = problem.exact(sets.row(i));

  const auto models = blind ? without_parameters(problem.models) : problem.models;
  std::vector<Figures> runs;
  int first_seed = 1;
  int last_seed = 5;
  if (argc > 4) {
    const std::string range = argv[4];  // such as 1-5
    first_seed = std::stoi(range);
    last_seed = std::stoi(range.substr(range.find('-') + 1));
  }
  for (int seed = first_seed; seed <= last_seed; ++seed) {
    const std::clock_t start = std::clock();
    const auto classifier = deepbf::train(models, options, Key(seed), Context(1));
    const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    Figures& figures = runs.emplace_back(name == "variants" ? variant_accuracy(classifier)
                                                            : accuracy(classifier, sets, exact));
    if (std::ssize(problem.observed) == sets.cols()) {
      const deepbf::Factor factor = deepbf::bayes_factor(classifier, problem.observed);
      figures.insert(figures.end(),
                     {{"observed", factor.ln_b},
                      {"+-", factor.error},
                      {"off_by", std::abs(factor.ln_b - problem.exact(problem.observed))},
                      {"passed", factor.report.passed()}});
    }
    figures.emplace_back("per_point", classifier.report.flag("per_point_ratio"));
    figures.emplace_back("cpu_s", seconds);
    print(classifier.report.string("network") + (classifier.report.passed() ? "" : " FAILED"),
          figures);
  }
  print("median", medians(runs));
}
