// The pieces that the marginal likelihood and a conditioned process have in common.
module;
#include <span>
module suffice.gp:algebra;

import suffice.core;
import suffice.linalg;
import suffice.gp;

namespace suffice::gp {

void validate(const Training& training, const Form& form);
void validate(const Hyperparameters& hyperparameters, Index inputs);

// u = (x - origin) * scale spans 0..1 over the rows. A constant column has scale 0.
struct UnitBox {
  Vector origin;
  Vector scale;
};
UnitBox unit_box(ArrayView inputs);

// w(u) = ln(1 + stretch u) / a with stretch = e^a - 1, continued by its tangents beyond 0..1.
struct Warped {
  double value;
  double slope;
};
Warped warp(double u, double a, double stretch);
double warp_by_parameter(double u, double a);  // dw/da, within 0..1

Index padded(Index count);
// z, laid out as kernels::Points and zero in the padding.
Array scaled_points(ArrayView inputs, const UnitBox& box, const Hyperparameters& hyperparameters);
double coordinate(const Array& points, Index point, Index d);
// k(r), or -k'(r) / r, between point `index` and the first out.size() points.
enum class Entry { value, slope };
void kernel_row(Kernel kernel, Entry entry, const Array& points, Index index, std::span<double> out,
                Workspace& workspace);

double noise_at(const Training& training, const Hyperparameters& hyperparameters, Index row);
// The least that keeps a matrix of this size positive definite in spite of rounding.
double least_jitter(Index rows);
// Rows first.. of the lower triangle of K, noise and jitter included. The rest is not written.
Array kernel_matrix(const Training& training, Kernel kernel, const Hyperparameters& hyperparameters,
                    const Array& points, double jitter, Index first, const Context& context);

Index trend_size(Trend trend, Index inputs);
void trend_basis(Values x, Values origin, Values scale, std::span<double> h);
Array trend_matrix(ArrayView inputs, Trend trend, const UnitBox& box);  // H, [n, q]

// Generalised least squares for the trend, and the weights of what remains.
struct Regression {
  Array solved_basis;             // (K^-1 H)', [q, n]
  linalg::Cholesky trend_factor;  // of A = H' K^-1 H
  Array coefficients;             // beta_j = A^-1 H' K^-1 y_j, [m, q]
  Array weights;                  // alpha_j = K^-1 (y_j - H beta_j), [m, n]
  Vector quadratics;              // (y_j - H beta_j) . alpha_j
  Vector signal_variances;
};
Regression regress(const Training& training, const Form& form, double noise, const UnitBox& box,
                   const linalg::Cholesky& factor);
// S, [n, q], such that P = K^-1 - S S' is the precision of the rows once beta is integrated out.
Array trend_correction(const Array& solved_basis, const linalg::Cholesky& trend_factor);

}  // namespace suffice::gp
