// From runs to features, a chunk at a time.
module;
#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>
module suffice.imnn;

import suffice.core;
import suffice.linalg;
import suffice.nn;
import :internal;

namespace suffice::imnn {

using linalg::Form;

Index width_of(const Part& part) {
  return part.weights.empty() ? part.features() : part.weights.cols();
}

Index width_of(const Body& body) {
  Index width = 0;
  for (const Part& part : body) width += width_of(part);
  return width;
}

namespace {

// Rows from `first` on of a part with no network, less its centre.
void read_centred(const Part& part, const Sample& sample, Index first, linalg::Block<double> out) {
  Vector scratch;
  for (Index i = 0; i < out.rows; ++i) {
    const Values x = sample.read(first + i, part.first, part.count, scratch);
    double* const row = out.data + i * out.stride;
    for (Index j = 0; j < part.count; ++j) row[j] = x[j] - part.centre[j];
  }
}

// body(first row, the centred rows) for consecutive chunks of rows first .. end - 1.
template <class Visit>
void for_centred(const Part& part, const Sample& sample, Index first, Index end,
                 const Visit& visit) {
  const Index chunk = std::clamp<Index>((128 << 10) / part.count, 16, 256);
  auto rows = Array::unfilled({std::min(chunk, end - first), part.count});
  for (; first < end; first += chunk) {
    const View<double> filled = rows.slice(0, std::min(chunk, end - first));
    read_centred(part, sample, first, filled);
    visit(first, filled);
  }
}

// sum(first, end) over a fixed number of stretches of rows, added in order.
Array sum_over(Index first, Index end, const Context& context,
               const std::function<Array(Index first, Index end)>& sum) {
  constexpr Index stretches = 8;
  std::vector<Array> terms(stretches);
  context.for_each(stretches, [&](Index k, int) {
    terms[k] =
        sum(first + (end - first) * k / stretches, first + (end - first) * (k + 1) / stretches);
  });
  for (Index k = 1; k < stretches; ++k) linalg::add_scaled(1, terms[k].flat(), terms[0].flat());
  return std::move(terms[0]);
}

// visit(first row, features) for consecutive blocks of rows first .. end - 1, a few megabytes each.
void for_blocks(const Body& body, const Sample& sample, Index first, Index end,
                const Context& context,
                const std::function<void(Index first, const Array& values)>& visit) {
  const Index widest = std::max(width_of(body), body[0].network ? body[0].features() : 1);
  const Index block = std::max<Index>(1024, (512 << 10) / widest);
  for (; first < end; first += block) {
    const auto runs = std::span(sample.runs).subspan(first, std::min(block, end - first));
    const Sample rows{{std::vector<Index>(runs.size())}, {runs.begin(), runs.end()}};
    visit(first, features(body, rows, context).values);
  }
}

// Appends to an orthonormal basis what is new in each row of `vectors`.
void extend_basis(Array& basis, Array vectors) {
  for (Index k = 0; k < vectors.rows(); ++k) {
    const std::span v = vectors.row(k);
    const double before = linalg::norm(v);
    for (int pass = 0; pass < 2 && basis.rows() > 0; ++pass) {
      linalg::add_scaled(-1, linalg::product(linalg::product(basis, v), basis), v);
    }
    const double after = linalg::norm(v);
    if (!(after > 1e-8 * before)) continue;
    for (double& entry : v) entry /= after;
    basis.append(vectors.slice(k, 1));
  }
}

// (C + ridge I)^-1 D lies, for every ridge, in the span of D, C D, C^2 D, ... Each product with C
// is one pass over the fiducial runs, so wide data need no N x N matrix. Columns are standardised.
Array krylov_basis(const Part& part, const Sample& sample, const Context& context) {
  const Layout& layout = sample.layout;
  const Index n = layout.first_row(0), p = std::ssize(layout.parameters);
  const auto weighted_sum = [&](Index begin, Index stop, const auto& term) {
    return sum_over(begin, stop, context, [&](Index first, Index end) {
      Array sum({1, part.count});
      for_centred(part, sample, first, end, [&](Index row, View<double> x) {
        for (Index i = 0; i < x.rows(); ++i) {
          for (Index j = 0; j < part.count; ++j) sum[j] += term(row + i - begin, x(i, j));
        }
      });
      return sum;
    });
  };
  Array inverse_sd = weighted_sum(0, n, [](Index, double x) { return x * x; });
  for (double& value : inverse_sd) value = value > 1e-300 ? std::sqrt(n / value) : 0;
  Array block, basis;
  for (Index a = 0; a < p; ++a) {
    const Vector& weights = layout.parameters[a].weights;
    block.append(
        weighted_sum(layout.first_row(a), layout.first_row(a + 1),
                     [&](Index row, double x) { return weights[row % weights.size()] * x; }));
  }
  const Index depth = std::clamp<Index>((Index{1} << 31) / (n * part.count), 8, 32);
  for (Index power = 1;; ++power) {
    const Index known = basis.rows();
    extend_basis(basis, scale_columns(block, inverse_sd.flat()));
    if (power == depth || basis.rows() == known) break;
    context.progress("linear compression", power, depth);
    const Array last =
        scale_columns(Array(basis.slice(known, basis.rows() - known)), inverse_sd.flat());
    block = sum_over(0, n, context, [&](Index first, Index end) {
      Array sum(last.shape());
      for_centred(part, sample, first, end, [&](Index, View<double> x) {
        linalg::multiply(Form::ab, linalg::product(Form::a_bt, last, x), x, sum, 1.0, 1.0);
      });
      return sum;
    });
  }
  if (basis.rows() == 0) return Array({part.count, 1});
  return transpose(scale_columns(basis, inverse_sd.flat()));
}

}  // namespace

void read_scaled(const Part& part, const Sample& sample, Index first, View<float> out) {
  Vector scratch;
  if (part.count >= 256) {
    for (Index i = 0; i < out.rows(); ++i) {
      part.scaling.apply(as_row(sample.read(first + i, part.first, part.count, scratch)),
                         out.slice(i, 1));
    }
    return;
  }
  auto gathered = Array::unfilled({out.rows(), part.count});  // short rows are scaled together
  for (Index i = 0; i < out.rows(); ++i) {
    std::copy_n(sample.read(first + i, part.first, part.count, scratch).data(), part.count,
                &gathered(i, 0));
  }
  part.scaling.apply(gathered, out);
}

nn::Inputs scaled_inputs(const Part& part, const Sample& sample) {
  return {
      sample.layout.rows(), part.count * part.scaling.expansion(),
      [&part, &sample](Index first, View<float> out) { read_scaled(part, sample, first, out); }};
}

Part linear_part(Index first, Index count, const Dataset& data, const Context& context) {
  // About one run first, so that a constant column is exactly zero.
  const double* const run = data.training.runs[0].data + first;
  Part part{.first = first, .count = count, .centre = Vector(run, run + count)};
  const Index n = data.training.layout.first_row(0);
  const Array sum = sum_over(0, n, context, [&](Index begin, Index end) {
    Array total({1, count});
    for_centred(part, data.training, begin, end, [&](Index, View<double> x) {
      linalg::add_scaled(x.rows(), linalg::column_means(x), total.flat());
    });
    return total;
  });
  linalg::add_scaled(1.0 / n, sum.flat(), part.centre);
  if (count > widest_direct) part.weights = krylov_basis(part, data.training, context);
  return part;
}

Table features(const Body& body, const Sample& sample, const Context& context,
               View<const float> network_outputs) {
  const Index rows = sample.layout.rows();
  Table table{sample.layout, Array::unfilled({rows, width_of(body)})};
  Index column = 0;
  for (const Part& part : body) {
    const auto out = linalg::Block<double>(table.values).part(0, column, rows, width_of(part));
    const auto store = [&](Index first, View<double> x) {
      const auto to = out.part(first, 0, x.rows(), out.cols);
      if (!part.weights.empty()) return linalg::multiply(Form::ab, x, part.weights, to);
      for (Index i = 0; i < x.rows(); ++i) std::copy_n(&x(i, 0), out.cols, to.data + i * to.stride);
    };
    column += out.cols;
    if (!part.network) {
      context.for_chunks(rows, 256, [&](Index first, Index count, int) {
        for_centred(part, sample, first, first + count, store);
      });
      continue;
    }
    Tensor<float> computed;
    if (network_outputs.empty()) {
      computed = nn::Runner(context).evaluate(*part.network, scaled_inputs(part, sample));
    }
    const View<const float> outputs =
        computed.empty() ? network_outputs : View<const float>(computed);
    context.for_chunks(rows, 1 + (32 << 10) / outputs.cols(), [&](Index first, Index count, int) {
      store(first, Array(outputs.slice(first, count)));
    });
  }
  return table;
}

RidgePath ridge_path(const Body& body, const Sample& sample, const Context& context) {
  const Layout& layout = sample.layout;
  const Index m = width_of(body), n = layout.first_row(0), p = std::ssize(layout.parameters);
  Moments total{{}, Array({m, m}), Array({p, m})};
  Array offset({1, m});  // of the whole mean from that of the first block
  for_blocks(body, sample, 0, n, context, [&](Index first, const Array& values) {
    if (first == 0) total.mean = linalg::column_means(values);
    const Array centred = linalg::minus(values, total.mean);
    linalg::add_gram(centred, total.covariance, 1.0 / (n - 1));
    linalg::add_scaled(1.0 * values.rows() / n, linalg::column_means(centred), offset.flat());
  });
  linalg::add_gram(offset, total.covariance, -1.0 * n / (n - 1));
  linalg::mirror_lower(total.covariance);
  linalg::add_scaled(1, offset.flat(), total.mean);
  for (Index a = 0; a < p; ++a) {
    const Layout::Parameter& own = layout.parameters[a];
    const Index begin = layout.first_row(a);
    for_blocks(body, sample, begin, layout.first_row(a + 1), context,
               [&](Index first, const Array& values) {
                 for (Index i = 0; i < values.rows(); ++i) {
                   const double weight = own.weights[(first + i - begin) % own.weights.size()];
                   linalg::add_scaled(weight / std::ssize(own.seeds), values.row(i),
                                      total.derivative.row(a));
                 }
               });
  }
  return RidgePath(total, !body[0].network && body[0].count > widest_direct);
}

Body with_head(Body body, const Array& weights) {
  Index row = 0;
  for (Part& part : body) {
    const ArrayView own = weights.slice(row, width_of(part));
    row += own.rows();
    part.weights = part.weights.empty() ? Array(own) : linalg::product(Form::ab, part.weights, own);
  }
  return body;
}

Table summaries(const Body& parts, const Sample& sample, const Context& context) {
  Table sum{sample.layout, Array({sample.layout.rows(), width_of(parts[0])})};
  for (const Part& part : parts) {
    for_blocks(
        {part}, sample, 0, sum.values.rows(), context, [&](Index first, const Array& values) {
          linalg::add_scaled(1, values.flat(), sum.values.slice(first, values.rows()).flat());
        });
  }
  return sum;
}

}  // namespace suffice::imnn
