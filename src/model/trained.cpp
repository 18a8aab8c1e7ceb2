module;
#include <algorithm>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>
module suffice.model;

import suffice.linalg;

namespace suffice {
namespace {

class FunctionModel final : public Model {
 public:
  FunctionModel(Index data_size, Index summary_count, Compressor::Function function)
      : data_size_(data_size), summary_count_(summary_count), function_(std::move(function)) {
    require(data_size > 0 && summary_count > 0 && function_,
            "compressor: it needs a function from {} numbers to {}", data_size, summary_count);
  }

  std::string_view kind() const override { return "function"; }
  Shape input_shape() const override { return {data_size_}; }
  Index output_size() const override { return summary_count_; }
  Record to_record() const override { fail("a compressor made of a function cannot be saved"); }

  void evaluate(ArrayView inputs, View<double> outputs, Workspace& /*workspace*/) const override {
    for (Index i = 0; i < inputs.rows(); ++i) function_(inputs.row(i), outputs.row(i));
  }

 private:
  Index data_size_;
  Index summary_count_;
  Compressor::Function function_;
};

}  // namespace

Model::~Model() = default;

bool Model::accepts(Index size) const { return size == input_shape().size(); }

bool Model::within_reach(Values /*input*/, Values /*output*/, Workspace& /*workspace*/) const {
  return true;
}

const Fiducial* Model::fiducial() const { return nullptr; }

void Model::apply(ArrayView inputs, View<double> outputs, Workspace& workspace) const {
  check_inputs(inputs);
  require(outputs.rows() == inputs.rows() && outputs.cols() == output_size(),
          "{}: the outputs must be [{}, {}], but are {}", kind(), inputs.rows(), output_size(),
          outputs.shape());
  const Index longest = chunk_rows(inputs);
  for (Index first = 0; first < inputs.rows();) {
    const Index limit = std::min(first + longest, inputs.rows());
    Index end = first;
    while (end < limit && all_finite(inputs.row(end))) ++end;
    if (end > first) {
      const Workspace::Scope scope(workspace);
      evaluate(inputs.slice(first, end - first), outputs.slice(first, end - first), workspace);
    }
    if (end < limit) std::ranges::fill(outputs.row(end++), not_a_number);
    first = end;
  }
}

void Model::check_inputs(ArrayView inputs) const {
  if (accepts(inputs.cols())) return;
  fail("{}: each input must have shape {}, but the inputs are {}", kind(), input_shape(),
       inputs.shape());
}

// A chunk is read twice, so it should fit the second-level cache; but not at the cost of reading
// a wide model's weights for every few rows.
Index Model::chunk_rows(ArrayView inputs) {
  const Index cached = (Index{1} << 16) / std::max<Index>(inputs.cols(), 1);
  const Index shared =
      std::clamp<Index>((Index{1} << 19) / std::max<Index>(inputs.cols(), 1), 1, 32);
  return std::clamp<Index>(cached, shared, 256);
}

Array Model::operator()(ArrayView inputs, const Context& context) const {
  check_inputs(inputs);
  Array outputs = Array::unfilled({inputs.rows(), output_size()});
  std::vector<Workspace> workspaces(context.workers());
  const linalg::SingleThreadedBlas guard;
  context.for_chunks(inputs.rows(), chunk_rows(inputs), [&](Index first, Index count, int worker) {
    apply(inputs.slice(first, count), outputs.slice(first, count), workspaces[worker]);
  });
  return outputs;
}

Vector Model::apply_to_one(Values input) const {
  Vector output(output_size());
  Workspace workspace;
  apply(as_row(input), {output.data(), {1, output_size()}}, workspace);
  return output;
}

Compressor::Compressor(std::shared_ptr<const Model> model) : model_(std::move(model)) {
  require(model_ != nullptr, "compressor: the model is null");
}

Compressor::Compressor(Index data_size, Index summary_count, Function function)
    : model_(std::make_shared<FunctionModel>(data_size, summary_count, std::move(function))) {}

const Model& Compressor::model() const { return *model_; }

Array Compressor::operator()(ArrayView inputs, const Context& context) const {
  return (*model_)(inputs, context);
}

}  // namespace suffice
