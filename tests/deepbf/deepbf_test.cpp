#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <numbers>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "problems/counts.h"
#include "problems/model_choice.h"

using namespace suffice;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;
using deepbf::Bound;
using deepbf::Variant;

namespace {

const Vector counts{0, 3, 1, 0, 2, 5, 0, 1, 0, 2};

Array table_of(const deepbf::Hypothesis& model, Index rows, int seed = 1) {
  return simulate(model.simulator, model.prior.draw(rows, Key(seed).child(0)), Key(seed).child(1));
}

// Where |ln B| is below 5.
template <class Problem>
double rms_error(const deepbf::Classifier& classifier, const Problem& problem, Index rows = 300) {
  double squares = 0;
  Index count = 0;
  for (const deepbf::Hypothesis& model : problem.models()) {
    const Array sets = table_of(model, rows, 77);
    const Array evidences = classifier(sets);
    for (Index i = 0; i < rows; ++i) {
      const double exact = problem.log_factor(sets.row(i));
      if (std::abs(exact) >= 5) continue;
      squares += std::pow(evidences(i, 0) - evidences(i, 1) - exact, 2);
      ++count;
    }
  }
  return std::sqrt(squares / count);
}

// With default options, on sets of 20 counts.
const deepbf::Classifier& counts_classifier() {
  static const deepbf::Classifier classifier =
      deepbf::train(problems::Counts{20}.models(), {.budget = 120'000});
  return classifier;
}

const problems::NormalMean few_points{.size = 3};
deepbf::Options quick() { return {.budget = 6000, .network = "quantiles", .smaller_sets = false}; }

}  // namespace

TEST_CASE("The classifier's logit is the log Bayes factor, for smaller sets too", "[slow]") {
  CHECK(counts_classifier().report.passed());
  CHECK(rms_error(counts_classifier(), problems::Counts{20}) < 0.15);
  CHECK(rms_error(counts_classifier(), problems::Counts{10}) < 0.2);
  CHECK(rms_error(counts_classifier(), problems::Counts{2}) < 0.15);
}

TEST_CASE("Each variant matches its closed form", "[slow]") {
  const std::vector<std::pair<Variant, double>> exact{
      {Variant::standard, 0.845886},   {Variant::partial, 0.687510},
      {Variant::arithmetic, 1.039782}, {Variant::geometric, 0.836599},
      {Variant::posterior, 0.956631},  {Variant::fractional, 0.744029}};
  for (const auto& [variant, value] : exact) {
    const auto factor = deepbf::bayes_factor(counts_classifier(), counts, {.variant = variant});
    CAPTURE(static_cast<int>(variant));
    CHECK(factor.bound == Bound::none);
    CHECK_THAT(factor.ln_b, WithinAbs(value, 0.15));
  }
  // The arithmetic factor is not the inverse of that with the models exchanged.
  const auto exchanged = deepbf::bayes_factor(
      counts_classifier(), counts, {.variant = Variant::arithmetic, .first = 1, .second = 0});
  CHECK_THAT(exchanged.ln_b, WithinAbs(-0.554027, 0.15));
}

TEST_CASE("Variants that the simulations do not determine are refused", "[slow]") {
  const auto refusal = [](const deepbf::Classifier& classifier, Index size,
                          const deepbf::FactorOptions& options) {
    return deepbf::bayes_factor(classifier, Vector(size, 1), options);
  };
  CHECK_THROWS_WITH(refusal(counts_classifier(), 20, {.variant = Variant::posterior}),
                    ContainsSubstring("sets of 40 items"));
  CHECK_THROWS_WITH(
      refusal(counts_classifier(), 10, {.variant = Variant::fractional, .fraction = 0.1}),
      ContainsSubstring("at least 2"));
  const auto series =
      deepbf::train(problems::MovingAverageOrder{8}.models(), {.budget = 2000, .network = "lags"});
  CHECK_THROWS_WITH(refusal(series, 8, {.variant = Variant::fractional}),
                    ContainsSubstring("order matters"));
}

TEST_CASE("Error bars cover, bounds hold, and tails match the exact factor's", "[slow]") {
  const problems::Counts problem{20};
  const Array sets = table_of(problem.models()[0], 400, 9);
  Index numbers = 0;
  Index covered = 0;
  Index bounds = 0;
  Index as_low = 0;
  for (Index i = 0; i < sets.rows(); ++i) {
    const double exact = problem.log_factor(sets.row(i));
    const auto factor = deepbf::bayes_factor(counts_classifier(), sets.row(i));
    as_low += exact <= problem.log_factor(sets.row(0)) ? 1 : 0;
    numbers += factor.bound == Bound::none ? 1 : 0;
    covered += std::abs(factor.ln_b - exact) <= 1.96 * factor.error ? 1 : 0;
    if (factor.bound != Bound::lower) continue;
    ++bounds;
    CHECK(exact > factor.ln_b);
  }
  CHECK(numbers > 250);
  CHECK(bounds > 10);
  CHECK(covered >= 0.9 * numbers);
  CHECK_THAT(deepbf::bayes_factor(counts_classifier(), sets.row(0)).first_tail,
             WithinAbs(as_low / 400.0, 0.075));
}

TEST_CASE("Data unlike every simulation fail the check and are out of reach", "[slow]") {
  Vector halves = counts;
  halves[3] = 0.5;
  Vector negative = counts;
  negative[3] = -6;
  Workspace workspace;
  for (const Vector& data : {halves, negative, Vector(20, 40)}) {
    const auto factor = deepbf::bayes_factor(counts_classifier(), data);
    CHECK_FALSE(factor.report.passed());
    CHECK(factor.bound != Bound::none);
    CHECK_FALSE(counts_classifier().within_reach(data, counts_classifier()(data), workspace));
  }
  CHECK(counts_classifier().within_reach(counts, counts_classifier()(counts), workspace));
}

TEST_CASE("Smaller sets get errors that cover the exact factor", "[slow]") {
  for (const Index items : {1, 5, 9, 19}) {
    const problems::Counts problem{items};
    Index numbers = 0;
    Index covered = 0;
    for (const deepbf::Hypothesis& model : problem.models()) {
      const Array sets = table_of(model, 100, 9);
      for (Index i = 0; i < sets.rows(); ++i) {
        const auto factor = deepbf::bayes_factor(counts_classifier(), sets.row(i));
        numbers += factor.bound == Bound::none ? 1 : 0;
        covered +=
            std::abs(factor.ln_b - problem.log_factor(sets.row(i))) <= 1.96 * factor.error ? 1 : 0;
      }
    }
    CAPTURE(items);
    CHECK(numbers > 160);
    CHECK(covered >= 0.9 * numbers);  // 95%, less three standard deviations
  }
}

TEST_CASE("Data that are rare under every model fail the check and are out of reach", "[slow]") {
  const auto& classifier = counts_classifier();
  Stream random{Key(6)};
  Workspace workspace;
  Index rare = 0;
  for (int trial = 0; trial < 200; ++trial) {
    Vector data(20);
    random.fill_poisson(2 + trial / 40.0, data);  // the prior's rate is 1 +- 0.5
    const auto factor = deepbf::bayes_factor(classifier, data);
    if (std::ranges::max(factor.data_tails) >= 0.01) continue;
    rare += std::ranges::min(factor.data_tails) > 0 ? 1 : 0;
    CHECK_FALSE(factor.report.passed());
    CHECK(factor.bound != Bound::none);
    CHECK_FALSE(classifier.within_reach(data, classifier(data), workspace));
  }
  CHECK(rare > 10);
}

TEST_CASE("The check passes the models' own tables and fails others", "[slow]") {
  const auto models = problems::Counts{20}.models();
  const Array first = table_of(models[0], 6000, 5);
  const Array second = table_of(models[1], 2000, 6);
  const Report own = deepbf::check(counts_classifier(), std::vector<ArrayView>{first, second});
  CHECK(own.passed());
  CHECK(own.records("confusion")[1].numbers("chosen")[1] > 0.75);
  CHECK_FALSE(deepbf::check(counts_classifier(), std::vector<ArrayView>{second, first}).passed());
}

TEST_CASE("The per-point ratio reaches past the classifier, if the points are independent",
          "[slow]") {
  const problems::Counts problem{100};
  deepbf::Options options{.budget = 60'000, .network = "histogram", .smaller_sets = false};
  const auto classifier = deepbf::train(problem.models(), options);
  const Vector data = problems::from_frequencies({32, 40, 20, 7, 1});
  const auto factor = deepbf::bayes_factor(classifier, data);
  CHECK(problem.log_factor(data) < -classifier.report.numbers("resolvable_ln_b")[0] - 3);
  CHECK(factor.bound == Bound::none);
  CHECK_THAT(factor.ln_b, WithinAbs(problem.log_factor(data), 0.6));

  // Here the points share an effect that is not among the parameters.
  auto models = problems::NormalMean{10}.models();
  models[0].simulator = Simulator({10}, [](Values, Stream& random, std::span<double> points) {
    const double shared = random.normal();
    for (double& y : points) y = random.normal(shared, 1);
  });
  options.budget = 10'000;
  CHECK_FALSE(deepbf::train(models, options).report.flag("per_point_ratio"));
}

TEST_CASE("Three models with unequal shares get their posterior probabilities", "[slow]") {
  const problems::NormalMean wide{.size = 3, .spread = 4};
  auto models = few_points.models();
  models.push_back(wide.models()[0]);
  models[1].share = 4;
  const auto classifier =
      deepbf::train(models, {.budget = 40'000, .network = "quantiles", .smaller_sets = false});
  const Vector data{1.5, 0.2, 1.9};
  const Vector odds{std::exp(few_points.log_factor(data)), 2, 3 * std::exp(wide.log_factor(data))};
  const auto factor = deepbf::bayes_factor(classifier, data, {.first = 2, .prior_odds = {1, 2, 3}});
  CHECK_THAT(factor.ln_b, WithinAbs(wide.log_factor(data), 0.15));
  for (Index k = 0; k < 3; ++k) {
    CHECK_THAT(factor.probabilities[k], WithinAbs(odds[k] / (odds[0] + odds[1] + odds[2]), 0.03));
  }
}

TEST_CASE("Failed simulations lower a model's evidence, unless it is conditioned on success") {
  Array first = table_of(few_points.models()[0], 8000, 1);
  const Array second = table_of(few_points.models()[1], 2000, 2);
  for (Index i = 0; i < 6000; ++i) first(i, 1) = not_a_number;
  const std::vector<ArrayView> tables{first, second};
  const Vector data{0.5, 0.2, 0.9};
  deepbf::Options options = quick();
  const deepbf::Classifier classifier = deepbf::train(tables, options);
  const double lowered = deepbf::bayes_factor(classifier, data).ln_b;
  CHECK_THAT(classifier(data)[0] - classifier(data)[1], WithinAbs(lowered, 1e-5));
  options.condition_on_success = true;
  const double conditional = deepbf::bayes_factor(deepbf::train(tables, options), data).ln_b;
  CHECK_THAT(conditional, WithinAbs(few_points.log_factor(data), 0.2));
  CHECK_THAT(lowered - conditional, WithinAbs(std::log(0.25), 1e-9));
}

TEST_CASE("Networks on the data, and fresh simulations, also learn the factor", "[slow]") {
  for (const std::string network : {"set", "batchnorm", "conv"}) {
    CAPTURE(network);
    const auto classifier =
        deepbf::train(few_points.models(),
                      {.budget = 60'000, .network = network, .fresh = true, .smaller_sets = false});
    CHECK(rms_error(classifier, few_points) < 0.35);
  }
  const auto sets = deepbf::train(few_points.models(), {.budget = 4000, .network = "set"});
  CHECK(rms_error(sets, few_points) < 0.3);
  CHECK(rms_error(sets, problems::NormalMean{.size = 2}) < 0.3);
}

TEST_CASE("Threads, resumption and a round trip through a record change no bit", "[slow]") {
  const Array sets = table_of(few_points.models()[0], 20);
  for (const std::string network : {"", "set"}) {
    deepbf::Options options{.budget = 2000, .network = network, .smaller_sets = false};
    std::vector<Record> checkpoints;
    options.on_checkpoint = [&](const Record& state) { checkpoints.push_back(state); };
    const auto unbroken = deepbf::train(few_points.models(), options, Key(3), Context(1));
    const Index all = std::ssize(checkpoints);
    options.resume = checkpoints[all / 3];
    checkpoints.clear();
    const auto resumed = deepbf::train(few_points.models(), options, Key(3), Context(2));
    CHECK(std::ssize(checkpoints) == all - all / 3 - 1);
    CHECK(resumed(sets) == unbroken(sets));
    const deepbf::Classifier loaded(unbroken.to_record());
    CHECK(loaded(sets) == unbroken(sets));
    CHECK(deepbf::bayes_factor(loaded, sets.row(0)).error ==
          deepbf::bayes_factor(resumed, sets.row(0)).error);
  }
}

TEST_CASE("Bad input to DeepBF is named") {
  const Array table = table_of(few_points.models()[0], 300);
  const auto train = [](const std::vector<ArrayView>& tables) {
    return deepbf::train(tables, quick());
  };
  CHECK_THROWS_WITH(train({table}), ContainsSubstring("2 to 32 models"));
  CHECK_THROWS_WITH(train({table, table.slice(0, 20)}), ContainsSubstring("at least 100"));
  CHECK_THROWS_WITH(train({table, Array({300, 4})}), ContainsSubstring("has 4 numbers"));
  CHECK_THROWS_WITH(deepbf::train(few_points.models(), {.network = "sets"}),
                    ContainsSubstring("no network"));

  const deepbf::Classifier classifier = train({table, table_of(few_points.models()[1], 300)});
  CHECK_THROWS_WITH(deepbf::bayes_factor(classifier, Vector(4)),
                    ContainsSubstring("has 4 numbers"));
  CHECK_THROWS_WITH(deepbf::bayes_factor(classifier, Vector(3), {.second = 2}),
                    ContainsSubstring("number 3"));
  CHECK_THROWS(deepbf::Classifier(classifier.to_record().set("names", Names{"a", "b", "c"})));
  CHECK_THROWS(deepbf::Classifier(classifier.to_record().set("shape", Shape{5})));
}
