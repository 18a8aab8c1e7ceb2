// Where to start descents, and when to stop looking for more modes.
module;
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>
#include <vector>
module suffice.emulation;

import suffice.linalg;
import :runs;
import :search;
import :statistics;

namespace suffice::emulation {

Surveyor::Surveyor(const Runs& runs, Caller& caller, const Key& key)
    : runs_(runs), caller_(caller), key_(key), p_(runs.space.size()) {}

void Surveyor::search(Values start, Index reserve) {
  const Index budget = caller_.budget();
  given_start_ = !start.empty();
  const Index after_one_descent = caller_.remaining() - reserve - 5 * (p_ + 1);
  const Index share = std::min(budget / (start.empty() ? 5 : 10), after_one_descent / 2);
  hypercube_size_ = std::clamp(share, Index{2}, 40 * p_);
  explore(hypercube_size_, start);
  if (!start.empty() && runs_.chi_squares[0] < infinity) descend_from(0, reserve);
  keep_descending(reserve, std::max(reserve, budget / 2));
  require(!result_.modes.empty(),
          "mcmc: the theory failed in {} of its {} calls, and gave no derivatives anywhere. Give a "
          "start at which it works, or narrow the prior",
          std::count(runs_.chi_squares.begin(), runs_.chi_squares.end(), infinity), runs_.size());
  result_.noise = measure_noise(runs_, caller_, result_.modes[0]);
}

bool Surveyor::search_further() {
  const Index first = runs_.size();
  const Index reserve = caller_.remaining() / 4;
  keep_descending(reserve, reserve);
  return std::any_of(result_.modes.begin(), result_.modes.end(),
                     [&](const Mode& mode) { return mode.run >= first; });
}

void Surveyor::keep_descending(Index reserve, Index reserve_once_fitted) {
  const auto has_looked_enough = [&] { return fruitless_ >= 3 + 3 * std::ssize(result_.modes); };
  bool starts_remain = true;
  while (starts_remain) {
    const bool fits = fits_well();
    const Index spare = caller_.remaining() - (fits ? reserve_once_fitted : reserve);
    if (spare < (result_.modes.empty() ? p_ + 3 : 3 * (p_ + 1))) break;
    if (fits && has_looked_enough()) break;
    if (const auto next = fits || since_exploring_ < 4 ? next_start() : std::nullopt) {
      descend_from(*next, reserve);
    } else if (fits) {
      starts_remain = false;
    } else {
      explore(std::clamp(spare / 3, Index{1}, hypercube_size_), {});
    }
  }
  result_.finished = !starts_remain || has_looked_enough();
  result_.cursory = !result_.finished && !given_start_ && fruitless_ < 3 && !looks_one_to_one();
  result_.still_finding = fruitless_ < std::ssize(result_.modes);
}

// The start, if there is one, runs first in the same batch.
void Surveyor::explore(Index count, Values start) {
  Array points({0, p_});
  if (!start.empty()) points.append(as_row(start));
  points.append(runs_.space.inputs(design(runs_.problem.prior, count, key_.child(runs_.size()))));
  caller_.call(points);
  for (Index i = runs_.size() - count; i < runs_.size(); ++i) {
    explored_.push_back(i);
    unused_.push_back(i);
  }
  since_exploring_ = 0;
}

bool Surveyor::fits_well() const {
  return !result_.modes.empty() &&
         runs_.covariance.p_value(runs_.chi_squares[result_.modes[0].run], 0) > 1e-3;
}

// Whether, all over the prior, the mean moves nearly in the direction that the best mode's
// derivatives predict. To reach a second mode it would have to turn back.
bool Surveyor::looks_one_to_one() const {
  return !result_.modes.empty() && std::ranges::all_of(explored_, [&](Index run) {
    if (runs_.misfits[run] == infinity) return true;
    const Mode& mode = result_.modes[0];
    const Array change = minus(runs_.means.slice(run, 1), runs_.means.row(mode.run));
    const Array step = minus(runs_.theta.slice(run, 1), runs_.theta.row(mode.run));
    const Vector predicted = linalg::product(step.flat(), mode.jacobian);
    return linalg::dot(predicted, runs_.covariance.solve(change).flat()) >=
           0.9 * runs_.length(predicted) * runs_.length(change.flat());
  });
}

// By turns the best unused run, and the good one that is farthest from any better run.
std::optional<Index> Surveyor::next_start() {
  std::erase_if(unused_, [&](Index i) {
    return runs_.misfits[i] == infinity || explains(runs_, result_.modes, i);
  });
  if (unused_.empty()) return std::nullopt;
  Vector misfits = pick(runs_.misfits, unused_);
  Index choice = unused_[ascending_order(misfits)[0]];
  if (fits_well() && result_.descents % 3 != 0) {
    const double good = linalg::quantile(misfits, 0.4);
    const auto eligible = std::count_if(runs_.misfits.begin(), runs_.misfits.end(),
                                        [&](double misfit) { return misfit <= good; });
    const std::vector<Index> peaks = runs_.peaks(eligible);
    const auto found =
        std::find_first_of(peaks.begin(), peaks.end(), unused_.begin(), unused_.end());
    if (found != peaks.end()) choice = *found;
  }
  std::erase(unused_, choice);
  return choice;
}

void Surveyor::descend_from(Index run, Index reserve) {
  std::vector<Mode>& modes = result_.modes;
  ++result_.descents;
  ++since_exploring_;
  ++fruitless_;
  const bool quiet = !modes.empty() && !modes[0].noisy;
  std::optional<Mode> mode = descend(runs_, caller_, run, quiet, modes, reserve);
  if (!mode) return;
  if (modes.empty() || mode->cost < modes[0].cost + reach(p_)) fruitless_ = 0;
  modes.push_back(std::move(*mode));
  std::stable_sort(modes.begin(), modes.end(),
                   [](const Mode& a, const Mode& b) { return a.cost < b.cost; });
  const double worst = modes[0].cost + 1.5 * reach(p_);
  std::erase_if(modes, [&](const Mode& other) { return other.cost > worst; });
}

}  // namespace suffice::emulation
