// Guards on what goes into BLAS and LAPACK, and on what comes back.
module;
#include <algorithm>
#include <limits>
#include <new>
#include <optional>
#include <string_view>
module suffice.linalg:checks;

import suffice.core;
import suffice.linalg;

namespace suffice::linalg {

// SingleThreadedBlas for the length of one call. Only the outermost on a thread is counted, since
// threads that make many small calls would fight over the counter.
class BlasCall {
 public:
  inline BlasCall() {
    if (depth++ == 0) pinned_.emplace();
  }
  inline ~BlasCall() { --depth; }
  BlasCall(const BlasCall&) = delete;
  BlasCall& operator=(const BlasCall&) = delete;

 private:
  static inline thread_local int depth = 0;
  std::optional<SingleThreadedBlas> pinned_;
};

// OpenBLAS takes 32-bit dimensions. LAPACK also counts its workspace in 32 bits, unchecked.
inline int dimension(Index size) {
  require(size <= std::numeric_limits<int>::max(),
          "linalg: the matrix is too large: {} is beyond the 32-bit indices of BLAS", size);
  return static_cast<int>(size);
}

// BLAS wants a stride of at least 1, even for an empty matrix.
inline int leading(Index stride) { return dimension(std::max<Index>(stride, 1)); }

inline void require_square(const Shape& shape, std::string_view name) {
  require(shape.rows() == shape.cols(), "{} must be square, but is {}", name, shape);
}

// A positive `info` means what `cause` says, and a negative one is the place of a bad argument.
inline void require_success(int info, std::string_view routine, std::string_view cause) {
  constexpr int no_memory = -1010;  // LAPACKE's, for the workspace
  if (info == no_memory) throw std::bad_alloc();
  require(info >= 0, "linalg: LAPACK's {} refused its argument {}", routine, -info);
  require(info == 0, "linalg: {} (LAPACK's {} gave info = {})", cause, routine, info);
}

}  // namespace suffice::linalg
