#include "simd/targets.h"

#include "linalg/kernels.h"

// Only the sort of doubles is compiled, in place of linking the 8 MB that hold every kind.
#define VQSORT_ONLY_STATIC 1
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linalg/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <hwy/contrib/sort/vqsort-inl.h>

HWY_BEFORE_NAMESPACE();
namespace suffice::linalg::kernels::HWY_NAMESPACE {

void sort(double* values, std::size_t count) {
  hwy::HWY_NAMESPACE::VQSortStatic(values, count, hwy::SortAscending());
}

}  // namespace suffice::linalg::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace suffice::linalg::kernels {

HWY_EXPORT(sort);
void sort(double* values, std::size_t count) { HWY_DYNAMIC_DISPATCH(sort)(values, count); }

}  // namespace suffice::linalg::kernels
#endif
