module;
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.abc;

import :analysis;
import :particles;

namespace suffice::abc {
namespace {

constexpr double least_effective_size = 80;

Vector summarise(Values observed, const Options& options) {
  require(!observed.empty(), "abc: the observation is empty");
  require_finite(observed, "abc: observed");
  if (!options.compressor) return to_vector(observed);
  Vector summaries = (*options.compressor)(observed);
  require_finite(summaries, "abc: the summaries of the observation");
  return summaries;
}

const Fiducial* fiducial_of(const Options& options) {
  return options.compressor ? options.compressor->model().fiducial() : nullptr;
}

// A compressor is lossless only near its fiducial point.
void check_fiducial(const Fiducial& fiducial, Posterior& posterior) {
  Vector offset = posterior.samples.mean();
  if (fiducial.theta.size() != offset.size() || fiducial.fisher.rows() != std::ssize(offset))
    return;
  linalg::add_scaled(-1, fiducial.theta, offset);
  const double square = linalg::dot(offset, linalg::product(fiducial.fisher, offset));
  posterior.report.set("fiducial_distance", std::sqrt(square));
  if (chi_square_survival(square, std::ssize(offset)) > 1e-4) return;
  posterior.report.warn(text(
      "the posterior lies {:.1f} sigma from the compressor's fiducial point, so it may be wider "
      "than the data allow: make the compressor again at {:.4g}",
      std::sqrt(square), posterior.samples.mean()));
}

// Data are read as floats. Where they have no noise, a regression could win by fitting their
// rounding errors, so a millionth of each parameter's spread hides those.
void blur(Cloud& cloud, Stream& random) {
  const Array covariance = cloud.covariance();
  for (Index j = 0; j < covariance.rows(); ++j) {
    const double sd = 1e-6 * std::sqrt(covariance(j, j));
    for (Index i = 0; i < cloud.points.rows(); ++i) cloud.points(i, j) += sd * random.normal();
  }
}

Regression fit_in(const Chart& chart, Window window, Search& search, const Key& key,
                  const Context& context) {
  Stream random(key.child(0));
  for (Cloud* cloud : {&window.training.parameters, &window.held_out.parameters}) {
    chart.forward(cloud->points);
    blur(*cloud, random);
  }
  Regression best = best_regression(window, search, key.child(1), context);
  best.chart = chart;
  return best;
}

}  // namespace

void require_same_size(Index simulated, Index observed) {
  require(simulated == observed, "abc: a simulation has {} numbers but the observation has {}",
          simulated, observed);
}

Analysis::Analysis(const Prior& prior, Values observed, const Options& options, const Key& key,
                   const Context& context)
    : options_(options),
      context_(context),
      key_(key),
      random_(key.child(0)),
      space_(prior, key.child(1), context),
      observed_(summarise(observed, options)),
      metric_(no_metric()) {
  // In one or two dimensions a kernel can do all that a network would.
  const bool wide = std::ssize(observed_) > std::min<Index>(prior.size(), 2);
  search_.networks = options.learn_summaries == Choice::always ||
                     (options.learn_summaries == Choice::automatic && wide && !options.distance);
  search_.must_adjust = options.adjust == Choice::always;
}

const Space& Analysis::space() const { return space_; }

bool Analysis::learns() const { return search_.networks; }

Index Analysis::least_simulations() const { return 20 + 4 * space_.prior().size(); }

Index Analysis::successes() const { return pool_.size(); }

void Analysis::add(const Draws& draws, ArrayView data, const Proposal& proposal) {
  attempts_ += data.rows();
  // A simulator that has only failed so far has not yet shown the size of its data.
  if (!finite_rows(data).empty()) require_same_size(data.cols(), std::ssize(observed_));
  pool_.add(draws, data, proposal);
  if (learns() && proposal.modes.size() > 1) latest_.proposal = proposal;
}

// The weights' variance grows with p unless the proposal widens with it.
double Analysis::inflation() const { return 3.0 + space_.prior().size(); }

// Whether the whole run closes in at a bounded pace. Learned summaries sharpen only as their window
// narrows, so they go at the pace of the slowest mode that is known.
bool Analysis::paced(bool final) const { return !final && !learns(); }

Metric Analysis::fixed_metric() const {
  if (options_.distance) return user_metric(options_.distance, observed_);
  const Fiducial* fiducial = fiducial_of(options_);
  if (fiducial != nullptr && fiducial->covariance.rows() == std::ssize(observed_)) {
    return fisher_metric(*fiducial, observed_);
  }
  const Index recent = std::max(pool_.size() - latest_.first, least_simulations());
  return scaled_metric(pool_.data.slice(pool_.size() - recent, recent), observed_);
}

void Analysis::begin_round() {
  pool_.reweight(context_);
  if (!learns() || options_.distance) metric_ = fixed_metric();
  neighbourhood_.measure(pool_, metric_, latest_, context_);
}

Regression Analysis::fit(Window window) {
  const Chart chart(window, space_.lower(), space_.upper());
  return fit_in(chart, std::move(window), search_, key_.child(2).child(fits_++), context_);
}

// For each fold, a regression that was not trained on it. The one in hand serves the first.
std::vector<Regression> Analysis::fit_each_fold() const {
  std::vector<Regression> regressions(folds, regression_);
  context_.for_each(folds - 1, [&](Index k, int /*worker*/) {
    Search search = search_;
    search.must_adjust = true;
    regressions[k + 1] = fit_in(regression_.chart, split(pool_, fitted_on_, k + 1), search,
                                key_.child(4).child(k), context_.serial());
  });
  return regressions;
}

// Fits the regression in a window of that effective size, and takes learned summaries from it.
void Analysis::regress(double size, bool final) {
  size = std::max<double>(size, least_simulations());
  fitted_on_ = neighbourhood_.select(size, random_, least_size_, paced(final));
  const Window window = split(pool_, fitted_on_);
  const bool first = fits_ == 0;
  Regression fresh = fit(window);
  // An earlier regression may have seen more, so it has to be beaten.
  if (first || beats(fresh, regression_, window.held_out, 0)) {
    regression_ = std::move(fresh);
  }
  if (!learns() || options_.distance) return;
  if (metric_.name != "none") neighbourhood_.fence(fitted_on_);
  metric_ = regression_.name == "none" ? fixed_metric() : learned_metric(regression_, observed_);
  neighbourhood_.measure(pool_, metric_, latest_, context_);
}

// A narrower window has less bias and more noise. Its own held-out examples decide.
void Analysis::narrow_while_it_helps(double size) {
  const double least = (learns() ? 300.0 : 100.0) * space_.prior().size();
  while (size / 3 >= least) {
    size /= 3;
    Selection selection = neighbourhood_.select(size, random_);
    if (selection.rows.size() > 0.8 * fitted_on_.rows.size()) return;  // only ties are left
    const Window window = split(pool_, selection);
    Regression local = fit(window);
    if (!beats(local, regression_, window.held_out, 1)) return;
    regression_ = std::move(local);
    fitted_on_ = std::move(selection);
  }
}

Particles Analysis::move(const Selection& selection, bool final) {
  if (final && learns()) {
    return adjust_by_folds(pool_, selection, fit_each_fold(), observed_, random_);
  }
  // The lag bounds how much narrower than the window a proposal is. Even a small one keeps data
  // without noise from drawing the run down to its rounding errors.
  const double lag = final ? 0 : (paced(final) ? 0.15 : 0.02) / std::sqrt(inflation());
  return adjust(split(pool_, selection), regression_, observed_, lag, random_);
}

Particles Analysis::particles(double size, bool final) {
  const bool adjusted = options_.adjust != Choice::never && regression_.name != "none";
  // Without adjustment the kernel's width is all bias, so it is kept small.
  if (!adjusted) size = std::min(size, std::max(150.0, std::pow(pool_.size(), 0.6)));
  size = std::max<double>(size, least_simulations());
  const Selection selection =
      neighbourhood_.select(size, random_, least_size_ / 3, adjusted && paced(final));
  Particles unmoved{{}, {take_rows(pool_.free, selection.rows), selection.weights}};
  unmoved.labels = modes_of(unmoved.cloud.points, regression_.chart, regression_.modes);
  if (final) widths_unmoved_ = allowed(unmoved, space_).sd();
  if (adjusted) {
    Particles moved = move(selection, final);
    if (allowed(moved, space_).theta.rows() >= least_simulations() / 2) {
      return note_round(std::move(moved), regression_.name);
    }
  }
  return note_round(std::move(unmoved), "none");
}

Particles Analysis::note_round(Particles particles, const std::string& adjustment) {
  const Samples samples = allowed(particles, space_);
  rounds_.push_back(Record()
                        .set("simulations", attempts_)
                        .set("distance", metric_.name)
                        .set("threshold", neighbourhood_.bandwidth())
                        .set("adjustment", adjustment)
                        .set("effective_size", effective_size(samples.weights)));
  widths_before_ = std::exchange(widths_, samples.sd());
  return particles;
}

// Only in the first two rounds. After them a mode that is not yet known lies beyond the fences.
Mixture Analysis::scouted(const Chart& chart) const {
  if (!learns() || rounds_.size() > 2) return {};
  const std::vector<Index>& rows = fitted_on_.rows;
  Examples examples{take_rows(pool_.data, rows),
                    {take_rows(pool_.free, rows), Vector(rows.size(), 1.0)}};
  chart.forward(examples.parameters.points);
  return scout(examples, observed_);
}

Proposal Analysis::next_proposal() {
  const auto p = static_cast<double>(space_.prior().size());
  begin_round();
  const double capacity = neighbourhood_.capacity();
  least_size_ = std::min((pool_.size() - latest_.first) / 3.0, learns() ? 600 : 100 * p);
  const double local = std::max(200 * p, capacity / 50);
  const double size =
      learns() ? std::min(0.8 * capacity, 10'000 + capacity / 50) : std::min(0.5 * capacity, local);
  regress(size, false);
  const Particles cloud = particles(std::min(0.6 * neighbourhood_.capacity(), local), false);
  latest_ = {pool_.size()};
  const bool moved = rounds_.back().string("adjustment") != "none";
  return propose(cloud, space_, moved ? inflation() : 2, scouted(cloud.chart));
}

Posterior Analysis::finish() {
  require(pool_.size() >= least_simulations(),
          "abc: only {} of {} simulations succeeded, and {} parameters need at least {}",
          pool_.size(), attempts_, space_.prior().size(), least_simulations());
  const auto p = static_cast<double>(space_.prior().size());
  begin_round();
  least_size_ = 0;
  if (learns() && fits_ == 0) regress(neighbourhood_.capacity(), true);  // summaries come first
  search_.thorough = true;
  search_.network.clear();
  search_.apart = false;
  search_.networks_apart = true;
  const double capacity = neighbourhood_.capacity();
  const double size = learns() ? std::min(0.8 * capacity, 20'000 + capacity / 50)
                               : std::min(0.6 * capacity, 1500 * p + capacity / 50);
  regress(size, true);
  if (!learns() || latest_.first == 0) narrow_while_it_helps(size);
  const double fitted =
      std::min(effective_size(fitted_on_.weights), 0.8 * neighbourhood_.capacity());
  const Particles cloud = particles(std::min(fitted, std::max(fitted / 2, 1000 + 300 * p)), true);

  Posterior posterior{options_.draws > 0
                          ? smooth(cloud, space_, options_.draws, key_.child(3), context_)
                          : allowed(cloud, space_)};
  const Record& last = rounds_.back();
  posterior.report.set("simulations", attempts_)
      .set("failed_simulations", attempts_ - pool_.size());
  posterior.report.set("distance", metric_.name).set("threshold", last.number("threshold"));
  posterior.report.set("adjustment", last.string("adjustment"));
  posterior.report.set("effective_size", last.number("effective_size"));
  check(posterior);
  posterior.report.set("rounds", rounds_).set("parameters", posterior.samples.summary());
  return posterior;
}

void Analysis::check(Posterior& posterior) {
  Report& report = posterior.report;
  const double size = report.number("effective_size");
  // A point needs few simulations, and never stops narrowing.
  const auto vanished = [](double unmoved, double moved) { return moved < 1e-4 * unmoved; };
  const bool is_point = std::ranges::equal(widths_unmoved_, widths_, vanished);
  if (size < least_effective_size && !is_point) {
    report.fail_check(
        text("the posterior rests on only {:.0f} effective simulations: raise the budget", size));
  }
  std::vector<Index> near = fitted_on_.rows;
  random_.shuffle(std::span(near));
  near.resize(std::min<Index>(std::ssize(near), 1000));
  const Typicality test = typicality(take_rows(pool_.data, near), observed_);
  report.set("typicality", test.p_value);
  if (test.outlier) {
    report.fail_check(
        "the observation is unlike any simulation, even the nearest: check its units and order, "
        "the prior's range and the simulator");
  }
  if (attempts_ > pool_.size()) {
    report.warn(text("{} of {} simulations failed; each counts as far from the observation",
                     attempts_ - pool_.size(), attempts_));
  }
  const auto steady = [](double before, double now) { return now >= before / 2; };
  if (is_point) {
    report.warn("the data fix the parameters almost exactly: the widths may be too large");
  } else if (!widths_before_.empty() && !std::ranges::equal(widths_before_, widths_, steady)) {
    report.warn("the posterior was still narrowing when the budget ran out: raise the budget");
  }
  if (const Fiducial* fiducial = fiducial_of(options_)) check_fiducial(*fiducial, posterior);
}

}  // namespace suffice::abc
