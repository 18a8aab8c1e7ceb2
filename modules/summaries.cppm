// General-purpose summaries of a data set. They are computed once for each simulation, so what is
// trained on them costs the same whatever the size of the data.
module;
#include <span>
#include <string>
#include <string_view>
#include <vector>
export module suffice.summaries;

import suffice.core;
import suffice.random;
import suffice.nn;

export namespace suffice::summaries {

// A row of data is a list of items, each of `channels` numbers.
struct Layout {
  Index channels = 1;
  bool exchangeable = false;  // shuffling the items leaves every table's distribution as it is
};
// Compares rows with their shuffled selves. Tables of [n, items, k] have k channels; flat ones are
// tried with 1 to 4.
Layout find_layout(std::span<const Array> tables, const Key& key);

// The entry that has a share `probability` of an ascending list below it.
double quantile(Values sorted, double probability);

// Smooth functions of one number that suit the spread of a sample, tabulated so that a point
// costs one interpolation. Their combinations stand for any smooth function of an item.
class ItemBasis {
 public:
  static constexpr Index size = 12;
  explicit ItemBasis(Values knots);
  // Quantiles of an ascending sample of unit spread, kept apart where it has ties.
  static Vector choose_knots(Values sorted);
  void average(Values points, std::span<double> means) const;

 private:
  Array table_;
};

// One or more of these families, joined by '+':
//   histogram   the mean over items of each function of an ItemBasis
//   moments     the first four; for positive data, those of the logarithms too
//   regression  of each channel on a cubic in each other: what each power explains, and the rest
//   quantiles   mean, variance, and the mean of each slice of the sorted items about the mean
//   shape       median, log spread, and those slices in units of the spread
//   log-shape   the same of the logarithms, for positive data
//   lags        mean, variance and autocorrelations
//   filter      an autoregression: innovation variance, partial correlations, impulse response
//   linear      the numbers themselves, averaged in blocks if there are over 128
// All but the last three ignore the order of the items, and take any number of them.
class Summaries {
 public:
  Summaries() = default;
  // Scales and knots come from `data`, [n, items * channels].
  Summaries(std::string_view name, ArrayView data, Index channels);
  explicit Summaries(const Record& record);
  Record to_record() const;

  static bool is_name(std::string_view name);
  static bool ignores_order(std::string_view name);

  Index size() const;
  Index channels() const;
  void operator()(Values data, std::span<double> out, Workspace& workspace) const;
  Array operator()(ArrayView data, const Context& context = {}) const;

 private:
  enum class Family {
    histogram,
    moments,
    regression,
    quantiles,
    shape,
    log_shape,
    lags,
    filter,
    linear
  };
  struct Channel {
    double centre = 0;
    double spread = 1;
    double least_variance = 0;  // added before a logarithm, for sets of equal items
    double least_value = 0;     // if not zero, the data are positive
    Vector knots;
  };
  static std::vector<Family> parse(std::string_view name);
  static Channel measure(ArrayView data, Index channel, Index channels);
  void prepare();
  Index size(Family family, const Channel& channel) const;
  void summarize(Family family, Index channel, std::span<double> items, std::span<double> out,
                 Workspace& workspace) const;
  void correlate(Values data, std::span<double> out) const;
  void regress(Values data, Index channel, std::span<double> out, Workspace& workspace) const;
  double scaled(Values data, Index item, Index channel) const;
  void average_blocks(Values data, std::span<double> out, Workspace& workspace) const;

  std::string name_;
  Index items_ = 0;
  std::vector<Channel> channels_;
  nn::Scaling columns_;
  // These follow from the above.
  std::vector<Family> families_;
  std::vector<ItemBasis> bases_;
  Vector slice_edges_;
  Index size_ = 0;
};

// An affine map to zero mean and unit covariance, in which far outliers count for little.
class Whitening {
 public:
  struct Options {
    double floor = 1e-6;     // added to each eigenvalue of the correlation matrix
    bool drop_flat = false;  // leave out the directions far below the floor
  };
  Whitening() = default;
  Whitening(ArrayView rows, const Options& options);
  explicit Whitening(const Record& record);
  Record to_record() const;

  Index input_size() const;
  Index output_size() const;
  void apply(ArrayView rows, View<double> out, Workspace& workspace) const;
  Vector radii(ArrayView rows) const;  // the length of each whitened row

  // The logarithms of the variances of `base` over ours, along their common axes, ascending and
  // less their median. Neither may have dropped a direction.
  Vector contrasts(const Whitening& base) const;
  // Takes the shape of `base` along each axis whose contrast is within `noise`.
  void merge_with(const Whitening& base, double noise);

 private:
  Array precision_over(const Whitening& base) const;

  Vector centre_;
  Array matrix_;  // [outputs, inputs]
};

}  // namespace suffice::summaries

namespace suffice::summaries {

inline constexpr Index regression_degree = 3;
inline constexpr Index regression_size = 3 * regression_degree + 3;
// Leaves `y` overwritten.
void describe_regression(Values x, std::span<double> y, double least_variance,
                         std::span<double> out, Workspace& workspace);

}  // namespace suffice::summaries
