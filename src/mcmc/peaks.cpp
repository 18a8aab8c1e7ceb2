module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>
module suffice.mcmc;

import suffice.linalg;
import suffice.optimize;
import :peaks;
import :sampler;

namespace suffice::mcmc {
namespace {

constexpr Index climbs = 128;
constexpr Index first_climbs = 8;  // which go all the way, so that the rest need not

// Each parameter's interquartile range among the draws.
Vector spreads(const std::vector<Point>& draws) {
  Vector widths;
  for (std::size_t j = 0; j < draws.front().free.size(); ++j) {
    Vector values;
    for (const Point& draw : draws) values.push_back(draw.free[j]);
    const double range = linalg::quantile(values, 0.75) - linalg::quantile(values, 0.25);
    widths.push_back(std::clamp(range, 1e-150, 1e150));
  }
  return widths;
}

double distance(Values one, Values other, Values widths) {
  double sum = 0;
  for (std::size_t j = 0; j < one.size(); ++j) sum += std::pow((one[j] - other[j]) / widths[j], 2);
  return std::sqrt(sum);
}

// L-BFGS in units of `widths`. The density is zero if it did not settle, or if it came thirty times
// nearer to a known summit than it began.
Point climb(Target& target, Point point, Values widths, std::span<const Point> known) {
  const Vector start = point.free;
  const Index p = std::ssize(start);
  const auto move_to = [&](Values x) {
    for (Index j = 0; j < p; ++j) point.free[j] = start[j] + widths[j] * x[j];
  };
  const auto depth = [&](Values x, std::span<double> slopes) {
    move_to(x);
    target.evaluate(point);
    const double height = point.log_density;
    for (Index j = 0; j < p && height > -infinity; ++j) {
      if (!point.gradient.empty()) {
        slopes[j] = -widths[j] * point.gradient[j];
        continue;
      }
      constexpr double step = 1e-7;
      const double before = std::exchange(point.free[j], point.free[j] + step * widths[j]);
      target.evaluate(point);
      point.free[j] = before;
      slopes[j] = point.log_density > -infinity ? (height - point.log_density) / step : 0;
    }
    return -height;
  };
  bool familiar = false;
  const auto goes_on = [&](Values x, double /*value*/) {
    move_to(x);
    familiar = std::ranges::any_of(known, [&](const Point& summit) {
      return summit.log_density > -infinity &&
             30 * distance(point.free, summit.free, widths) < distance(start, summit.free, widths);
    });
    return !familiar;
  };
  const optimize::Minimum top = optimize::lbfgs(depth, Vector(p),
                                                {.max_evaluations = 100,
                                                 .absolute_tolerance = 0.05,
                                                 .first_step = 0.02,
                                                 .max_step = 0.5,
                                                 .on_step = goes_on});
  move_to(top.x);
  return {std::move(point.free), {}, top.converged && !familiar ? -top.value : -infinity};
}

}  // namespace

Peaks::Peaks(const Prior& prior, const LogDensity& log_likelihood, bool with_gradient,
             const Options& options, const Key& key, const Context& context)
    : target_(prior, log_likelihood), bounds_(prior.lower(), prior.upper()), options_(options) {
  if (options.starts.rows() > 0) return;
  std::vector<Target> targets;
  std::vector<Point> draws;
  Stream random(key);
  for (Index attempt = 0; attempt < 10 * climbs && std::ssize(draws) < climbs; ++attempt) {
    Point draw = target_.draw(with_gradient, random);
    if (draw.log_density > -infinity) draws.push_back(std::move(draw));
  }
  if (std::ssize(draws) < first_climbs) return;

  while (targets.size() < draws.size()) targets.emplace_back(prior, log_likelihood);
  const Vector widths = spreads(draws);
  std::vector<Point> summits(draws.size());
  for (const Index first : {Index{0}, first_climbs}) {
    context.for_each(
        first == 0 ? first_climbs : std::ssize(draws) - first, [&](Index k, int /*worker*/) {
          summits[first + k] =
              climb(targets[first + k], draws[first + k], widths, std::span(summits).first(first));
        });
  }
  for (const Target& target : targets) evaluations_ += target.evaluations();
  keep_distinct(std::move(summits));
  if (peaks_.size() > 1) choose_starts(draws);
}

bool Peaks::valley_between(const Point& one, const Point& other) {
  Point between{one.free};
  return std::ranges::any_of(Vector{0.5, 0.25, 0.75}, [&](double share) {
    for (std::size_t j = 0; j < one.free.size(); ++j) {
      between.free[j] = std::lerp(one.free[j], other.free[j], share);
    }
    target_.evaluate(between);
    return between.log_density < std::min(one.log_density, other.log_density) - 3;
  });
}

// A peak far below the highest would have to be very much wider to hold any mass.
void Peaks::keep_distinct(std::vector<Point> summits) {
  std::ranges::stable_sort(summits, std::greater(), &Point::log_density);
  const double floor = summits.front().log_density - 10 - 2 * target_.size();
  for (Point& summit : summits) {
    if (!(summit.log_density > floor)) break;
    const auto apart = [&](const Point& peak) { return valley_between(peak, summit); };
    if (std::ranges::all_of(peaks_, apart)) peaks_.push_back(std::move(summit));
  }
}

// One chain for each peak, up to four times the number asked for. Those that are left start at
// prior draws, as they would have.
void Peaks::choose_starts(const std::vector<Point>& draws) {
  options_.chains = std::clamp(std::ssize(peaks_), options_.chains, 4 * options_.chains);
  Vector theta(target_.size());
  for (Index row = 0; row < std::max(options_.chains, std::ssize(draws)); ++row) {
    const Index chain = row % options_.chains;
    const Point& start = chain < std::ssize(peaks_) ? peaks_[chain] : draws[row % draws.size()];
    bounds_.to_bounded(start.free, theta);
    options_.starts.append(as_row(theta));
  }
}

void Peaks::check(Posterior& posterior) {
  Report& report = posterior.report;
  const Array& theta = posterior.samples.theta;
  const Vector widths = posterior.samples.sd();
  Vector place(target_.size());
  Index missed = 0;
  for (Index k = options_.chains; k < std::ssize(peaks_); ++k) {
    if (peaks_[k].log_density < peaks_.front().log_density - 3) break;
    bounds_.to_bounded(peaks_[k].free, place);
    Vector distances;
    for (Index i = 0; i < theta.rows(); ++i) {
      distances.push_back(distance(theta.row(i), place, widths));
    }
    Point nearest{place};
    bounds_.to_free(theta.row(std::ranges::min_element(distances) - distances.begin()),
                    nearest.free);
    target_.evaluate(nearest);
    missed += valley_between(peaks_[k], nearest) ? 1 : 0;
  }
  report.set("evaluations", report.integer("evaluations") + evaluations_ + target_.evaluations());
  if (missed == 0) return;
  report.fail_check(
      text("the density has at least {} separate peaks, and the chains never reached "
           "{} of the high ones: raise chains to {}",
           peaks_.size(), missed, peaks_.size()));
}

}  // namespace suffice::mcmc
