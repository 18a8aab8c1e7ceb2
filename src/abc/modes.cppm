// The separate modes of a cloud of points.
module;
#include <vector>
module suffice.abc:modes;

import suffice.core;
import :mixture;

namespace suffice::abc {

// A normal mixture whose components fall into groups, with almost no density between the groups.
struct Modes {
  Mixture mixture;
  std::vector<Index> of_component;  // the number of its mode, from 0

  Index size() const;
  Vector shares() const;
  // The mode of each of the points [n, p].
  std::vector<Index> of(ArrayView points) const;
};

// Each mode is fitted by itself, so it may be any number of times narrower than another.
Modes find_modes(const Cloud& cloud, Index max_components);
// The same, where points of different labels are known to lie in different modes.
Modes find_modes(const Cloud& cloud, const std::vector<Index>& labels, Index max_components);

// The rows whose label is `mode`.
std::vector<Index> rows_in(const std::vector<Index>& labels, Index mode);
Cloud part_of(const Cloud& cloud, const std::vector<Index>& rows);

}  // namespace suffice::abc
