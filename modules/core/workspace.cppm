// Scratch memory that is allocated once and then reused.
module;
#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>
export module suffice.core:workspace;

import :tensor;

export namespace suffice {

// A stack of unfilled, 64-byte aligned numbers, for one thread. It grows until it fits the work;
// repeating that work then allocates nothing. Growing never moves what was already taken.
// It has a cache line to itself, since those of several threads often lie side by side.
class alignas(64) Workspace {
 public:
  template <class T>
    requires std::is_trivially_destructible_v<T>
  std::span<T> take(Index count) {
    return {static_cast<T*>(take_bytes(count * sizeof(T))), static_cast<std::size_t>(count)};
  }
  template <class T>
  View<T> take_view(const Shape& shape) {
    return {take<T>(shape.size()).data(), shape};
  }
  inline void clear() { top_ = {}; }

 private:
  struct Position {
    std::size_t block = 0;
    std::size_t used = 0;
  };

 public:
  // Gives back, when it ends, all that was taken since it began.
  class Scope {
   public:
    inline explicit Scope(Workspace& workspace) : workspace_(workspace), top_(workspace.top_) {}
    inline ~Scope() { workspace_.top_ = top_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Workspace& workspace_;
    Position top_;
  };

 private:
  void* take_bytes(std::size_t bytes);

  std::vector<Tensor<std::byte>> blocks_;
  Position top_;
};

}  // namespace suffice
