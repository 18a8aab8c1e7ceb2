// What a Classifier is made of.
module;
#include <optional>
#include <span>
#include <vector>
module suffice.deepbf:parts;

import suffice.core;
import suffice.nn;
import :classifier;
import :factors;
import :point_ratio;
import :reader;

namespace suffice::deepbf {

// Data with a smaller Envelope::tail() under every model have so few simulations near them that
// neither the error nor a bound holds.
inline constexpr double rare_tail = 0.01;

// Networks whose weighted mean is the answer, and whose disagreement is part of its error.
struct Ensemble {
  std::vector<nn::Network> networks;  // the best first
  Vector weights;                     // of sum 1
  Array root;                         // of the first network's Laplace covariance
  // Their mean squared disagreement where the models overlap, and the variance of their inputs.
  double scatter = 0;

  // inputs [n, ...] -> log evidences [n, K], the last being zero.
  void evaluate(View<const float> inputs, View<double> outputs, Workspace& workspace) const;
  // ln B and its error for one input, however far out.
  Estimate estimate(View<const float> input, Index first, Index second, Workspace& workspace) const;
};

// The classifier for one range of sizes of the data, given that the simulations succeed.
struct Expert {
  Expert() = default;
  Expert(const Record& record, Index models);
  Record to_record() const;

  void evaluate(ArrayView sets, View<double> outputs, Workspace& workspace) const;
  Estimate estimate(Values set, double counted_as, Index first, Index second,
                    Workspace& workspace) const;
  // The largest |ln B| that can be measured. One simulation in e^|ln B| of the losing model looks
  // like the data, so there must be several times that many.
  double limit(Index loser) const;
  bool resolves(const Estimate& estimate, Index first, Index second) const;
  // The estimate itself if it is resolved, or else a bound.
  Estimate settle(const Estimate& estimate, Index first, Index second) const;
  // Held-out log factors under `model`, for sets of about `items` items.
  Vector distribution(Index model, Index items, Index first, Index second) const;

  Reader reader;
  Envelope envelope;
  Ensemble ensemble;
  Vector trained_on;                    // simulations of each model
  std::vector<Tensor<float>> held_out;  // for each model, rows of K log evidences and the size
};

struct Parts {
  // Null if none was trained for sets of this size.
  const Expert* expert_for(double items) const;
  Index channels() const;
  Index items() const;
  // Log evidences, and one log factor or a bound on it, given that the simulations succeed.
  void evaluate(ArrayView sets, View<double> outputs, Workspace& workspace) const;
  Estimate estimate(Values set, double counted_as, Index first, Index second,
                    Workspace& workspace) const;

  Names names;
  Shape shape;
  bool exchangeable = false;
  Vector log_success;                // ln(1 - f_k), or zeros
  Vector log_success_variance;       // from counting the failures
  std::vector<Expert> experts;       // for the simulated size, then for ranges of smaller sets
  std::optional<PointRatio> points;  // if it was found to agree with the first expert
};

// The confusion matrix and calibration curve of log evidences [n_k, K] under each model, each row
// of model k having the weight weights[k].
Report assess(std::span<const Array> log_evidences, Values weights, const Names& names);

}  // namespace suffice::deepbf
