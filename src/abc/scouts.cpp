// A search for sharp modes that owes nothing to the forecast, which fits a minor mode last.
// A scout regresses the parameters on the data among the examples nearest to it, moves to the
// prediction at the observation, and repeats: Newton's method, with slopes from simulations.
module;
#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>
#include <vector>
module suffice.abc;

import :modes;
import :regression;

namespace suffice::abc {
namespace {

constexpr Index most_columns = 40;
constexpr Index most_scouts = 24;
constexpr int most_steps = 5;

double squared_distance(const Component& from, Values point) {
  Vector offset = to_vector(point);
  linalg::add_scaled(-1, from.mean, offset);
  from.covariance.whiten(offset);
  return linalg::dot(offset, offset);
}

class Terrain {
 public:
  Terrain(const Examples& examples, Values observed)
      : points_(examples.parameters.points),
        spread_(1, examples.parameters.mean(), examples.parameters.covariance()),
        visited_(points_.rows()) {
    const std::vector<Index> all = informative_columns(examples);
    const Index count = std::min(std::ssize(all), most_columns);
    std::vector<Index> columns(count);
    for (Index j = 0; j < count; ++j) columns[j] = all[j * std::ssize(all) / count];
    data_ = take_columns(examples.data, columns);
    observed_ = take_columns(as_row(observed), columns);
    reach_ = 20 + 12 * points_.cols() + count;
  }

  bool searchable() const { return !data_.empty() && 3 * reach_ < points_.rows(); }
  bool visited(Index row) const { return visited_[row]; }

  // Where a scout from that row comes to rest, and the regression's error there. Nothing if the
  // data say little about so small a region, or if it does not settle.
  std::optional<Component> descend(Index row) {
    Vector place = to_vector(points_.row(row));
    for (int step = 0; step < most_steps; ++step) {
      const Window window = around(place);
      const Trend trend(window, first_indices(data_.cols()), data_.cols(), true);
      Component landing = trend.forecast(observed_);
      const Cloud& near = window.training.parameters;
      const Component region(1, near.mean(), near.covariance());
      const double gain =
          (region.covariance.log_determinant() - landing.covariance.log_determinant()) / 2;
      if (!(gain > 2) || !all_finite(landing.mean)) break;
      const double usual = 4.0 + 2 * points_.cols();
      if (step > 0 && squared_distance(landing, place) < 2 * usual &&
          squared_distance(region, landing.mean) < usual) {
        return landing;
      }
      place = std::move(landing.mean);
    }
    return std::nullopt;
  }

 private:
  Window around(Values place) {
    Vector squares(points_.rows());
    for (Index j = 0; j < points_.cols(); ++j) {
      const double width = linalg::norm(spread_.covariance.lower().row(j));
      for (Index i = 0; i < points_.rows(); ++i) {
        squares[i] += std::pow((points_(i, j) - place[j]) / width, 2);
      }
    }
    std::vector<Index> order = first_indices(points_.rows());
    std::ranges::partial_sort(order, order.begin() + reach_, {},
                              [&](Index i) { return squares[i]; });
    std::vector<Index> parts[2];
    for (Index k = 0; k < reach_; ++k) {
      parts[k % 4 == 3 ? 1 : 0].push_back(order[k]);
      visited_[order[k]] = true;
    }
    const auto gather = [&](const std::vector<Index>& rows) {
      return Examples{take_rows(data_, rows), {take_rows(points_, rows), Vector(rows.size(), 1.0)}};
    };
    return {gather(parts[0]), gather(parts[1])};
  }

  const Array& points_;
  Component spread_;
  std::vector<bool> visited_;
  Array data_;
  Array observed_;
  Index reach_ = 0;  // examples in one regression
};

}  // namespace

Mixture scout(const Examples& examples, Values observed) {
  Terrain terrain(examples, observed);
  Mixture found;
  if (!terrain.searchable()) return found;
  for (Index row = 0, scouts = 0; row < examples.data.rows() && scouts < most_scouts; ++row) {
    if (terrain.visited(row)) continue;
    ++scouts;
    std::optional<Component> rest = terrain.descend(row);
    if (!rest) continue;
    const auto same = [&](const Component& known) {
      return std::min(squared_distance(known, rest->mean), squared_distance(*rest, known.mean)) <
             50;
    };
    if (std::ranges::none_of(found.components, same)) found.components.push_back(std::move(*rest));
  }
  return found;
}

}  // namespace suffice::abc
