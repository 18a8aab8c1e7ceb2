module;
#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "linalg/kernels.h"
module suffice.linalg;

namespace suffice::linalg {

Vector column_means(ArrayView rows) {
  require(rows.rows() > 0, "column_means: there are no rows");
  // Summing offsets from the first row makes the mean of a constant column exact.
  const Values origin = rows.row(0);
  Vector mean(rows.cols());
  for (Index i = 1; i < rows.rows(); ++i) {
    const Values row = rows.row(i);
    for (Index j = 0; j < rows.cols(); ++j) mean[j] += row[j] - origin[j];
  }
  for (Index j = 0; j < rows.cols(); ++j) mean[j] = origin[j] + mean[j] / double(rows.rows());
  return mean;
}

Array covariance(ArrayView rows) {
  require(rows.rows() > 1, "covariance: it needs at least 2 rows, and has {}", rows.rows());
  constexpr Index chunk = 512;
  const Vector mean = column_means(rows);
  Array result({rows.cols(), rows.cols()});
  for (Index first = 0; first < rows.rows(); first += chunk) {
    const Array centred = minus(rows.slice(first, std::min(chunk, rows.rows() - first)), mean);
    add_gram(centred, result, 1 / double(rows.rows() - 1));
  }
  mirror_lower(result);
  return result;
}

Array minus(ArrayView rows, Values origin) {
  Array result(rows);
  for (Index i = 0; i < rows.rows(); ++i) add_scaled(-1, origin, result.row(i));
  return result;
}

void sort(std::span<double> values) { kernels::sort(values.data(), values.size()); }

double quantile(std::span<double> values, double probability) {
  require(!values.empty(), "quantile: there are no values");
  sort(values);
  const double place = probability * static_cast<double>(values.size() - 1);
  const double below = values[static_cast<Index>(place)];
  const double above = values[static_cast<Index>(std::ceil(place))];
  return above == below ? above : below + (place - std::floor(place)) * (above - below);
}

}  // namespace suffice::linalg
