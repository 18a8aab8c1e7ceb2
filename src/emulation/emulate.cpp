// Fitting an emulator: which rows, which coding, which kernel, and which outputs share a process.
module;
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.emulation;

import suffice.core;
import suffice.gp;
import suffice.linalg;
import suffice.random;
import :statistics;

namespace suffice::emulation {
namespace {

constexpr Index trial_rows = 250;  // recipes are compared on this many rows
constexpr Index max_processes = 32;

// The rows to learn from, the most important first.
struct Table {
  Array theta;
  Array values;
  Vector noise_shape;  // empty where all rows matter alike
  Index judged = 0;    // accuracy is measured on this many of the first rows

  Table first(Index count) const {
    count = std::min(count, theta.rows());
    Vector shape = noise_shape;
    if (!shape.empty()) shape.resize(count);
    return {Array(theta.slice(0, count)), Array(values.slice(0, count)), shape,
            std::min(judged, count)};
  }
};

Table choose_rows(ArrayView theta, ArrayView values, const EmulatorOptions& options,
                  const Key& key) {
  std::vector<Index> rows = gp::informative_rows(theta, values);
  const Index usable = std::ssize(rows);
  require(usable >= theta.cols() + 2,
          "emulate: {} of the {} runs are usable and distinct, but {} inputs need at least {}",
          usable, theta.rows(), theta.cols(), theta.cols() + 2);
  Vector distances = options.distances;
  for (Index i = 0; options.distances.empty() && !options.observed.empty() && i < theta.rows();
       ++i) {
    distances.push_back(squared_distance(values.row(i), options.observed));
  }
  Table table;
  if (distances.empty()) {
    Stream(key).shuffle(std::span(rows));
    rows.resize(std::min(usable, options.max_rows));
    table.judged = std::ssize(rows);
  } else {
    std::stable_sort(rows.begin(), rows.end(),
                     [&](Index a, Index b) { return distances[a] < distances[b]; });
    const double near = reach(theta.cols());
    const auto share = static_cast<Index>(options.nearest_share * static_cast<double>(usable));
    for (const Index i : rows) {
      const double distance = distances[i] - distances[rows[0]];
      const Index count = std::ssize(table.noise_shape);
      if (count == options.max_rows || (count >= std::max(share, trial_rows) && distance > near))
        break;
      table.noise_shape.push_back(1 + std::min(distance / near, 1e12));
      if (distance <= near || count < 10) ++table.judged;
    }
    rows.resize(table.noise_shape.size());
  }
  table.theta = take_rows(theta, rows);
  table.theta.reshape({table.theta.rows(), theta.cols()});
  table.values = take_rows(values, rows);
  return table;
}

Array encoded(const Table& table, const Coding& coding) {
  Array codes({table.values.rows(), coding.size()});
  for (Index i = 0; i < codes.rows(); ++i) coding.encode(table.values.row(i), codes.row(i));
  return codes;
}

// The codings that these values allow, the plain one first.
std::vector<Coding> possible_codings(const Table& table, bool commensurate) {
  const Coding plain{std::vector<bool>(table.values.cols(), false)};
  Coding logs = plain;
  for (Index j = 0; j < plain.outputs(); ++j) {
    const Vector values = column(table.values, j);
    logs.logged[j] = *std::min_element(values.begin(), values.end()) > 0;
  }
  std::vector<Coding> codings{plain};
  if (commensurate && plain.outputs() > 1) {
    const Coding polar{plain.logged, true};
    if (all_finite(encoded(table, polar).flat())) codings.push_back(polar);
  }
  if (std::count(logs.logged.begin(), logs.logged.end(), false) == 0) codings.push_back(logs);
  return codings;
}

// Per entry of the code, the size in units of y of what a linear fit leaves near the posterior.
Vector curvatures(const Table& table, const Coding& coding) {
  const Index n = table.theta.rows();
  const Index p = table.theta.cols();
  Array design({n, p + 1});
  Array codes = encoded(table, coding);
  const Array spread = linalg::covariance(table.theta);
  double total_weight = 0;
  for (Index i = 0; i < n; ++i) {
    const double weight = table.noise_shape.empty() ? 1 : 1 / table.noise_shape[i];
    for (Index d = 0; d < p; ++d) {
      const double sd = std::sqrt(spread(d, d));
      design(i, d) = sd > 0 ? weight * (table.theta(i, d) - table.theta(0, d)) / sd : 0;
    }
    design(i, p) = weight;
    for (double& code : codes.row(i)) code *= weight;
    total_weight += weight * weight;
  }
  linalg::multiply(linalg::Form::ab, design, linalg::least_squares(design, codes), codes, -1.0,
                   1.0);
  Vector sizes;
  for (Index k = 0; k < coding.size(); ++k) {
    sizes.push_back(linalg::norm(column(codes, k)) / std::sqrt(total_weight) *
                    coding.sensitivity(table.values.row(0), k));
  }
  return sizes;
}

struct Recipe {
  Coding coding;
  gp::Form form;
  std::vector<std::vector<Index>> groups;  // of entries of the code, one process each
};

// Outputs that share a process have equal say in its lengths and its noise, so a small, rough one
// would spoil a large, smooth one. Only those of a like size are put together.
std::vector<std::vector<Index>> group_by_size(const Vector& sizes) {
  constexpr double like = 3;
  const double negligible = std::max(1e-3, 1e-2 * *std::max_element(sizes.begin(), sizes.end()));
  std::vector<Index> order = ascending_order(sizes);
  std::reverse(order.begin(), order.end());
  std::vector<std::vector<Index>> groups;
  double floor = infinity;
  for (const Index k : order) {
    if (sizes[k] < floor) {
      groups.emplace_back();
      floor = sizes[k] < negligible ? 0 : sizes[k] / like;
    }
    groups.back().push_back(k);
  }
  return groups;
}

struct Candidate {
  Recipe recipe;
  Emulator emulator;
  Vector errors;  // the length of the leave-one-out error of each judged row
  double score = 0;
  double calibration = 1;  // those errors over the ones that the emulator expects
};

Candidate fit_recipe(const Table& table, const Recipe& recipe, const Emulator* start,
                     const Context& context) {
  const Array codes = encoded(table, recipe.coding);
  std::vector<std::optional<gp::Fit>> fits(recipe.groups.size());
  context.for_each(std::ssize(fits), [&](Index g, int /*worker*/) {
    gp::Options options{
        .form = recipe.form, .max_evaluations = start ? 30 : 80, .keep_all_rows = true};
    if (start) options.start = start->parts().processes[g].hyperparameters();
    fits[g] = gp::fit({table.theta, take_columns(codes, recipe.groups[g]), table.noise_shape},
                      options, Key(), context);
  });
  Emulator::Parts parts{.coding = recipe.coding,
                        .lower = Vector(table.theta.cols()),
                        .upper = Vector(table.theta.cols())};
  for (std::size_t g = 0; g < fits.size(); ++g) {
    parts.processes.push_back(std::move(fits[g]->process));
    parts.order.insert(parts.order.end(), recipe.groups[g].begin(), recipe.groups[g].end());
  }
  Candidate candidate{recipe, Emulator(std::move(parts))};
  const auto [predicted, variances] = candidate.emulator.leave_one_out(context);
  double ratio = 0;
  for (Index i = 0; i < table.judged; ++i) {
    candidate.errors.push_back(std::sqrt(squared_distance(predicted.row(i), table.values.row(i))));
    candidate.score += candidate.errors.back();
    ratio += std::pow(candidate.errors.back(), 2) / (variances[i] + 1e-12);
  }
  candidate.calibration = std::sqrt(ratio / static_cast<double>(table.judged));
  if (std::isnan(candidate.score)) candidate.score = infinity;
  return candidate;
}

// Tries one change of recipe at a time on the first rows, then fits the best to them all.
// `commensurate` columns are in the same unit.
Candidate fit_best(const Table& table, bool commensurate, const EmulatorOptions& options,
                   const Context& context) {
  const Index p = table.theta.cols();
  const Table trial = table.first(std::max(trial_rows, 15 * p));
  const bool room_for_slopes = trial.theta.rows() >= 2 * p + 4;
  const gp::Form form{options.kernel.value_or(gp::Kernel::squared_exponential),
                      room_for_slopes ? gp::Trend::linear : gp::Trend::constant};
  std::optional<Candidate> best;
  const auto consider = [&](const Recipe& recipe, const Emulator* start) {
    Candidate candidate = fit_recipe(trial, recipe, start, context);
    if (!best || candidate.score < best->score) best = std::move(candidate);
  };
  for (const Coding& coding : possible_codings(table, commensurate)) {
    Recipe recipe{coding, form, {consecutive(0, coding.size())}};
    if (commensurate) recipe.groups = group_by_size(curvatures(trial, coding));
    consider(recipe, nullptr);
  }
  if (room_for_slopes) {
    Recipe recipe = best->recipe;
    recipe.form.trend = gp::Trend::constant;
    consider(recipe, &best->emulator);
  }
  if (!options.kernel) {
    Recipe recipe = best->recipe;
    recipe.form.kernel = gp::Kernel::matern52;
    consider(recipe, &best->emulator);
  }
  if (trial.theta.rows() == table.theta.rows()) return std::move(*best);
  return fit_recipe(table, best->recipe, &best->emulator, context);
}

void append(Emulator::Parts& whole, const Emulator::Parts& part) {
  for (const Index entry : part.order) whole.order.push_back(whole.coding.outputs() + entry);
  whole.coding.polar = part.coding.polar;
  whole.coding.logged.insert(whole.coding.logged.end(), part.coding.logged.begin(),
                             part.coding.logged.end());
  whole.processes.insert(whole.processes.end(), part.processes.begin(), part.processes.end());
}

Emulator::Parts fit_together(const Table& table, const EmulatorOptions& options, Report& report,
                             const Context& context) {
  Candidate best = fit_best(table, true, options, context);
  const double median = linalg::quantile(best.errors, 0.5);
  report.set("rows_near", table.judged).set("median_error", median);
  report.set("error_90", linalg::quantile(best.errors, 0.9)).set("calibration", best.calibration);
  if (!(median <= options.max_error)) {
    report.fail_check(
        text("the emulator is too coarse: its median leave-one-out error near the "
             "data is {:.2f} sigma, above {}. Add runs near the best fit",
             median, options.max_error));
  }
  return best.emulator.parts();
}

// Each column has a process of its own; past max_processes, neighbouring columns share one.
Emulator::Parts fit_apart(const Table& table, const EmulatorOptions& options, Report& report,
                          const Context& context) {
  const Index m = table.values.cols();
  const Index width = (m + max_processes - 1) / max_processes;
  std::vector<Emulator::Parts> pieces((m + width - 1) / width);
  Vector shares(m);
  context.for_chunks(m, width, [&](Index first, Index count, int /*worker*/) {
    Table piece{table.theta, take_columns(table.values, consecutive(first, count)),
                table.noise_shape, table.judged};
    const Emulator emulator = fit_best(piece, false, options, context).emulator;
    const Array predicted = emulator.leave_one_out(context).means;
    const Array spread = linalg::covariance(piece.values);
    for (Index j = 0; j < count; ++j) {
      Vector errors(table.judged);
      for (Index i = 0; i < table.judged; ++i)
        errors[i] = std::abs(predicted(i, j) - piece.values(i, j));
      const double sd = std::sqrt(spread(j, j)) + 1e-9 * std::abs(piece.values(0, j));
      shares[first + j] = sd > 0 ? linalg::quantile(errors, 0.5) / sd : 0;
    }
    pieces[first / width] = emulator.parts();
  });
  Emulator::Parts parts;
  for (const Emulator::Parts& piece : pieces) append(parts, piece);
  const Index worst = ascending_order(shares).back();
  report.set("median_error_over_sd", shares);
  if (!(shares[worst] <= options.max_error)) {
    report.fail_check(
        text("the emulator is too coarse: its median leave-one-out error in column {} "
             "is {:.2f} of that column's standard deviation. Add runs",
             worst + 1, shares[worst]));
  }
  return parts;
}

void describe(const Emulator::Parts& parts, Report& report) {
  const Names kernels{"squared_exponential", "matern52", "matern32"};
  Names used;
  double jitter = 0;
  for (const gp::Process& process : parts.processes) {
    const std::string& kernel = kernels[static_cast<int>(process.form().kernel)];
    if (std::count(used.begin(), used.end(), kernel) == 0) used.push_back(kernel);
    jitter = std::max(jitter, process.jitter());
  }
  const auto logged = std::count(parts.coding.logged.begin(), parts.coding.logged.end(), true);
  report.set("processes", parts.processes.size()).set("kernels", used).set("jitter", jitter);
  report.set("polar", parts.coding.polar).set("logged_outputs", logged);
}

}  // namespace

Emulator emulate(ArrayView theta, ArrayView values, const EmulatorOptions& options, const Key& key,
                 const Context& context) {
  require(theta.rows() == values.rows() && !theta.empty() && !values.empty(),
          "emulate: theta is {} and values {}, but they must be [n, p] and [n, m]", theta.shape(),
          values.shape());
  require(options.observed.empty() || std::ssize(options.observed) == values.cols(),
          "emulate: observed has {} numbers, but values has {} columns", options.observed.size(),
          values.cols());
  require(options.distances.empty() || std::ssize(options.distances) == theta.rows(),
          "emulate: {} distances for {} rows", options.distances.size(), theta.rows());
  require(options.max_rows >= theta.cols() + 2 && options.max_rows <= gp::max_rows,
          "emulate: max_rows is {}, but must be within {} and {}", options.max_rows,
          theta.cols() + 2, gp::max_rows);
  require_finite(options.observed, "emulate: observed");
  require_finite(options.distances, "emulate: distances");
  const linalg::SingleThreadedBlas pinned;
  const Table table = choose_rows(theta, values, options, key);

  Report report;
  const std::vector<Index> succeeded = finite_rows(values);
  report.set("rows", theta.rows()).set("failed_rows", theta.rows() - std::ssize(succeeded));
  report.set("rows_used", table.theta.rows());
  Emulator::Parts parts = options.observed.empty() ? fit_apart(table, options, report, context)
                                                   : fit_together(table, options, report, context);
  parts.observed = options.observed;
  parts.lower.assign(theta.cols(), infinity);
  parts.upper.assign(theta.cols(), -infinity);
  for (const Index i : succeeded) {
    for (Index d = 0; d < theta.cols() && all_finite(theta.row(i)); ++d) {
      parts.lower[d] = std::min(parts.lower[d], theta(i, d));
      parts.upper[d] = std::max(parts.upper[d], theta(i, d));
    }
  }
  describe(parts, report);
  Emulator emulator(std::move(parts));
  emulator.report = std::move(report);
  return emulator;
}

}  // namespace suffice::emulation
