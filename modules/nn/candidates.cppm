// The architectures worth trying on data of a given shape.
module;
#include <string>
#include <string_view>
#include <vector>
export module suffice.nn:candidates;

import suffice.core;
import :layers;
import :scaling;

export namespace suffice::nn {

// A way to read a row of data, and layers that turn it into a list of features. Add a head:
//
//   Scaling scaling(data, candidate.channels());
//   Network network(candidate.input_shape(scaling), sequence({candidate.body, dense(1)}), key);
struct Candidate {
  std::string name;
  Shape shape;  // of one row of data, as [positions..., channels]
  Layer body;

  Index channels() const;
  Shape input_shape(const Scaling& scaling) const;
};

struct CandidateOptions {
  Index item_units = 16;   // in per-item layers; convolutions take half
  Index dense_units = 64;  // in each hidden layer of the dense network
};

// By name, for data whose rows have `data_shape`:
//   dense, batchnorm     two hidden layers, without and with batch normalisation
//   set                  per-item features, averaged
//   position             per-item features, weighted by polynomials of position
//   conv, periodic-conv  convolutions at several scales, averaged, with zero or periodic edges
// "set:3" reads a row as items of 3 numbers, and likewise for position and the convolutions.
Candidate candidate(std::string_view name, const Shape& data_shape,
                    const CandidateOptions& options = {});

// The names that suit `data` [n, ...], most structured first, for validation to choose from. A flat
// table may be a set, a set of k-vectors or a series, which shows in the statistics of its columns.
Names candidate_names(ArrayView data);

}  // namespace suffice::nn
