// Highway's vector quicksort, for each target.
#pragma once

#include <cstddef>

namespace suffice::linalg::kernels {

void sort(double* values, std::size_t count);

}  // namespace suffice::linalg::kernels
