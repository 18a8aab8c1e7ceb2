// The trained classifier, and the check of its calibration.
module;
#include <memory>
#include <span>
#include <string_view>
export module suffice.deepbf:classifier;

import suffice.core;
import suffice.model;

namespace suffice::deepbf {
struct Parts;
}

export namespace suffice::deepbf {

// Its outputs are the K models' log evidences, up to a constant. One trained on sets of
// exchangeable items also takes smaller sets.
class Classifier : public Model {
 public:
  explicit Classifier(std::shared_ptr<const Parts> parts);
  explicit Classifier(const Record& record);

  const Names& names() const;  // of the models
  const Parts& parts() const;

  std::string_view kind() const override;
  Shape input_shape() const override;
  Index output_size() const override;
  void evaluate(ArrayView inputs, View<double> outputs, Workspace& workspace) const override;
  Record to_record() const override;
  bool accepts(Index size) const override;
  // False if the data are unlike the simulations or rare among them, or the factor of the best
  // model over any other is more than they can resolve.
  bool within_reach(Values input, Values output, Workspace& workspace) const override;

 private:
  std::shared_ptr<const Parts> parts_;
};

// The confusion matrix and the calibration curve on new simulations, one table for each model.
// The check fails where the stated odds differ from those found by more than chance and the
// classifier's own error allow.
Report check(const Classifier& classifier, std::span<const ArrayView> sims,
             const Context& context = {});

}  // namespace suffice::deepbf
