// Fitting one network to labelled inputs.
module;
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>
module suffice.deepbf:fitting;

import suffice.core;
import suffice.random;
import suffice.nn;

namespace suffice::deepbf {

inline constexpr Index most_models = 32;
// Up to this many weights a network is fitted to second order, and has a full Laplace covariance.
inline constexpr Index most_newton_weights = 700;
inline constexpr double wide_precision = 0.3;  // of a weight's prior, until a better one is learned

// A network's K - 1 outputs are the log evidences over the last model's. With N_k simulations of
// model k, the probability of the label k is p_k = softmax(outputs + ln N)_k.
struct Labelled {
  Labelled() = default;
  // One block of inputs for each model. With `merge`, equal rows are kept once, and counted.
  Labelled(std::span<const View<const float>> inputs_of_model, bool merge);

  Index models() const;
  double count(Index row) const;  // of simulations with these inputs
  // Writes p, and returns the logarithm of the softmax's denominator.
  double probabilities(const float* outputs, std::span<double> p) const;
  // -sum_k counts_k ln p_k, and its derivative by the outputs.
  double loss(Index row, const float* outputs, float* cotangent) const;
  nn::Examples examples() const;

  Tensor<float> inputs;
  Tensor<float> counts;  // [rows, K]
  Vector log_totals;     // ln N_k
  double total = 0;
};

// Results kept by name, so that a resumed run skips the work that made them. Threads may share it.
class Checkpoints {
 public:
  Checkpoints(std::function<void(const Record&)> on_checkpoint, Record resumed);
  Record remember(const std::string& name, const std::function<Record()>& work);
  // Makes the Adam run of this name save its state, and resume from it.
  void attach(const std::string& name, nn::TrainingOptions& options);

 private:
  void save(const std::string& name, Record adam);

  std::function<void(const Record&)> on_checkpoint_;
  std::mutex mutex_;
  Record state_;
};

// Adam on about `examples` rows drawn from the table.
nn::TrainingOptions adam_options(Index examples, double rate);
nn::Network fit_adam(nn::Network network, const Labelled& training, const Labelled& validation,
                     const nn::TrainingOptions& options, const Key& key, const Context& context);

struct NewtonFit {
  nn::Network network;
  Array curvature;
  double loss = 0;     // summed over the examples, without the prior
  double damping = 0;  // to start the next fit with
};
// The mode of the weights' posterior under independent normal priors, by Levenberg-Marquardt.
// `rough` is any estimate of the curvature at the start.
NewtonFit fit_newton(nn::Network network, const Labelled& training, const Array& rough,
                     Values precisions, Index evaluations, double damping, const Context& context);

// The lower triangle of the loss's Gauss-Newton matrix H, in the last `most_newton_weights`
// weights.
Array curvature_of(const nn::Network& network, const Labelled& training, Values precisions,
                   const Context& context);
Array rough_curvature(const nn::Network& network, const Labelled& training, const Context& context);
// Laplace's approximation to the posterior has the covariance (H + diag precisions)^-1 = R'R.
Array covariance_root(const Array& curvature, Values precisions);
// The number of weights that the data determine.
double effective_weights(const Array& curvature, Values precisions);

// Where a network's weights hold rows of one weight for each input.
struct InputRows {
  Index inputs = 0;
  std::vector<Index> starts;
};
// Better precisions, given the mode `weights` under the present ones.
Vector learn_precisions(const Array& curvature, Values weights, Vector precisions,
                        const InputRows& rows);

}  // namespace suffice::deepbf
