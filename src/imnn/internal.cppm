// The stages of training, which the bodies of this module share.
module;
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>
module suffice.imnn:internal;

import suffice.core;
import suffice.random;
import suffice.linalg;
import suffice.model;
import suffice.nn;
import :simulations;
import :fisher;
import :estimator;
import :train;

namespace suffice::imnn {

// ---- simulations.cpp

// Appends the runs of new seeds, of which the first `pairs` get pairs.
void add_triplets(Triplets& triplets, Campaign& campaign, Index seeds, Index pairs,
                  const Context& context);

// ---- fisher.cpp and score.cpp

struct Table {
  Layout layout;
  Array values;
};
// The rows of each seed, as many times as `copies` says.
Table resample(const Table& table, std::span<const Index> copies);
// [the parameter's seeds, m]: each seed's finite difference.
Array differences(const Layout& layout, ArrayView values, Index parameter);
// 1/sd of each feature, or 0 where it is constant to within rounding.
Vector inverse_sds(const Moments& moments);
Array correlation(const Moments& moments, Values inverse_sd);
Array scale_columns(Array matrix, Values factors);
// The rows of T, where T C T' = I on the directions in which the summaries vary.
Array whitener(const Moments& moments);

// Summaries with zero mean and unit covariance at the fiducial point, so that F = D' D.
struct Whitened {
  Whitened(const Layout& layout, ArrayView summaries);
  Array values;
  Array derivative;  // D'
};
Information information(const Layout& layout, const Whitened& summaries);

// ln det(F + floor I) on seeds that did not train, and each seed's share in its sampling error.
struct Score {
  double value = -infinity;
  Vector influence;

  // Whether it is ahead by `margin` and by `sigmas` standard errors of the paired difference.
  bool beats(const Score& other, double sigmas, double margin = 0) const;
};
Score score(const Layout& layout, ArrayView summaries, double floor);

// How far a parameter's runs are from the fiducial point, and whether the summaries stay linear.
struct Stretch {
  double step = 0;            // in standard deviations of the estimate
  double variance_ratio = 1;  // of the parameter's own summary, there over here
};
std::vector<Stretch> stretches(const Layout& layout, const Whitened& summaries);

// W = (C + ridge diag C)^-1 D for every ridge, from one eigendecomposition.
class RidgePath {
 public:
  // Features that are rotations of `standardised` columns take ridge I in place of ridge diag C.
  explicit RidgePath(const Moments& features, bool standardised = false);
  Array weights(double ridge) const;  // [m, p]
  Array all_weights() const;          // of each of ridges(), side by side
  // The score of each, given the summaries that all_weights() makes on other seeds.
  static std::vector<Score> scores(const Table& summaries, double floor);
  static Values ridges();  // descending

 private:
  Vector inverse_sd_;
  linalg::Eigen eigen_;
  Array derivative_;  // [p, m], in the eigenbasis
};

// ---- dataset.cpp

// Some seeds' runs. Row i is runs[i].data + runs[i].shift * runs[i].tangent.
struct Sample {
  struct Run {
    const double* data;
    const double* tangent = nullptr;
    double shift = 0;
  };
  Layout layout;
  std::vector<Run> runs;
  std::vector<int> folds;  // of each seed

  // `count` numbers of a row from `first` on: in place, or else in `scratch`.
  Values read(Index row, Index first, Index count, Vector& scratch) const;
};

// What the raw differences of one parameter look like.
struct Displacement {
  double size = 0;      // per unit of the parameter, in a typical column's mean absolute deviation
  double mismatch = 0;  // 0 if the runs of a seed share all their noise, 1 if they share none
};
std::vector<Displacement> displacements(const Simulations& simulations);

// The simulations, screened and split. Inside, each parameter is measured in a unit that moves a
// typical column by about its own scatter, so that one floor under F suits them all.
struct Dataset {
  static constexpr int fold_count = 5, selection_fold = 3, report_fold = 4;
  Dataset(const Simulations& simulations, const Key& key, const Context& context);

  Index size = 0;  // of one simulation
  Index runs = 0;
  Index failed_runs = 0;
  std::vector<Displacement> displacement;
  Vector units;
  double floor = 0;  // the information that the selection seeds cannot tell from none
  Sample training, selection, fitting, report;  // `fitting` is the first two together
};

// ---- features.cpp

// Parts whose features go side by side into one last layer. Only the first may have a network. A
// part with no weights gives its features as they are.
using Body = std::vector<Part>;

Index width_of(const Part& part);
Index width_of(const Body& body);
void read_scaled(const Part& part, const Sample& sample, Index first, View<float> out);
nn::Inputs scaled_inputs(const Part& part, const Sample& sample);
// The data as they are or, if wider than this, in a basis that holds their best linear summaries.
constexpr Index widest_direct = 1024;
Part linear_part(Index first, Index count, const Dataset& data, const Context& context);
// `network_outputs`, if given, are those of the first part.
Table features(const Body& body, const Sample& sample, const Context& context,
               View<const float> network_outputs = {});
// The features' moments are summed a block of rows at a time.
RidgePath ridge_path(const Body& body, const Sample& sample, const Context& context);
// The body and a last layer as one.
Body with_head(Body body, const Array& weights);
// The sum of parts that have their last layers.
Table summaries(const Body& parts, const Sample& sample, const Context& context);

// ---- entrant.cpp

// One architecture in the race.
class Entrant {
 public:
  Entrant(std::string entrant_name, Body body, bool trains, const Dataset& data);

  // Fits the last layer alone.
  void start(const Context& context);
  void train_by_lbfgs(Index evaluations, const Context& context);
  void train_by_adam(Index steps, const Context& context);
  // The best state so far, with its last layer from the training seeds, or else solved again with
  // the selection seeds too.
  Body fitted() const;
  Body refitted(const Context& context);

  bool is_costly() const;  // a pass over the training seeds takes over about 0.1 s
  Index feature_count() const;
  Record to_record() const;
  void resume(const Record& record);

  std::string name;
  bool trainable;
  Score best;
  double ridge = 0;
  double gain = infinity;  // in the last stretch of training
  Index steps = 0;
  Index best_step = 0;
  Vector training_curve, selection_curve;  // ln det F after each step

 private:
  void choose_ridge(const Context& context);
  bool record_step(double training_score, const Array& head, double sigmas, const Context& context);

  const Dataset* data_;
  Body body_;
  Body best_body_;
  Body refit_;  // empty until refitted() is called
  Array head_;
  std::optional<Record> adam_;
};

// ---- train.cpp

void require_usable(const Options& options, const Shape& simulation, Index parameters);

// ---- report.cpp

// The Fisher matrix of the report seeds, in the user's units, with its bootstrap errors.
struct Assessment {
  Record record;
  Array fisher;
  std::vector<bool> constrained;
  Vector relative_errors;  // of each marginal error
};
Assessment assess(const Table& summaries, Values units, const Key& key, const Context& context);
Record fisher_against_pairs(const Table& summaries, Values units);
void run_checks(Report& report, const Dataset& data, const Table& summaries,
                const Assessment& assessment, const Names& names);

}  // namespace suffice::imnn
